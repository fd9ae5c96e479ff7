"""Counts one service's traffic."""

import time
from collections import deque

from jupyter_deque.protocol.apps import Traffic


class Meter:
    def __init__(self) -> None:
        self.requests = self.errors = 0
        self.active_at = 0.0
        self._latencies_s: deque[float] = deque(maxlen=1000)
        self._by_second: deque[list[int]] = deque()
        self._load, self._area = 0, 0.0
        self._since = self._changed_at = time.monotonic()

    @property
    def is_quiet(self) -> bool:
        """Its next reading would be the same as its last."""
        return not self._load and not self._by_second

    def set_load(self, load: int) -> None:
        now = time.monotonic()
        if not self._load and not self._area:  # a long silence before it is no part of the mean
            self._since = max(self._since, now - 1)
        self._area += self._load * (now - self._changed_at)
        self._load, self._changed_at = load, now

    def count(self, status: int, latency_s: float) -> None:
        self.requests += 1
        self.errors += status >= 500
        self._latencies_s.append(latency_s)
        if self._by_second and self._by_second[-1][0] == int(time.monotonic()):
            self._by_second[-1][1] += 1
        else:
            self._by_second.append([int(time.monotonic()), 1])

    def read(self) -> Traffic:
        self.set_load(self._load)
        now, ordered = self._changed_at, sorted(self._latencies_s)
        mean = self._area / (now - self._since) if now > self._since else self._load
        self._since, self._area = now, 0
        while self._by_second and self._by_second[0][0] <= now - 60:
            self._by_second.popleft()
        return Traffic(
            concurrency=round(mean, 3),
            active_at=self.active_at,
            requests=self.requests,
            errors=self.errors,
            per_minute=sum(count for _, count in self._by_second),
            p50_s=ordered[len(ordered) // 2] if ordered else None,
            p95_s=ordered[len(ordered) * 95 // 100] if ordered else None,
        )
