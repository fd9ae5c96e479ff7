"""This host as a node: told which tasks should exist, it reports which do."""

import asyncio
import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.node import Node, NodeMode
from jupyter_deque.model.probe import Probe, ProbeResult
from jupyter_deque.node.accounts import Account, account_of_uid
from jupyter_deque.node.containers import Containers
from jupyter_deque.node.ending import is_ending
from jupyter_deque.node.enforcement import Enforcer
from jupyter_deque.node.folders import is_short_of_space, remove_tree
from jupyter_deque.node.gpus import GpuWatcher
from jupyter_deque.node.job_folder import size_of, sockets_of
from jupyter_deque.node.keeper.folder import WAKE_FIFO, TaskFolder, listen, send
from jupyter_deque.node.keepers import Keepers
from jupyter_deque.node.meter import METER_EVERY_S, Meter
from jupyter_deque.node.probes import answer_probe
from jupyter_deque.node.reports import ReportReader
from jupyter_deque.node.scope import find_scope
from jupyter_deque.node.self_test import SelfTest
from jupyter_deque.node.settings import MachineSettings
from jupyter_deque.node.suspensions import Suspensions
from jupyter_deque.node.switcher import Switcher
from jupyter_deque.node.task import KeptTask, ended, waits_for_space
from jupyter_deque.node.task_writer import TaskWriter, account_for
from jupyter_deque.node.trials import Trials
from jupyter_deque.protocol.cloud import Upload
from jupyter_deque.protocol.tasks import Launch, Order, Place, Report, Use
from jupyter_deque.transport.background import in_thread, spawn, start

SWEEP_EVERY_S = 0.5  # keepers announce starts and ends; this finds progress, and keepers that died
HUNG_AFTER_S = 20


@dataclass
class _Ordered:
    order: Order
    task: KeptTask
    reader: ReportReader
    ordered_at: float = field(default_factory=time.monotonic)
    closing: asyncio.Task[None] | None = None
    held_up: Literal["space", "self-test"] | None = None
    account: asyncio.Task[Account] | None = None
    """Another's is looked up on a thread, since that may take long."""


