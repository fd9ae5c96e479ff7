"""Counts a cloud pool's node-hours here, since a provider's bill comes hours late."""

import math
from dataclasses import dataclass

from jupyter_deque.controller.store.named import NamedRepository
from jupyter_deque.model.base import Model
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.pool import Pool


class Meter(Model):
    since: float | None
    """None while its machine doesn't run."""
    price: float


class PoolRent(Model):
    name: str
    hours: float = 0
    """Up to each meter's `since`, like the cost."""
    cost: float = 0
    meters: dict[str, Meter] = {}


@dataclass
class Rent:
    repository: NamedRepository[PoolRent]

    def _of(self, pool: str) -> PoolRent:
        return self.repository.entries.get(pool) or PoolRent(name=pool)

    def used(self, pool: str, now: float) -> tuple[float, float]:
        """Node-hours, and their cost."""
        rent = self._of(pool)
        running = [(max(now - meter.since, 0) / 3600, meter.price) for meter in rent.meters.values() if meter.since]
        return rent.hours + sum(h for h, _ in running), rent.cost + sum(h * price for h, price in running)

    def runs_out_at(self, pool: Pool, now: float) -> float:
        """If the machines that run now go on."""
        if not pool.cloud or not pool.cloud.max_node_hours:
            return math.inf
        if (left_s := (pool.cloud.max_node_hours - self.used(pool.name, now)[0]) * 3600) < 1:
            return now
        running = sum(meter.since is not None for meter in self._of(pool.name).meters.values())
        return now + left_s / running if running else math.inf

    def note(self, pool: Pool, record: NodeRecord, now: float, *, is_billed: bool) -> None:
        """A machine counts from its launch, until it is seen not to run."""
        rent = self._of(pool.name)
        meter = rent.meters.get(record.name)
        if is_billed and not (meter and meter.since):
            meter = Meter(since=now if meter else record.added_at, price=pool.price_of(record.settings.labels) or 0)
            self.repository.put(pool.name, rent.but(meters=rent.meters | {record.name: meter}))
        elif not is_billed and meter and meter.since:
            self._close(rent, record.name, now, {record.name: meter.but(since=None)})

    def forget(self, pool: str, node: str, now: float) -> None:
        if node in (rent := self._of(pool)).meters:
            self._close(rent, node, now, {})

    def _close(self, rent: PoolRent, node: str, now: float, instead: dict[str, Meter]) -> None:
        meter = rent.meters[node]
        hours = max(now - (meter.since or now), 0) / 3600
        meters = {name: other for name, other in rent.meters.items() if name != node} | instead
        self.repository.put(
            rent.name, rent.but(hours=rent.hours + hours, cost=rent.cost + hours * meter.price, meters=meters)
        )

    def forget_pool(self, pool: str) -> None:
        if pool in self.repository.entries:
            self.repository.put(pool, None)
