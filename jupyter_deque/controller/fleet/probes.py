"""Asks nodes whether they can take a job: whether they have its account, and see its folder."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.job import Choice
from jupyter_deque.model.node import Node
from jupyter_deque.model.probe import Binding, Probe, ProbeResult
from jupyter_deque.scheduler.snapshot import Need
from jupyter_deque.transport.background import spawn

REFUSED_FOR_S = 86400
GOOD_FOR_S = 20
"""After this, a node is probed again for a new job, and for a waiting one that it refused."""
YES_GOOD_PER_NODE_S = 1
"""Where this makes more, a yes holds for that long, since probing a thousand nodes takes a good part of a second."""
AT_ONCE_FOR_A_SUBMISSION = 32
AT_ONCE_FOR_WAITING_JOBS = 3
"""How many nodes are probed at a time. After a restart, every user's jobs want an answer from every node."""


@dataclass
class _Answers:
    """To one probe, by node."""

    results: dict[str, ProbeResult] = field(default_factory=dict)
    times: dict[str, float] = field(default_factory=dict)
    under_way: set[str] = field(default_factory=set)
    unsent: deque[tuple[str, Probe, Awaitable[ProbeResult]]] = field(default_factory=deque)
    senders: set[asyncio.Task[None]] = field(default_factory=set)
    generation: int = -1
    again_at: float | None = None
    used_at: float = 0


@dataclass
class Probes:
    nodes: Nodes
    jobs: JobRepository
    wakeup: Wakeup
    clock: Callable[[], float]
    _answers: dict[str, _Answers] = field(default_factory=lambda: defaultdict(_Answers))
    _refusals: dict[tuple[str, str], tuple[ProbeResult, float]] = field(default_factory=dict)
    """By an elastic pool, and a probe's key."""

    def of_new_nodes(self, key: str | None, pool: str) -> ProbeResult | None:
        """The no of the last node that the pool added. Its next would say the same, and be paid for in vain."""
        result, at = self._refusals.get((pool, key or ""), (None, 0))
        return result if self.clock() < at + REFUSED_FOR_S else None

    def forget_refusals(self, pool: str) -> None:
        self._refusals = {key: value for key, value in self._refusals.items() if key[0] != pool}

    def result(self, key: str | None, node: str) -> ProbeResult | None:
        return self._answers[key].results.get(node) if key in self._answers else None

    def is_probing(self, nodes: set[str]) -> bool:
        return any(not nodes.isdisjoint(answers.under_way) for answers in self._answers.values())

    def is_eligible(self, need: Need, node: Node) -> bool:
        if not node.is_for(need.user) or not node.lasts(need.longest_s, self.clock()):
            return False
        if node.planned and self.of_new_nodes(need.probe, node.pool):
            return False
        if need.probe is None or (node.planned and need.travels):  # a preview has no probe
            return True
        result = self.result(need.probe, node.name)
        return result is not None and not result.problem and (result.sees or need.travels)

    def binding(self, choice: Choice, node: str, builds: list[str]) -> Binding:
        assert choice.probe
        if not self.result(choice.probe.key, node):  # one that is only planned
            self.send(choice.probe, [self.nodes.by_name[node]])
        result, backend = self._answers[choice.probe.key].results[node], self.nodes.reach(node)
        costs_money = self.nodes.record(node).elastic_pool  # while it stands, so nothing may stay suspended on it
        can = backend.can.but(suspend=False) if costs_money else backend.can
        return Binding(**dict(result), backend=backend.name, can=can, builds=builds)

    def send(
        self, probe: Probe, nodes: Iterable[Node], at_once: int = AT_ONCE_FOR_A_SUBMISSION
    ) -> list[asyncio.Task[None]]:
        """What to wait for. A no is never taken from memory: its cause may just have been mended."""
        answers, is_coming = self._answers[probe.key], False
        answers.used_at = self.clock()
        stale_before = answers.used_at - self._yes_good_for_s()
        for name in (node.name for node in nodes if node.state != "offline" and node.is_for(probe.user)):
            known = answers.results.get(name)
            if name not in answers.under_way and (not known or known.problem or answers.times[name] < stale_before):
                result = self.nodes.reach(name).probe(name, probe)
                if isinstance(result, ProbeResult):
                    self._note(probe, name, result)
                else:
                    answers.under_way.add(name)
                    answers.unsent.append((name, probe, result))
            is_coming = is_coming or name in answers.under_way
        for _ in range(min(len(answers.unsent), at_once - len(answers.senders))):
            answers.senders.add(spawn(self._send_in_turn(answers)))
        return list(answers.senders) if is_coming else []

    def _yes_good_for_s(self) -> float:
        return max(GOOD_FOR_S, len(self.nodes.all) * YES_GOOD_PER_NODE_S)

    async def _send_in_turn(self, answers: _Answers) -> None:
        try:
            while answers.unsent:
                node, probe, result = answers.unsent.popleft()
                known = answers.results.get(node)
                try:
                    with suppress(ConnectionError):
                        self._note(probe, node, await result)
                finally:
                    answers.under_way.remove(node)
                    if answers.results.get(node) != known or not answers.under_way:
                        self.wakeup.replan()
        finally:
            answers.senders -= {asyncio.current_task()}

    def _note(self, probe: Probe, node: str, result: ProbeResult) -> None:
        answers = self._answers[probe.key]
        known = answers.results.get(node)
        if probe.folder in probe.folder_ids and not result.sees and (node in probe.seen_by or (known and known.sees)):
            result = result.but(sees=True, sees_file=known.sees_file if known else True)
        if pool := self.nodes.record(node).elastic_pool:
            self._refusals.pop((pool, probe.key), None)
            if result.problem:
                self._refusals[pool, probe.key] = result, self.clock()
        last = next(reversed(answers.results.values()), None)  # most nodes say the same, and can share it
        answers.results[node] = last if last and last == result else result
        answers.times[node] = self.clock()

    def advance(self, now: float) -> list[float]:
        """Probes for the jobs that wait, and returns when to do so again."""
        times = []
        for shape, line in self.jobs.active.waiting.items():
            for index, need in enumerate(shape.needs):
                answers = self._answers[str(need.probe)]
                answers.used_at = now
                if answers.generation != self.nodes.generation or (answers.again_at and now >= answers.again_at):
                    probe = self.jobs.get(line[0].job).choices[index].probe
                    assert probe
                    online = (node for node in self.nodes.all if node.state == "online" and node.is_for(need.user))
                    closed = [node for node in online if not self.is_eligible(need, node)]
                    self.send(probe, closed, AT_ONCE_FOR_WAITING_JOBS)
                    all_are_open = all(self.is_eligible(need, node) for node in closed)
                    answers.generation = self.nodes.generation
                    answers.again_at = None if all_are_open else now + GOOD_FOR_S + 1
                if answers.again_at:
                    times.append(answers.again_at)
        return times

    def prune(self) -> None:
        wanted = {need.probe for shape in self.jobs.active.waiting for need in shape.needs}
        for key, answers in list(self._answers.items()):
            if not (key in wanted or answers.under_way or answers.used_at > self.clock() - self._yes_good_for_s()):
                del self._answers[key]
