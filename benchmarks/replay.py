"""GPU yield: `python -m benchmarks.replay TRACE.csv NODES` replays a trace on nodes of 8 GPUs."""

from __future__ import annotations

import random
import sys
import time
from pathlib import Path
from statistics import fmean

from jupyter_deque.formats.trace import Row, read_trace
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.text import decode
from jupyter_deque.scheduler.simulate import simulate

COPIES = 8  # one replay is chaotic, so figures are means over copies whose arrivals move by up to a minute
DAY_S = 86400
POLICIES = {"no reservations": (False, 1e12), "reservations": (False, 1800), "reservations and loans": (True, 1800)}


def replay(rows: list[Row], nodes: int, policy: str, seed: int) -> tuple[float, ...]:
    preemptible, reserve_after_s = POLICIES[policy]
    rng, began_at = random.Random(seed), time.perf_counter()
    moved = sorted(row._replace(submit_s=row.submit_s + rng.randint(0, 60), where="") for row in rows)
    queue = Queue(name="default", preemptible=preemptible)
    summary = simulate(moved, [8] * nodes, queue, time_limit_s=DAY_S, reserve_after_s=reserve_after_s)["summary"]
    worst_s = summary["by_size"][-1]["worst_delay_s"]
    return summary["mean_delay_s"] / 60, worst_s / 3600, summary["lost_fraction"], time.perf_counter() - began_at


def main(path: str, nodes: str) -> None:
    rows = read_trace(decode(Path(path).read_bytes(), path), path)
    for policy in POLICIES:
        runs = [replay(rows, int(nodes), policy, seed) for seed in range(COPIES)]
        mean, worst, lost, took = map(fmean, zip(*runs, strict=True))
        print(
            f"{policy:23} mean delay {mean:5.1f} min, largest jobs' worst {worst:4.1f} h, lost {lost:.2%}, {took:.1f} s"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
