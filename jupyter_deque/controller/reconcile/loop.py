"""Observe, plan, store, assign. It runs when something has happened, never on a poll."""

import gc
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.scaler import Scaler
from jupyter_deque.controller.reconcile.assignments import Assignments
from jupyter_deque.controller.reconcile.builds import Builds
from jupyter_deque.controller.reconcile.planner import Planner
from jupyter_deque.controller.store.active_jobs import ActiveJobs
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.errors import DiskFull

RETRY_S = 1.0
BRISK_TICK_S = 0.005
"""After a tick that took longer, the loop rests, so that a storm of news leaves time for the API."""
BRISK_START_S = 0.025
"""The same for a tick that starts jobs, so that a line of short ones is not slowed."""
log = logging.getLogger(__name__)


class Step(Protocol):
    def advance(self, now: float) -> list[float]:
        """Does what is due, or as much as is quickly done, and returns when to be called again."""


@dataclass
class Loop:
    database: Database
    active: ActiveJobs
    nodes: Nodes
    steps: Sequence[Step]
    """What comes before planning, in order."""
    builds: Builds
    planner: Planner
    scaler: Scaler
    agents: AgentsBackend
    assignments: Assignments
    wakeup: Wakeup
    clock: Callable[[], float]

    def start(self) -> None:
        """First it learns what became of the tasks of the controller before."""
        self.nodes.refresh()
        self.assignments.send([])
        self.tick()

    async def run(self) -> None:
        while True:
            await self.wakeup.until_due()
            began_at, started = time.thread_time(), self.planner.started
            gc.disable()  # nearly all that a pass makes is freed by its end, so collecting meanwhile is in vain
            try:
                self.tick()
            except Exception:
                log.exception("This is a bug in Deque.")
            gc.enable()
            brisk_s = BRISK_TICK_S if started == self.planner.started else BRISK_START_S
            self.wakeup.ticked(rest_s=min(4 * max(time.thread_time() - began_at - brisk_s, 0), RETRY_S))

    def tick(self) -> None:
        times = [self.clock() + RETRY_S]  # stands only if this tick fails
        try:
            with self.database.together():  # so that one job's end and the next one's start wait for the disk once
                due = self._decide(self.clock())
            times = due
        except DiskFull as error:
            log.error("%s", error)
        finally:
            if times:
                self.wakeup.wake(max(min(times) - self.clock(), 0))
            if self.database.is_synced:
                self.assignments.send(self.builds.under_way())

    def _decide(self, now: float) -> list[float]:
        self.nodes.refresh()
        times = [due_at for step in self.steps for due_at in step.advance(now)]
        times += self.builds.advance(now, self.planner.snapshot)
        times += self.planner.advance(now)
        return times + self.scaler.advance(now, self.planner.snapshot, self._busy_nodes)

    def _busy_nodes(self) -> set[str]:
        """With those whose disks have the only copy of a job's files."""
        bookings = (booking for job in self.active.running.values() for booking in (job.booking, *job.others))
        holding = {node for node, _ in self.agents.held()}
        return {booking.node for booking in bookings} | holding | self.builds.busy_nodes()
