"""The jobs of a removed node or pool are lost at once, but may run on. Their retries are held until they can't."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from jupyter_deque.controller.store.named import Catalog
from jupyter_deque.model.base import Model
from jupyter_deque.model.job import JobRecord

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


def _will_retry(job: JobRecord) -> bool:
    failures = sum(attempt.outcome in ("failed", "lost") for attempt in job.attempts)
    return failures < job.spec.retries and not (job.stop and job.stop.outcome == "cancelled")


class LostAttempt(Model):
    """One that is not known to have ended."""

    name: str
    job: int
    attempt: int
    place: str
    """Such as "node gpu2" or "pool cloud"."""
    agent_id: str | None = None
    gone_by: float


class LostAttempts:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._catalog = Catalog(LostAttempt, core.store, core.events)

    def hold_retries(self, job_ids: Iterable[int], place: str, agent_id: str | None = None) -> None:
        ledger = self._core.ledger
        jobs = [job for job_id in job_ids if _will_retry(job := ledger.active[job_id])]
        ledger.commit([job.but(held=True) for job in jobs])
        for job in jobs:
            name, number, gone_by = f"{job.id} on {place}", len(job.attempts), self._gone_by(job)
            lost = LostAttempt(name=name, job=job.id, attempt=number, place=place, agent_id=agent_id, gone_by=gone_by)
            self._catalog.put(name, lost)

    def _gone_by(self, job: JobRecord) -> float:
        """Its keeper holds the limit by itself. A stop doesn't count, since it may never have arrived."""
        settings = self._core.settings
        started_by = job.attempts[-1].started_at or time.time() + 2 * settings.start_deadline
        return float(started_by + job.choice.time_limit_s + job.spec.grace_period + settings.lost_after)

    def _of(self, job: JobRecord) -> list[LostAttempt]:
        """A gang may have lost several nodes."""
        attempt = job.id, len(job.attempts)
        return [lost for lost in self._catalog.entries.values() if (lost.job, lost.attempt) == attempt]

    def why_held(self, job: JobRecord) -> str | None:
        if not job.held or job.held_by or not job.attempts or not (losses := self._of(job)):
            return None
        return (
            f"Attempt {len(job.attempts)} may still run on {losses[0].place}, which was removed. It is held until that "
            f"is known to have ended, or is past its time limit. If nothing runs there: deque release {job.id}"
        )

    def awaits(self, agent_id: str) -> bool:
        return any(lost.agent_id == agent_id for lost in self._catalog.entries.values())

    def agent_has_left(self, agent_id: str) -> None:
        self._release(lambda lost: lost.agent_id == agent_id)

    def nothing_runs_on(self, place: str) -> None:
        self._release(lambda lost: lost.place == place)

    def expire(self, now: float) -> None:
        self._release(lambda lost: lost.gone_by <= now)

    def _release(self, is_over: Callable[[LostAttempt], bool]) -> None:
        for lost in list(filter(is_over, self._catalog.entries.values())):
            job = self._core.ledger.active.get(lost.job)
            if job and job.held and not job.held_by and self._of(job) == [lost]:
                self._core.change([job.but(held=False, released_at=time.time())])
            self._catalog.put(lost.name, None)
