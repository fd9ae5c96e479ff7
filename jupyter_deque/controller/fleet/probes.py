"""Asks nodes whether they can take a job: whether they have its account, and see its folder."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jupyter_deque.backends.names import LOCAL
from jupyter_deque.model.job import Choice
from jupyter_deque.model.node import Node
from jupyter_deque.model.probe import Binding, Probe, ProbeResult
from jupyter_deque.scheduler.snapshot import Need
from jupyter_deque.transport.background import spawn

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

TURNED_AWAY_FOR_S = 86400
GOOD_FOR_S = 20
"""After this, a node is asked again for a new job, and for a waiting one that it turned away."""
YES_GOOD_PER_NODE_S = 1
"""Where this makes more, a yes holds for that long, since asking a thousand nodes takes a good part of a second."""
AT_ONCE_FOR_A_SUBMISSION = 32
AT_ONCE_FOR_WAITING_JOBS = 3
"""How many nodes are asked at a time. After a restart, every user's jobs want an answer from every node."""


@dataclass
class _Answers:
    visits: dict[str, ProbeResult] = field(default_factory=dict)
    times: dict[str, float] = field(default_factory=dict)
    under_way: set[str] = field(default_factory=set)
    unsent: deque[tuple[str, Probe, Awaitable[ProbeResult]]] = field(default_factory=deque)
    askers: set[asyncio.Task[None]] = field(default_factory=set)
    generation: int = -1
    again_at: float | None = None
    used_at: float = 0


class Probes:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._answers: dict[str, _Answers] = defaultdict(_Answers)
        self._turned_away: dict[tuple[str, str], tuple[ProbeResult, float]] = {}  # by an elastic pool, and a key

    def of_new_nodes(self, key: str | None, pool: str) -> ProbeResult | None:
        """The no of the last node that the pool added. Its next would say the same, and be paid for in vain."""
        visit, at = self._turned_away.get((pool, key or ""), (None, 0))
        return visit if time.time() < at + TURNED_AWAY_FOR_S else None

    def forgive(self, pool: str) -> None:
        self._turned_away = {key: value for key, value in self._turned_away.items() if key[0] != pool}

    def answer(self, key: str, node: str) -> ProbeResult | None:
        return self._answers[key].visits.get(node) if key in self._answers else None

    def is_asking(self, nodes: set[str]) -> bool:
        return any(not nodes.isdisjoint(answers.under_way) for answers in self._answers.values())

    def welcome(self, need: Need, node: Node) -> bool:
        if node.planned and self.of_new_nodes(need.probe, node.pool):
            return False
        if need.probe is None or (
            node.planned and need.travels
        ):  # a job of format 1 has no question, and doesn't travel
            return need.travels or self._core.nodes.backend_of(node.name) == LOCAL
        visit = self.answer(need.probe, node.name)
        return visit is not None and not visit.problem and (visit.sees or need.travels)

    def binding(self, choice: Choice, node: str, user: str) -> Binding:
        backend = self._core.nodes.backend_of(node)
        if choice.probe and not self.answer(choice.probe.key, node):  # one that is only planned
            self.ask(choice.probe, [self._core.nodes.by_name[node]])
        visit = self.answer(choice.probe.key, node) if choice.probe else None
        return Binding(
            **dict(visit or ProbeResult(account=user, sees=True, sees_file=True)),
            backend=backend,
            can=self._core.backend(backend).can,
        )

    def ask(
        self, probe: Probe, nodes: Iterable[Node], at_once: int = AT_ONCE_FOR_A_SUBMISSION
    ) -> list[asyncio.Task[None]]:
        """What to wait for. A no is never taken from memory: its cause may just have been mended."""
        answers, now = self._answers[probe.key], time.time()
        answers.used_at, stale_before, is_coming = now, now - self._yes_good_for_s(), False
        for name in (node.name for node in nodes if node.state != "offline"):
            known = answers.visits.get(name)
            if name not in answers.under_way and (not known or known.problem or answers.times[name] < stale_before):
                visit = self._core.backend(self._core.nodes.backend_of(name)).probe(name, probe)
                if isinstance(visit, ProbeResult):
                    self._note(probe, name, visit)
                else:
                    answers.under_way.add(name)
                    answers.unsent.append((name, probe, visit))
            is_coming = is_coming or name in answers.under_way
        for _ in range(min(len(answers.unsent), at_once - len(answers.askers))):
            answers.askers.add(spawn(self._ask_in_turn(answers)))
        return list(answers.askers) if is_coming else []

    def _yes_good_for_s(self) -> float:
        return max(GOOD_FOR_S, len(self._core.nodes.all) * YES_GOOD_PER_NODE_S)

    async def _ask_in_turn(self, answers: _Answers) -> None:
        try:
            while answers.unsent:
                node, probe, visit = answers.unsent.popleft()
                known = answers.visits.get(node)
                try:
                    with suppress(ConnectionError):
                        self._note(probe, node, await visit)
                finally:
                    answers.under_way.remove(node)
                    if answers.visits.get(node) != known or not answers.under_way:
                        self._core.loop.reconsider()
        finally:
            answers.askers -= {asyncio.current_task()}

    def _note(self, probe: Probe, node: str, visit: ProbeResult) -> None:
        answers = self._answers[probe.key]
        known = answers.visits.get(node)
        if probe.folder in probe.folder_ids and not visit.sees and (node in probe.seen_by or (known and known.sees)):
            visit = visit.but(sees=True, sees_file=known.sees_file if known else True)
        if pool := self._core.nodes.record(node).elastic_pool:
            self._turned_away.pop((pool, probe.key), None)
            self._turned_away.update({(pool, probe.key): (visit, time.time())} if visit.problem else {})
        last = next(reversed(answers.visits.values()), None)  # most nodes say the same, and can share it
        answers.visits[node], answers.times[node] = last if last and last == visit else visit, time.time()

    def advance(self, now: float) -> list[float]:
        """Asks for the jobs that wait, and returns when to ask again."""
        core, times = self._core, []
        for shape, line in core.ledger.waiting.items():
            for index, need in enumerate(shape.needs):
                if need.probe is None:
                    continue
                answers = self._answers[need.probe]
                answers.used_at = now
                if answers.generation != core.nodes.generation or now >= (answers.again_at or float("inf")):
                    probe = core.ledger.active[line[0].job].choices[index].probe
                    assert probe
                    online = [node for node in core.nodes.all if node.state == "online"]
                    closed = [node for node in online if not self.welcome(need, node)]
                    self.ask(probe, closed, AT_ONCE_FOR_WAITING_JOBS)
                    all_welcome = all(self.welcome(need, node) for node in closed)
                    answers.generation = core.nodes.generation
                    answers.again_at = None if all_welcome else now + GOOD_FOR_S + 1
                times += [answers.again_at] if answers.again_at else []
        return times

    def prune(self) -> None:
        wanted = {need.probe for shape in self._core.ledger.waiting for need in shape.needs}
        for key, answers in list(self._answers.items()):
            if not (key in wanted or answers.under_way or answers.used_at > time.time() - self._yes_good_for_s()):
                del self._answers[key]
