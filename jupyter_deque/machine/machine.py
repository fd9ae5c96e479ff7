"""This host as a node: told which tasks should exist, it reports which do."""

from __future__ import annotations

import asyncio
import os
import shutil
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_deque.machine import inventory
from jupyter_deque.machine.accounts import account_named
from jupyter_deque.machine.gpus import GpuWatcher
from jupyter_deque.machine.job_folder import JobFolder, jobs_folder, make_passable
from jupyter_deque.machine.keeper.folder import FORMAT_VERSION, WAKE_FIFO, TaskFolder, listen
from jupyter_deque.machine.keeper.processes import TASK_MARKER
from jupyter_deque.machine.keepers import Keepers
from jupyter_deque.machine.reports import ReportReader
from jupyter_deque.machine.task import KeptTask, ended
from jupyter_deque.model.node import Node
from jupyter_deque.wire.tasks import Launch, Layout, Order, Report

SWEEP_EVERY_S = 0.5  # keepers announce starts and ends; this finds progress, and keepers that died
PAYLOAD = Path(__file__).resolve().parents[1] / "payload"


@dataclass(frozen=True, kw_only=True)
class MachineSettings:
    name: str
    gpu_ids: list[str] | None
    pretend_gpus: int
    cpus: float | None
    memory_bytes: int | None
    gpu_lock_folder: str
    log_cap_bytes: int
    start_deadline_s: float


@dataclass
class _Ordered:
    order: Order
    task: KeptTask
    reader: ReportReader
    ordered_at: float = field(default_factory=time.monotonic)
    closing: asyncio.Task[None] | None = None


