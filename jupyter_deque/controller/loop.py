"""Observe, plan, store, act. It runs when something has happened, never on a poll."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from jupyter_deque.backends.base import Backend
from jupyter_deque.controller import lifecycle
from jupyter_deque.controller.builds import Builds
from jupyter_deque.controller.culling import Culling
from jupyter_deque.controller.notices.compose import limit_notice_at
from jupyter_deque.launch.setting import Setting
from jupyter_deque.launch.task import launch_of
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.node import DEFAULT_POOL, Node
from jupyter_deque.scheduler.plan import plan
from jupyter_deque.scheduler.snapshot import Snapshot
from jupyter_deque.scheduler.waits import Outlook
from jupyter_deque.wire.messages import Event
from jupyter_deque.wire.tasks import Order, Place, Report

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

RETRY_S = 1.0
OUTLOOK_GOOD_FOR_S = 10.0

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, core: Core, make_backend: Callable[[Callable[[], None]], Backend]) -> None:
        self._core, self._ledger, self._events = core, core.ledger, core.events
        self.backend = make_backend(self.wake)
        self.builds = Builds(core)
        self.culling = Culling(core)
        self.nodes: list[Node] = []
        self.reports: dict[int, Report] = {}
        """The latest from each running job."""
        self._orders: dict[int, tuple[JobRecord, Order]] = {}
        self._next_tick: asyncio.Handle | None = None
        self._started = False
        self._outlook: Outlook | None = None
        core.events.listen(self._on_event)

    async def start(self) -> None:
        await self.backend.start()
        self._started = True
        self.nodes = self._core.pools.describe(self.backend.nodes())
        self._act()  # first learn what became of the tasks of the controller before us
        self.tick()

    def close(self) -> None:
        self._started = False
        self.backend.close()

    def snapshot(self) -> Snapshot:
        core, queues = self._core, self._core.queues.all()
        is_fair = any(queue.policy == "fair" for queue in queues.values())
        return Snapshot(
            nodes=self.nodes,
            queues=queues,
            running=self._ledger.running.values(),
            waiting=self._ledger.waiting,
            reserve_after_s=core.settings.reserve_after,
            shares=core.accounting.shares(time.time()) if is_fair else {},
            built=self.builds.built,
        )

    def outlook(self) -> Outlook:
        """Shared by all who ask, until something changes."""
        if self._outlook is None or time.time() > self._outlook.now + OUTLOOK_GOOD_FOR_S:
            self._outlook = Outlook(self.snapshot(), time.time())
        return self._outlook

    def _on_event(self, event: Event) -> None:
        if event.kind != "progress":
            self._outlook = None

    def wake(self, after_s: float = 0) -> None:
        """Many calls in one turn of the event loop make one tick."""
        if self._next_tick:
            self._next_tick.cancel()
        self._next_tick = asyncio.get_running_loop().call_later(after_s, self.tick)

    def tick(self) -> None:
        if not self._started:
            return
        self.wake(RETRY_S)  # stands only if this tick fails
        retry = self._next_tick
        try:
            self._observe()
            wake_at = self._decide()
        except DiskFull as error:
            log.error("%s", error)
            self._act()
            return
        self._act()
        if retry and retry is self._next_tick:
            retry.cancel()
            if wake_at is not None:
                self.wake(max(wake_at - time.time(), 0))

    def _observe(self) -> None:
        nodes, before = self._core.pools.describe(self.backend.nodes()), self.nodes
        self._core.accounting.read(before)
        self.nodes = nodes
        if nodes != before:
            self._events.publish(Event(kind="nodes", time=time.time()))
        changed, reports = [], {}
        for report in self.backend.reports().values():
            job = self._ledger.active.get(int(report.place.name)) if report.place.kind == "jobs" else None
            if job and job.attempt:
                reports[job.id] = report
                if (observed := lifecycle.observe(job, report, self._core.settings.retry_backoff)) is not job:
                    changed.append(observed)
        self._ledger.commit(changed)
        known, self.reports = self.reports, reports
        for job_id, report in reports.items():
            if (report.progress or report.metrics or report.active_at) and report is not known.get(job_id):
                self._events.publish(Event(kind="progress", time=time.time(), job=job_id))

    def _keep_time(self, now: float) -> list[float]:
        """Ends back-offs and notes nearing limits that are due, and returns the times of those that aren't."""
        jobs = self._ledger.active
        self._ledger.commit([jobs[id].but(retry_at=None) for id, at in self._ledger.retry_at.items() if at <= now])
        notices = {id: at for id in self._ledger.running if (at := limit_notice_at(jobs[id])) is not None}
        self._ledger.commit(
            [jobs[id].but(told_of_deadline=jobs[id].deadline) for id, at in notices.items() if at <= now]
        )
        return [at for at in (*self._ledger.retry_at.values(), *notices.values()) if at > now]

    def _decide(self) -> float | None:
        now = time.time()
        times = self._keep_time(now) + self.culling.cull(now)
        self.builds.advance(self.backend.reports())
        decided = plan(self.snapshot(), now)
        nodes, jobs = {node.name: node for node in self.nodes}, self._ledger.active
        placed = [lifecycle.place(jobs[start.job], start, nodes[start.booking.node], now) for start in decided.starts]
        stopped = [lifecycle.preempt(jobs[order.job], order, now) for order in decided.preempts]
        self._ledger.commit([*(job.but(builds=self.builds.folders(job.choice)) for job in placed), *stopped])
        return min([*times, *([decided.wake_at] if decided.wake_at else [])], default=None)

    def _act(self) -> None:
        orders = {}
        for job_id in self._ledger.running:
            job, known = self._ledger.active[job_id], self._orders.get(job_id)
            orders[job_id] = known if known and known[0] is job else (job, self._order_of(job))
        self._orders = orders
        self.backend.sync({order.key: order for order in [*(o for _, o in orders.values()), *self.builds.orders()]})

    def _order_of(self, job: JobRecord) -> Order:
        attempt = job.attempt
        assert attempt
        (task,) = attempt.tasks
        place, launch = Place("jobs", str(job.id)), None
        if attempt.started_at is None:
            try:
                launch = launch_of(self.setting(job, task.node, place, attempt.number), attempt, task)
            except Exception:  # a bug of ours costs this attempt, which is lost, and not the whole queue
                log.exception("Job %s cannot be launched.", job.id)
        return Order(
            place=place,
            attempt=attempt.number,
            rank=task.rank,
            node=task.node,
            time_limit_s=job.choice.time_limit_s,
            stop=job.stop is not None,
            launch=launch,
        )

    def open_terminal(self, job: JobRecord, name: str) -> bool:
        return self.backend.open_terminal(self._orders[job.id][1].key, name)

    def setting(self, job: JobRecord, node_name: str, place: Place, attempt: int) -> Setting:
        core = self._core
        pool = next((node.pool for node in self.nodes if node.name == node_name), DEFAULT_POOL)
        return Setting(
            job=job,
            origin=core.store.origin(job.origin_key),
            pool=core.pools.settings_of(pool),
            layout=self.backend.layout(place, attempt),
        )
