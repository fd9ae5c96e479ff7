"""Each node with what runs on it. The controller keeps these between passes, so nothing here may be changed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from jupyter_deque.model.node import Node
from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.snapshot import Booking, Running, Snapshot


class Occupancy:
    def __init__(self, node: Node, held: Iterable[tuple[Running, Booking]]) -> None:
        self.node, self.free = node, Capacity(node)
        self.jobs = tuple(job if booking is job.booking else job._replace(booking=booking) for job, booking in held)
        """Each as this node sees it."""
        for job in self.jobs:
            self.free.take(job.booking)
        self.queues = {job.shape.queue for job in self.jobs}
        self.has_stopping = any(job.stopping for job in self.jobs)
        self.has_suspended = any(job.is_suspended for job in self.jobs)
        freed_at = sorted(job.ends_by for job in self.jobs for _ in job.booking.gpu_ids)
        self.gpus_free_at = [0.0] * (len(self.free.gpus) + 1) + freed_at
        """By their number, when so many GPUs are free if each job runs to its limit."""


def occupancies_of(snapshot: Snapshot) -> Mapping[str, Occupancy]:
    """Of the nodes that are online."""
    if (known := snapshot.known) and known.nodes is snapshot.nodes and known.running is snapshot.running:
        return known.occupancies
    held = defaultdict(list)
    for job in snapshot.running:
        for booking in job.held:
            held[booking.node].append((job, booking))
    return {node.name: Occupancy(node, held[node.name]) for node in snapshot.nodes if node.state == "online"}


def capacities_of(snapshot: Snapshot) -> dict[str, Capacity]:
    return {name: occupancy.free for name, occupancy in occupancies_of(snapshot).items()}
