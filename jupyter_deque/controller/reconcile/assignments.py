"""A placed job, as what its backends are told."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from jupyter_deque.backends.base import Assignment, TaskId
from jupyter_deque.backends.registry import Backends
from jupyter_deque.controller.catalog.secrets import Secrets
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.jobs import suspending
from jupyter_deque.controller.jobs.predecessors import ran_in_copy, since_submission
from jupyter_deque.controller.jobs.staging import Stagings
from jupyter_deque.controller.reconcile.gang_logs import GangLogs
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.job_folders import place_of
from jupyter_deque.controller.store.jobs import Change, JobRepository
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.launch.pod import pod_request_of
from jupyter_deque.launch.task import launch_of
from jupyter_deque.model.job import JobRecord, Peer, Task
from jupyter_deque.model.node import DEFAULT_POOL
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.probe import Binding
from jupyter_deque.protocol.tasks import Order, Place

log = logging.getLogger(__name__)


@dataclass
class Assignments:
    """Those of the running jobs, made anew only for a job that has changed."""

    settings: Controller
    jobs: JobRepository
    secrets: Secrets
    nodes: Nodes
    backends: Backends
    stagings: Stagings
    gang_logs: GangLogs
    wakeup: Wakeup
    _by_job: dict[int, list[Assignment]] = field(default_factory=dict)
    _by_backend: dict[str, dict[TaskId, Assignment]] = field(default_factory=dict)
    """Each change makes a new dict, so that it shows by identity."""

    def __post_init__(self) -> None:
        self._changed = set(self.jobs.active.running)
        self.jobs.listeners.append(self._on_changes)
        self.secrets.listeners.append(self._on_secrets)

    def _on_secrets(self) -> None:
        """A job that is placed may take long to start, as while its pod waits for an image."""
        jobs = map(self.jobs.get, self.jobs.active.running)
        self._changed.update(job.id for job in jobs if job.state == "starting" and job.choice.secrets)
        self.wakeup.wake()

    def _on_changes(self, changes: Sequence[Change]) -> None:
        self._changed.update(job.id for _, job, _ in changes if job.attempt or job.id in self._by_job)

    def of(self, job: JobRecord) -> list[Assignment]:
        """By rank. None until its backends have been told of its present attempt."""
        assignments = self._by_job.get(job.id, [])
        return assignments if job.attempt and assignments and assignments[0].order.attempt == job.attempt.number else []

    def send(self, builds: list[Assignment]) -> None:
        """Tells each backend which tasks should exist."""
        for name in self._by_backend.keys() - self.backends.by_name.keys():
            self._changed.update(int(one.order.place.name) for one in self._by_backend[name].values())
        if self._changed:
            self._renew()
        for name, backend in list(self.backends.by_name.items()):
            tasks = self._by_backend.setdefault(name, {})
            backend.sync(tasks | {one.id: one for one in builds if one.backend == name} if builds else tasks)

    def _renew(self) -> None:
        self._by_backend = {name: dict(tasks) for name, tasks in self._by_backend.items()}
        for job_id in sorted(self._changed):
            for one in self._by_job.pop(job_id, ()):
                del self._by_backend[one.backend][one.id]
            if job_id in self.jobs.active.running:
                job = self.jobs.get(job_id)
                self._by_job[job_id] = [self._assignment(job, task) for task in job.attempts[-1].tasks]
                for one in self._by_job[job_id]:
                    self._by_backend.setdefault(one.backend, {})[one.id] = one
                    self.wakeup.changed_tasks.add(one.id)  # what it has reported may mean more now
                if len(self._by_job[job_id]) > 1:
                    self.gang_logs.of(job)
        self._changed.clear()

    def _pool(self, binding: Binding, node: str) -> Pool:
        own = self.nodes.by_name[node].pool if node in self.nodes.by_name else DEFAULT_POOL
        return self.nodes.pool(self.backends.answering_for(binding).pool or own)

    def context(self, job: JobRecord, binding: Binding, node: str, place: Place, attempt: int) -> LaunchContext:
        origin, layout = self.jobs.origins.get(job.origin_key), self.backends.layout(binding, node, place, attempt)
        context = LaunchContext.on(binding, job, origin, self._pool(binding, node), layout)
        earlier = since_submission(self.jobs, job) if origin.code else {}
        return dataclasses.replace(
            context,
            mlflow_url=self.settings.mlflow_url,
            secrets=self.secrets.values(job.choice.secrets),
            follows=tuple(earlier),
            follows_a_copy=any(ran_in_copy(self.jobs, other) for other in earlier.values()),
        )

    def _peers(self, job: JobRecord) -> list[Peer] | None:
        nodes = [task.node for task in job.attempts[-1].tasks]
        if len(job.peers) < len(nodes):
            return None
        # Those that join it later must reach it too.
        gang = [*nodes, *self.nodes.by_name] if job.spec.distributed.grows else nodes
        address_of = partial(self.backends.agents.address_of, gang=gang, own=self.settings.address)
        return [
            job.peers[rank].but(address=job.peers[rank].address or address_of(node)) for rank, node in enumerate(nodes)
        ]

    def _assignment(self, job: JobRecord, task: Task) -> Assignment:
        attempt, binding, place = job.attempts[-1], job.bindings[task.node], place_of(job.id)
        launch = staging = None
        try:
            is_to_start = attempt.started_at is None and not task.released
            context = self.context(job, binding, task.node, place, attempt.number) if is_to_start else None
            launch = context and launch_of(context, attempt, task)
            staging = self.stagings.for_task(job, attempt.number, task, context)
        except ConnectionError:
            launch = None  # its node has been removed, which its backend reports
        except Exception:  # a bug of ours costs this attempt, which is lost, and not the whole queue
            launch = None
            log.exception("Job %s cannot be launched.", job.id)
        order = Order(
            place=place,
            attempt=attempt.number,
            rank=task.rank,
            node=task.booked_on or task.node,
            time_limit_s=suspending.limit_for_keeper(job),
            stop=job.stop is not None,
            hurry=job.tenure.is_hurried,
            switch=suspending.switch_of(job),
            watch_every_s=_watch_every_s(job) if task.gpu_ids else None,
            peers=self._peers(job),
            launch=launch,
        )
        pool, to_start_s, pod = self._pool(binding, task.node), 2 * self.settings.start_deadline, None
        if binding.can.task_is_container:
            to_start_s += pool.join_timeout + self.settings.build_time_limit
            pod = pod_request_of(job, pool, task)
        runs_from = job.tenure.placed_at or attempt.started_at or attempt.placed_at + to_start_s
        if job.suspension:
            runs_from = job.suspension.since + (job.spec.cull_after or 0)
        ends_by = runs_from + order.time_limit_s + job.spec.grace_period
        record = self.nodes.record(task.node)
        if record.ends_at or self.nodes.pool(record.elastic_pool or "").cloud:
            # Its provisioner will tell what became of it, however late.
            ends_by = math.inf
        backend = self.backends.answering_for(binding).name
        return Assignment(order=order, backend=backend, staging=staging, pod=pod, ends_by=ends_by)


def _watch_every_s(job: JobRecord) -> float | None:
    may_lend = job.spec.kind == "kernel" and job.can_suspend and not job.suspension
    return min(max((job.spec.share_after or 0) / 10, 0.2), 3) if may_lend else None
