"""The nodes of every backend, with what admins have said of them."""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING

from jupyter_deque import __version__
from jupyter_deque.backends.names import AGENTS, LOCAL
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.fleet.lost_attempts import LostAttempts
from jupyter_deque.controller.store.named import Catalog, look_up
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, Invalid, refuse
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.node import Node, NodeRecord, NodeSettings
from jupyter_deque.model.text import count, listing
from jupyter_deque.model.token import TokenFacts
from jupyter_deque.protocol.agents import PROTOCOL, Hello, Update
from jupyter_deque.protocol.api import Event
from jupyter_deque.scheduler.capacity import Capacity, gangs_in
from jupyter_deque.scheduler.explain import why_never
from jupyter_deque.scheduler.snapshot import Need

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


@lru_cache(4096)
def _blank(name: str) -> NodeRecord:
    return NodeRecord.model_construct(name=name)


class Nodes:
    def __init__(self, core: Core, catalog: Catalog[NodeRecord]) -> None:
        self._core, self.records = core, catalog
        self.lost = LostAttempts(core)
        self.all: list[Node] = []
        self.by_name: dict[str, Node] = {}
        self.possible: list[Node] = []
        """With one of each shape that a pool could grow by. Their figures may be old."""
        self.with_outsiders: dict[str, Node] = {}
        """Those on whose GPUs a process runs that is not a job's."""
        self.generation = 0
        """Rises when a node comes, goes or changes in more than its figures."""
        self.is_stale = True
        self._ideal: tuple[int, list[Capacity]] = -1, []
        self._able: dict[Need, list[Node]] = {}
        self._backends: dict[str, str] = {}
        self._described: dict[str, tuple[tuple[object, ...], Node, Node]] = {}
        self._sources: tuple[list[Node], object] | None = None
        self.planned: list[Node] = []
        for record in catalog.entries.values():
            if record.detected and record.paths:
                core.agents.know(record.detected, record.paths)

    def backend_of(self, name: str) -> str:
        return self._backends.get(name, "")

    def able(self, need: Need) -> list[Node]:
        """Those of the possible nodes that could run it if they were empty."""
        rooms = self._ideal_rooms()
        if len(self._able) > 1000:
            self._able = {}
        if (need := need.size()._replace(time_limit_s=0, grace_s=0)) not in self._able:
            self._able[need] = [room.node for room in rooms if room.fits(need)]
        return self._able[need]

    def _ideal_rooms(self) -> list[Capacity]:
        if self._ideal[0] != self.generation:
            self._ideal, self._able = (self.generation, [Capacity(node, ideal=True) for node in self.possible]), {}
        return self._ideal[1]

    def at_most(self, need: Need) -> list[Node]:
        """The possible nodes, with as many of each shape as a gang could have added."""
        pools = self._core.pools.settings_of
        return [*self.possible, *(n for n in self.planned for _ in range(min(need.nodes, pools(n.pool).max_nodes) - 1))]

    def why_never(self, need: Need) -> str | None:
        could = self.able(need.of_rank(0)) if need.nodes == 1 else gangs_in(self._ideal_rooms(), need)
        return None if could else why_never(need, self.at_most(need))

    def get(self, name: str) -> Node:
        return look_up("node", name, self.by_name)

    def record(self, name: str) -> NodeRecord:
        return self.records.entries.get(name) or _blank(name)

    def refresh(self) -> None:
        if not self.is_stale:
            return None
        self.is_stale, core = False, self._core
        given = [node for backend in core.backends.values() for node in backend.nodes()]
        settings = list(self.records.entries.values()), core.pools.defined(), list(core.backends.values())
        known, self._sources = self._sources, (given, settings)
        if known and known[1] == settings and len(known[0]) == len(given) == len(self.all):
            pairs = [(new, old) for new, old in zip(given, known[0], strict=True) if new is not old]
            if all(new.name == old.name for new, old in pairs):  # the usual case, in which most nodes are as they were
                return self._take_in([new for new, _ in pairs], has_moved=False)
        found = [(name, node) for name, backend in core.backends.items() for node in backend.nodes()]
        found.reverse()  # of two nodes with one name, the first backend's counts
        self._backends = {node.name: name for name, node in found}
        planned = [
            shape.node(f"{pool.name}+{index}", pool)
            for pool in core.pools.defined()
            for index, shape in enumerate(pool.shapes if pool.max_nodes else ())
        ]
        has_moved, self.planned = self._backends.keys() != self._described.keys() or planned != self.planned, planned
        for name in self._described.keys() - self._backends.keys():
            del self._described[name]
            self._note(name, None)
        return self._take_in({node.name: node for _, node in found}.values(), has_moved=has_moved)

    def _take_in(self, given: Iterable[Node], *, has_moved: bool) -> None:
        is_news = has_changed = has_moved
        for node in given:
            if (entry := self._describe(node)) is not (before := self._described.get(node.name)):
                self._described[node.name] = entry
                self._note(node.name, entry[1])
                is_news = is_news or not before or entry[1] != before[1]
                has_changed = has_changed or not before or entry[2] != before[2]
        if has_moved:
            self._described = dict(sorted(self._described.items()))
        self.by_name = {name: entry[1] for name, entry in self._described.items()}
        self.all = list(self.by_name.values())
        if has_changed:
            self.generation += 1
            self.possible = [*(node for node in self.all if not node.planned), *self.planned]
        if is_news:
            self._core.events.publish(Event(kind="nodes", time=time.time()))

    def _note(self, name: str, node: Node | None) -> None:
        self._core.accounting.note(name, node)
        self.with_outsiders.pop(name, None)
        if node and any(gpu.outside_processes for gpu in node.gpus):
            self.with_outsiders[name] = node

    def _describe(self, given: Node) -> tuple[tuple[object, ...], Node, Node]:
        """What it was made from, the node, and the same at rest."""
        record = self.records.entries.get(given.name)
        pool = self._core.pools.entry((record and record.settings.pool) or given.pool)
        sources = given, record, pool
        if (known := self._described.get(given.name)) and all(a is b for a, b in zip(known[0], sources, strict=True)):
            return known
        node = record.settings.over(given) if record else given
        if pool:
            node = node.but(provider=node.provider or pool.provider, region=node.region or pool.region)
        if record and (record.drained or record.leaving) and node.state == "online":
            node = node.but(state="drained")
        return sources, node, node.at_rest()

    def silent_node_of(self, job: JobRecord) -> str | None:
        nodes = (self.by_name.get(task.node) for task in (job.attempt.tasks if job.attempt else ()))
        return next((node.name for node in nodes if node and node.state == "offline"), None)

    def put(self, name: str, record: NodeRecord | None) -> None:
        self.records.put(name, record)
        self.refresh()

    # What admins do

    def set(self, name: str, changes: Json) -> None:
        self.get(name)
        record = self.record(name)
        settings = NodeSettings.parse(record.settings.given() | changes)
        given = next(node for node in self._core.backend(self.backend_of(name)).nodes() if node.name == name)
        if (target := self._core.pools.entry(changes.get("pool") or "")) and target.kubernetes:
            raise refuse("pool", f"Pool {target.name} is a cluster, and has only that cluster's nodes. Name another.")
        if (
            changes
            and self.backend_of(name) not in (LOCAL, AGENTS)
            and any(changes.get(k) is not None for k in ("pool", "labels", "taints"))
        ):
            raise Invalid(
                f"{name} is a cluster's node, so its pool stays, and its labels and taints are set with kubectl."
            )
        known = [word for gpu in given.gpus for word in (gpu.index, gpu.id)]
        if unknown := [word for word in changes.get("gpu_ids") or () if word not in known]:
            raise refuse(
                "gpu_ids", f"{name} has no GPU {unknown[0]}. It has: {listing(gpu.index for gpu in given.gpus)}."
            )
        self.put(name, record.but(settings=settings))

    def drain(self, name: str, *, drained: bool) -> None:
        self.get(name)
        self.put(name, self.record(name).but(drained=drained))

    def jobs_on(self, name: str) -> list[int]:
        running = self._core.ledger.running.values()
        return [job.job for job in running if any(booking.node == name for booking in (job.booking, *job.others))]

    def remove(self, name: str, *, force: bool) -> None:
        core, node = self._core, self.get(name)
        if self.backend_of(name) != AGENTS:
            mend = "Restart the controller with --no-local" if self.backend_of(name) == LOCAL else "Its cluster decides"
            raise Conflict(f"{name} has no agent, so it cannot be removed here. {mend}; or: deque node drain {name}")
        if (jobs := self.jobs_on(name)) and not force:
            them, go_on = ("them", "those jobs go on") if jobs[1:] else ("it", "that job goes on")
            mend = (
                f"The node is offline, but {go_on}. Wait for the node"
                if node.state == "offline"
                else f"Let {them} end after `deque node drain {name}`"
            )
            raise Conflict(
                f"{name} runs {count(len(jobs), 'job')} ({listing(map(str, jobs), 5)}). "
                f"{mend}, or add --force to lose {'the jobs' if jobs[1:] else 'the job'}."
            )
        if (held := core.agents.jobs_held_on(name)) and not force:
            raise Conflict(
                f"{name} has files of {count(len(held), 'job')} ({listing(map(str, held), 5)}) that have not come "
                "back. Have them fetched and deleted first, or add --force to lose them."
            )
        record = self.record(name)
        self.lost.hold_retries(jobs, f"node {name}", record.agent_id)
        machine = (
            {"elastic_pool": record.elastic_pool, "leaving": True} if record.elastic_pool else {}
        )  # still to be given back
        self.records.put(name, NodeRecord(name=name, agent_id=record.agent_id, removed=True).but(**machine))
        core.agents.remove(name)
        core.tokens.retire_node(name)
        core.health.forget("node", name)
        self.refresh()

    # What agents do

    def why_refused(self, hello: Hello, token: TokenFacts) -> str | None:
        name, record = hello.name, self.record(hello.name)
        if (hello.protocol, hello.version) != (PROTOCOL, __version__):
            why = (
                f"its agent is version {hello.version} (protocol {hello.protocol}), "
                f"and the controller {__version__} (protocol {PROTOCOL})"
            )
            self._core.agents.refused(name, why)
            return f"Node {name} cannot join: {why}. Install the same on both; `deque node add` does. Its jobs go on."
        if token.node not in (None, name):
            return f"This token is for node {token.node} alone. Give --name {token.node}."
        if self.was_removed(hello, token):
            return None  # it will hear so, even if another has its name by now
        is_anothers = record.agent_id not in (None, hello.agent_id) and not record.removed
        is_taken = is_anothers and (self._core.agents.is_connected(name) or self.jobs_on(name))
        if self.backend_of(name) not in ("", AGENTS) or is_taken:
            return f"There is a node named {name} already. Give this one another --name, or: deque node remove {name}"
        return None

    def was_removed(self, hello: Hello, token: TokenFacts) -> bool:
        record = self.record(hello.name)
        return (
            (record.removed and record.agent_id == hello.agent_id)
            or self.lost.awaits(hello.agent_id)
            or self._core.tokens.is_retired(token.id)
        )

    def has_left(self, hello: Hello, token: TokenFacts) -> None:
        """A removed agent has ended its tasks."""
        self.lost.agent_has_left(hello.agent_id)
        self._core.tokens.forget_retired(token.id)

    def join(self, hello: Hello, first: Update, caller: Caller) -> None:
        assert first.node
        assert caller.token
        record = self.record(hello.name)
        if record.removed or not record.added_at:
            record = record.but(added_by=caller.token.created_by, added_at=time.time(), removed=False)
        record = record.but(agent_id=hello.agent_id, detected=first.node.at_rest(), paths=first.paths)
        if record != self.records.entries.get(hello.name):
            self.records.put(hello.name, record)
        self._core.elastic.joined(hello.name)
