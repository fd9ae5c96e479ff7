"""What people do to jobs that exist."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jupyter_deque.controller import lifecycle
from jupyter_deque.controller.identity import Caller
from jupyter_deque.model.errors import Conflict, Invalid
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.units import MAX_DURATION_S, format_duration

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


def cancel(core: Core, caller: Caller, job: JobRecord) -> None:
    """Cancelling a job that has ended changes nothing, so a script needn't race it."""
    if not job.ended:
        core.change([lifecycle.cancel(job, f"Cancelled by {caller.name}.", time.time())])


def extend(core: Core, job: JobRecord, seconds: float) -> None:
    if job.ended or job.state == "stopping" or (job.deadline and job.deadline <= time.time()):
        raise Conflict(f"Job {job.id} is past extending. Run it again with: deque rerun {job.id} --time …")
    limits = [round(choice.time_limit_s + seconds, 3) for choice in job.choices]
    if max(limits) > MAX_DURATION_S:
        raise Invalid(f"A time limit can be at most {format_duration(MAX_DURATION_S)}. Extend it by less.")
    choices = [c.but(spec=c.spec.but(time_limit=limit)) for c, limit in zip(job.choices, limits, strict=True)]
    core.change([job.but(choices=choices)])


def why_kept(core: Core, job: JobRecord) -> str | None:
    if not job.ended:
        return f"Job {job.id} is {job.state}. End it first with: deque cancel {job.id}"
    for other in core.ledger.active.values():
        if other.resumes and other.resumes.job == job.id and not other.has_run:
            return f"Job {other.id} has yet to copy the output of job {job.id}. Delete it once that has started."
    return None


async def delete(core: Core, jobs: Sequence[JobRecord]) -> None:
    for job in jobs:
        if reason := why_kept(core, job):
            raise Conflict(reason)
    # Files first: that frees a full disk, and a crash in between leaves a job that can be deleted again.
    for job in jobs:
        await asyncio.to_thread(core.folder(job.id).remove)
    core.ledger.delete(jobs)
