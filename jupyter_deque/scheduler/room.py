"""What is free on a node."""

from __future__ import annotations

from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.scheduler.snapshot import Need, Snapshot


def suits(gpu: Gpu, need: Need) -> bool:
    """A card of unknown memory doesn't pass for one with enough."""
    enough_memory = not need.gpu_memory_bytes or (gpu.memory_bytes or 0) >= need.gpu_memory_bytes
    return enough_memory and (not need.gpu_model or gpu.is_model(need.gpu_model))


class Room:
    def __init__(self, node: Node, *, ideal: bool = False) -> None:
        """With `ideal`, GPUs in trouble count too: it is what the node could ever offer."""
        self.node = node
        self.millicpus = round(node.cpus * 1000)
        self.memory_bytes = node.memory_bytes
        self.gpus = {gpu.id: gpu for gpu in node.gpus if ideal or not gpu.trouble}

    def suitable_gpus(self, need: Need) -> list[Gpu]:
        return [gpu for gpu in self.gpus.values() if suits(gpu, need)]

    def copies(self, need: Need) -> int:
        """How many such jobs fit."""
        counts = [self.millicpus // need.millicpus]
        if need.memory_bytes:
            counts.append(self.memory_bytes // need.memory_bytes)
        if need.gpus:
            counts.append(len(self.suitable_gpus(need)) // need.gpus)
        return max(min(counts), 0)

    def pick_gpus(self, need: Need) -> tuple[str, ...]:
        """The smallest cards that will do, which keeps the large ones for jobs that need them."""
        gpus = sorted(self.suitable_gpus(need), key=lambda gpu: gpu.memory_bytes or 0)
        return tuple(gpu.id for gpu in gpus[: need.gpus])

    def take(self, need: Need, gpu_ids: tuple[str, ...]) -> None:
        self.millicpus -= need.millicpus
        self.memory_bytes -= need.memory_bytes
        for gpu_id in gpu_ids:
            self.gpus.pop(gpu_id, None)


def rooms_of(snapshot: Snapshot) -> dict[str, Room]:
    rooms = {node.name: Room(node) for node in snapshot.nodes if node.state == "online"}
    for running in snapshot.running:
        if running.node in rooms:
            rooms[running.node].take(running.need, running.gpu_ids)
    return rooms
