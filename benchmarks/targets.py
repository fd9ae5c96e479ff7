"""What Deque must reach. Times move between machines, so each is held against another of the same run."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.measures import Figures

Results = dict[str, Figures]  # by the queue's name
MB = 10**6


@dataclass(frozen=True)
class Target:
    text: str
    figure: str
    holds: Callable[[float, float], bool]
    limit: Callable[[Results], float]

    def values(self, results: Results) -> tuple[float, float] | None:
        """Deque's figure and its limit, if the run measured both."""
        try:
            return results["deque"][self.figure], self.limit(results)
        except KeyError:
            return None

    def missed(self, results: Results) -> bool:
        values = self.values(results)
        return values is not None and not self.holds(*values)


TARGETS = [
    Target(
        "a job starts sooner than under pueue",
        "start_latency",
        operator.lt,
        lambda results: results["pueue"]["start_latency"],
    ),
    Target(
        "a handover takes at most a quarter of pueue's",
        "handover_gap",
        operator.le,
        lambda results: results["pueue"]["handover_gap"] / 4,
    ),
    Target(
        "deque submit takes at most 3 times python -c pass",
        "submit_latency",
        operator.le,
        lambda results: results["deque"]["bare_python"] * 3,
    ),
    Target(
        "a kernel is ready within 1.5 times a plain one's start",
        "kernel_start",
        operator.le,
        lambda results: results["deque"]["plain_start"] * 1.5,
    ),
    Target(
        "a trivial cell takes at most 5 ms longer",
        "kernel_cell",
        operator.le,
        lambda results: results["deque"]["plain_cell"] + 0.005,
    ),
    Target(
        "%%deque returns within 1.5 times a plain kernel's start",
        "magic_cell",
        operator.le,
        lambda results: results["deque"]["plain_start"] * 1.5,
    ),
    Target("an idle controller stays under 100 MB", "controller_memory", operator.lt, lambda _: 100 * MB),
    Target("a keeper stays under 12 MB", "keeper_memory", operator.lt, lambda _: 12 * MB),
]
