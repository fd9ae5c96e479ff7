"""What is free on a node."""

from __future__ import annotations

from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.scheduler.snapshot import Booking, Need, Snapshot, Where


def suits(gpu: Gpu, need: Need) -> bool:
    """A card of unknown memory doesn't pass for one with enough."""
    enough_memory = not need.gpu_memory_bytes or (gpu.memory_bytes or 0) >= need.gpu_memory_bytes
    return enough_memory and (not need.gpu_model or gpu.is_model(need.gpu_model))


def mismatch(node: Node, where: Where) -> str | None:
    """Why this node is not one for the job, whatever is free on it."""
    for name in ("pool", "provider", "region"):
        wanted, own = getattr(where, name), getattr(node, name)
        if wanted and wanted.lower() != (own or "").lower():
            return f'its {name} is {own or "not set"}, not "{wanted}"'
    for key, value in where.labels:
        if node.labels.get(key) != value:
            return f"it lacks the label {key}={value}"
    for key, value in node.taints.items():
        if not any(toleration.tolerates(key, value) for toleration in where.tolerations):
            return f"it has the taint {key}{f'={value}' if value else ''}, which the job must tolerate"
    return None


class Room:
    def __init__(self, node: Node, *, ideal: bool = False) -> None:
        """With `ideal`, GPUs in trouble count too: it is what the node could ever offer."""
        self.node = node
        self.millicpus = round(node.cpus * 1000)
        self.memory_bytes = node.memory_bytes
        self.gpus = {gpu.id: gpu for gpu in node.gpus if ideal or not gpu.trouble}
        self.units = {name: list(ids) for name, ids in node.units.items()}

    def suitable_gpus(self, need: Need) -> list[Gpu]:
        return [gpu for gpu in self.gpus.values() if suits(gpu, need)]

    def copies(self, need: Need) -> int:
        """How many such jobs fit."""
        if mismatch(self.node, need.where):
            return 0
        counts = [self.millicpus // need.millicpus, *(len(self.units.get(name, ())) // n for name, n in need.units)]
        if need.memory_bytes:
            counts.append(self.memory_bytes // need.memory_bytes)
        if need.gpus:
            counts.append(len(self.suitable_gpus(need)) // need.gpus)
        return max(min(counts), 0)

    def book(self, need: Need) -> Booking:
        """Takes the smallest cards that will do, which keeps the large ones for jobs that need them."""
        gpus = sorted(self.suitable_gpus(need), key=lambda gpu: gpu.memory_bytes or 0)[: need.gpus]
        units = tuple((name, unit) for name, number in need.units for unit in self.units[name][:number])
        self.take(booking := Booking(self.node.name, need, tuple(gpu.id for gpu in gpus), units))
        return booking

    def take(self, booking: Booking) -> None:
        self.millicpus -= booking.need.millicpus
        self.memory_bytes -= booking.need.memory_bytes
        for gpu_id in booking.gpu_ids:
            self.gpus.pop(gpu_id, None)
        for name, unit in booking.units:
            if unit in self.units.get(name, ()):
                self.units[name].remove(unit)


def rooms_of(snapshot: Snapshot) -> dict[str, Room]:
    rooms = {node.name: Room(node) for node in snapshot.nodes if node.state == "online"}
    for running in snapshot.running:
        if running.booking.node in rooms:
            rooms[running.booking.node].take(running.booking)
    return rooms
