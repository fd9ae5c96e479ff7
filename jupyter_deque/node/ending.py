"""The note that a host is going, after which it starts no task. It is on disk, for whoever collects the results."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.payload.stop_signal import WARNING_HOLDS_S
from jupyter_deque.protocol.tasks import Result

NOTE, WARNING = "ending.json", "may-end"
SIGNALS_APART_S = 0.5
"""Whoever takes the host back may signal a task before the agent."""


def note_ending(home: Path, eviction: str = "") -> None:
    """`eviction` says who takes the host back, if it doesn't go by itself. The first note counts."""
    with suppress(OSError), (home / NOTE).open("x") as note:
        json.dump({"time": _warned_at(home) or time.time(), "eviction": eviction}, note)


def note_warning(home: Path) -> None:
    """The host may be taken back in a moment, and its tasks may learn of that before the agent does."""
    with suppress(OSError):
        (home / WARNING).write_text(str(time.time()))


def _warned_at(home: Path) -> float | None:
    with suppress(OSError, ValueError):
        if 0 <= time.time() - (warned_at := float((home / WARNING).read_text())) < WARNING_HOLDS_S:
            return warned_at
    return None


def is_ending(home: Path) -> bool:
    return (home / NOTE).exists()


def with_eviction(home: Path, result: Result) -> Result | None:
    """A task that ended with its host has not failed. Nor has it succeeded, though it may answer SIGTERM with 0.

    None while a warning leaves that in doubt.
    """
    if result.cause not in ("exited", "lost"):
        return result
    if _warned_at(home) and not is_ending(home):
        return None
    with suppress(OSError, ValueError):
        note = json.loads((home / NOTE).read_text())
        if note["eviction"] and result.ended_at > note["time"] - SIGNALS_APART_S:
            return result.but(cause="evicted", message=note["eviction"], exit_code=None)
    return result


def runs_tasks(home: Path) -> bool:
    return any(os.path.isdir(path) and TaskFolder(str(path)).is_kept() for path in home.glob("tasks/*"))
