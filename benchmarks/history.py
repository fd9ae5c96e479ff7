"""What a million reported points cost the job, their reader, and everyone else."""

import sys
import tempfile
import time
from contextlib import closing

from benchmarks.bystander import longest_wait_s
from tests.support import Deque

CALLS = 1_000_000
LONGEST_WAIT_S = 0.3
SCRIPT = f"""
import random, time
from jupyter_deque import report
began_at = time.process_time()
for step in range({CALLS}):
    report(step=step, loss=random.random())
print((time.process_time() - began_at) / {CALLS})
"""


def main() -> int:
    waits_s = []
    with tempfile.TemporaryDirectory() as folder, closing(Deque(folder)) as deque:
        deque.serve().write("train.py", SCRIPT)
        steps = {
            "a job with --metric reports them": lambda: deque("run", "--metric", "loss", "train.py"),
            "its curves, the first time": lambda: deque.api("GET", "jobs/1/curves"),
            "its curves again": lambda: deque.api("GET", "jobs/1/curves"),
            "job.history()": lambda: deque.api("GET", "jobs/1/history"),
            "deque history --csv": lambda: deque("history", 1, "--csv"),
        }
        for name, work in steps.items():
            took_s = []

            def timed(work=work, took_s=took_s) -> None:
                began_at = time.perf_counter()
                work()
                took_s.append(time.perf_counter() - began_at)

            waits_s.append(wait_s := longest_wait_s(deque.connection, timed))
            print(f"{name:<35} {took_s[0]:7.3f} s, others' longest wait {1000 * wait_s:4.0f} ms")
        assert deque.api("GET", "jobs/1/curves")["calls"] == CALLS
        print(f"A call takes {1e6 * float(deque.log(1).split()[-1]):.0f} microseconds of the job's CPU time.")
    is_met = max(waits_s) <= LONGEST_WAIT_S
    print(f"Nobody may wait over {LONGEST_WAIT_S} s: {'met' if is_met else 'MISSED'}.")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
