"""A job as the scheduler and the ledger see it: far less than its record."""

from __future__ import annotations

import hashlib
from functools import lru_cache
from typing import NamedTuple

from jupyter_deque.model.job import JobRecord
from jupyter_deque.scheduler.snapshot import Booking, Cap, Need, Running, Shape, Waiting


class Standing(NamedTuple):
    """All that stays in memory of a waiting batch job, but for its turn. Jobs that are alike share one."""

    shape: Shape
    state: str
    sweep: int | None
    is_in_line: bool
    waits_for: tuple[int, ...]
    retry_at: float | None
    heir_of: int | None
    """The job whose output it has yet to copy."""
    needs: tuple[int, ...]
    """The jobs whose files beside the code each of its attempts gets."""

    @property
    def needs_record(self) -> bool:
        """Whether the loop reads the job itself on each tick."""
        return self.state != "pending" or self.shape.interactive


@lru_cache(4096)
def _shared(standing: Standing) -> Standing:
    return standing


def standing_of(job: JobRecord) -> Standing:
    heir_of = job.resumes.job if job.resumes and not job.has_run else None
    waits_for, needs = tuple(job.waits_for), tuple(job.needs)
    return _shared(
        Standing(shape_of(job), job.state, job.sweep, job.is_in_line, waits_for, job.retry_at, heir_of, needs)
    )


@lru_cache(4096)
def likeness_of(standing: Standing) -> str:
    """Stored with a waiting job, so that a restart reads one record for all that have the same."""
    return hashlib.sha256(ascii(standing).encode()).hexdigest()[:24]


def shape_of(job: JobRecord) -> Shape:
    return Shape(
        needs=tuple(Need.of_choice(choice) for choice in job.choices),
        queue=job.queue,
        user=job.user,
        may_borrow=not job.lost_loan,
        cap=Cap(job.sweep, job.spec.max_running) if job.sweep and job.spec.max_running else None,
        interactive=job.spec.is_interactive,
    )


def turn_of(job: JobRecord) -> Waiting:
    return Waiting(
        job=job.id,
        since=job.released_at or job.submitted_at if job.spec.after or job.spec.after_any else job.submitted_at,
    )


def running_of(job: JobRecord) -> Running:
    attempt = job.attempt
    assert attempt
    need = Need.of_choice(job.choice)
    first, *others = (
        Booking(
            task.node,
            need.of_rank(task.rank).on(pods=job.binding_on(task.node).can.task_is_container),
            tuple(task.gpu_ids),
            tuple((name, unit) for name, ids in task.units.items() for unit in ids),
        )
        for task in attempt.tasks
    )
    released = frozenset(task.node for task in attempt.tasks if task.released)
    stops_by = job.stop.since + job.spec.grace_period if job.stop else None
    started_at = attempt.started_at or attempt.placed_at
    return Running(
        job.id,
        shape_of(job),
        first,
        started_at,
        attempt.on_loan,
        job.stop is not None,
        stops_by,
        tuple(others),
        released,
    )
