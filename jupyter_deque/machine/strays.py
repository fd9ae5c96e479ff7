"""Tasks that still run on this host from a home that was moved aside or deleted. No controller counts their GPUs."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

from jupyter_deque.machine.keeper.folder import try_lock
from jupyter_deque.model.errors import Conflict


def _home_of(keeper: psutil.Process, store_id: str) -> Path | None:
    """Where its home is now, if its task is this store's. It holds its task's lock open, which follows a move."""
    for descriptor in Path(f"/proc/{keeper.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if found := re.fullmatch(rf"(.*)/tasks/{store_id}-[^/]+/lock( \(deleted\))?", os.readlink(descriptor)):
                return Path(found[1])
    return None


def _is_in_use(home: Path) -> bool:
    with suppress(FileNotFoundError), (home / "lock").open() as lock:
        return not try_lock(lock.fileno())
    return False


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def stop_strays(store_id: str, own_home: Path) -> int:
    """Stops those of this store, each with its grace, and returns how many once they are gone. An agent's go on."""
    strays = []
    for process in psutil.process_iter(["name", "uids"]):
        if process.info["name"] != "deque-keeper" or process.info["uids"].effective != os.geteuid():
            continue
        home = None
        with suppress(OSError):  # it has just ended
            home = _home_of(process, store_id)
        if not home or (home / "agent-id").exists():
            continue
        if home != own_home.resolve() and _is_in_use(home):
            raise Conflict(
                f"The controller in {home} runs jobs on this host, and the restored one would take them for its own. "
                "Stop that controller first, or restore on another host. Nothing was changed."
            )
        strays.append(process)
    for keeper in strays:
        with suppress(psutil.NoSuchProcess):
            keeper.terminate()  # it ends its task first
    while any(map(_is_alive, strays)):
        time.sleep(0.05)
    return len(strays)
