"""What SIGTERM does to a process that runs cells. Its forks get the default, as those of a plain kernel do."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

EXIT_CODE = 128 + signal.SIGTERM
WARNING_HOLDS_S = 5
"""Slurm warns all of a job's processes with SIGCONT, and then sends SIGTERM to each in turn, within this time."""


@contextmanager
def as_interrupt() -> Iterator[None]:
    """SIGTERM raises KeyboardInterrupt in this block, and does nothing after it."""
    is_inside = True

    def handle(*_: object) -> None:
        if is_inside:
            raise KeyboardInterrupt

    _spare_forks(handle)
    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        is_inside = False
        signal.signal(signal.SIGTERM, handle)  # the cell may have set its own


def exit_after(last_work: Callable[[], None]) -> None:
    """On SIGTERM, a thread does that work, while the main thread stands still as soon as it can.

    That works in a long native call too, where Python would run no handler.
    """
    heard, told = os.pipe()
    os.set_blocking(told, False)
    is_done = threading.Event()

    def handle(*_: object) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # or the cell would go on
        os.write(told, bytes([signal.SIGTERM]))  # an event loop may have taken the wake-up for itself
        is_done.wait()
        os._exit(EXIT_CODE)

    def listen() -> None:
        while signal.SIGTERM not in os.read(heard, 100):
            continue
        try:
            last_work()
        finally:
            is_done.set()
        if signal.getsignal(signal.SIGTERM) is handle:  # a cell's own handler keeps the rest of the grace
            os._exit(EXIT_CODE)

    signal.signal(signal.SIGTERM, handle)
    signal.set_wakeup_fd(told, warn_on_full_buffer=False)
    _spare_forks(handle)
    threading.Thread(target=listen, name="deque-stop", daemon=True).start()


def _spare_forks(handler: object) -> None:
    """A pool ends its workers with SIGTERM, which must not pass for ours, however soon after the fork it comes."""
    before = threading.local()

    def block() -> None:
        before.mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, before.mask)

    def forget() -> None:
        signal.set_wakeup_fd(-1)
        if signal.getsignal(signal.SIGTERM) is handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        unblock()

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=forget)
