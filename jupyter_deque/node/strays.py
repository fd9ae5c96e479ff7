"""Tasks that still run on this host from a home that was moved aside or deleted. No controller counts their GPUs."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

from jupyter_deque.model.errors import Conflict
from jupyter_deque.node.keeper.folder import TaskFolder, try_lock
from jupyter_deque.node.task import ended


def _task_of(keeper: psutil.Process, store_id: str) -> tuple[Path, str] | None:
    """Where its home is now, and its task's key, if that is this store's. Its open lock follows a move."""
    for descriptor in Path(f"/proc/{keeper.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if found := re.fullmatch(rf"(.*)/tasks/{store_id}-([^/]+)/lock( \(deleted\))?", os.readlink(descriptor)):
                return Path(found[1]), found[2]
    return None


def is_in_use(home: Path) -> bool:
    with suppress(FileNotFoundError), (home / "lock").open() as lock:
        return not try_lock(lock.fileno())
    return False


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def stop_strays(store_id: str, own_home: Path) -> set[str]:
    """Stops those of this store, each with its grace, and returns their keys once they are gone. An agent's go on."""
    strays: dict[psutil.Process, str] = {}
    for process in psutil.process_iter(["name", "uids"]):
        if process.info["name"] != "deque-keeper" or process.info["uids"].effective != os.geteuid():
            continue
        task = None
        with suppress(OSError):  # it has just ended
            task = _task_of(process, store_id)
        if not task or (task[0] / "agent-id").exists():
            continue
        home, key = task
        if home != own_home.resolve() and is_in_use(home):
            raise Conflict(
                f"The controller in {home} runs jobs on this host, and the restored one would take them for its own. "
                "Stop that controller first, or restore on another host. Nothing was changed."
            )
        strays[process] = key
    for keeper in strays:
        with suppress(psutil.NoSuchProcess):
            keeper.terminate()  # it ends its task first
    while any(map(_is_alive, strays)):
        time.sleep(0.05)
    return set(strays.values())


def note_lost(home: Path, store_id: str, key: str, why: str, *, was_stopped: bool) -> None:
    """Leaves a task's end where the controller will look for it. One that its keeper left by itself stays."""
    (home / "tasks").mkdir(0o700, exist_ok=True)
    (path := home / "tasks" / f"{store_id}-{key}").mkdir(0o700, exist_ok=True)
    folder = TaskFolder(str(path))
    if not folder.has("started"):  # or it would be started again
        folder.write("started", {})
    if was_stopped or not folder.has("result"):
        folder.write("result", ended("lost", why).model_dump(mode="json"))
