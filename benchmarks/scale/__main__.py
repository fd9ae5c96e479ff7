"""Time a controller that is nearly empty, a tenth full and full. Needs 6 GB of disk. Exits with 1 on a miss."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

import psutil

from benchmarks.deque import installation
from benchmarks.mix import percentile, run_mix
from benchmarks.scale.deployment import Deployment, Size, submission
from benchmarks.scale.followers import following
from jupyter_deque.controller.app import allow_many_files
from tests.support import Deque

SIZES = {
    "empty": Size(nodes=1, waiting=52, ended=0, users=1),  # just enough for a page
    "tenth": Size(nodes=100, waiting=10_000, ended=100_000, users=5),
    "full": Size(nodes=1000, waiting=100_000, ended=1_000_000, users=50),
}
FOLLOWERS = 200
ENDS_PER_SECOND = 1
EVERYDAY = {"GET jobs/ID": 60, "GET status": 15, "GET jobs?limit=50": 15, "POST jobs": 10}
HEAVY = ("jobs", "line", "sweeps", "nodes", "gpus", "usage", "jobs?all=1&search=nothing")
USAGE, SEARCH = "`GET usage`, ms", "`GET jobs?all=1&search=nothing`, ms"
SUBMISSION, PAGE, PASS = "A submission, ms", "A page of 50 jobs, ms", "A scheduling pass, ms"
P99, RESTART, MEMORY = "The API's p99 beside the followers, ms", "A restart, until it answers, s", "Most memory, MB"
Figures = dict[str, float]


def timed(call: Callable[[], object], samples: int) -> float:
    """The median, in ms."""
    times = []
    for _ in range(samples):
        time.sleep(0.05)
        began_at = time.perf_counter()
        call()
        times.append(time.perf_counter() - began_at)
    return median(times) * 1000


def time_calls(deployment: Deployment) -> Figures:
    user, usual = deployment.users[0], submission(1)
    strange = iter([submission(1, work_dir=folder) for folder in ("/usr", "/etc", "/var")])

    def call(method: str, path: str, body: object = None) -> bytes:
        return b"".join(user.open(method, path, body, timeout_s=300).chunks())

    def last_pass_s() -> float:
        time.sleep(0.3)
        return deployment.metric("deque_scheduling_pass_seconds")

    return {
        PAGE: timed(lambda: call("GET", "jobs?limit=50"), 100),
        SUBMISSION: timed(lambda: call("POST", "jobs", usual), 100),
        PASS: median(last_pass_s() for _ in range(20)) * 1000,
        "The first submission from a folder, ms": timed(lambda: call("POST", "jobs", next(strange)), 3),
        **{f"`GET {path}`, ms": timed(lambda path=path: call("GET", path), 3) for path in HEAVY},
    }


def time_beside_followers(deployment: Deployment, seconds: float) -> Figures:
    deque = deployment.deque
    running = [job["id"] for job in deque.api("GET", f"jobs?state=running&limit={FOLLOWERS // 2}")]
    logs = [f"jobs/{running[n % len(running)]}/logs?follow=1" for n in range(FOLLOWERS // 2)]
    next(deque.home.glob("jobs/*/1")).joinpath("log").write_bytes(bytes(2**26))  # more than any socket holds
    process = psutil.Process(deque.pid())
    with following(deque.connection, ["events"] * len(logs) + logs, stalled=["events?after=0", "jobs/1/logs"]) as got:
        time.sleep(2)
        before, _ = got.copy(), process.cpu_percent()
        times = run_mix(deployment.users[0], submission(1), running[0], seconds, EVERYDAY)
        busy = process.cpu_percent()
        assert all(got[index] > before[index] for index in range(len(logs))), "a follower heard no event"
    everything = [one for some in times.values() for one in some]
    return {
        "The API's median beside the followers, ms": median(everything) * 1000,
        P99: percentile(everything, 99) * 1000,
        "The controller's CPU then, % of a core": busy,
    }


def most_memory(deque: Deque) -> float:
    status = Path(f"/proc/{deque.pid()}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measure(size: Size, seconds: float) -> Figures:
    with (
        tempfile.TemporaryDirectory(prefix="deque-") as folder,
        closing(Deque(folder)) as deque,
        closing(Deployment(deque, size)) as deployment,
    ):
        deployment.fill()
        print(f"{time.strftime('%X')} filled {deque.home}, load {os.getloadavg()[0]:.1f}", file=sys.stderr)
        figures: Figures = {"Nodes": size.nodes, "Waiting jobs": deployment.jobs("pending"), "Ended jobs": size.ended}
        figures["Running jobs"] = deployment.jobs("running")
        with deployment.ending(ENDS_PER_SECOND if size.ended else 0):  # the empty one must keep its page
            figures |= time_calls(deployment)
            figures |= time_beside_followers(deployment, seconds)
        memory = most_memory(deque)
        figures[RESTART], figures["A restart, until all nodes are back, s"] = deployment.restart()
        figures[MEMORY] = max(memory, most_memory(deque))
        return figures | {"The database, MB": (deque.home / "deque.sqlite").stat().st_size / 1e6}


def targets(empty: Figures, full: Figures) -> dict[str, bool]:
    return {
        "a submission takes at most 1.5 times as long as when empty": full[SUBMISSION] <= 1.5 * empty[SUBMISSION],
        "a page takes at most twice as long as when empty": full[PAGE] <= 2 * empty[PAGE],
        "a scheduling pass takes under 50 ms": full[PASS] < 50,
        "a usage report takes at most 0.3 s": full[USAGE] <= 300,
        "a search takes at most 0.3 s": full[SEARCH] <= 300,
        "a restart takes under 10 s": full[RESTART] < 10,
        "the controller stays under 600 MB": full[MEMORY] < 600,
        f"beside {FOLLOWERS} followers and two stalled ones, the API's p99 is at most 50 ms": full[P99] <= 50,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--seconds", type=float, default=30, help="beside the followers (default: 30)")
    arguments = parser.parse_args()
    allow_many_files()
    print(f"{installation()}, {len(os.sched_getaffinity(0))} cores")
    columns = {name: measure(SIZES[name], arguments.seconds) for name in arguments.sizes}
    print(f"\n| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in next(iter(columns.values())):
        cells = (f"{f[row]:,.{0 if f[row] >= 20 or isinstance(f[row], int) else 1}f}" for f in columns.values())
        print(f"| {row} | {' | '.join(cells)} |")
    verdicts = targets(columns["empty"], columns["full"]) if {"empty", "full"} <= columns.keys() else {}
    for target, is_met in verdicts.items():
        print(f"{'met' if is_met else 'MISSED':8}{target}")
    return int(not all(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
