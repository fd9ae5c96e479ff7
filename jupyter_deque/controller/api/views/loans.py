"""Who has lent what to whom, and how long the way back would take."""

from dataclasses import dataclass

from jupyter_deque.controller.store.active_jobs import ActiveJobs
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.suspension import Suspended
from jupyter_deque.model.text import listing
from jupyter_deque.model.units import format_duration, rough_duration
from jupyter_deque.scheduler.lending import in_the_way_of, may_recall
from jupyter_deque.scheduler.snapshot import Running

FREEZE_S = 1
UNMEASURED_SWITCH_S = 15
"""For a borrower on a real card that has yet to be suspended."""


@dataclass
class Loans:
    active: ActiveJobs

    def _on_node(self, node: str) -> list[Running]:
        held = self.active.on_node.get(node, ())
        return [self.active.running[job_id]._replace(booking=booking) for job_id, booking in held]

    def lenders(self, node: str) -> list[Running]:
        """The first owner first."""
        if not any(booking.lends for _, booking in self.active.on_node.get(node, ())):
            return []
        return sorted((job for job in self._on_node(node) if job.booking.lends), key=lambda job: job.seniority)

    def lenders_to(self, job: JobRecord) -> list[int]:
        own = self.active.running.get(job.id)
        return [
            lender.job
            for booking in (own.held if own else ())
            for lender in self.lenders(booking.node)
            if own and not set(lender.booking.lends).isdisjoint(booking.gpu_ids) and may_recall(lender, [own])
        ]

    def way_back_s(self, lender: Running) -> float | None:
        holders = in_the_way_of(lender, jobs := self._on_node(lender.booking.node))
        returning = [
            job
            for job in jobs
            if job.shape.resumes and job.job != lender.job and set(job.booking.lends) & set(lender.booking.lends)
        ]
        if not lender.booking.lends or not may_recall(lender, holders + returning):
            return None
        tenure = self.active.records[lender.job].tenure
        return round(max(map(self._leave_s, holders), default=0) + (tenure.return_s or tenure.leave_s) + FREEZE_S)

    def _leave_s(self, holder: Running) -> float:
        job = self.active.records[holder.job]
        if not holder.shape.yields or not job.can_suspend:
            return job.spec.grace_period
        is_real = any(not gpu_id.isdigit() for gpu_id in holder.booking.gpu_ids)
        return job.tenure.leave_s or (UNMEASURED_SWITCH_S if is_real else 0)

    def of(self, job: JobRecord) -> Suspended | None:
        if job.state != "suspended" or not (suspension := job.suspension):
            return None
        own = self.active.running[job.id]
        return Suspended(
            cause=suspension.cause,
            since=suspension.since,
            is_waiting=bool(suspension.wanted_at),
            is_bound=job.tenure.is_bound,
            lends_until=suspension.lends_until,
            borrowers=[holder.job for holder in in_the_way_of(own, self._on_node(own.booking.node))],
            way_back_s=self.way_back_s(own),
            culled_at=None if suspension.wanted_at else suspension.since + (job.spec.cull_after or 0),
        )


def in_words(job: JobRecord, shown: Suspended) -> str:
    """Why it is suspended, for one that does not wait."""
    gpus = "GPUs" if job.attempts[-1].tasks[0].gpu_ids[1:] else "GPU"
    holders = f"job {listing(map(str, shown.borrowers), 3)}"
    if shown.way_back_s is not None:
        to_whom = f" to {holders}" if shown.borrowers else ""
        return f"It has lent its {gpus}{to_whom}. A cell gets that back within {rough_duration(shown.way_back_s)}."
    if shown.lends_until:
        return f"It shares its {gpus} with {holders}, which came first. A cell waits until that is idle."
    if job.spec.kind == "cell":
        return "It waits for its notebook's next cell."
    if job.spec.kind == "service":
        return "It sleeps until its service gets a request."
    causes = {
        "limit": f"It reached its time limit of {format_duration(job.choice.time_limit_s)}.",
        "asked": "It was suspended by hand.",
    }
    wakers = {"kernel": "The next cell", "shell": "A key press", "notebook": "Opening it", "editor": "Opening it"}
    cause = causes.get(shown.cause, f"It was idle for {format_duration(job.spec.idle_timeout or 0)}.")
    return f"{cause} {wakers[job.spec.kind]} queues it again, with nothing lost."
