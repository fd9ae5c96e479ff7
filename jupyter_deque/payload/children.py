"""Running a job's command from a wrapper, which must outlast it and pass its end on."""

from __future__ import annotations

import signal
import subprocess
import sys
from typing import NoReturn

from .reporting import tell_deque

stopping: list[int] = []


def outlast_sigterm() -> None:
    """The keeper signals each process by itself, so the command has had it too."""
    signal.signal(signal.SIGTERM, lambda number, _: stopping.append(number))


def give_up(sentence: str) -> NoReturn:
    print(f"[deque] {sentence}", flush=True)
    tell_deque(failure=sentence)
    sys.exit(1)


def start(argv: list[str], **settings: object) -> subprocess.Popen[bytes]:
    if stopping:
        sys.exit(128 + signal.SIGTERM)
    try:
        return subprocess.Popen(argv, **settings)  # type: ignore[call-overload, no-any-return]
    except OSError as error:
        give_up(f"Could not run {argv[0]}: {error.strerror}.")


def exit_code(process: subprocess.Popen[bytes]) -> int:
    return code if (code := process.wait()) >= 0 else 128 - code


async def until_exit(process: subprocess.Popen[bytes]) -> None:
    import asyncio  # most wrappers do without it

    asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, (news := asyncio.Event()).set)
    while process.poll() is None:
        await news.wait()
        news.clear()
