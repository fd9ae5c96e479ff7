"""Ends the back-offs and the waits for `begin`, and notes the nearing time limits, that are due."""

from dataclasses import dataclass
from functools import partial
from itertools import islice

from jupyter_deque.controller.pacing import JOBS_PER_WRITE
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.telemetry.notifications.compose import limit_notice_at
from jupyter_deque.model.job import JobRecord


def _due(job: JobRecord, now: float) -> JobRecord:
    """A wait that was asked for earns no reservation, and is not counted as one."""
    return job.but(retry_at=None, released_at=now if job.waits_to_begin else job.released_at)


@dataclass
class Timers:
    jobs: JobRepository

    def advance(self, now: float) -> list[float]:
        active = self.jobs.active
        due = (ref for ref, at in active.retry_at.items() if at <= now)
        self.jobs.change(list(islice(due, JOBS_PER_WRITE)), partial(_due, now=now))
        notices = {job_id: at for job_id in active.notifying if (at := limit_notice_at(active.records[job_id]))}
        nearing = (job_id for job_id, at in notices.items() if at <= now)
        self.jobs.change(islice(nearing, JOBS_PER_WRITE), lambda job: job.but(told_of_deadline=job.deadline))
        return [*active.retry_at.values(), *notices.values()]
