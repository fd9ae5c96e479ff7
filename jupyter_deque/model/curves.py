"""A history as curves of a bounded size, however long it grows. Each keeps its first, last and extreme points."""

import math
from collections.abc import Sequence
from itertools import chain
from operator import itemgetter

from jupyter_deque.model.base import Model
from jupyter_deque.model.history import MAX_METRICS, Row

MAX_CURVE_POINTS = 2000
Point = tuple[int, float, float]
"""The number of its call, x and y."""
_Y = itemgetter(2)


class Curve(Model):
    name: str
    x_name: str | None
    """The step metric. Null: it came without a step, and x is the number of the call, from 0."""
    count: int
    """How many finite values were reported."""
    x: list[float]
    """In the order of the calls, so it goes back where an attempt started over."""
    y: list[float]


class Curves(Model):
    calls: int
    curves: list[Curve]
    """In the order in which their metrics first came. The step metric has none."""


def _extremes(points: Sequence[Point]) -> list[Point]:
    return sorted({min(points, key=_Y), max(points, key=_Y)})


def _joined(buckets: Sequence[list[Point]], number: int) -> list[list[Point]]:
    return [_extremes(list(chain(*buckets[at : at + number]))) for at in range(0, len(buckets), number)]


class _Thinned:
    """Buckets of equally many points, of which each keeps its lowest and its highest."""

    def __init__(self, first: Point, *, has_steps: bool) -> None:
        self.has_steps, self.count = has_steps, 0
        self.buckets: list[list[Point]] = []
        self._first = self._last = first
        self._width = 1

    def add(self, points: list[Point]) -> None:
        self._last, at = points[-1], 0
        while at < len(points):
            if not (filled := self.count % self._width) and len(self.buckets) == MAX_CURVE_POINTS:
                self.buckets, self._width = _joined(self.buckets, 2), self._width * 2
            taken = points[at : at + self._width - filled]
            self.buckets.append(_extremes(self.buckets.pop() + taken if filled else taken))
            at, self.count = at + len(taken), self.count + len(taken)

    def points(self, most: int) -> list[Point]:
        buckets = self.buckets
        if sum(map(len, buckets)) > most - 2 * (self._width > 1):
            buckets = _joined(buckets, math.ceil(len(buckets) / (most // 2 - 1)))
        return sorted({self._first, *chain(*buckets), self._last})


class Thinner:
    def __init__(self, step_metric: str) -> None:
        self._step_metric = step_metric
        self._curves: dict[str, _Thinned] = {}
        self._calls, self._step = 0, 0.0

    @property
    def buckets(self) -> int:
        return sum(len(curve.buckets) for curve in self._curves.values())

    @property
    def names(self) -> list[str]:
        return list(self._curves)

    @property
    def calls(self) -> int:
        return self._calls

    def add(self, rows: Sequence[Row]) -> None:
        """A call without a step has the last one that came."""
        new: dict[str, list[Point]] = {}
        for call, row in enumerate(rows, self._calls):
            if has_step := math.isfinite(step := row.get(self._step_metric, math.nan)):
                self._step = step
            for name, value in row.items():
                if name == self._step_metric or not math.isfinite(value):
                    continue
                if not (curve := self._curves.get(name)):
                    if len(self._curves) == MAX_METRICS:
                        continue
                    first = call, step if has_step else call, value
                    curve = self._curves[name] = _Thinned(first, has_steps=has_step)
                new.setdefault(name, []).append((call, self._step if curve.has_steps else call, value))
        self._calls += len(rows)
        for name, points in new.items():
            self._curves[name].add(points)

    def curve(self, name: str, most_points: int) -> Curve:
        thinned = self._curves[name]
        _, x, y = map(list, zip(*thinned.points(most_points), strict=True))
        return Curve(name=name, x_name=self._step_metric if thinned.has_steps else None, count=thinned.count, x=x, y=y)
