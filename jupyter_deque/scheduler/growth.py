"""Which new nodes would let waiting jobs start."""

import dataclasses
from collections.abc import Sequence

from jupyter_deque.model.node import Node
from jupyter_deque.scheduler.plan import plan
from jupyter_deque.scheduler.snapshot import Snapshot


def nodes_wanted(snapshot: Snapshot, shapes: Sequence[Node], most: int, now: float) -> list[int]:
    """Each as an index into `shapes`. A job that only waits for a build, or for others to stop, wants none."""
    snapshot = dataclasses.replace(snapshot, built=None)
    without = plan(snapshot, now)
    served = {start.job for start in without.starts} | without.claims.keys()
    waiting = {
        shape: [job for job in line[: len(served) + 64 * most] if job.job not in served]
        for shape, line in snapshot.waiting.items()
    }
    if without.is_partial or not any(waiting.values()):
        return []
    # Between equals the scheduler goes by name, so the first shape that fits is taken.
    new = {f"{index:02}+{number:04}": index for number in range(most) for index in range(len(shapes))}
    running = [*snapshot.running, *(start.running(now) for start in without.starts)]  # for quotas and sweeps' caps
    nodes = [shapes[index].but(name=name) for name, index in new.items()]
    grown = plan(dataclasses.replace(snapshot, nodes=nodes, running=running, waiting=waiting, most_starts=None), now)
    used: dict[str, int] = {}
    allowance, by_name = snapshot.allowance, {node.name: node for node in (*snapshot.nodes, *nodes)}
    for start in without.starts:
        allowance = start.within(allowance, by_name) or allowance
    for start in grown.starts:
        more = used | {booking.node: new[booking.node] for booking in (start.booking, *start.others)}
        # Half a gang's nodes would be paid for in vain.
        if len(more) <= most and (left := start.within(allowance, by_name)):
            used, allowance = more, left
    return list(used.values())
