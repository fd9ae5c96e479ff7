"""Grows and shrinks elastic pools, whatever their provisioner. Each step is stored before the call that takes it."""

import asyncio
import dataclasses
import logging
import math
import os
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Literal

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.membership import Membership
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.fleet.provisioners.base import Machine, Provisioner
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.errors import Conflict, DequeError
from jupyter_deque.model.node import Node, NodeRecord, NodeSettings
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.token import TokenRequest
from jupyter_deque.model.units import format_duration, rough_duration
from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.growth import nodes_wanted
from jupyter_deque.scheduler.snapshot import Snapshot
from jupyter_deque.transport.background import spawn

Verb = Literal["add", "remove", "list"]
LONGEST_BACKOFF_S = {"add": 900, "remove": 900, "list": 300}
LIST_EVERY_S, SOONEST_LIST_S = 60, 0.5
"""After news it lists soon, and then four times as late each time, until all its machines run."""
SAME_END_S = 10
RECONNECT_S = 30
"""For a pilot, once its pool can be reached again. Until then none is added in its place."""
log = logging.getLogger(__name__)


@dataclass
class _Trouble:
    failures: int
    again_at: float
    message: str


@dataclass
class _Supply:
    """What is known of one pool's machines. None of it needs to outlast a restart."""

    provisioner: Provisioner
    reached_at: float
    """When it was made, or could list again."""
    machines: dict[str, Machine] = field(default_factory=dict)
    """As last listed. Of one that is not here, nothing is known."""
    trouble: dict[Verb, _Trouble] = field(default_factory=dict)
    is_listing: bool = False
    is_emptying: bool = False
    listed_at: float = -math.inf
    list_pause_s: float = 0
    news: int = 0
    """How often there has been a reason to list."""

    def due(self, verb: Verb) -> float:
        if verb in self.trouble:
            return self.trouble[verb].again_at
        return self.listed_at + self.list_pause_s if verb == "list" else 0


