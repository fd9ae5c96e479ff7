"""The route by which an executor grows, and tells of its progress."""

from collections.abc import Callable
from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.job_sets import executor
from jupyter_deque.controller.jobs.submissions import Submissions
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.errors import Conflict, Forbidden
from jupyter_deque.model.job_set import Demand
from jupyter_deque.protocol.api import Event, Workers


@dataclass
class ExecutorRoutes:
    jobs: JobRepository
    events: Events
    submissions: Submissions
    clock: Callable[[], float]

    @route("PUT", "sweeps/{id}/demand")
    async def set_demand(self, call: Call, body: Demand) -> Workers:
        """Give an executor more workers, and note how many of its calls are done. Its owner alone may."""
        before = call.job_set(self.jobs)
        if before.user != call.caller.name:
            raise Forbidden(f"Sweep s{before.id} is {before.user}'s, and only they can give it workers.")
        if not before.demand or not (request := self.jobs.set_table.request(before.id)):
            raise Conflict(f"Sweep s{before.id} is no executor, so it has no workers.")
        newest = max(self.jobs.active.ids_in_set(before.id), default=None)
        sibling = self.jobs.get(newest) if newest else None
        after, workers = executor.grown(before, body, request.pattern, sibling, self.clock())
        if workers:
            self.submissions.check_limits(before.user, len(workers))
        if after.demand != before.demand:
            self.jobs.commit(workers, [after])
            self.events.publish(Event(kind="progress", time=self.clock(), job=newest))
        return Workers(count=before.demand.workers + len(workers), cancelled=after.cancelled)