class Machine:
    def __init__(self, home: Path, store_id: str, settings: MachineSettings, on_change: Callable[[], None]) -> None:
        self.settings = settings
        self.jobs_folder = jobs_folder(home, store_id)
        self.reports: dict[str, Report] = {}
        self._tasks_folder = home / "tasks"
        self._prefix = f"{store_id}-"
        self._on_change = on_change
        self._ordered: dict[str, _Ordered] = {}
        self._unordered: dict[str, KeptTask] = {}  # found on disk: ours from before a restart, or another store's
        self._sweeper: asyncio.TimerHandle | None = None
        self._cpus = settings.cpus or inventory.detect_cpus()
        self._memory_bytes = settings.memory_bytes or inventory.detect_memory_bytes()
        self._shell = shutil.which("bash") or "/bin/sh"
        self.gpus = GpuWatcher(
            declared=settings.gpu_ids,
            pretend=settings.pretend_gpus,
            lock_folder=settings.gpu_lock_folder,
            on_change=on_change,
        )
        make_passable(self.jobs_folder.parent)
        make_passable(self.jobs_folder)
        self._tasks_folder.mkdir(0o700, exist_ok=True)
        self._keepers = Keepers(home / "keepers.log")
        self._wake = listen(str(self._tasks_folder / WAKE_FIFO))

    async def start(self) -> None:
        folders = [TaskFolder(str(path)) for path in self._tasks_folder.iterdir() if path.is_dir()]
        self._unordered = {folder.name: KeptTask(folder) for folder in folders}
        asyncio.get_running_loop().add_reader(self._wake, self._hear)
        await self.gpus.start(self._booked_gpus)

    def close(self) -> None:
        """Tasks go on."""
        asyncio.get_running_loop().remove_reader(self._wake)
        self._keepers.close()

    def node(self) -> Node:
        held = {gpu_id for task in self._unordered.values() for gpu_id in task.gpu_ids}
        gpus = [gpu.but(trouble="outside") if gpu.id in held else gpu for gpu in self.gpus.gpus()]
        return Node(name=self.settings.name, cpus=self._cpus, memory_bytes=self._memory_bytes, gpus=gpus)

    def layout(self, job: int, attempt: int) -> Layout:
        folder = JobFolder(self.jobs_folder, job)
        return Layout(
            python=sys.executable,
            shell=self._shell,
            payload=str(PAYLOAD),
            input=str(folder.input),
            output=str(folder.output),
            reports=str(folder.reports(attempt)),
        )

    def sync(self, orders: Mapping[str, Order]) -> None:
        """A result stays on disk until its order is withdrawn, which says that it has been stored."""
        for key, order in orders.items():
            if key not in self._ordered:
                self._take(order)
            elif self._ordered[key].order is not order:
                self._ordered[key].order = order
                self._refresh(key)
        for key in self._ordered.keys() - orders.keys():
            task = self._ordered.pop(key).task
            del self.reports[key]
            if task.result:
                task.remove()
            else:
                self._unordered[task.folder.name] = task
        if (self._ordered or self._unordered) and not self._sweeper:
            self._sweeper = asyncio.get_running_loop().call_later(SWEEP_EVERY_S, self._sweep)

    def _booked_gpus(self) -> set[str]:
        """Called from the watcher's thread."""
        tasks = [entry.task for entry in list(self._ordered.values())]
        return {gpu_id for task in tasks if not task.result for gpu_id in task.gpu_ids}

    def _take(self, order: Order) -> None:
        folder = TaskFolder(str(self._tasks_folder / f"{self._prefix}{order.key}"))
        found = self._unordered.pop(folder.name, None)
        task = found or KeptTask(folder)
        reader = ReportReader(JobFolder(self.jobs_folder, order.job).reports(order.attempt))
        self._ordered[order.key] = _Ordered(order, task, reader)
        self.reports[order.key] = Report(job=order.job)
        if order.launch and not order.stop and not folder.has("started"):
            task.gpu_ids = order.launch.gpu_ids
            try:
                if not folder.read("task"):
                    self._write_task(folder, order, order.launch)
                self._keepers.start(folder)
                return
            except (OSError, KeyError) as error:
                task.call_off(ended("not_started", f"Could not start the job: {error}."))
        self._refresh(order.key)

    def _write_task(self, folder: TaskFolder, order: Order, launch: Launch) -> None:
        account, job_folder = account_named(launch.user), JobFolder(self.jobs_folder, order.job)
        job_folder.prepare(account, order.attempt, launch.inputs)
        os.makedirs(folder.path, 0o700, exist_ok=True)
        ids = {"uid": account.uid, "gid": account.gid, "groups": account.group_ids()}
        task = launch.model_dump(exclude={"inputs"}) | {
            "version": FORMAT_VERSION,
            "account": None if account.is_own else ids,
            "variables": launch.variables | {TASK_MARKER: folder.name},
            "gpu_locks": self.gpus.locks(launch.gpu_ids),
            "time_limit_s": order.time_limit_s,
            "start_deadline_s": self.settings.start_deadline_s,
            "log": str(job_folder.log),
            "log_cap_bytes": self.settings.log_cap_bytes,
        }
        folder.write("task", task)

    def _hear(self) -> None:
        for name in set(os.read(self._wake, 65536).decode().split()):
            if (key := name.removeprefix(self._prefix)) in self._ordered:
                self._refresh(key)

    def _sweep(self) -> None:
        self._sweeper = None
        if self._ordered or self._unordered:
            self._sweeper = asyncio.get_running_loop().call_later(SWEEP_EVERY_S, self._sweep)
        for key, entry in self._ordered.items():
            self._refresh(key)
            folder = entry.task.folder
            if not entry.task.result and not folder.has("started") and not folder.is_kept():
                self._keepers.start(folder)  # the forker died with the request
        for name, task in list(self._unordered.items()):
            if self._has_left(task):
                del self._unordered[name]
                self._on_change()

    def _has_left(self, task: KeptTask) -> bool:
        if not task.folder.name.startswith(self._prefix):
            return not task.folder.is_kept()  # another store's: busy while it lasts, and never touched
        task.tell(stop=True, time_limit_s=0)
        task.call_off(ended("stopped"))
        task.read()
        if task.result:
            task.remove()
        return task.result is not None

    def _refresh(self, key: str) -> None:
        entry = self._ordered[key]
        order, task = entry.order, entry.task
        if entry.closing or self.reports[key].result:
            return
        if not task.result:
            task.read()
            task.obey(order)
        if not task.result and not task.folder.has("started"):
            if not order.launch:
                task.end_remains()  # it ran, but its folder is gone
            elif order.stop:
                task.call_off(ended("stopped"))
            elif time.monotonic() - entry.ordered_at > self.settings.start_deadline_s:
                task.call_off(ended("not_started", "Its keeper never came. See keepers.log in Deque's home."))
        if task.result and self.gpus.locks(task.gpu_ids):
            entry.closing = asyncio.create_task(self._close_after_a_look(key))
        else:
            self._publish(key)

    async def _close_after_a_look(self, key: str) -> None:
        """While a task ran, any process on its GPUs passed for its own. What is still there now isn't."""
        await self.gpus.look_again()
        if key in self._ordered:
            self._publish(key)

    def _publish(self, key: str) -> None:
        entry, before = self._ordered[key], self.reports[key]
        report = entry.reader.update(before).but(started_at=entry.task.started_at, result=entry.task.result)
        if report != before:
            self.reports[key] = report
            self._on_change()
