"""Where a step's tasks go among its job's nodes, and what they take there. It does no I/O."""

from __future__ import annotations

import math
from typing import NamedTuple

from . import values

TOO_MANY = "More processors requested than permitted"


class Room(NamedTuple):
    """What a node has, or has free. A GPU is a place in the node's CUDA_VISIBLE_DEVICES."""

    cpus: int
    gpus: list[int]


class Request(NamedTuple):
    tasks: int
    nodes: int
    required: list[int]
    excluded: list[int]
    cpus_per_task: int | None
    """None takes all of each node's."""
    least_cpus_per_task: int
    gpus: list[int] | None
    """On each node. None takes all."""
    cyclic: bool
    overlap: bool
    overcommit: bool


class Share(NamedTuple):
    node: int
    tasks: list[int]
    cpus: int
    gpus: list[int]


def request_of(given: dict[str, str], inherited: dict[str, str], names: list[list[str]], rooms: list[Room]) -> Request:
    """`given` are srun's own options, and `inherited` those of its variables, which yield where they don't fit.

    `names` has all that each node is called. A mistake raises ValueError.
    """
    options = inherited | given
    required, excluded = _named(given, names)
    per_node = values.number(options.get("ntasks-per-node", "0"))
    tasks = values.number(options["ntasks"], 1) if "ntasks" in options else 0
    if per_node and "nodes" in given and "ntasks" not in given:
        tasks = 0
    least, most = values.node_range(options.get("nodes", str(len(rooms))))
    if "nodes" not in given:
        least, most = 1, len(required) or most
    if "ntasks" in given and "ntasks-per-node" in given and "nodes" not in given:
        most = min(most, math.ceil(tasks / max(per_node, 1)))
    nodes = min(most, len(rooms) - len(excluded), tasks or most)
    if nodes < min(least, tasks or least) or nodes < len(required):
        raise ValueError(f"The job has {len(rooms)} nodes, which does not suit this step's --nodes and --nodelist")
    tasks = tasks or nodes * (per_node or 1)
    counts, room = values.spread(tasks, nodes), rooms[0]
    gpus = _gpus(given, inherited, counts, len(room.gpus))
    cpus = values.number(options.get("cpus-per-task", "1"), 1)
    if "cpus-per-task" not in given:
        by_gpus = values.number(options.get("cpus-per-gpu", "0")) * (gpus or [len(room.gpus)])[0] // counts[0]
        cpus = max(min(by_gpus or cpus, room.cpus // counts[0]), 1)
    is_exact = "whole" not in given and bool(given.keys() & {"exclusive", "cpus-per-task"} or "exact" in options)
    return Request(
        tasks=tasks,
        nodes=nodes,
        required=required,
        excluded=excluded,
        cpus_per_task=cpus if is_exact else None,
        least_cpus_per_task=cpus,
        gpus=gpus,
        cyclic=values.is_cyclic(options.get("distribution", "block")),
        overlap="overlap" in options,
        overcommit="overcommit" in options,
    )


def _named(given: dict[str, str], names: list[list[str]]) -> tuple[list[int], list[int]]:
    ranks = {name: rank for rank, each in enumerate(names) for name in each}
    wanted, unwanted = (values.hosts(given.get(option, "")) for option in ("nodelist", "exclude"))
    if strangers := [name for name in wanted if name not in ranks]:
        raise ValueError(f"{strangers[0]} is not one of the job's nodes")
    before = range(min(values.number(given.get("relative", "0")), len(names)))
    return sorted({ranks[name] for name in wanted}), sorted({*before, *(ranks[n] for n in unwanted if n in ranks)})


def _gpus(given: dict[str, str], inherited: dict[str, str], counts: list[int], on_node: int) -> list[int] | None:
    if "gpus-per-task" in given:
        return [count * values.counted(given["gpus-per-task"])[1] for count in counts]
    if "gpus" in given:
        return values.spread(values.counted(given["gpus"])[1], len(counts))
    if given.keys() & {"gres", "gpus-per-node"}:
        each = given.get("gpus-per-node") or values.generic(given["gres"]).get("gpu", "0")
        return [values.counted(each)[1]] * len(counts)
    each_task = values.counted(inherited.get("gpus-per-task", "0"))[1]
    return [count * each_task for count in counts] if 0 < counts[0] * each_task <= on_node else None


def place(request: Request, rooms: list[Room], free: list[Room]) -> list[Share] | None:
    """None if it doesn't fit into what is free. Idle nodes are taken first."""
    free = rooms if request.overlap else free
    counts = values.spread(request.tasks, request.nodes)

    def share(node: int, position: int) -> Share | None:
        tasks = 1 if request.overcommit else counts[position]
        cpus = tasks * request.cpus_per_task if request.cpus_per_task else rooms[node].cpus
        gpus = request.gpus[position] if request.gpus else len(rooms[node].gpus)
        if max(cpus, tasks * request.least_cpus_per_task) > free[node].cpus or gpus > len(free[node].gpus):
            return None
        first = sum(counts[:position])
        ids = (
            range(position, request.tasks, request.nodes) if request.cyclic else range(first, first + counts[position])
        )
        return Share(node, list(ids), cpus, free[node].gpus[:gpus])

    able = [node for node in range(len(rooms)) if node not in request.excluded and share(node, request.nodes - 1)]
    able.sort(key=lambda node: (node not in request.required, free[node] != rooms[node]))
    chosen = sorted(able[: request.nodes])
    shares = [found for position, node in enumerate(chosen) if (found := share(node, position))]
    return shares if len(shares) == request.nodes and set(request.required) <= set(chosen) else None


def bound_gpus(gpus: list[int], binding: tuple[str, list[int]], local_id: int) -> list[int]:
    """Which of its step's GPUs on a node a task sees."""
    kind, numbers = binding
    if kind == "none" or not gpus:
        return gpus
    if kind == "per_task":
        return sorted({gpus[(local_id * numbers[0] + each) % len(gpus)] for each in range(min(numbers[0], len(gpus)))})
    return [gpus[(local_id // numbers[0] if kind == "single" else numbers[local_id % len(numbers)]) % len(gpus)]]
