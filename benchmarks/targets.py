"""What Deque must reach. Times move between machines, so most are held against another of the same run."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.figures import Results

MB = 10**6


@dataclass(frozen=True)
class Target:
    figure: str
    text: str
    limit: Callable[[Results], float]
    holds: Callable[[float, float], bool] = operator.le

    def values(self, results: Results) -> tuple[float, float] | None:
        """Deque's figure and its limit, if the run measured both."""
        try:
            return results["deque"][self.figure].value, self.limit(results)
        except KeyError:
            return None

    def missed(self, results: Results) -> bool:
        values = self.values(results)
        return values is not None and not self.holds(*values)


def _of(queue: str, figure: str, *, times: float = 1, plus: float = 0) -> Callable[[Results], float]:
    return lambda results: results[queue][figure].value * times + plus


TARGETS = [
    Target("handover_gap", "at most 3 times task-spooler's", _of("tsp", "handover_gap", times=3)),
    Target("drain", "at most 3 times task-spooler's", _of("tsp", "drain", times=3)),
    Target("start_latency", "at most half of pueue's", _of("pueue", "start_latency", times=0.5)),
    Target("submit_latency", "at most 2.5 times `python -c pass`", _of("deque", "bare_python", times=2.5)),
    Target("client_submit", "no slower than `sbatch`", _of("slurm", "submit_latency")),
    Target("keeper_memory", "under 12 MB", lambda _: 12 * MB, operator.lt),
    Target("controller_memory", "under 80 MB", lambda _: 80 * MB, operator.lt),
    Target("controller_cpu", "under 0.1 % of a core", lambda _: 0.001, operator.lt),
    Target("extension_load", "under 150 ms", lambda _: 0.150, operator.lt),
    Target("kernel_start", "at most 1.5 times a plain kernel's", _of("deque", "plain_start", times=1.5)),
    Target("kernel_cell", "at most 5 ms longer than a plain kernel's", _of("deque", "plain_cell", plus=0.005)),
    Target("model_cell", "at most 3 hashes of it and 0.3 s", _of("deque", "model_hash", times=3, plus=0.3)),
    Target("magic_cell", "at most 1.5 times a plain kernel's start", _of("deque", "plain_start", times=1.5)),
]
