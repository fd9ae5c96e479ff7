"""Each measure starts a fresh queue, and returns its figures by name, in seconds or bytes."""

import random
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from statistics import median
from typing import Any

import psutil

from benchmarks.adapter import Adapter
from benchmarks.deque import Deque
from benchmarks.jobs import fresh
from benchmarks.kernels import kernels

Figures = dict[str, float]


def _timed(action: Callable[[], object]) -> float:
    before = time.perf_counter()
    action()
    return time.perf_counter() - before


def submit_latency(queue: Adapter, samples: int) -> Figures:
    """One submit by the CLI, while the only slot is taken."""
    submits, pythons = [], []
    with fresh(queue) as jobs:
        jobs.hold()
        for key in range(samples):
            submits.append(_timed(partial(jobs.submit, key)))
            if isinstance(queue, Deque):  # in turns, so that both meet the same load
                pythons.append(_timed(partial(queue.run, sys.executable, "-c", "pass")))
    return {"submit_latency": median(submits)} | ({"bare_python": median(pythons)} if pythons else {})


def start_latency(queue: Adapter, samples: int) -> Figures:
    """From calling the CLI to the job's first instruction, on an idle queue."""
    chance, delays = random.Random(0), []
    with fresh(queue) as jobs:
        for key in range(samples):
            time.sleep(queue.settle_s + chance.random())  # uneven, to land off any tick
            before = time.time()
            jobs.submit(key)
            delays.append(jobs.first(key) - before)
            queue.wait_until_empty()
    return {"start_latency": median(delays)}


def handover_gap(queue: Adapter, samples: int) -> Figures:
    """From one job's last instruction to the next one's first, on one slot."""
    chance, keys = random.Random(0), range(samples + 1)
    with fresh(queue) as jobs:
        jobs.hold()
        for key in keys:
            jobs.submit(key, "sleep", f"{chance.random():.3f}")  # uneven, to end off any tick
        jobs.release()
        spans = sorted((jobs.first(key), jobs.last(key)) for key in keys)
    gaps = [start - end for (_, end), (start, _) in pairwise(spans)]
    if min(gaps) < 0:
        raise RuntimeError(f"{queue.name} ran two jobs at once on one slot")
    return {"handover_gap": median(gaps)}


def drain(queue: Adapter, samples: int) -> Figures:
    """Working off empty jobs that are already queued, on two slots."""
    with fresh(queue, slots=2) as jobs:
        jobs.hold(slots=2)
        for key in range(samples):
            jobs.submit(key)
        opened = jobs.release(slots=2)
        return {"drain": max(jobs.last(key) for key in range(samples)) - opened}


def client_submit(queue: Deque, samples: int) -> Figures:
    """One `Client.submit`, while the only slot is taken."""
    with fresh(queue) as jobs, chdir(queue.folder):
        jobs.hold()
        calls = [partial(queue.client.submit, jobs.argv(key), gpus=1) for key in range(samples)]
        return {"client_submit": median(map(_timed, calls))}


def memory(queue: Deque, samples: int) -> Figures:
    """Resident memory: of a keeper and the forker while a job runs, then of the controller when idle."""

    def peak(process: psutil.Process) -> float:
        sizes = []
        for _ in range(samples):
            time.sleep(0.1)
            sizes.append(process.memory_info().rss)
        return max(sizes)

    with fresh(queue) as jobs:
        jobs.hold()
        keeper = psutil.Process(jobs.holder_pid()).parent()
        if not keeper or keeper.name() != "deque-keeper" or not (forker := keeper.parent()):
            raise RuntimeError(f"the job's parent is {keeper}, not a keeper")
        figures = {"keeper_memory": peak(keeper), "forker_memory": peak(forker)}
        jobs.release()
        queue.wait_until_empty()
        assert queue.controller
        return {"controller_memory": peak(queue.controller)} | figures


@dataclass(frozen=True)
class Measure:
    take: Callable[[Any, int], Figures]
    samples: int
    quick_samples: int
    deque_only: bool = False


MEASURES = {
    measure.take.__name__: measure
    for measure in (
        Measure(submit_latency, 50, 15),
        Measure(start_latency, 15, 5),
        Measure(handover_gap, 30, 8),
        Measure(drain, 200, 20),
        Measure(client_submit, 100, 20, deque_only=True),
        Measure(memory, 20, 3, deque_only=True),
        Measure(kernels, 9, 3, deque_only=True),
    )
}
