"""Pausing processes by signals, where there is no cgroup to freeze.

A shell that saw its child stop would take that for Ctrl-Z. So parents are stopped first, and go on last.
"""

from __future__ import annotations

import signal
import time

from jupyter_deque.node.keeper import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Collection

FROZEN_WITHIN_S = 5.0
_STILL = (b"T", b"t", b"Z", b"X", b"")


def wait_until(is_frozen: Callable[[], bool]) -> None:
    give_up_at = processes.now() + FROZEN_WITHIN_S
    while not is_frozen():
        if processes.now() > give_up_at:
            raise TimeoutError("one of its processes does not stop. It may be waiting for a disk")
        time.sleep(0.001)


class Freezer:
    def __init__(self) -> None:
        self._stopped: list[int] = []
        """Without those that their user had stopped, which stay so."""

    def freeze(self, find: Callable[[], Collection[int]]) -> None:
        while moving := {pid for pid in find() if processes.state_of(pid) not in _STILL}:
            while moving:
                parents = {pid for pid in moving if processes.parent_of(pid) not in moving}
                self._stop(parents)
                moving -= parents

    def _stop(self, pids: set[int]) -> None:
        self._stopped += pids
        processes.send_signal(pids, signal.SIGSTOP)
        wait_until(lambda: all(processes.state_of(pid) in _STILL for pid in pids))

    def thaw(self) -> None:
        processes.send_signal(reversed(self._stopped), signal.SIGCONT)
        self._stopped = []
