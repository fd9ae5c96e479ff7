"""Trivial calls through Deque's executor, a process pool and submitit's local executor, in turns."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent import futures

import submitit

from jupyter_deque import Executor
from tests.support import Deque

CALLS = 2000
CALLS_OF_SUBMITIT = 20
"""It starts new Pythons for each."""
WORKERS = 2
ROUNDS = 5


def square(number: int) -> int:
    return number * number


def by_map(pool: futures.Executor) -> list[int]:
    return list(pool.map(square, range(CALLS)))


def by_submit(pool: futures.Executor) -> list[int]:
    return [future.result() for future in [pool.submit(square, number) for number in range(CALLS)]]


def timed(make: Callable[[], futures.Executor]) -> list[float]:
    """From nothing to the last result, and then each way again with the same workers."""
    times, began = [], time.perf_counter()
    with make() as pool:
        for way in (by_map, by_map, by_submit):
            assert way(pool) == [number * number for number in range(CALLS)]
            times.append(time.perf_counter() - began)
            began = time.perf_counter()
    return times


def timed_submitit(folder: str) -> float:
    began, executor = time.perf_counter(), submitit.LocalExecutor(folder)
    for start in range(0, CALLS_OF_SUBMITIT, WORKERS):
        jobs = executor.map_array(square, numbers := range(start, start + WORKERS))
        assert [job.result() for job in jobs] == [number * number for number in numbers]
    return time.perf_counter() - began


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        deque = Deque(scratch).serve("--gpu-ids", "0,1", "--cpus", "8")
        os.environ["DEQUE_HOME"] = str(deque.home)
        os.environ.pop("DEQUE_URL", None)
        os.chdir(deque.work)
        try:
            makers = lambda: futures.ProcessPoolExecutor(WORKERS), lambda: Executor(WORKERS, gpus=1)
            rounds = [[timed(make) for make in makers] for _ in range(ROUNDS)]
            for index, way in enumerate(["map, with the start", "map, warm", "submit, warm"]):
                pool, ours = (statistics.median(one[which][index] for one in rounds) for which in (0, 1))
                print(f"{CALLS} calls by {way}: Deque {ours:.2f} s, process pool {pool:.2f} s, {ours / pool:.1f}x")
            print(f"{CALLS_OF_SUBMITIT} calls by submitit: {timed_submitit(f'{scratch}/submitit'):.1f} s")
        finally:
            deque.close()


if __name__ == "__main__":
    main()
