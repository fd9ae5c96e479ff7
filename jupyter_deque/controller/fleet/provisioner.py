"""Grows and shrinks machine pools with an admin's commands. Each step is stored before its command runs."""

import asyncio
import dataclasses
import logging
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from subprocess import DEVNULL, STDOUT
from tempfile import TemporaryFile

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.membership import Membership
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.node import Node, NodeRecord, NodeSettings
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.text import printable
from jupyter_deque.model.token import TokenRequest
from jupyter_deque.model.units import format_duration, rough_duration
from jupyter_deque.scheduler.growth import nodes_wanted
from jupyter_deque.scheduler.snapshot import Snapshot
from jupyter_deque.transport.background import spawn

LONGEST_BACKOFF_S = 900
log = logging.getLogger(__name__)


@dataclass
class _Trouble:
    failures: int
    again_at: float
    message: str


@dataclass
class Provisioner:
    nodes: Nodes
    membership: Membership
    probes: Probes
    health: Health
    tokens: Tokens
    wakeup: Wakeup
    public_url: str | None
    backoff_s: float
    _started_at: float = field(default_factory=time.time)
    _commands: set[str] = field(default_factory=set)
    """The nodes for which one is running."""
    _idle_since: dict[str, float] = field(default_factory=dict)
    _trouble: dict[tuple[str, str], _Trouble] = field(default_factory=dict)

    def why_waiting(self, pool: str) -> str:
        if trouble := self._trouble.get((pool, "add")):
            pause = rough_duration(max(trouble.again_at - time.time(), 0))
            return f"Waits for pool {pool} to add a node. That failed, and is tried again in {pause}."
        return f"Waits for pool {pool} to add a node."

    def is_growing(self, pool: str) -> bool:
        is_one_coming = any(not (record.detected or record.leaving) for record in self.nodes.provisioned_by(pool))
        return is_one_coming or (pool, "add") in self._trouble

    def advance(self, now: float, snapshot: Callable[[], Snapshot], busy_nodes: Callable[[], set[str]]) -> list[float]:
        """Returns when to look again."""
        times: list[float] = []
        for pool in (pool for pool in self.nodes.defined_pools() if pool.add_command):
            times += self._shrink(pool, now, busy_nodes())
            if now >= self._due(pool, "add"):
                self._grow(pool, now, snapshot())
            times += [self._due(pool, "add"), self._due(pool, "remove")]
        return [at for at in times if at > now]

    def _due(self, pool: Pool, verb: str) -> float:
        return self._trouble[pool.name, verb].again_at if (pool.name, verb) in self._trouble else 0

    def _coming(self) -> list[Node]:
        """The nodes that have been asked for, in any pool, as they will be."""
        return [
            pool.shapes[min(record.shape, len(pool.shapes) - 1)].node(record.name, pool)
            for pool in self.nodes.defined_pools()
            for record in (self.nodes.provisioned_by(pool.name) if pool.add_command else ())
            if not record.detected and not record.leaving
        ]

    def _grow(self, pool: Pool, now: float, snapshot: Snapshot) -> None:
        members = self.nodes.provisioned_by(pool.name)
        may_add = pool.max_nodes - len(members)
        shapes = [0] * (pool.min_nodes - len(members))
        # A node that has just joined serves no job until it has answered, and must not be bought a second time.
        if may_add > 0 and snapshot.waiting and not self.probes.is_probing({record.name for record in members}):
            snapshot = dataclasses.replace(snapshot, nodes=[*self.nodes.all, *self._coming()])
            shapes = nodes_wanted(snapshot, [shape.node("", pool) for shape in pool.shapes], may_add, now) or shapes
        if (pool.name, "add") in self._trouble:  # one try at a time, until it works again
            shapes = [] if any(not record.detected for record in members) else shapes[:1]
        for shape in shapes[: max(may_add, 0)]:
            name = f"{pool.name[:50].lower()}-{os.urandom(3).hex()}"
            own = {"elastic_pool": pool.name, "added_by": f"pool {pool.name}", "added_at": now, "shape": shape}
            labels = {key: getattr(pool.shapes[shape], key) or None for key in ("labels", "taints")}
            self.nodes.put(name, NodeRecord(name=name, settings=NodeSettings(pool=pool.name, **labels)).but(**own))
            self._commands.add(name)
            spawn(self._add(pool, name, shape))

    def _shrink(self, pool: Pool, now: float, busy: set[str]) -> list[float]:
        times, members = [], self.nodes.provisioned_by(pool.name)
        spare = sum(not record.leaving for record in members) - pool.min_nodes
        for record in members:
            name, node = record.name, self.nodes.by_name.get(record.name)
            if name in self._commands:
                continue
            if name in busy or (node and any(g.trouble == "outside" for g in node.gpus)):
                self._idle_since.pop(name, None)
                continue
            if not record.leaving and not node:
                if now < (due_at := max(record.added_at or 0, self._started_at) + pool.join_timeout):
                    times.append(due_at)
                    continue
                self._fail(pool, "add", f"Node {name} did not join within {format_duration(pool.join_timeout)}.")
            elif not record.leaving and node:
                due_at = self._idle_since.setdefault(name, now) + max(pool.idle_period, 1)
                # An admin drains a node to work on it, and a dead one is replaced even at the minimum.
                if now < due_at or record.drained or (spare <= 0 and node.state != "offline"):
                    times.append(due_at)
                    continue
                spare -= 1
            if not record.leaving:
                self.nodes.put(name, record.but(leaving=True))
            if now >= self._due(pool, "remove"):
                self._commands.add(name)
                spawn(self._remove(pool, name))
        return times

    async def _add(self, pool: Pool, name: str, index: int) -> None:
        shape = pool.shapes[index]
        try:
            maker = Caller(name=f"pool {pool.name}", admin=True)
            token = (await self.tokens.create(maker, TokenRequest(agent=True, note=f"for {name}"), node=name)).token
            facts = {"SHAPE": index, "GPUS": shape.gpus, "CPUS": f"{shape.cpus:g}", "MEMORY": f"{shape.memory}B"}
            variables = {f"DEQUE_{key}": str(value) for key, value in facts.items()} | {"DEQUE_TOKEN": token}
            if failure := await self._run(pool, "add", name, variables):
                self._fail(pool, "add", failure.replace(token, "***"))
                self.nodes.put(name, self.nodes.record(name).but(leaving=True))  # it may have got half-way
        except DequeError as error:
            self._fail(pool, "add", error.message)
        finally:
            self._commands.discard(name)
            self.wakeup.replan()

    async def _remove(self, pool: Pool, name: str) -> None:
        try:
            failure = await self._run(pool, "remove", name, {})
            if failure and (name in self.nodes.by_name or (pool.name, "add") not in self._trouble):
                return self._fail(pool, "remove", failure)
            self._mended(pool, "remove")
            if name in self.nodes.by_name:
                self.membership.remove(name, force=True)
            self.membership.lost.nothing_runs_on(f"node {name}")
            self.tokens.forget_node(name)
            self.nodes.put(name, None)
            self._idle_since.pop(name, None)
        except DequeError as error:
            self._fail(pool, "remove", error.message)
        finally:
            self._commands.discard(name)
            self.wakeup.replan()

    async def _run(self, pool: Pool, verb: str, name: str, more: dict[str, str]) -> str | None:
        """What went wrong, if anything. Its output goes to a file, which an agent that it starts may keep open."""
        log.info("Pool %s: %s node %s.", pool.name, verb, name)
        variables = {key: value for key, value in os.environ.items() if not key.startswith("DEQUE_")} | more
        variables |= {"DEQUE_URL": self.public_url or "", "DEQUE_NODE": name, "DEQUE_POOL": pool.name}
        with TemporaryFile() as output:
            line = getattr(pool, f"{verb}_command")
            try:
                process = await asyncio.create_subprocess_shell(
                    line, stdin=DEVNULL, stdout=output, stderr=STDOUT, env=variables, cwd="/", start_new_session=True
                )
            except OSError as error:
                return f"The {verb} command could not be run: {error.strerror}."
            try:
                async with asyncio.timeout(pool.join_timeout):
                    code = await process.wait()
            except TimeoutError:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                return f"The {verb} command took longer than {format_duration(pool.join_timeout)}."
            said = os.pread(output.fileno(), 300, max(os.fstat(output.fileno()).st_size - 300, 0))
        last_line = printable(said.decode(errors="replace").strip().rpartition("\n")[2])
        return f"The {verb} command ended with code {code}: {last_line or 'it said nothing'}" if code else None

    def _fail(self, pool: Pool, verb: str, message: str) -> None:
        before = self._trouble.get((pool.name, verb))
        failures = before.failures + 1 if before else 1
        pause_s = min(self.backoff_s * 2 ** min(failures, 30), LONGEST_BACKOFF_S)
        self._trouble[pool.name, verb] = _Trouble(failures, time.time() + pause_s, message)
        log.warning("Pool %s: %s", pool.name, message)
        self._tell_health(pool)

    def joined(self, name: str) -> None:
        if pool := self.nodes.record(name).elastic_pool:
            self._mended(self.nodes.pool(pool), "add")

    def changed(self, pool: Pool) -> None:
        """Its commands may have been mended, so they get a try at once."""
        self.probes.forget_refusals(pool.name)
        for verb in ("add", "remove"):
            self._mended(pool, verb)

    def _mended(self, pool: Pool, verb: str) -> None:
        if self._trouble.pop((pool.name, verb), None):
            self._tell_health(pool)

    def _tell_health(self, pool: Pool) -> None:
        messages = (trouble.message for (name, _), trouble in self._trouble.items() if name == pool.name)
        self.health.note_provisioning(pool.name, " ".join(messages))
