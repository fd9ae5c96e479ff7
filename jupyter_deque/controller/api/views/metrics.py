"""The controller's figures, for Prometheus."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from jupyter_deque.controller.catalog.queues import Queues
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.reconcile.planner import Planner
from jupyter_deque.controller.store.jobs import Change, JobRepository
from jupyter_deque.model.job import END_STATES
from jupyter_deque.protocol.api import gpu_state
from jupyter_deque.transport.background import in_thread

if TYPE_CHECKING:
    from prometheus_client.core import Metric


@dataclass
class Metrics:
    jobs: JobRepository
    queues: Queues
    nodes: Nodes
    health: Health
    planner: Planner
    _ended: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(END_STATES, 0)))

    def __post_init__(self) -> None:
        self.jobs.listeners.append(self._count)

    def _count(self, changes: Sequence[Change]) -> None:
        for _, job, unmade in changes:
            if job.ended:
                self._ended[job.state] += unmade or 1

    async def text(self) -> bytes:
        from prometheus_client import ProcessCollector, generate_latest

        families = [*ProcessCollector(registry=None).collect(), *[family async for family in paced(self._collect())]]
        return await in_thread(partial(generate_latest, SimpleNamespace(collect=lambda: families)))

    def _collect(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        def gauge(name: str, help: str, labels: str, values: Mapping[Any, float | None]) -> Metric:
            family = GaugeMetricFamily(f"deque_{name}", help, labels=labels.split())
            for key, value in values.items():
                if value is not None:
                    family.add_metric(key, value)
            return family

        nodes, active = [node for node in self.nodes.all if not node.planned], self.jobs.active
        always_told = ("pending", "running", "suspended")
        jobs = Counter({(queue, state): 0 for queue in self.queues.all() for state in always_told})
        for (_, queue, state), number in (+active.tally).items():
            jobs[queue, state] += number
        yield gauge("jobs", "Active jobs.", "queue state", jobs)
        yield gauge(
            "scheduling_pass_seconds", "How long the scheduler's last pass took.", "", {(): self.planner.pass_s}
        )
        ended = CounterMetricFamily("deque_jobs_ended", "Jobs that ended since the start.", labels=["state"])
        for state, number in self._ended.items():
            ended.add_metric([state], number)
        yield ended
        waits: dict[tuple[str, ...], float | None] = {}
        for shape, line in active.waiting.items():
            waits[shape.queue,] = max(waits.get((shape.queue,)) or 0, time.time() - line[0].since)
        yield gauge("longest_wait_seconds", "How long the oldest job in line has waited.", "queue", waits)
        yield gauge("nodes", "Nodes.", "pool state", Counter((node.pool, node.state) for node in nodes))
        checks = {node.name: self.health.last("node", node.name) for node in nodes}
        healthy = {(name,): check.status == "healthy" for name, check in checks.items() if check}
        yield gauge("node_healthy", "1 if its last check found no fault.", "node", healthy)
        loads = {node.name: backend.load(node.name) for node in nodes if (backend := self.nodes.backend_of(node.name))}
        for index, name in enumerate(("cpu", "memory")):
            shares = {(node,): load[index] / 100 for node, load in loads.items() if load}
            yield gauge(f"node_{name}_use_ratio", "The share in use, from 0 to 1.", "node", shares)
        holders = self.jobs.gpu_holders()
        gpus = [(node, gpu) for node in nodes for gpu in node.gpus]
        lent = {(name, gpu_id) for name, held in active.on_node.items() for _, one in held for gpu_id in one.lends}
        states = Counter[tuple[str, str]]()
        for node, gpu in gpus:
            state = gpu_state(node, gpu, (node.name, gpu.id) in holders)
            states[node.pool, "lent" if state == "free" and (node.name, gpu.id) in lent else state] += 1
        yield gauge("gpus", "GPUs.", "pool state", states)
        yield gauge("gpus_held", "GPUs that a user's jobs hold.", "user", Counter((j.user,) for j in holders.values()))
        busy = {(n.name, g.index): g.utilization_percent and g.utilization_percent / 100 for n, g in gpus}
        yield gauge("gpu_use_ratio", "How busy a GPU is, from 0 to 1.", "node gpu", busy)
        used = {(n.name, g.index): g.memory_used_bytes for n, g in gpus}
        yield gauge("gpu_memory_used_bytes", "A GPU's memory in use.", "node gpu", used)
