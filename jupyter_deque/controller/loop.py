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
from jupyter_deque.launch.setting import Setting
from jupyter_deque.launch.task import launch_of
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.model.job import JobRecord, Progress
from jupyter_deque.model.node import DEFAULT_POOL, Node
from jupyter_deque.scheduler.plan import plan
from jupyter_deque.scheduler.snapshot import Snapshot
from jupyter_deque.wire.messages import Event
from jupyter_deque.wire.tasks import Order, Place

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

RETRY_S = 1.0

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, core: Core, make_backend: Callable[[Callable[[], None]], Backend]) -> None:
        self._core, self._ledger, self._events = core, core.ledger, core.events
        self.backend = make_backend(self.wake)
        self.builds = Builds(core)
        self.nodes: list[Node] = []
        self.progress: dict[int, Progress] = {}
        self._orders: dict[int, tuple[JobRecord, Order]] = {}
        self._next_tick: asyncio.Handle | None = None
        self._started = False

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
        return Snapshot(
            nodes=self.nodes,
            running=self._ledger.running.values(),
            waiting=self._ledger.waiting,
            built=self.builds.built,
        )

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
        self.nodes = nodes
        if nodes != before:
            self._events.publish(Event(kind="nodes", time=time.time()))
        changed, progress = [], {}
        for report in self.backend.reports().values():
            job = self._ledger.active.get(int(report.place.name)) if report.place.kind == "jobs" else None
            if job and job.attempt:
                if (observed := lifecycle.observe(job, report)) is not job:
                    changed.append(observed)
                if report.progress:
                    progress[job.id] = report.progress
        self._ledger.commit(changed)
        moved = [job_id for job_id in progress if progress[job_id] != self.progress.get(job_id)]
        self.progress = progress
        for job_id in moved:
            self._events.publish(Event(kind="progress", time=time.time(), job=job_id))

    def _decide(self) -> float | None:
        now = time.time()
        self.builds.advance(self.backend.reports())
        decided = plan(self.snapshot(), now)
        nodes, jobs = {node.name: node for node in self.nodes}, self._ledger.active
        placed = [lifecycle.place(jobs[start.job], start, nodes[start.booking.node], now) for start in decided.starts]
        self._ledger.commit([job.but(builds=self.builds.folders(job.choice)) for job in placed])
        return decided.wake_at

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
            launch = launch_of(self.setting(job, task.node, place, attempt.number), attempt, task)
        return Order(
            place=place,
            attempt=attempt.number,
            rank=task.rank,
            node=task.node,
            time_limit_s=job.choice.time_limit_s,
            stop=job.stop is not None,
            launch=launch,
        )

    def setting(self, job: JobRecord, node_name: str, place: Place, attempt: int) -> Setting:
        core = self._core
        pool = next((node.pool for node in self.nodes if node.name == node_name), DEFAULT_POOL)
        return Setting(
            job=job,
            origin=core.store.origin(job.origin_key),
            pool=core.pools.settings_of(pool),
            layout=self.backend.layout(place, attempt),
        )
