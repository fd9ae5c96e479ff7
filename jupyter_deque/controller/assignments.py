"""A placed job, as what its backends are told."""

from __future__ import annotations

import dataclasses
import logging
from collections import defaultdict
from typing import TYPE_CHECKING

from jupyter_deque.backends.agents import AGENTS
from jupyter_deque.backends.base import Assignment, TaskId
from jupyter_deque.controller.cargo import cargo_of
from jupyter_deque.launch.pod import wish_of
from jupyter_deque.launch.setting import Setting
from jupyter_deque.launch.task import launch_of
from jupyter_deque.model.job import JobRecord, Peer, Task
from jupyter_deque.model.node import DEFAULT_POOL
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.visit import KUBERNETES, Stay
from jupyter_deque.wire.messages import Event
from jupyter_deque.wire.tasks import Order, Place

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


def _pool_of(core: Core, stay: Stay, node: str) -> Pool:
    own = core.nodes.by_name[node].pool if node in core.nodes.by_name else DEFAULT_POOL
    return core.pools.settings_of(stay.backend.removeprefix(KUBERNETES) if stay.is_pod else own)


def setting_of(core: Core, job: JobRecord, stay: Stay, node: str, place: Place, attempt: int) -> Setting:
    pool = _pool_of(core, stay, node)
    origin = core.store.origin(job.origin_key)
    setting = Setting.on(stay, job, origin, pool, core.loop.layout(stay, node, place, attempt))
    return dataclasses.replace(setting, mlflow_url=core.settings.mlflow_url)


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
    attempt, stay, place = job.attempt, job.stay_on(task.node), Place("jobs", str(job.id))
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
    cargo = None
    try:
        setting = None
        if attempt.started_at is None and not task.released:
            setting = setting_of(core, job, stay, task.node, place, attempt.number)
        launch, cargo = (
            setting and launch_of(setting, attempt, task),
            cargo_of(core, job, attempt.number, task, setting),
        )
        order = order.but(launch=launch)
    except ConnectionError:
        pass  # its node has been removed, which its backend reports
    except Exception:  # a bug of ours costs this attempt, which is lost, and not the whole queue
        log.exception("Job %s cannot be launched.", job.id)
    pool = _pool_of(core, stay, task.node)
    to_start_s = 2 * core.settings.start_deadline + (pool.join_timeout + core.settings.build_time_limit) * stay.is_pod
    ends_by = (attempt.started_at or attempt.placed_at + to_start_s) + job.choice.time_limit_s + job.spec.grace_period
    pod = wish_of(job, pool, task) if stay.is_pod else None
    # The agents' backend reports a task on a node that nobody has as lost.
    backend = stay.backend if stay.backend in core.backends else AGENTS
    return Assignment(order=order, backend=backend, cargo=cargo, pod=pod, ends_by=ends_by)
