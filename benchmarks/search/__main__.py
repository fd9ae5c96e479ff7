"""usage: python -m benchmarks.search [SEEDS]"""

import math
import sys
from functools import partial
from statistics import median

import optuna
from optuna.pruners import HyperbandPruner, MedianPruner, SuccessiveHalvingPruner
from optuna.samplers import RandomSampler, TPESampler
from threadpoolctl import threadpool_limits

from benchmarks.search.methods import Tally, in_full, with_deque, with_optuna
from benchmarks.search.model import EPOCHS

SEEDS = 5
TRIALS = 64
BUDGET = TRIALS * EPOCHS // 5
PLENTY = 1000
"""Of trials, so that the budget is what ends a search."""
FULL = "Random search, in full"
METHODS = {
    FULL: (in_full, TRIALS, math.inf),
    "Deque, ASHA, the same trials": (partial(with_deque, "random"), TRIALS, math.inf),
    "Random search": (in_full, PLENTY, BUDGET),
    "Deque, ASHA": (partial(with_deque, "random"), PLENTY, BUDGET),
    "Optuna, random, halving": (partial(with_optuna, RandomSampler, SuccessiveHalvingPruner), PLENTY, BUDGET),
    "Deque, ASHA and TPE": (partial(with_deque, "tpe"), PLENTY, BUDGET),
    "Optuna, TPE, halving": (partial(with_optuna, TPESampler, SuccessiveHalvingPruner), PLENTY, BUDGET),
    "Optuna, TPE, Hyperband": (partial(with_optuna, TPESampler, HyperbandPruner), PLENTY, BUDGET),
    "Optuna, TPE, median": (partial(with_optuna, TPESampler, MedianPruner), PLENTY, BUDGET),
}
TARGETS = {
    "Deque, ASHA": (FULL, "Optuna, random, halving"),
    "Deque, ASHA and TPE": (FULL, "Optuna, TPE, halving", "Optuna, TPE, Hyperband", "Optuna, TPE, median"),
}
"""Whose median each must match."""


def missed(bests: dict[str, list[float]]) -> int:
    misses = 0
    for ours, theirs in ((ours, theirs) for ours, peers in TARGETS.items() for theirs in peers):
        ratio = median(bests[ours]) / median(bests[theirs])
        print(f"{ours}, against {theirs}: {'met' if ratio <= 1 else 'MISSED'}, at {ratio:.1%} of its loss.")
        misses += ratio > 1
    return misses


def main(seeds: int = SEEDS) -> int:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print(f"{'':<30} epochs  trials  best loss: median (range)  seeds as good as in full")
    results = {}
    for name, (method, trials, budget) in METHODS.items():
        tallies = [method(seed, trials, Tally(budget)) for seed in range(seeds)]
        bests = results[name] = [tally.best for tally in tallies]
        as_good = sum(ours <= full for ours, full in zip(bests, results[FULL], strict=True))
        spent = f"{median(t.epochs for t in tallies):6.0f}  {median(t.trials for t in tallies):6.0f}"
        print(f"{name:<30} {spent}  {median(bests):.4f} ({min(bests):.4f}-{max(bests):.4f})     {as_good} of {seeds}")
    return int(bool(missed(results)))


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main(*map(int, sys.argv[1:])))
