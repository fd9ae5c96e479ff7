"""What people do to jobs that exist."""

from __future__ import annotations

import asyncio
import dataclasses
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.queues import why_not_in
from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.controller.store.active_jobs import RECENT_RECORDS
from jupyter_deque.controller.store.queue_entry import running_of
from jupyter_deque.model.errors import Conflict, Forbidden, Invalid
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.text import count, listing
from jupyter_deque.model.units import MAX_DURATION_S, format_duration
from jupyter_deque.scheduler.plan import plan

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


def cancel(core: Core, caller: Caller, jobs: Sequence[JobRecord]) -> None:
    """Cancelling a job that has ended changes nothing, so a script needn't race it."""
    core.change([lifecycle.cancel(job, f"Cancelled by {caller.name}.", time.time()) for job in jobs if not job.ended])


def _require_waiting(job: JobRecord, done: str) -> None:
    if job.state != "pending":
        mend = f"deque rerun {job.id}" if job.ended else f"deque cancel {job.id}"
        raise Conflict(
            f"Job {job.id} is {job.state.replace('_', ' ')}, and only a waiting job can be {done}. Try: {mend}"
        )


def hold(core: Core, caller: Caller, jobs: Sequence[JobRecord]) -> None:
    """An owner's hold doesn't replace an admin's."""
    for job in jobs:
        _require_waiting(job, "held")
    core.change([job.but(held=True, held_by=job.held_by if job.user == caller.name else caller.name) for job in jobs])


def release(core: Core, caller: Caller, jobs: Sequence[JobRecord]) -> None:
    """They return to their places. Releasing a job that isn't held changes nothing."""
    held = [job for job in jobs if job.held]
    free = [job for job in held if caller.admin or not job.held_by]
    core.change([job.but(held=False, held_by=None, released_at=time.time()) for job in free])
    if kept := [job for job in held if job.held_by and not caller.admin]:
        which = f"{'jobs' if kept[1:] else 'job'} {listing((str(job.id) for job in kept), 5)}"
        others = " The others are released." if free else ""
        raise Forbidden(f"Only an admin can release {which}, which {kept[0].held_by} has held. Ask one.{others}")


def _moved(job: JobRecord, queue: Queue) -> JobRecord:
    return job.with_specs(queue=queue.name).but(queue=queue.name, request=job.request | {"queue": queue.name})


def move(core: Core, caller: Caller, jobs: Sequence[JobRecord], queue_name: str) -> None:
    queue, moved = core.queues.for_job(caller, queue_name), []
    for job in jobs:
        _require_waiting(job, "moved")
        if (most_s := queue.longest_for(job.spec)) and not job.sets_time_limit:
            job = job.with_specs(time_limit=min(job.choice.time_limit_s, most_s))
        for problem in filter(None, (why_not_in(queue, choice.spec) for choice in job.choices)):
            raise Invalid(problem)
        moved.append(_moved(job, queue))
    core.change(moved)


def delete_queue(core: Core, caller: Caller, name: str, move_to: str | None) -> None:
    core.queues.check_deletable(name)
    if ids := sorted(job_id for alike in core.ledger.active.alike_in(name).values() for job_id in alike):
        if move_to in (None, name):
            them = "them" if len(ids) > 1 else "it"
            raise Conflict(f'Queue "{name}" has {count(len(ids), "job")}. Let {them} end, or add --move-to QUEUE.')
        heir = core.queues.for_job(caller, str(move_to))
        for start in range(0, len(ids), RECENT_RECORDS):  # so that they are never all in memory
            core.ledger.commit([_moved(core.ledger.active[id], heir) for id in ids[start : start + RECENT_RECORDS]])
    core.queues.delete(name)
    core.loop.tick()


def extend(core: Core, job: JobRecord, seconds: float) -> None:
    if job.ended or job.state == "stopping" or (job.deadline and job.deadline <= time.time()):
        raise Conflict(f"Job {job.id} is past extending. Run it again with: deque rerun {job.id} --time …")
    most_s = core.queues.all()[job.queue].longest_for(job.spec) or MAX_DURATION_S
    if (left_s := most_s - job.choice.time_limit_s) < seconds:
        mend = f"Extend it by {format_duration(left_s)} or less." if left_s > 0 else "It has that already."
        raise Invalid(f'Queue "{job.queue}" allows a time limit of {format_duration(most_s)}. {mend}')
    limits = [min(round(choice.time_limit_s + seconds, 3), most_s) for choice in job.choices]
    choices = [c.but(spec=c.spec.but(time_limit=limit)) for c, limit in zip(job.choices, limits, strict=True)]
    longer = job.but(choices=choices, sets_time_limit=True)
    if job.attempt:
        _check_reservations(core, longer)
    core.change([longer])


def _check_reservations(core: Core, longer: JobRecord) -> None:
    snapshot, now = dataclasses.replace(core.loop.snapshot(), most_starts=None), time.time()
    running = (core.ledger.running | {longer.id: running_of(longer)}).values()
    then = {kept.job: kept.ready_at for kept in plan(dataclasses.replace(snapshot, running=running), now).reservations}
    for kept in plan(snapshot, now).reservations:
        if then.get(kept.job, float("inf")) > kept.ready_at:
            left_s = int(kept.ready_at - core.ledger.running[longer.id].ends_by)
            mend = (
                f"Extend it by {format_duration(left_s)} or less."
                if left_s > 0
                else "Save a checkpoint, and run it again."
            )
            raise Conflict(
                f"What job {longer.id} holds is reserved for job {kept.job}, which has waited for it. {mend}"
            )


def reasons_to_keep(core: Core, jobs: Sequence[JobRecord]) -> dict[int, str]:
    """For each of the jobs that can't be deleted yet."""
    heirs = {source: heir for heir, source in core.ledger.active.heirs.items()}
    alike = {id(standing): (job_id, standing) for job_id, standing in core.ledger.active.followers.items()}
    followers = {(other, one.shape.user): job_id for job_id, one in alike.values() for other in one.needs}
    reasons = {}
    for job in jobs:
        if not job.ended:
            reasons[job.id] = f"Job {job.id} is {job.state}. End it first with: deque cancel {job.id}"
        elif heir := heirs.get(job.id):
            reasons[job.id] = f"Job {heir} has yet to copy the output of job {job.id}. Delete it once that has started."
        elif (follower := followers.get((job.id, job.user))) and core.folder(job.id).has_written():
            reasons[job.id] = f"Job {follower} needs the files that job {job.id} wrote. Delete it once that has ended."
    return reasons


async def delete(core: Core, jobs: Sequence[JobRecord]) -> None:
    for reason in reasons_to_keep(core, jobs).values():
        raise Conflict(reason)
    # Files first: that frees a full disk, and a crash in between leaves a job that can be deleted again.
    folders = [core.folder(job.id) for job in jobs]

    def remove_all() -> None:
        for folder in folders:
            folder.remove()

    await asyncio.to_thread(remove_all)
    core.ledger.delete(jobs)
