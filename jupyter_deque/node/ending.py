"""The note that a host is going, after which it starts no task. It is on disk, for whoever collects the results."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.protocol.tasks import Result

NOTE, SIGNALLED = "ending.json", "ends-by-signal"
SIGNALS_APART_S = 0.5
"""Whoever takes the host back may signal a task before the agent."""


def note_ending(home: Path, eviction: str = "") -> None:
    """`eviction` says who takes the host back, if it doesn't go by itself. The first note counts."""
    with suppress(OSError), (home / NOTE).open("x") as note:
        json.dump({"time": time.time(), "eviction": eviction}, note)


def expect_signals(home: Path) -> None:
    """Of a host that is taken back by a signal to each of its processes in turn."""
    (home / SIGNALLED).touch()


def is_ending(home: Path) -> bool:
    return (home / NOTE).exists()


def with_eviction(home: Path, result: Result) -> Result:
    """A task that ended with its host has not failed. Nor has it succeeded, though it may answer SIGTERM with 0."""
    if result.cause == "lost" and (home / SIGNALLED).exists():  # our own signal may be yet to come
        give_up_at = min(result.ended_at, time.time()) + SIGNALS_APART_S
        while not is_ending(home) and time.time() < give_up_at:
            time.sleep(0.01)
    with suppress(OSError, ValueError):
        note = json.loads((home / NOTE).read_text())
        if note["eviction"] and result.cause in ("exited", "lost") and result.ended_at > note["time"] - SIGNALS_APART_S:
            return result.but(cause="evicted", message=note["eviction"], exit_code=None)
    return result


def runs_tasks(home: Path) -> bool:
    return any(os.path.isdir(path) and TaskFolder(str(path)).is_kept() for path in home.glob("tasks/*"))
