"""The nodes of every backend, with what admins have said of them and of their pools."""

import operator
import time
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from jupyter_deque.backends.base import Backend
from jupyter_deque.backends.registry import Backends
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.named import NamedRepository, look_up
from jupyter_deque.controller.telemetry.accounting import Accounting
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.node import DEFAULT_POOL, Node, NodeMode, NodeRecord
from jupyter_deque.model.pool import Pool
from jupyter_deque.protocol.api import Event
from jupyter_deque.scheduler.capacity import Capacity, gangs_in
from jupyter_deque.scheduler.explain import why_never
from jupyter_deque.scheduler.snapshot import Need


@lru_cache(4096)
def _blank(name: str) -> NodeRecord:
    return NodeRecord.model_construct(name=name)


class _Description(NamedTuple):
    sources: tuple[object, ...]
    node: Node
    at_rest: Node


def _taken_from_outside(node: Node) -> tuple[object, ...]:
    return node.outside_cpus, node.outside_memory_bytes, node.outside_units, *(gpu.trouble for gpu in node.gpus)


class Nodes:
    def __init__(
        self,
        records: NamedRepository[NodeRecord],
        pools: NamedRepository[Pool],
        backends: Backends,
        accounting: Accounting,
        events: Events,
        wakeup: Wakeup,
    ) -> None:
        self.records, self._pools, self._backends = records, pools, backends
        self._accounting, self._events, self._wakeup = accounting, events, wakeup
        self.all: list[Node] = []
        self.by_name: dict[str, Node] = {}
        self.possible: list[Node] = []
        """With one of each shape that a pool could grow by. Their figures may be old."""
        self.with_outsiders: dict[str, Node] = {}
        """Those on whose GPUs a process runs that is not a job's."""
        self.generation = 0
        """Rises when a node comes, goes or changes in more than its figures."""
        self.outside_changes = 0
        """Rises when what others take of a node does, or a GPU stops or starts answering."""
        self.planned: list[Node] = []
        self._ideal: tuple[int, list[Capacity]] = -1, []
        self._able: dict[Need, list[Node]] = {}
        self._has_private_nodes = False
        self._backend_of: dict[str, Backend] = {}
        self._described: dict[str, _Description] = {}
        self._sources: tuple[list[Node], object] | None = None
        events.listen(self._on_event)

    def _on_event(self, event: Event) -> None:
        if event.kind == "catalog":
            self._wakeup.nodes_changed()

    def backend_of(self, name: str) -> Backend | None:
        """None for a node that doesn't exist, or not yet."""
        return self._backend_of.get(name)

    def reach(self, name: str) -> Backend:
        if name not in self._backend_of:
            raise ConnectionError("it has been removed")
        return self._backend_of[name]

    def is_machine(self, name: str) -> bool:
        """Whether Deque looks after it, and not a cluster."""
        return name in self._backend_of and self._backend_of[name].pool is None

    def pool(self, name: str) -> Pool:
        return self._pools.entries.get(name) or Pool.model_construct(name=name)

    def defined_pools(self) -> list[Pool]:
        return list(self._pools.entries.values())

    def pools(self) -> dict[str, Pool]:
        """Those that an admin has defined, and those that a node names."""
        return {name: self.pool(name) for name in sorted({node.pool for node in self.all} | self._pools.entries.keys())}

    def provisioned_by(self, pool: str) -> list[NodeRecord]:
        return [record for record in self.records.entries.values() if record.elastic_pool == pool]

    def able(self, need: Need) -> list[Node]:
        """Those of the possible nodes that could run it if they were empty."""
        capacities = self._ideal_capacities()
        if len(self._able) > 1000:
            self._able = {}
        if (size := need.size()._replace(time_limit_s=0, grace_s=0)) not in self._able:
            self._able[size] = [capacity.node for capacity in capacities if capacity.fits(size)]
        if not self._has_private_nodes:
            return self._able[size]
        return [node for node in self._able[size] if node.is_for(need.user)]

    def longest_s(self, need: Need) -> float | None:
        """The longest that a node for it can last, if none of them lasts for ever."""
        lifetimes = []
        for node in self.able(need):
            if not (lifetime_s := self.pool(node.pool).lifetime_s):
                return None
            lifetimes.append(lifetime_s)
        return max(lifetimes, default=None)

    def possible_for(self, user: str | None) -> list[Node]:
        return [node for node in self.possible if node.is_for(user)]

    def _ideal_capacities(self) -> list[Capacity]:
        if self._ideal[0] != self.generation:
            self._ideal, self._able = (self.generation, [Capacity(node, ideal=True) for node in self.possible]), {}
        return self._ideal[1]

    def at_most(self, need: Need) -> list[Node]:
        """The possible nodes, with as many of each shape as a gang could have added."""
        more = (node for node in self.planned for _ in range(min(need.nodes, self.pool(node.pool).max_nodes) - 1))
        return [node for node in (*self.possible, *more) if node.is_for(need.user)]

    def why_never(self, need: Need) -> str | None:
        own = (capacity for capacity in self._ideal_capacities() if capacity.node.is_for(need.user))
        could = self.able(need.of_rank(0)) if need.nodes == 1 else gangs_in(list(own), need)
        return None if could else why_never(need, self.at_most(need))

    def get(self, name: str) -> Node:
        return look_up("node", name, self.by_name)

    def record(self, name: str) -> NodeRecord:
        return self.records.entries.get(name) or _blank(name)

    def refresh(self) -> None:
        if not self._wakeup.nodes_are_stale:
            return
        self._wakeup.nodes_are_stale = False
        backends = list(self._backends.by_name.values())
        given = [node for backend in backends for node in backend.nodes()]
        settings = list(self.records.entries.values()), self.defined_pools(), backends
        known, self._sources = self._sources, (given, settings)
        if known and known[1] == settings and len(known[0]) == len(given) == len(self.all):
            pairs = [(new, old) for new, old in zip(given, known[0], strict=True) if new is not old]
            if all(new.name == old.name for new, old in pairs):  # the usual case, in which most nodes are as they were
                self._update([new for new, _ in pairs], has_moved=False)
                return
        # Of two nodes with one name, the first backend's counts.
        found = {node.name: (backend, node) for backend in reversed(backends) for node in backend.nodes()}
        self._backend_of = {name: backend for name, (backend, _) in found.items()}
        planned = [
            shape.node(f"{pool.name}+{index}", pool)
            for pool in self.defined_pools()
            for index, shape in enumerate(pool.shapes if pool.max_nodes else ())
        ]
        has_moved = found.keys() != self._described.keys() or planned != self.planned
        self.planned = planned
        for name in self._described.keys() - found.keys():
            del self._described[name]
            self._note(name, None)
        self._update([node for _, node in found.values()], has_moved=has_moved)

    def _update(self, given: Iterable[Node], *, has_moved: bool) -> None:
        is_news = has_changed = has_moved
        for node in given:
            if (described := self._describe(node)) is not (before := self._described.get(node.name)):
                self._described[node.name] = described
                self.by_name[node.name] = described.node
                self._note(node.name, described.node)
                is_news = is_news or not before or described.node != before.node
                has_changed = has_changed or not before or described.at_rest != before.at_rest
                if before and _taken_from_outside(before.node) != _taken_from_outside(described.node):
                    self.outside_changes += 1
        if has_moved:
            self.by_name.clear()  # others hold this very dict
            self.by_name.update((name, self._described[name].node) for name in sorted(self._described))
        self.all = list(self.by_name.values())
        if has_changed:
            self.generation += 1
            self.possible = [*(node for node in self.all if not node.planned), *self.planned]
            self._has_private_nodes = any(node.owner for node in self.possible)
        if is_news:
            self.announce()

    def announce(self) -> None:
        """Has clients look at the nodes again."""
        self._events.publish(Event(kind="nodes", time=time.time()))

    def _note(self, name: str, node: Node | None) -> None:
        self._accounting.note(name, node)
        self.with_outsiders.pop(name, None)
        if node and any(gpu.outside_processes for gpu in node.gpus):
            self.with_outsiders[name] = node

    def _describe(self, given: Node) -> _Description:
        record = self.records.entries.get(given.name)
        pool = self._pools.entries.get((record and record.settings.pool) or given.pool)
        sources = given, record, pool
        if (known := self._described.get(given.name)) and all(map(operator.is_, known.sources, sources)):
            return known
        if not known or known.sources[1] is not record:
            mode = NodeMode(fence=record.settings.fence != "off", drained=record.drained) if record else NodeMode()
            self._backend_of[given.name].set_mode(given.name, mode)
        node = record.settings.over(given) if record else given
        if record and record.elastic_pool:  # whatever its agent says
            own = self.pool(record.elastic_pool)
            node = node.but(owner=own.owner, ends_at=record.ends_at, lifetime_s=None)
            if own.cloud:
                node = node.but(rented=True, price=own.price_of(node.labels), provider=own.provider, region=own.region)
        # A user's variables and mounts are for their own nodes, and a cloud pool has only those that it rents.
        if pool and ((pool.owner and pool.owner != node.owner) or (pool.cloud and not node.rented)):
            node, pool = node.but(pool=DEFAULT_POOL), None
        if pool:
            node = node.but(provider=node.provider or pool.provider, region=node.region or pool.region)
        if record and (record.drained or record.leaving or node.is_ending) and node.state == "online":
            node = node.but(state="drained")
        return _Description(sources, node, node.at_rest())

    def silent_node_of(self, job: JobRecord) -> str | None:
        nodes = (self.by_name.get(task.node) for task in (job.attempt.tasks if job.attempt else ()))
        return next((node.name for node in nodes if node and node.state == "offline"), None)

    def put(self, name: str, record: NodeRecord | None) -> None:
        self.records.put(name, record)
        self.refresh()
