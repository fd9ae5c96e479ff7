"""Grows and shrinks elastic pools, whatever their provisioner. Each step is stored before the call that takes it."""

import asyncio
import dataclasses
import logging
import math
import os
from collections.abc import Callable, Coroutine
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, Literal

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.membership import Membership
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.fleet.provisioners.base import Machine, Provisioner, Unavailable
from jupyter_deque.controller.fleet.rent import Rent
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.cloud import INSTANCE_TYPE_LABEL
from jupyter_deque.model.errors import Conflict, DequeError
from jupyter_deque.model.node import Node, NodeRecord, NodeSettings
from jupyter_deque.model.pool import NodeShape, Pool
from jupyter_deque.model.text import count
from jupyter_deque.model.token import TokenRequest
from jupyter_deque.model.units import format_duration, rough_duration, rough_size
from jupyter_deque.scheduler.allowance import TO_JOIN_S, Allowance
from jupyter_deque.scheduler.capacity import Capacity, suits
from jupyter_deque.scheduler.growth import nodes_wanted
from jupyter_deque.scheduler.snapshot import Need, Snapshot
from jupyter_deque.transport.background import spawn

Verb = Literal["add", "remove", "list", "revive"]
LONGEST_BACKOFF_S = {"add": 900, "remove": 900, "list": 300, "revive": 900}
LIST_EVERY_S, SOONEST_LIST_S = 60, 0.5
"""After news it lists soon, and then four times as late each time, until all its machines run."""
SAME_END_S = 10
RECONNECT_S = 30
"""For a pilot, once its pool can be reached again. Until then none is added in its place."""
UNAVAILABLE_S, MISFIT_S = 300, 86400
"""How long a shape is passed over: one that could not be had, and one whose node had less than it promised."""
MAX_REVIVALS = 3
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
    passed_over: dict[int, _Trouble] = field(default_factory=dict)
    """By shape."""
    notice: str = ""
    """What else its health says."""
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
    rent: Rent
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
    _have_no_files: set[str] = field(default_factory=set)
    """Rented nodes whose agents last said so."""

    # For others

    def allowance(self) -> Allowance:
        active, now = self.membership.active, self.clock()
        spare_s, busy_s = dict[str, float](), dict[str, float]()
        for pool in self.nodes.defined_pools():
            if pool.cloud and pool.cloud.max_node_hours:
                own = {
                    record.name: max(0, *(active.running[job_id].ends_by - now for job_id, _ in jobs))
                    for record in self.nodes.provisioned_by(pool.name)
                    if (jobs := active.on_node.get(record.name))
                }
                left_s = (pool.cloud.max_node_hours - self.rent.used(pool.name, now)[0]) * 3600
                spare_s[pool.name], busy_s = left_s - sum(own.values()), busy_s | own
        return Allowance(spare_s, busy_s)

    def why_over_cap(self, need: Need, new: Node) -> str | None:
        """If no node like this one could stay for the job's time limit."""
        if not (pool := self.nodes.pool(new.pool)).cloud or not pool.cloud.max_node_hours:
            return None
        allowance = self.allowance()
        has_one = any(record.name not in allowance.busy_s for record in self.nodes.provisioned_by(pool.name))
        if allowance.covers(new.but(planned=not has_one), need.longest_s, need.nodes):
            return None
        return self._why_spent(pool, self.clock()) or (
            f"Its time limit of {format_duration(round(need.time_limit_s))} does not fit the "
            f"{max(allowance.spare_s[pool.name], 0) / 3600:.1f} node-hours that pool {pool.name} has left, after its "
            "running jobs' limits. Submit it with a shorter --time, or an admin raises the cap with: "
            f"deque pool set {pool.name} --max-node-hours N"
        )

    def why_waiting(self, pool: str) -> str | None:
        """What a job that wants a new node of this pool waits for, if one is on its way."""
        if not (supply := self._supplies.get(pool)):
            return None
        coming = [r.name for r in self.nodes.provisioned_by(pool) if not (r.detected or r.leaving)]
        settings = self.nodes.pool(pool)
        waits, is_private = f"Waits for pool {pool} to add a node.", settings.owner or settings.cloud
        if "list" in supply.trouble and is_private:
            return f"Waits for pool {pool}. {supply.trouble['list'].message}"
        if notes := [machine.note for name in coming if (machine := supply.machines.get(name)) and machine.note]:
            return f"{waits} {notes[0]}"
        if trouble := supply.trouble.get("add"):
            pause = rough_duration(max(trouble.again_at - self.clock(), 0))
            cause = f" {trouble.message}" if is_private else ""  # an admin's command may print secrets
            return f"{waits} That failed, and is tried again in {pause}.{cause}"
        if supply.passed_over and not coming:
            return " ".join([waits, *dict.fromkeys(trouble.message for trouble in supply.passed_over.values())])
        return waits if coming else None

    def _why_spent(self, pool: Pool, now: float) -> str:
        if not pool.cloud or now < self.rent.runs_out_at(pool, now):
            return ""
        return (
            f"Pool {pool.name} has used its {pool.cloud.max_node_hours:g} node-hours, and starts no more jobs. "
            f"An admin raises that with: deque pool set {pool.name} --max-node-hours N"
        )

    def notes(self, pool: str) -> dict[str, str]:
        """What its provider last said of each machine."""
        machines = self._supplies[pool].machines if pool in self._supplies else {}
        return {name: machine.note or f"It is {machine.state}." for name, machine in machines.items()}

    async def with_shapes(self, old: Pool, pool: Pool) -> Pool:
        """Those that its provider tells."""
        if (old.cloud, old.region) == (pool.cloud, pool.region):
            return pool
        with closing(self._make(pool)) as provisioner:
            return pool.but(shapes=list(await provisioner.shapes() or pool.shapes))

    async def checked(self, old: Pool, pool: Pool) -> Provisioner | None:
        """One for these settings, which may not be stored yet. Raises if they won't work."""
        if not pool.is_elastic:
            return None
        provisioner = self._make(pool)
        try:
            if not pool.cloud or old.cloud != pool.cloud:  # a cap can be lowered while its provider is away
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
            try:
                await supply.provisioner.clear()
            except DequeError as error:
                if not force:
                    raise Conflict(f"{error.message} To delete the pool even so, add --force.") from None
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
            times += self._mind_limits(pool, supply, now)
            for record in self.nodes.provisioned_by(pool.name):
                if record.name not in self._calls:
                    times += self._shrink(pool, supply, record, now, snapshot, is_busy=record.name in busy)
            if now < supply.reached_at + RECONNECT_S and self._awaits_node(pool):
                times.append(supply.reached_at + RECONNECT_S)
            elif now >= supply.due("add") and "list" not in supply.trouble:
                self._grow(pool, supply, now, snapshot())
            settled = [record for record in self.nodes.provisioned_by(pool.name) if record.name not in self._calls]
            has_news = bool(settled) or supply.provisioner.ends_strays
            if not has_news:
                self._mended(pool.name, supply, "list")
            elif not supply.is_listing and now >= supply.due("list"):
                supply.is_listing, supply.listed_at = True, now
                supply.list_pause_s = min(max(4 * supply.list_pause_s, SOONEST_LIST_S), LIST_EVERY_S)
                spawn(self._list(pool, supply, settled))
            times += [
                supply.due("add"),
                supply.due("remove"),
                supply.due("revive"),
                supply.due("list") if has_news else 0,
            ]
        return [at for at in times if at > now]

    def _mind_limits(self, pool: Pool, supply: _Supply, now: float) -> list[float]:
        if not pool.cloud:
            return []
        members, had = self.nodes.provisioned_by(pool.name), (supply.notice, len(supply.passed_over))
        spent = self._why_spent(pool, now)
        for record in (record for record in members if spent and not record.leaving):
            self.nodes.put(record.name, record.but(leaving=True))
        stuck = [
            f"{record.name} was started {MAX_REVIVALS} times, and did not hand over its files. It is stopped, with "
            f"its disk. To give those up: deque node remove {record.name} --force"
            for record in members
            if record.revivals >= MAX_REVIVALS and supply.machines.get(record.name, _UNKNOWN).state == "stopped"
        ]
        supply.notice = " ".join(filter(None, [spent, supply.provisioner.trouble(), *stuck]))
        supply.passed_over = {shape: why for shape, why in supply.passed_over.items() if now < why.again_at}
        if had != (supply.notice, len(supply.passed_over)):
            self._tell_health(pool.name, supply)
        times = [self.rent.runs_out_at(pool, now), *(why.again_at for why in supply.passed_over.values())]
        return [at for at in times if at < math.inf]

    def _awaits_node(self, pool: Pool) -> bool:
        """One that may be about to connect again. No job spills into a cloud because the lab has yet to."""
        if pool.cloud:
            is_asking = self.probes.is_probing(set(self.nodes.by_name))
            return is_asking or any(node.state == "offline" for node in self.nodes.all)
        if not pool.slurm:
            return False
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
        shapes = self._on_offer(pool)
        return [shapes[i] for i in nodes_wanted(snapshot, [pool.shapes[s].node("", pool) for s in shapes], most, now)]

    def _on_offer(self, pool: Pool) -> list[int]:
        return [shape for shape in range(len(pool.shapes)) if shape not in self._supplies[pool.name].passed_over]

    def _grow(self, pool: Pool, supply: _Supply, now: float, snapshot: Snapshot) -> None:
        members = self.nodes.provisioned_by(pool.name)
        may_add = 0 if self._why_spent(pool, now) else pool.max_nodes - len(members)
        shapes = self._wanted(pool, may_add, now, snapshot)
        if not shapes and snapshot.allowance.spare_s.get(pool.name, math.inf) > TO_JOIN_S:
            shapes = self._on_offer(pool)[:1] * (pool.min_nodes - len(members))
        if "add" in supply.trouble:  # one try at a time, until it works again
            shapes = [] if any(not record.detected for record in members) else shapes[:1]
        for shape in shapes[: max(may_add, 0)]:
            name = f"{pool.name[:50].lower()}-{os.urandom(3).hex()}"
            own = {"elastic_pool": pool.name, "added_by": f"pool {pool.name}", "added_at": now, "shape": shape}
            if pool.cloud and pool.lifetime_s:
                own["ends_at"] = now + pool.cloud.max_lifetime
            labels = {key: getattr(pool.shapes[shape], key) or None for key in ("labels", "taints")}
            record = NodeRecord(name=name, settings=NodeSettings(pool=pool.name, **labels)).but(**own)
            self.nodes.put(name, record)
            self._call(pool, name, self._launch(pool, supply, record))
            self.health.check_pool_soon(pool.name)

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
        if pool.cloud:
            self._mind_rented(pool, supply, record, now, is_busy=is_busy)
            if not machine or machine.state == "queued":  # its launch has yet to be settled
                return []
            if machine.state == "stopped" and node and name not in self._have_no_files:
                if record.revivals < MAX_REVIVALS and now >= supply.due("revive"):
                    self._call(pool, name, self._revive(pool, supply, name))
                return []
        is_in_use = is_busy or (node and any(gpu.trouble == "outside" for gpu in node.gpus))
        may_have_files = node and node.state == "offline" and (not machine or machine.keeps_files)
        may_have_files = may_have_files and name not in self._have_no_files
        if (is_in_use or may_have_files) and not (machine and machine.state == "gone"):
            self._idle_since.pop(name, None)
            return []
        if not record.leaving:
            if not machine:
                return []
            due_at = min(self._leaves_at(pool, record, machine, now, snapshot), self._idle_hours_end_at(pool, now))
            if now < due_at:
                return [due_at] if due_at < math.inf else []
            if not node and machine.state == "running" and now < self._idle_hours_end_at(pool, now):
                late = f"Node {name} did not join within {format_duration(pool.join_timeout)}. {machine.note}"
                self._fail(pool.name, supply, "add", late.strip())
            self.nodes.put(name, record.but(leaving=True))
        if now >= supply.due("remove"):
            self._call(pool, name, self._terminate(pool, supply, name))
        return []

    def _mind_rented(self, pool: Pool, supply: _Supply, record: NodeRecord, now: float, *, is_busy: bool) -> None:
        name, node, shape = record.name, self.nodes.by_name.get(record.name), _shape_of(pool, record)
        if is_busy:
            self._have_no_files.discard(name)
            if shape is not None and (why := supply.passed_over.get(shape)) and why.message.startswith(name):
                why.again_at = now
        elif node and node.state != "offline":
            self._have_no_files.add(name)
            if shape is None or shape in supply.passed_over or name in self._have_worked:
                return
            # Or the job that it was bought for would have one bought after another.
            if (lack := _lack_of(node, pool.shapes[shape])) and not self.probes.is_probing({name}):
                mend = f"Check the image's driver. No more are launched for a day, or until: deque pool set {pool.name}"
                supply.passed_over[shape] = _Trouble(1, now + MISFIT_S, f"{name} has {lack}. {mend}")
                self._tell_health(pool.name, supply)

    def _idle_hours_end_at(self, pool: Pool, now: float) -> float:
        """When its idle machines would begin to use the node-hours that running jobs may need."""
        if not pool.cloud or not pool.cloud.max_node_hours:
            return math.inf
        allowance = self.allowance()
        idle = sum(record.name not in allowance.busy_s for record in self.nodes.provisioned_by(pool.name))
        return now + spare_s / max(idle, 1) if (spare_s := allowance.spare_s[pool.name]) >= 1 else now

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
            if isinstance(error, Unavailable):
                self._pass_over(pool, supply, record.shape, error.message)
            else:
                self._fail(pool.name, supply, "add", error.message.replace(token, "***"))
            self.nodes.put(name, self.nodes.record(name).but(leaving=True))  # it may have got half-way

    def _pass_over(self, pool: Pool, supply: _Supply, shape: int, message: str) -> None:
        """The others wait as long, so that each shape has its turn before the first has another."""
        supply.passed_over[shape] = _Trouble(1, 0, message)
        for why in supply.passed_over.values():
            why.again_at = max(why.again_at, self.clock() + UNAVAILABLE_S)
        log.warning("Pool %s: %s", pool.name, message, extra={"pool": pool.name})
        self._tell_health(pool.name, supply)

    async def _revive(self, pool: Pool, supply: _Supply, name: str) -> None:
        log.info("Pool %s: start node %s, for its files.", pool.name, name, extra={"pool": pool.name})
        try:
            await supply.provisioner.revive(name)
            self.nodes.put(name, (record := self.nodes.record(name)).but(revivals=record.revivals + 1))
            self._mended(pool.name, supply, "revive")
        except DequeError as error:
            self._fail(pool.name, supply, "revive", f"{name} is stopped, and may have results. {error.message}")
        supply.machines.pop(name, None)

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
            self._mended(pool, supply, "revive")
        self.rent.forget(pool, name, self.clock())
        self._have_no_files.discard(name)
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
        has_ended = machine.state in ("stopped", "gone")
        if machine.state != "queued":
            self.rent.note(pool, record, self.clock(), is_billed=machine.is_billed)
        if machine.id:
            known = known.but(machine=machine.id)
        if has_ended and not (record.detected or record.leaving):
            self._fail(pool.name, supply, "add", f"Node {record.name} ended before it joined. {machine.note}".strip())
        if has_ended or (machine.state == "ending" and record.detected):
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
            troubles = *supply.trouble.values(), *supply.passed_over.values()
            messages = dict.fromkeys([*(trouble.message for trouble in troubles), supply.notice])
            self.health.note_provisioning(pool, " ".join(messages).strip())


