"""Routes for queues, sweeps and usage."""

from __future__ import annotations

import re
import time
from typing import Annotated, Literal

from pydantic import BeforeValidator

from jupyter_deque.controller import actions, sweeps
from jupyter_deque.controller.api.routing import Call, Routes
from jupyter_deque.model.base import Duration, Model, Name, comma_list
from jupyter_deque.model.errors import NotFound
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.queue import QueueSettings
from jupyter_deque.model.usage import PastJob, Usage
from jupyter_deque.wire.messages import QueueUse, Sweep, SweepSummary

LATEST_SWEEPS = 100

routes = Routes()


class Rehousing(Model):
    move_to: Name | None = None
    """The queue that takes over its jobs."""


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
    view = call.view
    return [view.queue(queue) for queue in call.core.queues.usable_by(call.caller).values()]


@routes.add("GET", "queues/{name}")
def show_queue(call: Call) -> QueueUse:
    """Show a queue."""
    return call.view.queue(call.core.queues.get(call.caller, call.path["name"]))


@routes.add("PUT", "queues/{name}")
def set_queue(call: Call, body: QueueSettings) -> QueueUse:
    """Create a queue, or replace the given fields of one. Its jobs keep their time limits."""
    call.caller.require_admin("change a queue")
    queue = call.core.queues.set(call.name(), body.given())
    call.core.loop.tick()
    return call.view.queue(queue)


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
def list_sweeps(call: Call) -> list[SweepSummary]:
    """List the latest 100 sweeps, newest first."""
    view, store = call.view, call.core.store
    summaries = []
    for sweep_id, states in store.sweep_states(LATEST_SWEEPS).items():
        ends = [view.job(job) for job in store.jobs(sweep=sweep_id, limit=20)]
        ended = not call.core.ledger.active_in_sweep[sweep_id]
        summaries.append(sweeps.summary_of(sweep_id, ends).but(states=states, ended=ended))
    return summaries


@routes.add("GET", "sweeps/{id}")
def show_sweep(call: Call, query: Ranking) -> Sweep:
    """Show a sweep, with its jobs ranked by a metric. Its id is that of its first job."""
    (sweep_id, jobs), view = _sweep(call), call.view
    return sweeps.ranked(sweep_id, [view.job(job) for job in jobs], query.by, query.goal)


@routes.add("POST", "sweeps/{id}/cancel")
def cancel_sweep(call: Call) -> Sweep:
    """Cancel all its jobs in one step, so that none starts in another's place."""
    sweep_id, jobs = _sweep(call)
    call.caller.require_owner(jobs[0].user, f"Sweep s{sweep_id}")
    actions.cancel(call.core, call.caller, jobs)
    return show_sweep(call, Ranking())


@routes.add("GET", "usage")
def show_usage(call: Call, query: Grouping) -> list[Usage]:
    """GPU-hours, held and really used, with waits."""
    call.core.accounting.read(call.core.loop.nodes)
    return call.core.accounting.usage(query.start(), list(dict.fromkeys(query.by)))


@routes.add("GET", "history")
def show_history(call: Call, query: Period) -> list[PastJob]:
    """The jobs that have ended, as a trace for `deque simulate`."""
    return call.core.accounting.history(query.start())
