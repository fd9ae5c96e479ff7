"""How many replicas a service's traffic asks for. It rises within seconds, and falls only after a while."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from jupyter_deque.controller.job_sets.service import Seen
from jupyter_deque.model.service import ServiceRecord
from jupyter_deque.protocol.apps import Traffic

MEAN_OF_S = 3
FALLS_AFTER_S = 60
NEWS_EVERY_S = 1


@dataclass
class Load:
    active_at: float = 0
    _is_busy: bool = False
    _samples: deque[tuple[float, float]] = field(default_factory=deque)
    """Each is a time, and the number of requests at once from then on."""
    _needed_at: dict[int, float] = field(default_factory=dict)
    """When each number of replicas was last needed."""

    def hear(self, traffic: Traffic, now: float) -> None:
        was_busy, self._is_busy = self._is_busy, bool(traffic.held or any(map(sum, traffic.open.values())))
        self.active_at = now if was_busy or self._is_busy else max(self.active_at, min(traffic.active_at, now))
        self._fall_silent(now)
        self._samples.append((now, traffic.concurrency))

    def _fall_silent(self, now: float) -> None:
        """No news follows the last request."""
        if self._samples and not self._is_busy:
            at, value = self._samples[-1]
            if value and now >= at + 2 * NEWS_EVERY_S:
                self._samples.append((at + NEWS_EVERY_S, 0))

    def _mean(self, now: float) -> float:
        self._fall_silent(now)
        while len(self._samples) > 1 and self._samples[1][0] <= now - MEAN_OF_S:
            self._samples.popleft()
        steps = pairwise([*self._samples, (now, 0.0)])
        return sum(value * (end - max(start, now - MEAN_OF_S)) for (start, value), (end, _) in steps) / MEAN_OF_S

    def wanted(self, service: ServiceRecord, replicas: Sequence[Seen], now: float) -> tuple[int, list[float]]:
        """With the times at which that may change, if no news comes."""
        version, serving = service.current, service.current.serving
        falls_after_s = min(FALLS_AFTER_S, version.idle_timeout_s)
        needed = min(math.ceil(round(self._mean(now) / serving.requests_per_replica, 1)), serving.most)
        self._needed_at = {n: at for n, at in (self._needed_at | {needed: now}).items() if at > now - falls_after_s}
        sleeps_at = max(self.active_at, version.set_at, version.ready_at or 0) + version.idle_timeout_s
        is_awake = self._is_busy or now < sleeps_at or _is_worth_finishing(service, replicas)
        by_load = max(1, *self._needed_at) if is_awake else 0
        times = [sleeps_at, *(at + falls_after_s for number, at in self._needed_at.items() if number > 1)]
        if serving.most > max(serving.least, 1) and any(value for _, value in self._samples):
            times.append(now + NEWS_EVERY_S)
        return max(by_load, serving.least), [at for at in times if at > now]


def _is_worth_finishing(service: ServiceRecord, replicas: Sequence[Seen]) -> bool:
    """A model that is being loaded, and a version that has yet to show that it works."""
    phases = {one.phase for one in replicas if one.version == service.current.number}
    is_untried = not service.current.ready_at and not service.failures
    return "ready" not in phases and ("starting" in phases or (is_untried and "waiting" in phases))
