"""Turns an order into the folders and files that its keeper needs."""

from __future__ import annotations

import importlib.util
import os
import shutil
import ssl
import sys
from pathlib import Path

from jupyter_deque.machine.accounts import Account, account_named
from jupyter_deque.machine.containers import Containers
from jupyter_deque.machine.engine import container_name
from jupyter_deque.machine.gpus import GpuWatcher
from jupyter_deque.machine.job_folder import JobFolder, make_passable, remove_tree
from jupyter_deque.machine.keeper.folder import FORMAT_VERSION, TaskFolder
from jupyter_deque.machine.keeper.processes import TASK_MARKER
from jupyter_deque.machine.settings import MachineSettings
from jupyter_deque.machine.sockets import runtime_folder
from jupyter_deque.model.job import out_of_memory
from jupyter_deque.wire.tasks import Launch, Layout, Order, Place


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    return os.path.dirname(spec.origin) if spec and spec.origin else ""


def _make_private(folder: Path, account: Account) -> None:
    make_passable(folder.parent)
    folder.mkdir(0o700, exist_ok=True)
    if not account.is_own:
        os.chown(folder, account.uid, account.gid, follow_symlinks=False)


class TaskWriter:
    def __init__(
        self, home: Path, store_id: str, settings: MachineSettings, gpus: GpuWatcher, containers: Containers
    ) -> None:
        self._home, self._store_id, self._settings = home, store_id, settings
        self._gpus, self._containers = gpus, containers
        self._runtime = runtime_folder()
        self._programs = {
            "python": sys.executable,
            "shell": shutil.which("bash") or "/bin/sh",
            "payload": str(Path(__file__).resolve().parents[1] / "payload"),
            "pip": _folder_of("pip"),
            "cloudpickle": _folder_of("cloudpickle"),
            "certificates": ssl.get_default_verify_paths().cafile,
        }

    def folder(self, place: Place) -> JobFolder:
        return JobFolder(self._home, self._store_id, place)

    def layout(self, place: Place, attempt: int) -> Layout:
        folder = self.folder(place)
        paths = {name: getattr(folder, name) for name in ("input", "source", "home", "output")}
        paths |= {
            "reports": folder.reports(attempt),
            "snapshots": self._home / "snapshots",
            "builds": self._home / "builds",
        }
        paths |= {"homes": self._home / "homes", "sockets": self._runtime / f"{self._store_id}-{place.name}-{attempt}"}
        return Layout.model_validate(self._programs | {name: str(path) for name, path in paths.items()})

    def write(self, task: TaskFolder, order: Order, launch: Launch) -> None:
        account, folder = account_named(launch.user), self.folder(order.place)
        if order.place.kind == "builds":
            remove_tree(folder.path)  # the log of the last try, or what a crash left
        folder.prepare(account, order.attempt, launch)
        argv, terminal, sockets = launch.argv, launch.terminal, self.layout(order.place, order.attempt).sockets
        if terminal:
            _make_private(Path(sockets), account)
        if launch.container and launch.container.home:
            _make_private(Path(launch.container.home), account)
        if launch.container:
            extra = {
                "gpu_ids": self._gpus.detected(launch.container.gpu_ids),
                "host_cpus": os.cpu_count(),
                "reports": str(folder.reports(order.attempt)),
                "out_of_memory": out_of_memory(launch.memory_bytes),
            }
            argv = self._containers.prepare(task.name, launch, account, folder, extra)
            terminal = [self._containers.engine(), "exec", container_name(task.name), *terminal]
        os.makedirs(task.path, 0o700, exist_ok=True)
        ids = {"uid": account.uid, "gid": account.gid, "groups": account.group_ids()}
        content = launch.model_dump(exclude={"inputs", "container"}) | {
            "version": FORMAT_VERSION,
            "argv": argv,
            "terminal": terminal,
            "sockets": sockets,
            "in_container": launch.container is not None,
            "build": order.place.name if order.place.kind == "builds" else None,
            "account": None if account.is_own else ids,
            "variables": launch.variables | {TASK_MARKER: task.name},
            "gpu_locks": self._gpus.locks(launch.gpu_ids),
            "time_limit_s": order.time_limit_s,
            "start_deadline_s": self._settings.start_deadline_s,
            "log": str(folder.log),
            "log_cap_bytes": self._settings.log_cap_bytes,
        }
        task.write("task", content)
