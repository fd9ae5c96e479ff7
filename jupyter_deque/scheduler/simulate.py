"""Replays a trace through the real scheduler."""

from collections.abc import Sequence
from statistics import fmean

from jupyter_deque.formats.trace import Row
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.model.queue import Queue
from jupyter_deque.scheduler.simulator import Simulator
from jupyter_deque.scheduler.snapshot import Need, Shape, Snapshot, Waiting


def simulate(
    rows: Sequence[Row], gpus_by_node: Sequence[int], queue: Queue, *, time_limit_s: float, reserve_after_s: float
) -> Json:
    """Only GPUs count. A stopped job starts again from nothing, and one that overruns ends at the limit."""
    for row in rows:
        if row.gpus > max(gpus_by_node):
            raise Invalid(
                f"{row.where} asks for {row.gpus} GPUs, but a node has {max(gpus_by_node)}. Raise --gpus-per-node."
            )
        if row.gpus > (quota := row.gpus if queue.max_gpus_per_user is None else queue.max_gpus_per_user):
            raise Invalid(
                f"{row.where} asks for {row.gpus} GPUs, but a user may hold {quota}. Raise --max-gpus-per-user."
            )
    nodes = [
        Node(name=f"n{number:05}", cpus=10**6, memory_bytes=0, gpus=[Gpu(id=str(i), index=str(i)) for i in range(gpus)])
        for number, gpus in enumerate(gpus_by_node)
    ]
    order = sorted(range(len(rows)), key=lambda index: rows[index].submit_s)
    arrivals = [rows[index] for index in order]
    empty = Snapshot(nodes=nodes, queues={queue.name: queue}, running=(), waiting={}, reserve_after_s=reserve_after_s)
    simulator = Simulator(empty, arrivals[0].submit_s, lambda job: min(arrivals[job.job].run_s, time_limit_s))
    arrived = 0
    while True:
        while arrived < len(arrivals) and (row := arrivals[arrived]).submit_s <= simulator.now:
            need = Need(gpus=row.gpus, millicpus=1, time_limit_s=time_limit_s, grace_s=0)
            simulator.submit(Waiting(arrived, row.submit_s), Shape((need,), queue.name, row.user))
            arrived += 1
        simulator.decide()
        times = [arrivals[arrived].submit_s] if arrived < len(arrivals) else []
        if (next_end := simulator.next_time()) is not None:
            times.append(next_end)
        if not times:
            break
        simulator.advance(min(times))
    job_of = {index: job for job, index in enumerate(order)}
    jobs = [
        {"gpus": row.gpus, "submit_s": row.submit_s, "run_s": row.run_s}
        | {"end_s": simulator.ended_at[job_of[index]], "lost_s": simulator.lost_s.get(job_of[index], 0)}
        for index, row in enumerate(rows)
    ]
    return {"summary": _summary(jobs, sum(gpus_by_node), time_limit_s), "jobs": jobs}


def _summary(jobs: list[Json], gpus: int, time_limit_s: float) -> Json:
    delays: dict[int, list[float]] = {}
    for job in jobs:
        delays.setdefault(job["gpus"], []).append(job["end_s"] - job["submit_s"] - min(job["run_s"], time_limit_s))
    work = sum(job["gpus"] * min(job["run_s"], time_limit_s) for job in jobs)
    span_s = max(job["end_s"] for job in jobs) - min(job["submit_s"] for job in jobs)
    return {
        "jobs": len(jobs),
        "timed_out": sum(job["run_s"] > time_limit_s for job in jobs),
        "mean_delay_s": fmean(delay for group in delays.values() for delay in group),
        "busy_fraction": work / (gpus * span_s) if work else 0,
        "lost_fraction": sum(job["gpus"] * job["lost_s"] for job in jobs) / work if work else 0,
        "by_size": [
            {"gpus": size, "jobs": len(group), "mean_delay_s": fmean(group), "worst_delay_s": max(group)}
            for size, group in sorted(delays.items())
        ],
    }
