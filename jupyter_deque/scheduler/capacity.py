"""What is free on a node, now or at some later time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.scheduler.snapshot import Booking, Need, Where

_ANYWHERE = Where()


def suits(gpu: Gpu, need: Need) -> bool:
    """A card of unknown memory doesn't pass for one with enough."""
    enough_memory = not need.gpu_memory_bytes or (gpu.memory_bytes or 0) >= need.gpu_memory_bytes
    is_its_own = not need.gpu_ids or gpu.id in need.gpu_ids
    return enough_memory and is_its_own and (not need.gpu_model or gpu.is_model(need.gpu_model))


def can_borrow(gpu: Gpu, need: Need) -> bool:
    """Only what is sure to give it back."""
    return need.borrows == "preempted" or (need.borrows == "suspended" and (gpu.pretend or gpu.checkpoints))


def mismatch(node: Node, need: Need) -> str | None:
    """Why this node is not one for the job, whatever is free on it."""
    if (where := need.where) == _ANYWHERE and not node.taints and not node.rented:
        return None
    if where.node:
        return None if where.node == node.name else f"the job is suspended on {where.node}"
    if node.rented and not (where.pool or where.provider):
        return "it is rented, and the job names neither its pool nor its provider"
    if node.name in where.excluded or (where.only and node.name not in where.only):
        return "the job's --nodelist or --exclude leaves it out"
    if where.exclusive and not node.takes_pods and round(node.cpus * 1000) > need.millicpus:
        return "it has more CPUs than the job, which is to have its nodes to itself"
    for name in ("pool", "provider", "region"):
        wanted, own = getattr(where, name), getattr(node, name)
        if wanted and wanted.lower() != (own or "").lower():
            return f'its {name} is {own or "not set"}, not "{wanted}"'
    for key, value in where.labels:
        if node.labels.get(key) != value:
            return f"it lacks the label {key}={value}"
    for key, value in node.taints.items():
        if need.gpus and key.endswith("/gpu"):  # clouds keep other pods off GPU nodes with such a taint
            continue
        if not any(toleration.tolerates(key, value) for toleration in where.tolerations):
            return f"it has the taint {key}{f'={value}' if value else ''}, which the job must tolerate"
    return None


class Capacity:
    def __init__(self, node: Node, *, ideal: bool = False) -> None:
        """With `ideal`, GPUs in trouble count too: it is what the node could ever offer."""
        self.node = node
        self.millicpus = round(node.cpus * 1000)
        self.memory_bytes = node.memory_bytes
        self._usable = {gpu.id: gpu for gpu in node.gpus if ideal or not gpu.trouble}
        self.gpus = set(self._usable)
        self.lent: tuple[str, ...] = ()
        """Each GPU once for each suspended job that can take it back, whether it is in use or not."""
        self.units = {(name, unit) for name, ids in node.units.items() for unit in ids}
        if not ideal:
            self.millicpus -= round(node.outside_cpus * 1000)
            self.memory_bytes -= node.outside_memory_bytes
            for name, number in node.outside_units.items():  # jobs take the first ones
                self.units -= {(name, unit) for unit in node.units.get(name, [])[::-1][:number]}

    def copy(self) -> Capacity:
        capacity = Capacity.__new__(Capacity)
        capacity.node, capacity._usable = self.node, self._usable
        capacity.millicpus, capacity.memory_bytes = self.millicpus, self.memory_bytes
        capacity.gpus, capacity.units, capacity.lent = set(self.gpus), set(self.units), self.lent
        return capacity

    def __and__(self, other: Capacity | None) -> Capacity:
        """What is free in both."""
        capacity = self.copy()
        if other:
            capacity.millicpus = min(self.millicpus, other.millicpus)
            capacity.memory_bytes = min(self.memory_bytes, other.memory_bytes)
            capacity.gpus &= other.gpus
            capacity.units &= other.units
            capacity.lent += tuple(gpu_id for gpu_id in other.lent if gpu_id not in self.lent)
        return capacity

    def suitable_gpus(self, need: Need) -> list[Gpu]:
        gpus = [gpu for gpu_id, gpu in self._usable.items() if gpu_id in self.gpus and suits(gpu, need)]
        return [gpu for gpu in gpus if gpu.id not in self.lent or can_borrow(gpu, need)] if self.lent else gpus

    def count_gpus(self, need: Need) -> int:
        is_choosy = need.gpu_model or need.gpu_memory_bytes or need.gpu_ids or self.lent
        return len(self.suitable_gpus(need) if is_choosy else self.gpus)

    def must_borrow(self, need: Need) -> bool:
        return bool(self.lent) and self.count_gpus(need._replace(borrows=None)) < need.gpus

    def free_units(self, name: str) -> list[str]:
        return [unit for unit in self.node.units.get(name, ()) if (name, unit) in self.units]

    def fits(self, need: Need) -> bool:
        return len(self.gpus) >= need.gpus and self.copies(need) > 0  # the usual no comes quickly

    def copies(self, need: Need) -> int:
        """How many such jobs fit."""
        if mismatch(self.node, need):
            return 0
        need = need.on(pods=self.node.takes_pods)
        counts = [self.millicpus // need.millicpus]
        for name, number in need.units:
            counts.append(len(self.free_units(name)) // number)
        if need.memory_bytes:
            counts.append(self.memory_bytes // need.memory_bytes)
        if need.gpus:
            counts.append(self.count_gpus(need) // need.gpus)
        return max(min(counts), 0)

    def choose(self, need: Need, sparing: Capacity | None = None) -> Booking:
        """The smallest cards that will do, and where there is a choice, none that is lent or is free in `sparing`."""
        spared_gpus, spared_units = (sparing.gpus, sparing.units) if sparing else (set(), set())
        gpus = self.suitable_gpus(need)
        gpus.sort(key=lambda gpu: (self.lent.count(gpu.id), gpu.id in spared_gpus, gpu.memory_bytes or 0))
        units: list[tuple[str, str]] = []
        for name, number in need.units:
            units += sorted(((name, unit) for unit in self.free_units(name)), key=spared_units.__contains__)[:number]
        taken = need.on(pods=self.node.takes_pods)._replace(borrows=None)
        return Booking(self.node.name, taken, tuple(gpu.id for gpu in gpus[: need.gpus]), tuple(units))

    def take(self, booking: Booking) -> None:
        self.millicpus -= booking.need.millicpus
        self.memory_bytes -= booking.need.memory_bytes
        self.gpus.difference_update(booking.gpu_ids)
        self.units.difference_update(booking.units)
        self.lent += booking.lends

    def give_back(self, booking: Booking) -> None:
        self.millicpus += booking.need.millicpus
        self.memory_bytes += booking.need.memory_bytes
        self.gpus.update(self._usable.keys() & booking.gpu_ids)
        self.units.update(booking.units)
        if booking.lends:
            self.lent = tuple((Counter(self.lent) - Counter(booking.lends)).elements())


def gangs_in(capacities: Iterable[Capacity], need: Need) -> int:
    """How many such jobs fit, or for gangs about how many."""
    if need.nodes == 1:
        return sum(capacity.copies(need.of_rank(0)) for capacity in capacities)
    pools: dict[str, list[Capacity]] = {}
    for capacity in capacities:
        if capacity.fits(need):
            pools.setdefault(capacity.node.pool, []).append(capacity)
    able = [pool for pool in pools.values() if len(pool) >= need.nodes and any(r.fits(need.of_rank(0)) for r in pool)]
    return sum(len(pool) // need.nodes * min(capacity.copies(need) for capacity in pool) for pool in able)
