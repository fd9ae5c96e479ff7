"""A fork storm that is hard to end: each process ignores SIGTERM, leaves its session, forks twice and exits.

It is bounded by a limit on its account's processes, and by a deadline of its own.
"""

import os
import resource
import signal
import time

MOST_PROCESSES = 50
LONGEST_S = 30


def storm():
    resource.setrlimit(resource.RLIMIT_NPROC, (MOST_PROCESSES, MOST_PROCESSES))
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    give_up_at, children = time.monotonic() + LONGEST_S, 0
    while children < 2 and time.monotonic() < give_up_at:
        try:
            if os.fork():
                children += 1
            else:
                children = 0
                os.setsid()
        except BlockingIOError:
            time.sleep(0.1)
            children *= 2  # one that has an heir frees its place


if __name__ == "__main__":
    storm()
