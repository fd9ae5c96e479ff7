"""Routes for queues, sweeps and usage."""

from __future__ import annotations

import re
import time
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from jupyter_deque.controller.api.routing import Call, Encoded, Routes
from jupyter_deque.controller.auth.identity import unknown_people
from jupyter_deque.controller.catalog.queues import why_not_in
from jupyter_deque.controller.job_sets import ranking as sweeps
from jupyter_deque.controller.jobs import actions
from jupyter_deque.controller.telemetry import usage
from jupyter_deque.model.base import Duration, Model, Name, comma_list
from jupyter_deque.model.errors import NotFound
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.queue import QueueSettings
from jupyter_deque.model.text import listing
from jupyter_deque.model.usage import PastJob, Usage
from jupyter_deque.protocol.api import Basis, Move, QueueUse, Sweep, SweepSummary, UsageTimeline

LATEST_SWEEPS = 100

routes = Routes()


class Rehousing(Model):
    move_to: Name | None = None
    """The queue that takes over its jobs."""


class SweepFilter(Model):
    ids: Annotated[
        list[Annotated[int, Field(ge=1, lt=2**62)]], Field(max_length=LATEST_SWEEPS), BeforeValidator(comma_list)
    ] = []
    """Only these, however old. One that has been deleted is left out."""


class Ranking(Model):
    by: str | None = None
    """A metric. Unset: the first that was reported."""
    goal: Literal["min", "max"] | None = None
    """Unset: `min` for names such as loss and error, and otherwise `max`."""


class Period(Model):
    since: Duration | None = None
    """How far back. Unset: from the beginning."""

    def start(self) -> float:
        return 0 if self.since is None else time.time() - self.since


class Grouping(Period):
    by: Annotated[list[Literal["user", "queue", "template"]], BeforeValidator(comma_list)] = [
        "user",
        "queue",
        "template",
    ]


@routes.add("GET", "queues")
def list_queues(call: Call) -> list[QueueUse]:
    """List the queues that the caller may use, the highest priority first."""
    view = call.catalog_view
    return [view.queue(queue) for queue in call.core.queues.usable_by(call.caller).values()]


@routes.add("GET", "queues/{name}")
def show_queue(call: Call) -> QueueUse:
    """Show a queue."""
    return call.catalog_view.queue(call.core.queues.get(call.caller, call.path["name"]))


@routes.add("PUT", "queues/{name}")
def set_queue(call: Call, query: Basis, body: QueueSettings) -> QueueUse:
    """Create a queue, or replace the given fields of one. Its jobs keep their time limits."""
    call.caller.require_admin("change a queue")
    queue = call.core.queues.set(call.name(), body.given(), query.revision)
    call.core.loop.tick()
    active, over = call.core.ledger.active, list[int]()
    for standing, ids in active.alike_in(queue.name).items():
        if standing.state == "pending" and all(why_not_in(queue, choice.spec) for choice in active[ids[0]].choices):
            over += ids
    named = listing(map(str, sorted(over)))
    warning = f"These waiting jobs ask for more than it now allows: {named}. Move or cancel them."
    return call.catalog_view.queue(queue).but(
        warnings=[warning] * bool(over) + unknown_people(queue, call.core.settings)
    )


@routes.add("DELETE", "queues/{name}", status=204)
def delete_queue(call: Call, query: Rehousing) -> None:
    """Delete a queue. One that has jobs needs `move_to`."""
    call.caller.require_admin("delete a queue")
    actions.delete_queue(call.core, call.caller, call.path["name"], query.move_to)


def _sweep(call: Call) -> tuple[int, list[JobRecord]]:
    if not (match := re.fullmatch(r"s?([0-9]{1,18})", call.path["id"])):
        raise NotFound(f'"{call.path["id"][:40]}" is not the id of a sweep. See them with: deque sweep list')
    return int(match[1]), call.core.ledger.sweep(int(match[1]))


