"""Checks each node and pool, keeps the log of that, and tells admins when a status changes."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from jupyter_deque.backends.names import AGENTS, LOCAL
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.model.health import REACHABLE, Check, Finding, Sample, health_of
from jupyter_deque.model.node import Node
from jupyter_deque.model.text import count, listing
from jupyter_deque.protocol.agents import Examination
from jupyter_deque.protocol.api import Event
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.messages import SILENCE_S

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

Kind = Literal["node", "pool"]
Figures = tuple[float | None, ...]
"""A sample's fields, in a fifth of its memory."""
SAMPLE_EVERY_S = 30
KEPT_SAMPLES = 240
AT_ONCE = 20


class Health:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._last: dict[str, Check | None] = {}
        self._samples: dict[str, deque[Figures]] = {}
        self._was_offline: dict[str, bool] = {}
        self._intruders: set[tuple[str, int]] = set()
        self._generation = -1
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._tasks: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._tasks = [spawn(self._keep_checking()), spawn(self._keep_sampling())]
        self._core.events.listen(self._on_event)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._tasks = []

    def last(self, kind: Kind, name: str) -> Check | None:
        if (subject := f"{kind}/{name}") not in self._last:
            self._last[subject] = next(iter(self._core.store.checks(subject, 1)), None)
        return self._last[subject]

    def log(self, kind: Kind, name: str) -> list[Check]:
        return self._core.store.checks(f"{kind}/{name}")

    def samples(self, kind: Kind, name: str) -> list[Sample]:
        kept = self._samples.get(f"{kind}/{name}", ())
        return [Sample.parse(dict(zip(Sample.model_fields, figures, strict=True))) for figures in kept]

    def forget(self, kind: Kind, name: str) -> None:
        for known in (self._last, self._samples):
            known.pop(f"{kind}/{name}", None)
        self._was_offline.pop(name, None)
        self._core.store.write(partial(self._core.store.delete_checks, f"{kind}/{name}"))

    # When

    async def _keep_checking(self) -> None:
        await asyncio.sleep(1)  # after the first requests have been answered
        await self._check(self._core.nodes.all)
        await asyncio.sleep(2 * SILENCE_S)  # agents have had their time to call
        await self._check([node for node in self._core.nodes.all if node.state == "offline"])
        while True:
            await asyncio.sleep(self._core.settings.check_every)
            await self._check(self._core.nodes.all)

    def _on_event(self, event: Event) -> None:
        nodes = self._core.nodes
        if event.kind != "nodes" or not self._tasks:
            return
        self._watch_for_intruders()
        if self._generation != nodes.generation:
            self._generation, before = nodes.generation, self._was_offline
            self._was_offline = {node.name: node.state == "offline" for node in nodes.all}
            changed = [node for node in nodes.all if before.get(node.name) != self._was_offline[node.name]]
            spawn(self._check(changed))

    async def _check(self, nodes: list[Node]) -> None:
        core = self._core
        await asyncio.gather(*(self.check_node(node.name) for node in nodes if self._is_machine(node.name)))
        for pool in (
            core.pools.all() if nodes == core.nodes.all else {n.pool for n in nodes if self._is_machine(n.name)}
        ):
            self.check_pool_soon(pool)  # a cluster that hangs holds up no other

    def _is_machine(self, name: str) -> bool:
        return self._core.nodes.backend_of(name) in (LOCAL, AGENTS)

    # What

    async def examine(self, name: str, what: Examination) -> list[Finding]:
        core = self._core
        try:
            async with self._turns:
                findings = await core.backend(core.nodes.backend_of(name)).examine(name, what)
        except ConnectionError as error:
            return [Finding(check=REACHABLE, level="error", message=f"No connection: {error}.")]
        return [Finding(check=REACHABLE, level="ok", message="It answers."), *findings]

    async def check_node(self, name: str) -> None:
        core = self._core
        findings = await self.examine(name, Examination())
        is_early = time.time() < core.started_at + 2 * SILENCE_S and not core.agents.has_called(name)
        if name in core.nodes.by_name and not (is_early and health_of(findings) == "unreachable"):
            self._record("node", name, findings, tell=not core.nodes.record(name).leaving)

    def check_pool_soon(self, name: str) -> None:
        spawn(self.check_pool(name))

    async def check_pool(self, name: str) -> None:
        core = self._core
        own = await core.pools.examine(name)
        nodes = [node.name for node in core.nodes.all if node.pool == name and self._is_machine(node.name)]
        ill = [node for node in nodes if (check := self.last("node", node)) and check.status != "healthy"]
        message = f"Not healthy: {listing(ill)}." if ill else f"It has {count(len(nodes), 'node')}."
        findings = [Finding(check="nodes", level="error" if ill else "ok", message=message)] if nodes or not own else []
        if nodes and all((check := self.last("node", node)) and check.status == "unreachable" for node in nodes):
            findings.append(Finding(check=REACHABLE, level="error", message="None of its nodes answers."))
        before = self.last("pool", name)
        had_own = [f for f in before.findings if f.check in {finding.check for finding in own}] if before else []
        if name in core.pools.all():  # each node has told of itself already
            self._record("pool", name, own + findings, tell=health_of(own) != health_of(had_own))

    def _record(self, kind: Kind, name: str, findings: list[Finding], *, tell: bool) -> None:
        core, before = self._core, self.last(kind, name)
        check = Check(time=time.time(), status=health_of(findings), findings=findings)
        has_changed = check.status != (before.status if before else "healthy")

        def write() -> None:
            core.store.put_check(f"{kind}/{name}", check)
            if has_changed and tell:
                causes = "".join(f"\n{f.check}: {f.message}" for f in findings if f.level == "error")
                core.outbox.tell("health", f"{kind.title()} {name} is {check.status}.{causes}", f"{kind} show {name}")

        if self._tasks:
            with suppress(DiskFull):
                core.store.jot(write)
            self._last[f"{kind}/{name}"] = check
            if has_changed or not before:
                core.events.publish(Event(kind="health", time=check.time))

    def _watch_for_intruders(self) -> None:
        core = self._core
        nodes = core.nodes.with_outsiders.values()
        found = [(node, gpu, process) for node in nodes for gpu in node.gpus for process in gpu.outside_processes]
        away = {seen for seen in self._intruders if (at := core.nodes.by_name.get(seen[0])) and at.state == "offline"}
        self._intruders &= away | {(node.name, process.pid) for node, _, process in found}
        holders = core.ledger.gpu_holders() if found else {}
        for node, gpu, process in found:
            job = holders.get((node.name, gpu.id))
            if job and not gpu.trouble and (node.name, process.pid) not in self._intruders:
                self._intruders.add((node.name, process.pid))
                text = (
                    f"{process.user} is using a GPU of job {job.id} from outside Deque.\n"
                    f"Process {process.pid} is on GPU {gpu.index} of {node.name}, which {job.user} holds. "
                    "Deque leaves it alone."
                )
                with suppress(DiskFull):
                    core.store.write(partial(core.outbox.tell, "intruder", text, "gpus", job))

    async def _keep_sampling(self) -> None:
        await asyncio.sleep(1)
        while True:
            core, now, pools = self._core, time.time(), dict[str, list[Figures]]()
            for node in (node for node in core.nodes.all if not node.planned):
                cpu, memory = core.backend(core.nodes.backend_of(node.name)).load(node.name) or (None, None)
                gpu = _mean([gpu.utilization_percent for gpu in node.gpus])
                pools.setdefault(node.pool, []).append(sample := (now, cpu, memory, gpu))
                if (cpu, gpu) != (None, None):
                    self._samples.setdefault(f"node/{node.name}", deque(maxlen=KEPT_SAMPLES)).append(sample)
            for name, samples in pools.items():
                _, *means = map(_mean, zip(*samples, strict=True))
                self._samples.setdefault(f"pool/{name}", deque(maxlen=KEPT_SAMPLES)).append((now, *means))
            await asyncio.sleep(min(SAMPLE_EVERY_S, core.settings.check_every))


def _mean(figures: Sequence[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return round(fmean(known), 1) if known else None
