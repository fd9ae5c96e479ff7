"""Another user, who keeps making a trivial request, and notes the longest wait for its answer."""

import multiprocessing
import time
from collections.abc import Callable
from multiprocessing.sharedctypes import Synchronized
from multiprocessing.synchronize import Event

from benchmarks.adapter import wait_for
from jupyter_deque.client.connection import Connection

PAUSE_S = 0.005  # a stall may seem shorter by this much


def _keep_asking(connection: Connection, longest_s: Synchronized, done: Event) -> None:
    while not done.wait(PAUSE_S):
        began_at = time.perf_counter()
        connection.open("GET", "status", timeout_s=None).json()
        longest_s.value = max(longest_s.value, time.perf_counter() - began_at)


def longest_wait_s(connection: Connection, work: Callable[[], object]) -> float:
    """While `work` runs. It asks from a process of its own, since a thread would also wait for this interpreter."""
    connection.open("GET", "status").json()  # the first request also looks the user up
    context = multiprocessing.get_context("fork")
    longest_s, done = context.Value("d"), context.Event()
    process = context.Process(target=_keep_asking, args=(connection, longest_s, done))
    process.start()
    try:
        wait_for(lambda: longest_s.value, "the other user's first answer", 60, every_s=PAUSE_S)
        work()
    finally:
        done.set()
        process.join()
    if process.exitcode:
        raise RuntimeError("the other user's request failed")
    return longest_s.value
