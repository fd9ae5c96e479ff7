"""One task on this host, as its folder shows it."""

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from jupyter_deque.node.ending import with_eviction
from jupyter_deque.node.folders import remove_tree
from jupyter_deque.node.keeper import processes
from jupyter_deque.node.keeper.cgroups import Cgroup
from jupyter_deque.node.keeper.folder import TaskFolder, send, try_lock
from jupyter_deque.protocol.tasks import Result


def ended(cause: str, message: str = "") -> Result:
    return Result.model_validate({"cause": cause, "message": message, "ended_at": time.time()})


def waits_for_space(node: str) -> str:
    return f"The disk of {node} is full. It starts once there is space."


class KeptTask:
    def __init__(self, folder: TaskFolder) -> None:
        self.folder = folder
        task = folder.task()
        self.gpu_ids: list[str] = (folder.read("held") or task or {"gpu_ids": []})["gpu_ids"]
        self.user = task["user"] if task else ""
        self.uses = task["builds"] if task else []
        self.build = task["build"] if task else None
        self.started_at: float | None = None
        self.result: Result | None = None
        self._told: str | None = None

    def read(self) -> None:
        # The lock comes first: a keeper writes its result before it lets go.
        kept = self.folder.is_kept()
        running = self.folder.read("running") or {}
        self.started_at = running.get("started_at")
        if result := self.folder.read("result"):
            self.result = Result.model_validate(result)
        elif not kept and self.folder.has("started") and not self.folder.is_kept():
            self.end_remains(running.get("first", ""))
        if self.result:
            self.result = with_eviction(Path(self.folder.path).parents[1], self.result)

    def cgroup(self) -> Cgroup | None:
        path = (self.folder.read("started") or {}).get("cgroup")
        return Cgroup(path) if path else None

    def end_remains(self, first: str = "") -> None:
        """Without a keeper nothing holds the limit, so the task ends. It is lost once nothing is left."""
        started = self.folder.read("started") or {}
        were_any = processes.kill_all(lambda: processes.remains(self.folder.name, first, started.get("keeper", "")))
        if (cgroup := self.cgroup()) and cgroup.kill():
            return
        if not were_any and not self.folder.read("result"):
            if cgroup:
                cgroup.remove()
            rebooted = started.get("boot_id") not in (None, processes.boot_id())
            self.result = ended("lost", "its node restarted" if rebooted else "its keeper process died")

    def tell(self, stop: bool, time_limit_s: float, *, hurry: bool = False) -> None:
        """Does nothing until the keeper listens, so call it again."""
        message = json.dumps({"stop": stop, "time_limit_s": time_limit_s, "hurry": hurry})
        if self._told != message and send(self.folder.control, message):
            self._told = message

    def call_off(self, result: Result) -> None:
        """Ends a task that has not started."""
        if self.withdraw():
            self.result = result

    def withdraw(self) -> bool:
        """Takes back task.json, so that a keeper still on its way finds nothing to do. False if it is too late."""
        try:
            lock = self.folder.open_lock()
        except OSError:
            return True
        is_in_time = try_lock(lock) and not self.folder.has("started")
        if is_in_time:
            self._forget_command()
        os.close(lock)
        return is_in_time

    def remove(self) -> None:
        self._forget_command()  # first, or a late keeper could find it without `started`
        shutil.rmtree(self.folder.path, ignore_errors=True)

    def _forget_command(self) -> None:
        if task := self.folder.task():  # nothing else names that folder
            remove_tree(task["sockets"])
        for name in ("task.json", "secrets.json"):
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self.folder.path, name))
