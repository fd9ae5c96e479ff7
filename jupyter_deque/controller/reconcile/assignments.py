"""A placed job, as what its backends are told."""

from __future__ import annotations

import dataclasses
import logging
from collections import defaultdict
from typing import TYPE_CHECKING

from jupyter_deque.backends.base import Assignment, TaskId
from jupyter_deque.backends.names import AGENTS, KUBERNETES
from jupyter_deque.controller.jobs.staging import staging_of
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.launch.pod import pod_request_of
from jupyter_deque.launch.task import launch_of
from jupyter_deque.model.job import JobRecord, Peer, Task
from jupyter_deque.model.node import DEFAULT_POOL
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.probe import Binding
from jupyter_deque.protocol.api import Event
from jupyter_deque.protocol.tasks import Order, Place

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

log = logging.getLogger(__name__)


class Assignments:
    """Those of the running jobs, made anew only for a job that has changed."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self.by_job: dict[int, tuple[JobRecord, list[Assignment]]] = {}
        self.by_backend: dict[str, dict[TaskId, Assignment]] = defaultdict(dict)
        self._changed = set(core.ledger.running)
        core.events.listen(self._on_event)

    def _on_event(self, event: Event) -> None:
        if event.kind == "job" and (event.job in self.by_job or event.job in self._core.ledger.running):
            self._changed.add(event.job)

    def update(self) -> list[JobRecord]:
        """Returns the jobs that have new ones."""
        core, renewed = self._core, []
        for name in self.by_backend.keys() - core.backends.keys():
            self._changed.update(int(one.order.place.name) for one in self.by_backend[name].values())
        for job_id in sorted(self._changed):
            for one in self.by_job.pop(job_id)[1] if job_id in self.by_job else ():
                del self.by_backend[one.backend][one.id]
            if job_id in core.ledger.running:
                renewed.append(job := core.ledger.active[job_id])
                self.by_job[job_id] = job, [assignment_of(core, job, task) for task in job.attempts[-1].tasks]
                for one in self.by_job[job_id][1]:
                    self.by_backend[one.backend][one.id] = one
        self._changed.clear()
        return renewed


def _pool_of(core: Core, binding: Binding, node: str) -> Pool:
    own = core.nodes.by_name[node].pool if node in core.nodes.by_name else DEFAULT_POOL
    return core.pools.settings_of(binding.backend.removeprefix(KUBERNETES) if binding.can.task_is_container else own)


def context_of(core: Core, job: JobRecord, binding: Binding, node: str, place: Place, attempt: int) -> LaunchContext:
    pool = _pool_of(core, binding, node)
    origin = core.store.origin(job.origin_key)
    context = LaunchContext.on(binding, job, origin, pool, core.loop.layout(binding, node, place, attempt))
    return dataclasses.replace(context, mlflow_url=core.settings.mlflow_url)


def _peers(core: Core, job: JobRecord) -> list[Peer] | None:
    nodes = [task.node for task in job.attempts[-1].tasks]
    if len(job.peers) < len(nodes):
        return None
    peers = [job.peers[rank] for rank in range(len(nodes))]
    return [
        peer if peer.address else peer.but(address=core.agents.address_of(node, nodes, core.settings.address))
        for peer, node in zip(peers, nodes, strict=True)
    ]


def assignment_of(core: Core, job: JobRecord, task: Task) -> Assignment:
    attempt, binding, place = job.attempt, job.binding_on(task.node), Place("jobs", str(job.id))
    assert attempt
    order = Order(
        place=place,
        attempt=attempt.number,
        rank=task.rank,
        node=task.booked_on or task.node,
        time_limit_s=job.choice.time_limit_s,
        stop=job.stop is not None,
        peers=_peers(core, job),
    )
    staging = None
    try:
        context = None
        if attempt.started_at is None and not task.released:
            context = context_of(core, job, binding, task.node, place, attempt.number)
        launch, staging = (
            context and launch_of(context, attempt, task),
            staging_of(core, job, attempt.number, task, context),
        )
        order = order.but(launch=launch)
    except ConnectionError:
        pass  # its node has been removed, which its backend reports
    except Exception:  # a bug of ours costs this attempt, which is lost, and not the whole queue
        log.exception("Job %s cannot be launched.", job.id)
    pool = _pool_of(core, binding, task.node)
    to_start_s = (
        2 * core.settings.start_deadline
        + (pool.join_timeout + core.settings.build_time_limit) * binding.can.task_is_container
    )
    ends_by = (attempt.started_at or attempt.placed_at + to_start_s) + job.choice.time_limit_s + job.spec.grace_period
    pod = pod_request_of(job, pool, task) if binding.can.task_is_container else None
    # The agents' backend reports a task on a node that nobody has as lost.
    backend = binding.backend if binding.backend in core.backends else AGENTS
    return Assignment(order=order, backend=backend, staging=staging, pod=pod, ends_by=ends_by)
