"""Routes for jobs."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field

from jupyter_deque.controller.api.routing import Call, Encoded, Routes
from jupyter_deque.controller.jobs import actions, submissions
from jupyter_deque.controller.store.events import next_event
from jupyter_deque.model.base import Duration, Label, Model, comma_list
from jupyter_deque.model.job import ACTIVE_STATES, Job, JobRecord, State
from jupyter_deque.model.origin import Rerun, Submission
from jupyter_deque.protocol.api import Extension, JobCharts, Move, Preview
from jupyter_deque.scheduler.forecast import MAX_PLACE

T = TypeVar("T")
SLICE = 50
"""Other callers get a turn after so many jobs of a long list."""
LATEST_ENDED = 20
ESTIMATED_AT_SUBMISSION = 10  # a place; further back, an estimate would slow a script that submits many

routes = Routes()


class JobFilter(Model):
    all: bool = False
    """Every job. Without this or `state`: the active jobs and the 20 that ended last."""
    state: Annotated[list[State], BeforeValidator(comma_list)] = []
    user: str | None = None
    search: Label | None = None
    """Part of a name, or an id."""
    fold: bool = False
    """Of each sweep, only the newest job that matches."""
    limit: Annotated[int, Field(ge=1, le=1000)] = 1000
    before: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """Only jobs with a lower id. The last id of one page gives the next."""


class LineFilter(Model):
    limit: Annotated[int, Field(ge=1, le=MAX_PLACE)] = 20


class Patience(Model):
    wait: Duration = 0
    """Answer when the job has ended, or after this long."""


def _folded(jobs: list[JobRecord], fold: bool) -> list[JobRecord]:
    """Of each sweep the first in the list stays."""
    return [*{job.sweep or job.id: job for job in reversed(jobs)}.values()][::-1] if fold else jobs


@routes.add("GET", "jobs")
async def list_jobs(call: Call, query: JobFilter) -> list[Job]:
    """List jobs, newest first."""
    store, ledger, everything = call.core.store, call.core.ledger, query.all or query.state
    states = query.state if everything else ACTIVE_STATES
    jobs, before = list[JobRecord](), query.before
    if query.fold and before and (last := call.core.ledger.find(before)):
        before = last.sweep or before
    wanted: dict[str, Any] = {"user": query.user, "search": query.search}
    upto = before or 2**63 - 1
    while len(jobs) < query.limit:
        size = min(query.limit - len(jobs), SLICE)
        jobs += (page := _folded(ledger.page(states=states, before=upto, limit=size, **wanted), query.fold))
        if not page or (len(page) < size and not query.fold):
            break
        upto = (query.fold and page[-1].sweep) or page[-1].id  # a sweep's ids follow each other
        await asyncio.sleep(0)
    if not everything:
        oldest = upto if len(jobs) >= query.limit else 0  # one further back would not be on this page
        ended = store.last_ended(limit=LATEST_ENDED, **wanted)
        jobs += [ledger.get(job_id) for job_id in ended if oldest <= job_id < (before or 2**63)]
    latest = {job.id: job for job in jobs}  # one that has ended meanwhile came twice
    jobs = sorted(_folded(list(latest.values()), query.fold), key=lambda job: -job.id)[: query.limit]
    return Encoded(await _in_slices(call.job_view.job_as_json, jobs))


async def _in_slices(show: Callable[[JobRecord], T], jobs: Sequence[JobRecord]) -> list[T]:
    shown: list[T] = []
    for job in jobs:
        if shown and not len(shown) % SLICE:
            await asyncio.sleep(0)
        shown.append(show(job))
    return shown


@routes.add("GET", "line")
def list_line(call: Call, query: LineFilter) -> list[Job]:
    """List the waiting jobs whose turn comes next, by their place."""
    view, core = call.job_view, call.core
    return [view.job(core.ledger.active[job_id]) for job_id in core.loop.outlook().forecast.first(query.limit)]


@routes.add("POST", "jobs", status=201)
async def submit_job(call: Call, body: Submission) -> Job | list[Job]:
    """Submit a job, or a sweep's array of them. All are on disk before the answer comes, or none is."""
    return _submitted(call, await submissions.submit(call.core, call.caller, body, call.idempotency_key))


def _submitted(call: Call, records: list[JobRecord]) -> Job | list[Job]:
    view = call.job_view
    jobs = [view.job(record, max_place=ESTIMATED_AT_SUBMISSION) for record in records]
    return jobs if records[0].sweep else jobs[0]


@routes.add("POST", "previews")
async def preview_job(call: Call, body: Submission) -> Preview:
    """Say when such a job would start, and what is free. It needs no command, and stores nothing."""
    return call.job_view.preview(await submissions.preview(call.core, call.caller, body))


@routes.add("GET", "jobs/{id}")
async def show_job(call: Call, query: Patience) -> Job:
    """Show a job, now or when it has ended."""
    give_up_at = time.monotonic() + query.wait
    with call.core.events.subscribe(call.job().id) as events:
        while not call.job().ended and (left_s := give_up_at - time.monotonic()) > 0:
            await next_event(events, left_s)
    return call.job_view.job(call.job())


@routes.add("GET", "jobs/{id}/charts")
async def show_charts(call: Call) -> JobCharts:
    """What a job used, and the metrics that it reported, over time."""
    return await asyncio.to_thread(call.core.charts.of, call.own_job().id)


@routes.add("DELETE", "jobs/{id}", status=204)
async def delete_job(call: Call) -> None:
    """Delete an ended job with its log and output. A folder that was named as `output` stays."""
    await actions.delete(call.core, [call.own_job()])


@routes.add("POST", "jobs/{id}/cancel")
def cancel_job(call: Call) -> Job:
    """Cancel a job. A running one gets SIGTERM, its grace, then SIGKILL; an ended one stays as it is."""
    actions.cancel(call.core, call.caller, [call.own_job()])
    return call.job_view.job(call.job())


@routes.add("POST", "jobs/{id}/extend")
def extend_job(call: Call, body: Extension) -> Job:
    """Add to a job's time limit, within its queue's and never into a reservation."""
    actions.extend(call.core, call.own_job(), body.duration)
    return call.job_view.job(call.job())


@routes.add("POST", "jobs/{id}/rerun", status=201)
async def rerun_job(call: Call, body: Rerun) -> Job | list[Job]:
    """Submit a new job like this one, with the given fields changed."""
    return _submitted(
        call, await submissions.submit(call.core, call.caller, body, call.idempotency_key, call.own_job())
    )


@routes.add("POST", "jobs/{id}/hold")
def hold_job(call: Call) -> Job:
    """Keep a waiting job from starting."""
    actions.hold(call.core, call.caller, [call.own_job()])
    return call.job_view.job(call.job())


@routes.add("POST", "jobs/{id}/release")
def release_job(call: Call) -> Job:
    """Let a held job return to its place. What an admin has held, only an admin can release."""
    actions.release(call.core, call.caller, [call.own_job()])
    return call.job_view.job(call.job())


@routes.add("POST", "jobs/{id}/move")
def move_job(call: Call, body: Move) -> Job:
    """Move a waiting job to another queue."""
    actions.move(call.core, call.caller, [call.own_job()], body.queue)
    return call.job_view.job(call.job())
