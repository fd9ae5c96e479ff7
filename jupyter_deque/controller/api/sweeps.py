"""Routes for sweeps."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import to_json

from jupyter_deque.controller.api.routing import Call, Encoded, encoded, route
from jupyter_deque.controller.api.views.jobs import JobViews
from jupyter_deque.controller.job_sets.ranking import ranked
from jupyter_deque.controller.job_sets.sets import JobSets
from jupyter_deque.controller.jobs.actions import Actions
from jupyter_deque.controller.jobs.deletion import Deleter
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.base import Model, comma_list
from jupyter_deque.model.job_set import JobSet
from jupyter_deque.protocol.api import Move, Sweep, SweepSummary
from jupyter_deque.transport.background import in_thread

LATEST_SWEEPS = 100


class SweepFilter(Model):
    ids: Annotated[
        list[Annotated[int, Field(ge=1, lt=2**62)]], Field(max_length=LATEST_SWEEPS), BeforeValidator(comma_list)
    ] = []
    """Only these, however old. One that has been deleted is left out."""


class Ranking(Model):
    by: str | None = None
    """A metric. Unset: a loss or a score, on validation data if there is one."""
    goal: Literal["min", "max"] | None = None
    """Unset: `min` for names such as loss and error, and otherwise `max`."""


@dataclass
class SweepRoutes:
    jobs: JobRepository
    job_sets: JobSets
    actions: Actions
    deleter: Deleter
    views: JobViews
    wakeup: Wakeup

    def _summary(self, sweep: JobSet) -> SweepSummary:
        summary = self.jobs.summary(sweep)
        return SweepSummary(
            id=sweep.id,
            kind=sweep.kind,
            name=sweep.name,
            user=sweep.user,
            states=summary.states,
            ended=summary.ended and not sweep.service,
            demand=sweep.demand,
        )

    async def _changed(self, call: Call) -> SweepSummary:
        await self.wakeup.next_tick()
        return self._summary(call.job_set(self.jobs))

    @route("GET", "sweeps")
    async def list_sweeps(self, call: Call, query: SweepFilter) -> list[SweepSummary]:
        """List the latest 100 sweeps, or those asked for, newest first."""
        ids = sorted(set(query.ids), reverse=True) or self.jobs.set_table.latest(LATEST_SWEEPS)
        return [self._summary(sweep) async for sweep in paced(map(self.jobs.find_set, ids)) if sweep]

    @route("GET", "sweeps/{id}")
    async def show_sweep(self, call: Call, query: Ranking) -> Encoded[Sweep]:
        """Show a sweep, with its jobs ranked by a metric. Its id is that of its first job."""
        sweep, view = call.job_set(self.jobs), self.views.for_caller(call.caller)
        records = map(self.jobs.find, self.jobs.ids_in(sweep))
        jobs = [view.job(record, max_place=0) async for record in paced(records) if record]
        shown = await in_thread(partial(ranked, self._summary(call.job_set(self.jobs)), jobs, query.by, query.goal))
        head = to_json(shown.but(jobs=[])).removesuffix(b"[]}")
        return encoded([to_json(job) async for job in paced(shown.jobs)], head, b"}")

    @route("POST", "sweeps/{id}/cancel")
    async def cancel_sweep(self, call: Call) -> SweepSummary:
        """Cancel all its jobs, so that none starts in another's place."""
        await self.job_sets.cancel(call.own_set(self.jobs).id, f"Cancelled by {call.caller.name}.")
        return await self._changed(call)

    @route("POST", "sweeps/{id}/hold")
    async def hold_sweep(self, call: Call) -> SweepSummary:
        """Hold all its waiting jobs."""
        await self.actions.hold(call.caller, self.job_sets.refs(call.own_set(self.jobs).id))
        return await self._changed(call)

    @route("POST", "sweeps/{id}/release")
    async def release_sweep(self, call: Call) -> SweepSummary:
        """Release all its held jobs."""
        await self.actions.release(call.caller, self.job_sets.refs(call.own_set(self.jobs).id))
        return await self._changed(call)

    @route("POST", "sweeps/{id}/move")
    async def move_sweep(self, call: Call, body: Move) -> SweepSummary:
        """Move all its waiting jobs to another queue."""
        await self.actions.move(call.caller, self.job_sets.refs(call.own_set(self.jobs).id), body.queue)
        return await self._changed(call)

    @route("DELETE", "sweeps/{id}", status=204)
    async def delete_sweep(self, call: Call) -> None:
        """Delete all its jobs, once they have ended."""
        await self.deleter.delete_set(call.own_set(self.jobs))
