"""The scheduler's decisions, carried out on paper. Forecasts and simulations both run on this."""

import bisect
import dataclasses
from collections.abc import Callable

from jupyter_deque.scheduler.plan import Plan, Start, plan
from jupyter_deque.scheduler.shares import Shares
from jupyter_deque.scheduler.snapshot import Running, Shape, Snapshot, Waiting


class Simulator:
    """`run_s` says how long a job runs once it starts, which the scheduler is never told."""

    def __init__(self, snapshot: Snapshot, now: float, run_s: Callable[[Running], float]) -> None:
        self.now = now
        self._run_s = run_s
        self._first = snapshot
        self.running = {job.job: job for job in snapshot.running}
        self.waiting = {shape: list(line) for shape, line in snapshot.waiting.items()}
        self.lost_s: dict[int, float] = {}
        self.ended_at: dict[int, float] = {}
        self._since: dict[int, Waiting] = {}
        self._ends = {job.job: max(job.ends_by, now) for job in snapshot.running}
        self._returning: dict[int, Shape] = {}
        self._shares = Shares()
        self._is_fair = snapshot.is_fair
        self._decided = Plan()

    def submit(self, waiting: Waiting, shape: Shape) -> None:
        bisect.insort(self.waiting.setdefault(shape, []), waiting)

    def snapshot(self) -> Snapshot:
        shares = dict(self._first.shares)
        if self._is_fair:  # what ran before the start is in the first snapshot's shares
            for user, share in self._shares.at(self.now, self.running.values()).items():
                shares[user] = shares.get(user, 0) + share
        return dataclasses.replace(self._first, running=self.running.values(), waiting=self.waiting, shares=shares)

    def decide(self) -> list[Start]:
        decided = self._decided = plan(self.snapshot(), self.now)
        for stop in decided.preempts:
            job = self.running[stop.job]
            leaves_at = self._ends[job.job] = min(self._ends[job.job], self.now + job.booking.need.grace_s)
            self.running[job.job] = job._replace(stopping=True, stops_by=leaves_at)
            self._returning[job.job] = job.shape._replace(may_borrow=job.shape.may_borrow and not stop.recalls_loan)
        for order in (*decided.suspends, *decided.culls):  # what comes of it later can't be known
            self.running[order.job] = self.running[order.job]._replace(stopping=True, stops_by=self.now)
            self._ends[order.job] = self.now
        for start in decided.starts:
            line = self.waiting[start.shape]
            self._since[start.job] = line.pop(bisect.bisect_left(line, (start.job,)))
            if not line:
                del self.waiting[start.shape]
            job = self.running[start.job] = start.running(self.now)
            self._ends[job.job] = self.now + self._run_s(job)
        return decided.starts

    def next_time(self) -> float | None:
        """When a job next ends. With nothing running, a reservation that comes due changes nothing."""
        if self._decided.is_partial:
            return self.now
        wake_at = self._decided.wake_at
        times = [*self._ends.values(), *([wake_at] if wake_at and wake_at > self.now else [])]
        return min(times) if self._ends else None

    def advance(self, to: float) -> None:
        self.now = to
        for job_id in [job_id for job_id, end in self._ends.items() if end <= to]:
            job, ended_at = self.running.pop(job_id), self._ends.pop(job_id)
            self._shares.add(job.shape.user, job.booking.need, job.started_at, ended_at)
            if shape := self._returning.pop(job_id, None):
                self.lost_s[job_id] = self.lost_s.get(job_id, 0) + ended_at - job.started_at
                self.submit(self._since.get(job_id, Waiting(job_id, ended_at)), shape)
            else:
                self.ended_at[job_id] = ended_at