@dataclass
class Scaler:
    nodes: Nodes
    membership: Membership
    probes: Probes
    health: Health
    tokens: Tokens
    wakeup: Wakeup
    provisioner_for: Callable[[Pool, Callable[[], None]], Provisioner]
    """Given what to call when its machines may have changed."""
    backoff_s: float
    clock: Callable[[], float]
    _supplies: dict[str, _Supply] = field(default_factory=dict)
    _calls: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    """For the nodes that are being launched or terminated."""
    _idle_since: dict[str, float] = field(default_factory=dict)
    _running_since: dict[str, float] = field(default_factory=dict)
    _have_worked: set[str] = field(default_factory=set)

    # For others

    def why_waiting(self, pool: str) -> str | None:
        """What a job that wants a new node of this pool waits for, if one is on its way."""
        if not (supply := self._supplies.get(pool)):
            return None
        coming = [r.name for r in self.nodes.provisioned_by(pool) if not (r.detected or r.leaving)]
        waits, is_private = f"Waits for pool {pool} to add a node.", self.nodes.pool(pool).owner
        if "list" in supply.trouble and is_private:
            return f"Waits for pool {pool}. {supply.trouble['list'].message}"
        if notes := [machine.note for name in coming if (machine := supply.machines.get(name)) and machine.note]:
            return f"{waits} {notes[0]}"
        if trouble := supply.trouble.get("add"):
            pause = rough_duration(max(trouble.again_at - self.clock(), 0))
            cause = f" {trouble.message}" if is_private else ""  # an admin's command may print secrets
            return f"{waits} That failed, and is tried again in {pause}.{cause}"
        return waits if coming else None

    def notes(self, pool: str) -> dict[str, str]:
        """What its provider last said of each machine."""
        machines = self._supplies[pool].machines if pool in self._supplies else {}
        return {name: machine.note or f"It is {machine.state}." for name, machine in machines.items()}

    async def checked(self, old: Pool, pool: Pool) -> Provisioner | None:
        """One for these settings, which may not be stored yet. Raises if they won't work."""
        if not pool.is_elastic:
            return None
        provisioner = self._make(pool)
        try:
            await provisioner.check()
            if (
                old.slurm
                and pool.slurm
                and self.nodes.provisioned_by(pool.name)
                and (old.slurm.ssh, old.slurm.folder) != (pool.slurm.ssh, pool.slurm.folder)
            ):
                raise Conflict(f"Pool {pool.name} has pilots, which --ssh and --folder lead to. Let them go first.")
        except BaseException:
            provisioner.close()
            raise
        return provisioner

    def changed(self, name: str, provisioner: Provisioner | None) -> None:
        """Its settings may have been mended, so they get a try at once."""
        self.probes.forget_refusals(name)
        if before := self._supplies.pop(name, None):
            before.provisioner.close()
            self.health.note_provisioning(name, "")
        if provisioner:
            self._supplies[name] = _Supply(provisioner, self.clock())
        self.wakeup.replan()

    def retire(self, pool: str) -> None:
        """Its machines take no more jobs, and go when theirs have ended."""
        for record in self.nodes.provisioned_by(pool):
            self.nodes.put(record.name, record.but(leaving=True))

    async def empty(self, pool: Pool, *, force: bool) -> None:
        """Terminates all its machines. With `force`, one that can't be reached is left to end itself."""
        supply = self._supplies[pool.name]
        supply.is_emptying = True
        try:
            while members := self.nodes.provisioned_by(pool.name):
                for record in (record for record in members if record.name not in self._calls):
                    self.nodes.put(record.name, record.but(leaving=True))
                    self._call(pool, record.name, self._terminate(pool, supply, record.name))
                await asyncio.wait([self._calls[record.name] for record in members])
                if "remove" in supply.trouble and not force:
                    raise Conflict(f"{supply.trouble['remove'].message} To delete the pool even so, add --force.")
                for record in self.nodes.provisioned_by(pool.name) if "remove" in supply.trouble else ():
                    self._forget(record.name)
        finally:
            supply.is_emptying = False

    def joined(self, name: str) -> None:
        if (pool := self.nodes.record(name).elastic_pool) and pool in self._supplies:
            self._mended(pool, self._supplies[pool], "add")

    def close(self) -> None:
        for supply in self._supplies.values():
            supply.provisioner.close()

    def _make(self, pool: Pool) -> Provisioner:
        return self.provisioner_for(pool, lambda: self._list_soon(pool.name))

    def _list_soon(self, pool: str) -> None:
        if supply := self._supplies.get(pool):
            supply.news += 1
            supply.list_pause_s = SOONEST_LIST_S if supply.provisioner.can_list else 0
            self.wakeup.wake()

    # Deciding

    def advance(self, now: float, snapshot: Callable[[], Snapshot], busy_nodes: Callable[[], set[str]]) -> list[float]:
        """Returns when to look again."""
        times: list[float] = []
        for pool in (pool for pool in self.nodes.defined_pools() if pool.is_elastic):
            if not (supply := self._supplies.get(pool.name)):
                supply = self._supplies[pool.name] = _Supply(self._make(pool), now)
            if supply.is_emptying:
                continue
            busy = busy_nodes()
            for record in self.nodes.provisioned_by(pool.name):
                if record.name not in self._calls:
                    times += self._shrink(pool, supply, record, now, snapshot, is_busy=record.name in busy)
            if pool.slurm and now < supply.reached_at + RECONNECT_S and self._has_silent_node(pool):
                times.append(supply.reached_at + RECONNECT_S)
            elif now >= supply.due("add") and "list" not in supply.trouble:
                self._grow(pool, supply, now, snapshot())
            settled = [record for record in self.nodes.provisioned_by(pool.name) if record.name not in self._calls]
            if not settled:
                self._mended(pool.name, supply, "list")
            elif not supply.is_listing and now >= supply.due("list"):
                supply.is_listing, supply.listed_at = True, now
                supply.list_pause_s = min(max(4 * supply.list_pause_s, SOONEST_LIST_S), LIST_EVERY_S)
                spawn(self._list(pool, supply, settled))
            times += [supply.due("add"), supply.due("remove"), supply.due("list") if settled else 0]
        return [at for at in times if at > now]

    def _has_silent_node(self, pool: Pool) -> bool:
        staying = (self.nodes.by_name.get(one.name) for one in self.nodes.provisioned_by(pool.name) if not one.leaving)
        return any(node and node.state == "offline" for node in staying)

    def _coming(self) -> list[Node]:
        """The nodes that have been asked for, in any pool, as they will be."""
        return [
            _as_planned(pool, record)
            for pool in self.nodes.defined_pools()
            for record in (self.nodes.provisioned_by(pool.name) if pool.is_elastic else ())
            if not record.detected and not record.leaving
        ]

    def _wanted(self, pool: Pool, most: int, now: float, snapshot: Snapshot) -> list[int]:
        # A node that has just joined serves no job until it has answered, and must not be bought a second time.
        members = {record.name for record in self.nodes.provisioned_by(pool.name)}
        if most <= 0 or not snapshot.waiting or self.probes.is_probing(members):
            return []
        snapshot = dataclasses.replace(snapshot, nodes=[*self.nodes.all, *self._coming()])
        return nodes_wanted(snapshot, [shape.node("", pool) for shape in pool.shapes], most, now)

    def _grow(self, pool: Pool, supply: _Supply, now: float, snapshot: Snapshot) -> None:
        members = self.nodes.provisioned_by(pool.name)
        may_add = pool.max_nodes - len(members)
        shapes = self._wanted(pool, may_add, now, snapshot) or [0] * (pool.min_nodes - len(members))
        if "add" in supply.trouble:  # one try at a time, until it works again
            shapes = [] if any(not record.detected for record in members) else shapes[:1]
        for shape in shapes[: max(may_add, 0)]:
            name = f"{pool.name[:50].lower()}-{os.urandom(3).hex()}"
            own = {"elastic_pool": pool.name, "added_by": f"pool {pool.name}", "added_at": now, "shape": shape}
            labels = {key: getattr(pool.shapes[shape], key) or None for key in ("labels", "taints")}
            record = NodeRecord(name=name, settings=NodeSettings(pool=pool.name, **labels)).but(**own)
            self.nodes.put(name, record)
            self._call(pool, name, self._launch(pool, supply, record))

    def _shrink(
        self,
        pool: Pool,
        supply: _Supply,
        record: NodeRecord,
        now: float,
        snapshot: Callable[[], Snapshot],
        *,
        is_busy: bool,
    ) -> list[float]:
        name, node, machine = record.name, self.nodes.by_name.get(record.name), supply.machines.get(record.name)
        if is_busy:
            self._have_worked.add(name)
        is_in_use = is_busy or (node and any(gpu.trouble == "outside" for gpu in node.gpus))
        may_have_files = node and node.state == "offline" and (not machine or machine.keeps_files)
        if (is_in_use or may_have_files) and not (machine and machine.state == "gone"):
            self._idle_since.pop(name, None)
            return []
        if not record.leaving:
            if not machine:
                return []
            if now < (due_at := self._leaves_at(pool, record, machine, now, snapshot)):
                return [due_at] if due_at < math.inf else []
            if not node and machine.state == "running":
                late = f"Node {name} did not join within {format_duration(pool.join_timeout)}. {machine.note}"
                self._fail(pool.name, supply, "add", late.strip())
            self.nodes.put(name, record.but(leaving=True))
        if now >= supply.due("remove"):
            self._call(pool, name, self._terminate(pool, supply, name))
        return []

    def _leaves_at(
        self, pool: Pool, record: NodeRecord, machine: Machine, now: float, snapshot: Callable[[], Snapshot]
    ) -> float:
        """For a machine that runs no job."""
        name, node = record.name, self.nodes.by_name.get(record.name)
        if not node and machine.state != "queued":
            is_coming = machine.state == "running"  # one that is ending says why once it has gone
            return self._running_since.setdefault(name, now) + pool.join_timeout if is_coming else math.inf
        if _is_awaited(node or _as_planned(pool, record), snapshot()):
            self._idle_since.pop(name, None)
            return math.inf
        idle_until = self._idle_since.setdefault(name, now) + max(pool.idle_period, 1)
        members = self.nodes.provisioned_by(pool.name)
        # An admin drains a node to work on it, and a dead one is replaced even at the minimum.
        if record.drained:
            return math.inf
        is_spent = record.ends_at and name in self._have_worked and len(members) >= pool.max_nodes
        if is_spent and self._wanted(pool, 1, now, snapshot()):  # it has too little time left for those who wait
            return now
        is_spare = sum(not member.leaving for member in members) > pool.min_nodes
        return idle_until if is_spare or (node and node.state == "offline") else math.inf

    # Calling

    def _call(self, pool: Pool, name: str, work: Coroutine[Any, Any, None]) -> None:
        async def run() -> None:
            try:
                await work
            finally:
                del self._calls[name]
                self._list_soon(pool.name)
                self.wakeup.replan()

        self._calls[name] = spawn(run())

    async def _launch(self, pool: Pool, supply: _Supply, record: NodeRecord) -> None:
        name, maker, token = record.name, Caller(name=f"pool {pool.name}", admin=True), "no token"
        log.info("Pool %s: add node %s.", pool.name, name, extra={"pool": pool.name})
        try:
            token = (await self.tokens.create(maker, TokenRequest(agent=True, note=f"for {name}"), node=name)).token
            await supply.provisioner.launch(record, token)
        except DequeError as error:
            self._fail(pool.name, supply, "add", error.message.replace(token, "***"))
            self.nodes.put(name, self.nodes.record(name).but(leaving=True))  # it may have got half-way

    async def _terminate(self, pool: Pool, supply: _Supply, name: str) -> None:
        log.info("Pool %s: remove node %s.", pool.name, name, extra={"pool": pool.name})
        try:
            await supply.provisioner.terminate(name)
        except DequeError as error:
            # Where nothing can tell whether a failed launch left a machine, its clean-up gets one try.
            if supply.provisioner.can_list or name in self.nodes.by_name or "add" not in supply.trouble:
                self._fail(pool.name, supply, "remove", error.message)
                return
        self._mended(pool.name, supply, "remove")
        try:
            self._forget(name)
        except DequeError as error:
            self._fail(pool.name, supply, "remove", error.message)

    def _forget(self, name: str) -> None:
        """Its jobs are lost, if it has any."""
        if supply := self._supplies.get(pool := self.nodes.record(name).elastic_pool or ""):
            supply.machines.pop(name, None)
        if name in self.nodes.by_name:
            self.membership.remove(name, force=True)
        self.membership.lost.nothing_runs_on(f"node {name}")
        self.tokens.forget_node(name)
        self.nodes.put(name, None)
        self._idle_since.pop(name, None)
        self._running_since.pop(name, None)
        self._have_worked.discard(name)
        self.health.check_pool_soon(pool)

    async def _list(self, pool: Pool, supply: _Supply, records: list[NodeRecord]) -> None:
        before, news = dict(supply.machines), supply.news
        try:
            machines = await supply.provisioner.list(records)
            self._mended(pool.name, supply, "list")
            if supply.news == news and all(machine.state == "running" for machine in machines.values()):
                supply.list_pause_s = LIST_EVERY_S
            for name, machine in machines.items():
                if name in self.nodes.records.entries and name not in self._calls:
                    self._note(pool, supply, self.nodes.record(name), machine)
        except DequeError as error:
            supply.machines.clear()
            self._fail(pool.name, supply, "list", error.message)
        finally:
            supply.is_listing = False
            self.wakeup.wake()
        if [machine[:2] for machine in before.values()] != [machine[:2] for machine in supply.machines.values()]:
            self.nodes.announce()

    def _note(self, pool: Pool, supply: _Supply, record: NodeRecord, machine: Machine) -> None:
        supply.machines[record.name], known = machine, record
        if machine.state == "gone" and not (record.detected or record.leaving):
            self._fail(pool.name, supply, "add", f"Node {record.name} ended before it joined. {machine.note}".strip())
        if machine.state == "gone" or (machine.state == "ending" and record.detected):
            known = known.but(leaving=True)
        if machine.ends_at and abs(machine.ends_at - (record.ends_at or 0)) > SAME_END_S:
            known = known.but(ends_at=machine.ends_at)
        if known != record:
            self.nodes.put(record.name, known)

    def _fail(self, pool: str, supply: _Supply, verb: Verb, message: str) -> None:
        failures = supply.trouble[verb].failures + 1 if verb in supply.trouble else 1
        pause_s = min(self.backoff_s * 2 ** min(failures, 30), LONGEST_BACKOFF_S[verb])
        supply.trouble[verb] = _Trouble(failures, self.clock() + pause_s, message)
        log.warning("Pool %s: %s", pool, message, extra={"pool": pool})
        self._tell_health(pool, supply)

    def _mended(self, pool: str, supply: _Supply, verb: Verb) -> None:
        if supply.trouble.pop(verb, None):
            if verb == "list":
                supply.reached_at = self.clock()
            self._tell_health(pool, supply)

    def _tell_health(self, pool: str, supply: _Supply) -> None:
        if supply is self._supplies.get(pool):
            messages = dict.fromkeys(trouble.message for trouble in supply.trouble.values())
            self.health.note_provisioning(pool, " ".join(messages))


def _as_planned(pool: Pool, record: NodeRecord) -> Node:
    return pool.shapes[min(record.shape, len(pool.shapes) - 1)].node(record.name, pool)


def _is_awaited(node: Node, snapshot: Snapshot) -> bool:
    """By any job if it is queued itself, and by a gang whose other nodes may be, if it is a pilot that runs."""
    assert snapshot.is_eligible
    if not node.planned and not node.ends_at:
        return False
    needs = (need for shape in snapshot.waiting for need in shape.needs if node.planned or need.nodes > 1)
    return any(Capacity(node).fits(need) and snapshot.is_eligible(need, node) for need in needs)
