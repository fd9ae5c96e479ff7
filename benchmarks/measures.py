"""Each measure starts a fresh queue, and returns its figures by name."""

import random
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import psutil

from benchmarks import extension
from benchmarks.adapter import Adapter
from benchmarks.cells import cells
from benchmarks.deque import Deque
from benchmarks.figures import Figure, Figures, median_of, until_cut_off
from benchmarks.jobs import fresh
from benchmarks.kernels import kernels

START_UP_CHECKS_S = 2  # a controller checks its node a second after it has started


def _timed(action: Callable[[], object]) -> float:
    before = time.perf_counter()
    action()
    return time.perf_counter() - before


def submit_latency(queue: Adapter, samples: int) -> Figures:
    """One submit by the CLI, while the only slot is taken."""
    submits, pythons = [], []
    with fresh(queue) as jobs:
        jobs.hold()
        for key in until_cut_off(samples):
            submits.append(_timed(partial(jobs.submit, key)))
            if isinstance(queue, Deque):  # in turns, so that both meet the same load
                pythons.append(_timed(partial(queue.run, sys.executable, "-c", "pass")))
    return {"submit_latency": median_of(submits)} | ({"bare_python": median_of(pythons)} if pythons else {})


def start_latency(queue: Adapter, samples: int) -> Figures:
    """From calling the CLI to the job's first instruction, on an idle queue."""
    chance, delays = random.Random(0), []
    with fresh(queue) as jobs:
        for key in until_cut_off(samples):
            queue.wait_until_empty(timeout_s=60)
            time.sleep(queue.settle_s + chance.uniform(0, queue.spread_s))
            before = time.time()
            jobs.submit(key)
            delays.append(jobs.first(key) - before)
    return {"start_latency": median_of(delays)}


def handover_gap(queue: Adapter, samples: int) -> Figures:
    """From one job's last instruction to the next one's first, on one slot."""
    chance, keys = random.Random(0), range(samples + 1)
    with fresh(queue) as jobs:
        jobs.hold()
        for key in keys:
            jobs.submit(key, "sleep", f"{chance.uniform(0, queue.spread_s):.3f}")
        jobs.release()
        spans = sorted((jobs.first(key), jobs.last(key)) for key in jobs.ended(keys))
    gaps = [start - end for (_, end), (start, _) in pairwise(spans)]
    if min(gaps) < 0:
        raise RuntimeError(f"{queue.name} ran two jobs at once on one slot")
    return {"handover_gap": median_of(gaps)}


def drain(queue: Adapter, samples: int) -> Figures:
    """Working off empty jobs that are already queued, on two slots. If cut off, at the pace so far."""
    with fresh(queue, slots=2) as jobs:
        jobs.hold(slots=2)
        for key in range(samples):
            jobs.submit(key)
        opened = jobs.release(slots=2)
        ends = [jobs.last(key) for key in jobs.ended(range(samples))]
    return {"drain": Figure((max(ends) - opened) * samples / len(ends), len(ends), len(ends) < samples)}


def client_submit(queue: Deque, samples: int) -> Figures:
    """One `Client.submit`, while the only slot is taken."""
    with fresh(queue) as jobs, chdir(queue.folder):
        jobs.hold()
        calls = [partial(queue.client.submit, jobs.argv(key), gpus=1) for key in range(samples)]
        return {"client_submit": median_of([_timed(call) for call in calls])}


def _peak_memory(process: psutil.Process, samples: int, every_s: float) -> Figure:
    sizes = []
    for _ in range(samples):
        time.sleep(every_s)
        sizes.append(process.memory_info().rss)
    return Figure(max(sizes), samples)


def memory(queue: Deque, samples: int) -> Figures:
    """Resident memory of a keeper and the forker, while a job runs."""
    with fresh(queue) as jobs:
        jobs.hold()
        keeper = psutil.Process(jobs.holder_pid()).parent()
        if not keeper or keeper.name() != "deque-keeper" or not (forker := keeper.parent()):
            raise RuntimeError(f"the job's parent is {keeper}, not a keeper")
        return {
            "keeper_memory": _peak_memory(keeper, samples, 0.1),
            "forker_memory": _peak_memory(forker, samples, 0.1),
        }


def idle(queue: Deque, samples: int) -> Figures:
    """The controller after one job, once a second. Its chores come round every 30 s."""
    with fresh(queue) as jobs:
        jobs.submit(0)
        queue.wait_until_empty(timeout_s=60)
        time.sleep(START_UP_CHECKS_S)
        controller = queue.controller
        assert controller
        began_at, used_s = time.monotonic(), sum(controller.cpu_times()[:4])
        peak = _peak_memory(controller, samples, 1)
        cores = (sum(controller.cpu_times()[:4]) - used_s) / (time.monotonic() - began_at)
    return {"controller_memory": peak, "controller_cpu": Figure(cores, samples)}


def extension_load(queue: Deque, samples: int) -> Figures:
    """What importing and loading our extension adds to the start of a Jupyter server."""
    with fresh(queue):
        times = [float(queue.run(sys.executable, "-P", extension.__file__)) for _ in range(samples)]
    return {"extension_load": median_of(times)}


@dataclass(frozen=True)
class Measure:
    take: Callable[[Any, int], Figures]
    samples: int
    quick_samples: int
    deque_only: bool = False


MEASURES = {
    measure.take.__name__: measure
    for measure in (
        Measure(handover_gap, 50, 8),
        Measure(drain, 200, 20),
        Measure(start_latency, 15, 5),
        Measure(submit_latency, 50, 15),
        Measure(client_submit, 100, 20, deque_only=True),
        Measure(memory, 10, 3, deque_only=True),
        Measure(idle, 30, 3, deque_only=True),
        Measure(extension_load, 5, 1, deque_only=True),
        Measure(kernels, 7, 3, deque_only=True),
        Measure(cells, 9, 3, deque_only=True),
    )
}