_UNKNOWN = Machine("queued")


def _shape_of(pool: Pool, record: NodeRecord) -> int | None:
    """A cloud pool's are in order of size, so one that is added may move the others."""
    if not pool.cloud:
        return min(record.shape, len(pool.shapes) - 1)
    types = [shape.labels[INSTANCE_TYPE_LABEL] for shape in pool.shapes]
    own = (record.settings.labels or {}).get(INSTANCE_TYPE_LABEL, "")
    return types.index(own) if own in types else None


def _as_planned(pool: Pool, record: NodeRecord) -> Node:
    return pool.shapes[_shape_of(pool, record) or 0].node(record.name, pool)


def _lack_of(node: Node, shape: NodeShape) -> str:
    need = Need(gpu_model=shape.gpu_model, gpu_memory_bytes=shape.gpu_memory)
    if (gpus := sum(suits(gpu, need) and not gpu.trouble for gpu in node.gpus)) < shape.gpus:
        return f"{gpus} of the {count(shape.gpus, f'{shape.gpu_model} GPU')} that its type promises"
    if node.cpus < shape.cpus or node.memory_bytes < shape.memory:
        return f"only {count(node.cpus, 'CPU')} and {rough_size(node.memory_bytes)}, less than its type promises"
    return ""


def _is_awaited(node: Node, snapshot: Snapshot) -> bool:
    """By any job if it is queued itself, and by a gang whose other nodes may be, if it is a pilot that runs."""
    assert snapshot.is_eligible
    if node.rented or (not node.planned and not node.ends_at):
        return False
    needs = (need for shape in snapshot.waiting for need in shape.needs if node.planned or need.nodes > 1)
    return any(Capacity(node).fits(need) and snapshot.is_eligible(need, node) for need in needs)
