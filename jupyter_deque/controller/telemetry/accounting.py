"""Counts what each attempt held and really used, for `deque usage` and for fair share."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from jupyter_deque.controller.store.jobs import Change, JobRepository
from jupyter_deque.controller.store.usage import UsageRepository
from jupyter_deque.model.job import Attempt, JobRecord
from jupyter_deque.model.node import Node
from jupyter_deque.model.usage import UsedAttempt
from jupyter_deque.scheduler.shares import HALF_LIFE_S, Shares


class Accounting:
    def __init__(self, usage: UsageRepository, jobs: JobRepository) -> None:
        self._usage, self._active = usage, jobs.active
        self._shares: Shares | None = None  # read only once a queue is fair
        self._readings: dict[int, tuple[float, float]] = {}  # GPU-seconds busy, and measured
        self._figures: dict[str, tuple[Node, float]] = {}  # and up to when they are counted
        jobs.recorders.append(self._record)

    def shares(self, now: float) -> Mapping[str, float]:
        if not self._shares:
            self._shares = Shares()
            for use in self._usage.use_by_hour(since=now - 10 * HALF_LIFE_S):
                self._shares.add_use(*use)
        return self._shares.at(now, self._active.running.values())

    def note(self, name: str, node: Node | None) -> None:
        """A node's figures have changed, or it has gone. The old ones held until now."""
        self._count(name)
        if node:
            self._figures[name] = node, time.time()
        else:
            del self._figures[name]

    def _count(self, name: str) -> None:
        if name not in self._figures:
            return
        node, since = self._figures[name]
        self._figures[name] = node, (now := time.time())
        percent = {gpu.id: gpu.utilization_percent for gpu in node.gpus}
        for job_id, booking in self._active.on_node.get(name, ()):
            if known := [figure / 100 for figure in map(percent.get, booking.gpu_ids) if figure is not None]:
                busy_s, measured_s = self._readings.get(job_id, (0, 0))
                span_s = max(now - max(since, self._active.running[job_id].started_at), 0)
                self._readings[job_id] = busy_s + sum(known) * span_s, measured_s + len(known) * span_s

    def _record(self, changes: Sequence[Change]) -> None:
        for before, job, _ in changes:
            if before and before.attempt and not before.is_away and (not job.attempt or job.is_away):
                for task in before.attempt.tasks:
                    self._count(task.node)
                self._usage.add(used := self._used(job, job.attempts[-1]))
                if self._shares:
                    run_s = max(used.ended_at - used.started_at, 0)
                    self._shares.add_use(used.user, used.ended_at, used.gpus * run_s, used.millicpus * run_s)
        for _, job, _ in changes:  # only now, since counting for one job counts for its neighbours too
            if not job.attempt or job.is_away:
                self._readings.pop(job.id, None)

    def _used(self, job: JobRecord, attempt: Attempt) -> UsedAttempt:
        """One that is suspended and resumed counts once for each time that it held its GPUs."""
        busy_s, measured_s = self._readings.get(job.id, (0, 0))
        placed_at = job.tenure.placed_at or attempt.placed_at
        suspended_at = job.suspension.since if job.suspension and job.is_away else None
        waited_from = max(job.released_at or 0, job.submitted_at, *(a.ended_at or 0 for a in job.attempts[:-1]))
        return UsedAttempt(
            job=job.id,
            user=job.user,
            queue=job.queue,
            template=job.choice.template_for_all,
            gpus=sum(len(task.gpus) for task in attempt.tasks),
            millicpus=round(sum(job.spec.resources_of(task.rank).cpus for task in attempt.tasks) * 1000),
            submitted_at=job.submitted_at,
            wait_s=job.tenure.waited_s if job.tenure.placed_at else max(placed_at - waited_from, 0),
            started_at=placed_at,
            ended_at=attempt.ended_at or suspended_at or time.time(),
            outcome="suspended" if suspended_at else attempt.outcome,
            busy=busy_s / measured_s if measured_s else None,
            price=attempt.price or 0,
        )

    def running(self) -> Iterator[UsedAttempt]:
        """The attempts that hold something now, each as if it ended when it is reached."""
        jobs = (self._active.records[job_id] for job_id in self._active.running)
        return self._as_if_ended([job for job in jobs if not job.is_away])

    def _as_if_ended(self, jobs: list[JobRecord]) -> Iterator[UsedAttempt]:
        count_once = cache(self._count)
        for job in jobs:
            for task in job.attempts[-1].tasks:
                count_once(task.node)
            yield self._used(job, job.attempts[-1])