@routes.add("GET", "sweeps")
def list_sweeps(call: Call, query: SweepFilter) -> list[SweepSummary]:
    """List the latest 100 sweeps, or those asked for, newest first."""
    store = call.core.store
    if not query.ids:
        return [_summary(call, sweep_id, states) for sweep_id, states in store.sweep_states(LATEST_SWEEPS).items()]
    wanted = sorted(set(query.ids), reverse=True)
    return [_summary(call, sweep_id) for sweep_id in wanted if store.jobs(sweep=sweep_id, limit=1)]


def _summary(call: Call, sweep_id: int, states: dict[str, int] | None = None) -> SweepSummary:
    store = call.core.store
    (job,) = store.jobs(sweep=sweep_id, limit=1)
    states = states or store.sweep_states(1, before=sweep_id + 1)[sweep_id]
    ended = not call.core.ledger.active.in_sweep[sweep_id]
    return SweepSummary(id=sweep_id, name=job.sweep_name or job.name, user=job.user, states=states, ended=ended)


@routes.add("GET", "sweeps/{id}")
def show_sweep(call: Call, query: Ranking) -> Sweep:
    """Show a sweep, with its jobs ranked by a metric. Its id is that of its first job."""
    (sweep_id, jobs), view = _sweep(call), call.job_view
    return sweeps.ranked(_summary(call, sweep_id), [view.job(job, max_place=0) for job in jobs], query.by, query.goal)


def _own_sweep(call: Call, *, waiting: bool = False) -> tuple[int, list[JobRecord]]:
    sweep_id, jobs = _sweep(call)
    call.caller.require_owner(jobs[0].user, f"Sweep s{sweep_id}")
    return sweep_id, [job for job in jobs if job.state == "pending" or not waiting]


@routes.add("POST", "sweeps/{id}/cancel")
def cancel_sweep(call: Call) -> SweepSummary:
    """Cancel all its jobs in one step, so that none starts in another's place."""
    sweep_id, jobs = _own_sweep(call)
    actions.cancel(call.core, call.caller, jobs)
    return _summary(call, sweep_id)


@routes.add("POST", "sweeps/{id}/hold")
def hold_sweep(call: Call) -> SweepSummary:
    """Hold all its waiting jobs, in one step."""
    sweep_id, jobs = _own_sweep(call, waiting=True)
    actions.hold(call.core, call.caller, jobs)
    return _summary(call, sweep_id)


@routes.add("POST", "sweeps/{id}/release")
def release_sweep(call: Call) -> SweepSummary:
    """Release all its held jobs, in one step."""
    sweep_id, jobs = _own_sweep(call, waiting=True)
    actions.release(call.core, call.caller, jobs)
    return _summary(call, sweep_id)


@routes.add("POST", "sweeps/{id}/move")
def move_sweep(call: Call, body: Move) -> SweepSummary:
    """Move all its waiting jobs to another queue, in one step."""
    sweep_id, jobs = _own_sweep(call, waiting=True)
    actions.move(call.core, call.caller, jobs, body.queue)
    return _summary(call, sweep_id)


@routes.add("DELETE", "sweeps/{id}", status=204)
async def delete_sweep(call: Call) -> None:
    """Delete all its jobs, once they have ended."""
    await actions.delete(call.core, _own_sweep(call)[1])


@routes.add("GET", "usage")
async def show_usage(call: Call, query: Grouping) -> list[Usage]:
    """GPU-hours, held and really used, with waits."""
    return await usage.totals(call.core, call.caller, query.start(), list(dict.fromkeys(query.by)))


@routes.add("GET", "usage/timeline")
async def show_usage_over_time(call: Call, query: Period) -> UsageTimeline:
    """GPU-hours held by each user, in up to 61 periods."""
    return await usage.timeline(call.core, query.start())


@routes.add("GET", "history")
async def show_history(call: Call, query: Period) -> list[PastJob]:
    """The jobs that have ended, as a trace for `deque simulate`."""
    return Encoded(await usage.history(call.core, query.start()))
