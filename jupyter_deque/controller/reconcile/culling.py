"""Ends interactive work that is idle, or whose client has gone."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.controller.jobs.tunnels import Tunnels
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.job import JobRecord, Stop
from jupyter_deque.model.units import format_duration
from jupyter_deque.protocol.tasks import Report


@dataclass
class Culling:
    jobs: JobRepository
    nodes: Nodes
    reports: Mapping[int, Report]
    tunnels: Tunnels
    client_timeout_s: float
    started_at: float
    _gpu_used_at: dict[int, float] = field(default_factory=dict)
    _using_gpus: set[int] = field(default_factory=set)

    def idle_deadline(self, job: JobRecord) -> float | None:
        """None while it is busy, or isn't running."""
        report = self.reports.get(job.id)
        if job.state != "running" or not job.spec.is_interactive or not report or report.busy:
            return None
        # On a silent node, its user may be waiting for the line to heal.
        if job.id in self._using_gpus or self.nodes.silent_node_of(job):
            return None
        # What its GPUs did while no controller ran is unknown, so the clock starts again with ours.
        times = (job.started_at, report.active_at, self._gpu_used_at.get(job.id), self.started_at)
        return max(filter(None, times)) + (job.spec.idle_timeout or 0)

    def advance(self, now: float) -> list[float]:
        """Stops the jobs that are due, and returns the times at which others will be."""
        jobs = [job for job_id in self.jobs.active.interactive if not (job := self.jobs.get(job_id)).stop]
        self._read_gpus(jobs, now)
        changed, times = [], list[float]()
        for job in jobs:
            idle_at, left_at = self.idle_deadline(job), self._abandoned_at(job)
            if idle_at and idle_at <= now:
                reason = f"It was idle for {format_duration(job.spec.idle_timeout or 0)}."
                changed.append(lifecycle.stop(job, Stop(outcome="culled", reason=reason, since=now)))
            elif left_at and left_at <= now:
                changed.append(lifecycle.cancel(job, "The Jupyter server or terminal that used it has gone.", now))
            else:
                times += filter(None, (idle_at, left_at))
                if job.state == "pending" and job.unattended != self._is_unattended(job, now):
                    changed.append(job.but(unattended=not job.unattended))
        self.jobs.commit(changed)
        return times

    def _unattended_since(self, job: JobRecord) -> float | None:
        return self.tunnels.unattended_since(job.id) if job.spec.kind in ("kernel", "shell") else None

    def _is_unattended(self, job: JobRecord, now: float) -> bool:
        """A job that was submitted just now has had no time to get its tunnel."""
        since = self._unattended_since(job)
        return since is not None and (since > 0 or job.submitted_at < max(self.started_at, now - 1))

    def _abandoned_at(self, job: JobRecord) -> float | None:
        since = self._unattended_since(job)
        return None if since is None else max(since, job.submitted_at, self.started_at) + self.client_timeout_s

    def _read_gpus(self, jobs: list[JobRecord], now: float) -> None:
        """A GPU that should tell its use, and doesn't, is not taken for idle."""
        nodes = self.nodes.all if jobs else []
        busy = {
            (node.name, gpu.id)
            for node in nodes
            for gpu in node.gpus
            if not gpu.pretend and gpu.metered and gpu.utilization_percent != 0
        }
        tasks = [(job.id, task) for job in jobs if job.attempt for task in job.attempt.tasks]
        using = {job_id for job_id, task in tasks if any((task.node, gpu_id) in busy for gpu_id in task.gpu_ids)}
        used_at = self._gpu_used_at | dict.fromkeys(using | self._using_gpus, now)
        self._gpu_used_at, self._using_gpus = {job.id: used_at[job.id] for job in jobs if job.id in used_at}, using
