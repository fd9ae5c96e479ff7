"""What is left of pools' caps on node-hours, once each running job has had all of its time limit."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from jupyter_deque.model.node import Node

TO_JOIN_S = 300
"""What a new machine is taken to use before its job starts."""


@dataclass(frozen=True)
class Allowance:
    spare_s: Mapping[str, float] = field(default_factory=dict)
    """For each pool that has a cap."""
    busy_s: Mapping[str, float] = field(default_factory=dict)
    """For each of their machines that has jobs, how long those may yet take. Another job shares that time."""

    def _cost_s(self, node: Node, seconds: float) -> float:
        return max(seconds + (TO_JOIN_S if node.planned else 0) - self.busy_s.get(node.name, 0), 0)

    def covers(self, node: Node, seconds: float, machines: int = 1) -> bool:
        """Whether so many machines like this one may stay for that long from now."""
        if node.pool not in self.spare_s:
            return True
        return machines * self._cost_s(node, seconds) <= max(self.spare_s[node.pool], 0)

    def after(self, nodes: list[Node], seconds: float) -> Self | None:
        """Once a job has started on these, which are of one pool. None if it does not fit."""
        if (pool := nodes[0].pool) not in self.spare_s:
            return self
        costs = {node.name: self._cost_s(node, seconds) for node in nodes}
        if sum(costs.values()) > max(self.spare_s[pool], 0):
            return None
        busy_s = {name: self.busy_s.get(name, 0) + cost_s for name, cost_s in costs.items()}
        spare_s = {pool: self.spare_s[pool] - sum(costs.values())}
        return dataclasses.replace(self, spare_s={**self.spare_s, **spare_s}, busy_s={**self.busy_s, **busy_s})