class Machine:
    def __init__(self, home: Path, store_id: str, settings: MachineSettings, on_change: Callable[[], None]) -> None:
        self.home = home
        self.store_id = store_id
        self.settings = settings
        self.built = {ready.parent.name for ready in home.glob("builds/*/ready")}
        self.reports: dict[str, Report] = {}
        self._tasks_folder = home / "tasks"
        self._prefix = f"{store_id}-"
        self._on_change = on_change
        self._own_account = account_of_uid(os.geteuid())
        self.before_removal: Callable[[str, KeptTask], None] = lambda key, task: None
        """Told of each ended task that has no order, just before it is forgotten."""
        self._ordered: dict[str, _Ordered] = {}
        self._unordered: dict[str, KeptTask] = {}  # found on disk: ours from before a restart, or another store's
        self._probing: dict[str, float] = {}  # since when, by the question's key
        self._sweeper: asyncio.TimerHandle | None = None
        self._metering: asyncio.Task[None] | None = None
        self.gpus = GpuWatcher(settings, self._gpus_changed)
        self.containers = Containers(home, settings.container_engine, settings.container_network)
        self.writer = TaskWriter(home, store_id, settings, self.gpus, self.containers)
        self._tasks_folder.mkdir(0o700, exist_ok=True)
        self._keepers = Keepers(home / "keepers.log")
        trials = Trials(
            home, store_id, self.gpus, self.writer, self._keepers, self.containers, settings.switch_timeout_s
        )
        self.self_test = SelfTest(trials, self._busy_gpus, self._gpus_changed)
        self._enforcer = Enforcer(self.gpus, self.self_test)
        why_untrusted, patience_s = self.self_test.why_no_checkpoints, settings.switch_timeout_s
        self._suspensions = Suspensions(
            lambda task: Switcher(task, self.gpus, why_untrusted, patience_s), self.reports, self._refresh
        )
        self._wake = listen(str(self._tasks_folder / WAKE_FIFO))

    async def start(self) -> None:
        folders = [TaskFolder(str(path)) for path in self._tasks_folder.iterdir() if path.is_dir()]
        self._unordered = {folder.name: KeptTask(folder) for folder in folders}
        self._enforcer.scope = await in_thread(partial(find_scope, self.home))
        self._keepers.open(self._enforcer.scope.command)
        asyncio.get_running_loop().add_reader(self._wake, self._hear)
        await self.gpus.start(self._booked_gpus)
        self._gpus_changed()

    def close(self) -> None:
        """Tasks go on."""
        asyncio.get_running_loop().remove_reader(self._wake)
        self._enforcer.mode = None
        self._suspensions.close()
        self.self_test.close()
        self.gpus.close()
        self._keepers.close()

    def set_mode(self, mode: NodeMode) -> None:
        if mode != self._enforcer.mode:
            self._enforcer.mode = mode
            self.gpus.set_drained(mode.drained)
            self._gpus_changed()

    def node(self) -> Node:
        held = {gpu_id for task in self._unordered.values() for gpu_id in task.gpu_ids}
        gpus = [gpu.but(trouble="outside") if gpu.id in held else gpu for gpu in self.gpus.gpus()]
        bad = self.self_test.gone_bad()
        gpus = [gpu.but(trouble="lost") if gpu.id in bad else gpu for gpu in gpus]
        gpus = [gpu if self.self_test.why_no_checkpoints(gpu.id) else gpu.but(checkpoints=True) for gpu in gpus]
        driver = self.gpus.driver_version or None
        return self.settings.node.but(gpus=gpus, driver=driver, enforcement=self._enforcer.enforcement)

    def _gpus_changed(self) -> None:
        self._enforcer.update()
        for entry in self._ordered.values():
            if entry.held_up == "self-test":
                self._begin(entry)
        self._on_change()

    def probe(self, probe: Probe) -> ProbeResult:
        """Blocks. While one question hangs on a mount, asking it again adds no thread that hangs too."""
        name, now = self.settings.node.name, time.monotonic()
        if self._probing.setdefault(probe.key, now) < now - HUNG_AFTER_S:
            return ProbeResult(
                problem=f"{probe.folder}, or the job's Python, gives no answer on {name}. Check its mounts."
            )
        try:
            return answer_probe(probe, name, self.home, self.containers.missing_engine() if probe.image else None)
        finally:
            self._probing.pop(probe.key, None)

    def tasks(self) -> list[str]:
        """The keys of this store's tasks that have a folder here."""
        names = os.listdir(self._tasks_folder)
        return [name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix)]

    async def tidy(self, unused_s: float) -> None:
        """Removes containers that an engine didn't answer for, and builds that no job has used for that long."""
        self._enforcer.test_what_is_due()
        await self.containers.tidy(os.listdir(self._tasks_folder), unused_s)
        for path in list(self.home.glob("builds/*")):
            ready = path / "ready"
            is_old = (ready if ready.exists() else path).stat().st_mtime < time.time() - unused_s
            if is_old and not any(
                path.name in (entry.task.build, *entry.task.uses) for entry in self._ordered.values()
            ):
                self.built.discard(path.name)
                self._on_change()
                await asyncio.to_thread(remove_tree, path.rename(path.with_suffix(".removed")))

    def note_upload(self, upload: Upload) -> None:
        """Only a rented machine has a use for it."""

    def open_terminal(self, key: str, name: str) -> bool:
        return key in self._ordered and send(self._ordered[key].task.folder.control, json.dumps({"terminal": name}))

    def sync(self, orders: Mapping[str, Order]) -> None:
        """A result stays on disk until its order is withdrawn, which says that it has been stored."""
        for key, order in orders.items():
            if key not in self._ordered:
                self._take(order)
            elif self._ordered[key].order is not order:
                self._ordered[key].order = order
                self._refresh(key)
        for key in self._ordered.keys() - orders.keys():
            order, task = self._ordered[key].order, self._ordered.pop(key).task
            self._suspensions.forget(key)
            del self.reports[key]
            if task.result and not task.started_at:  # task.json, which names this folder, may be missing
                remove_tree(sockets_of(self.writer.paths, order.place, order.attempt))
            if task.result:
                self.before_removal(key, task)
                task.remove()
            else:
                self._unordered[task.folder.name] = task
        if self._ordered and not self._metering:
            self._metering = spawn(self._keep_metering())
        if (self._ordered or self._unordered) and not self._sweeper:
            self._sweeper = asyncio.get_running_loop().call_later(SWEEP_EVERY_S, self._sweep)

    async def _keep_metering(self) -> None:
        meter = Meter()
        await asyncio.sleep(1)  # most of what is over by then isn't worth a look at every process
        try:
            while self._ordered:
                cgroups = {entry.task.folder.name: entry.task.cgroup() for entry in self._ordered.values()}
                for name, figures in (await in_thread(partial(meter.read, cgroups))).items():
                    if (report := self.reports.get(key := name.removeprefix(self._prefix))) and not report.result:
                        self.reports[key] = report.but(use=Use(time.time(), *figures))
                        self._on_change()
                await asyncio.sleep(METER_EVERY_S)
        finally:
            self._metering = None  # so that, after a failure too, the next `sync` starts it again

    def _booked_gpus(self) -> dict[str, str]:
        """Called from the watcher's thread."""
        tasks = [entry.task for entry in list(self._ordered.values())]
        booked = {gpu_id: task.user for task in tasks if not task.result for gpu_id in task.gpu_ids}
        return booked | dict.fromkeys(list(self.self_test.testing), self._own_account.name)

    def _busy_gpus(self) -> set[str]:
        """A task has its GPUs from when it may start."""
        tasks = [*(entry.task for entry in self._ordered.values()), *self._unordered.values()]
        return {gpu_id for task in tasks if not task.result for gpu_id in task.gpu_ids}

    def _take(self, order: Order) -> None:
        folder = TaskFolder(str(self._tasks_folder / f"{self._prefix}{order.key}"))
        found = self._unordered.pop(folder.name, None)
        if found and order.launch:
            found.withdraw()  # to be written again, since it names programs that an upgrade may have moved
        task = found or KeptTask(folder)
        reader = ReportReader(self.writer.folder(order.place).reports(order.attempt))
        self._ordered[order.key] = _Ordered(order, task, reader)
        self.reports[order.key] = Report(place=order.place)
        if found:
            self._suspensions.follow(order, task, is_new=True)
        self._begin(self._ordered[order.key])

    def _begin(self, entry: _Ordered) -> None:
        """On a full disk it waits. If it failed at once, so would each next job, until the queue was empty."""
        order = entry.order
        task = entry.task
        folder = entry.task.folder
        is_due = not order.stop and not task.result and not folder.has("started")
        entry.held_up = self._what_holds_up(order.launch) if is_due and order.launch else None
        if is_due and order.launch and not entry.held_up:
            task.gpu_ids = order.launch.gpu_ids
            task.user = order.launch.user
            task.uses = order.launch.builds
            task.build = order.place.name if order.place.kind == "builds" else None
            try:
                if is_ending(self.home):
                    task.call_off(ended("gpu_taken", f"{order.node} had ended before it could start."))
                elif self._has_lost(task.gpu_ids):
                    task.call_off(ended("gpu_taken", f"Its GPU on {order.node} went bad before it could start."))
                elif folder.task():
                    self._keepers.start(folder)
                elif account := self._account(entry, order.launch):
                    self.writer.write(folder, order, order.launch, account, fenced=self._enforcer.enforcement.fence)
                    self._keepers.start(folder)
            except DequeError as error:
                task.call_off(ended("not_started", error.message))
            except (OSError, KeyError, ValueError) as error:
                task.call_off(ended("not_started", f"Could not start the job: {error}."))
            if not task.result:
                return
        self._refresh(order.key)

    def _what_holds_up(self, launch: Launch) -> Literal["space", "self-test"] | None:
        if is_short_of_space(self.home):
            return "space"
        return "self-test" if self.self_test.holds_up(launch.gpu_ids) else None

    def _has_lost(self, gpu_ids: list[str]) -> bool:
        return bool(self.gpus.detected(gpu_ids)) and any(
            gpu.id in gpu_ids and gpu.trouble == "lost" for gpu in self.node().gpus
        )

    def _account(self, entry: _Ordered, launch: Launch) -> Account | None:
        """None until it is known, when the task is begun again."""

        def begin_again(_: object) -> None:
            if entry is self._ordered.get(entry.order.key):
                self._begin(entry)

        if launch.user == self._own_account.name:
            return self._own_account
        if not entry.account:
            entry.account = start(in_thread(partial(account_for, launch)))
            entry.account.add_done_callback(begin_again)
        return entry.account.result() if entry.account.done() else None

    def _hear(self) -> None:
        for name in set(os.read(self._wake, 65536).decode().split()):
            if (key := name.removeprefix(self._prefix)) in self._ordered:
                if self._ordered[key].task.folder.has("result"):
                    with suppress(OSError):  # if no forker can be started, the next task says so
                        self._keepers.get_ready()
                self._refresh(key)

    def _sweep(self) -> None:
        self._sweeper = None
        if self._ordered or self._unordered:
            self._sweeper = asyncio.get_running_loop().call_later(SWEEP_EVERY_S, self._sweep)
        for key, entry in self._ordered.items():
            self._refresh(key)
            folder = entry.task.folder
            if entry.held_up:
                self._begin(entry)
            elif not entry.task.result and folder.has("task") and not folder.has("started") and not folder.is_kept():
                self._keepers.start(folder)  # the forker died with the request
        self.end_unordered()

    def end_unordered(self) -> None:
        """Call it only once the orders are known."""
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
            self._settle_build(task)
            self.before_removal(task.folder.name.removeprefix(self._prefix), task)
            task.remove()
        return task.result is not None

    def _refresh(self, key: str) -> None:
        entry = self._ordered[key]
        order, task = entry.order, entry.task
        if entry.closing or self.reports[key].result:
            return
        if not task.result:
            task.read()
            task.tell(order.stop, order.time_limit_s, hurry=order.hurry)
            self._suspensions.follow(order, task, is_new=False)
            if order.peers and not task.started_at:
                self.writer.folder(order.place).introduce(order.attempt, order.peers)
        if not task.result and not task.folder.has("started"):
            if not order.launch:
                task.end_remains()  # it ran, but its folder is gone
            elif order.stop:
                task.call_off(ended("stopped"))
            elif time.monotonic() - entry.ordered_at > self.settings.start_deadline_s:
                never_came = "Its keeper never came. See keepers.log in Deque's home."
                stayed_full = f"The disk of {order.node} stayed full. Free some space there."
                task.call_off(ended("not_started", stayed_full if entry.held_up == "space" else never_came))
        if task.result and (self.gpus.detected(task.gpu_ids) or self.containers.has(task.folder.name)):
            entry.closing = asyncio.create_task(self._close(key, task))
        else:
            self._publish(key)

    async def _close(self, key: str, task: KeptTask) -> None:
        with suppress(OSError):  # the job must end even so, and `tidy` tries again
            await self.containers.remove(task.folder.name)
        if self.gpus.detected(task.gpu_ids):
            # While a task ran, any process on its GPUs passed for its own. What is still there now isn't.
            has_failed = task.result is not None and task.result.cause == "exited" and task.result.exit_code != 0
            await self.gpus.look_again(afresh=has_failed)
            if has_failed:  # or a bad GPU would fail each next job, until the queue was empty
                self.self_test.check_again(task.gpu_ids)
        if key in self._ordered:
            self._publish(key)

    def _settle_build(self, task: KeptTask) -> None:
        """A build is whole, or there is none."""
        if task.build and task.result:
            folder = self.writer.folder(Place("builds", task.build))
            if (task.result.cause, task.result.exit_code) == ("exited", 0) and (folder.output / "env").exists():
                folder.ready.touch()
                self.built.add(task.build)
            else:
                remove_tree(folder.output)

    def _publish(self, key: str) -> None:
        entry, before = self._ordered[key], self.reports[key]
        report = entry.reader.update(before).but(started_at=entry.task.started_at, result=entry.task.result)
        report = report.but(**news) if (news := self._suspensions.news_of(key)) else report
        notes = {"space": waits_for_space(entry.order.node), "self-test": f"{entry.order.node} is testing its GPUs."}
        report = report.but(note=notes[entry.held_up] if entry.held_up and not report.result else "")
        if entry.task.build:
            self._settle_build(entry.task)
        if entry.task.build or entry.task.result:
            order = entry.order
            report = report.but(log_bytes=size_of(self.writer.folder(order.place).task_log(order.attempt, order.rank)))
        if report != before:
            self.reports[key] = report
            self._on_change()
