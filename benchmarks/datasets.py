"""What a data set costs as its files grow tenfold: to set it, to set it again, and to start jobs on an agent."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise

from tests.support import Deque
from tests.support.team import team

FILE_BYTES = 1024
FILES_IN_A_FOLDER = 500


def timed(work: Callable[[], object]) -> float:
    os.sync()  # or one step would pay for the writes of the one before
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(files: int) -> dict[str, float]:
    """With a controller and an agent of its own."""
    with tempfile.TemporaryDirectory() as scratch, team(Deque(scratch), apart=False) as lab:
        deque, data, long_ago = lab.deque, os.path.join(scratch, "data"), (time.time() - 60,) * 2
        lab.agent("one")
        for number in range(files):
            os.makedirs(folder := f"{data}/{number // FILES_IN_A_FOLDER}", exist_ok=True)
            with open(path := f"{folder}/{number}", "wb") as file:
                file.write(os.urandom(FILE_BYTES))
            os.utime(path, long_ago)  # the digest of a file that was just written is not remembered

        def set_it() -> None:
            assert deque.start("dataset", "set", "it", data).wait() == 0

        def job() -> None:
            count = f'test "$(find "$DEQUE_INPUTS/it/" -type f | wc -l)" = {files}'
            assert deque.start("run", "--input", "it", "--", count).wait() == 0

        times = {"set": timed(set_it), "first job": timed(job), "next job": timed(job)}
        times["set, unchanged"] = timed(set_it)
        with open(f"{data}/0/0", "wb") as file:
            file.write(b"changed")
        return times | {"set, one changed": timed(set_it), "its first job": timed(job)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    rounds = [{files: measure(files) for files in args.files} for _ in range(args.rounds)]
    print("| | " + " | ".join(f"{files:,} files" for files in args.files) + " | Growth |")
    is_met = True
    for step in rounds[0][args.files[0]]:
        medians = [statistics.median(one[files][step] for one in rounds) for files in args.files]
        ratios = [later / earlier for earlier, later in pairwise(medians)]
        is_met &= all(ratio <= more / fewer for ratio, (fewer, more) in zip(ratios, pairwise(args.files), strict=True))
        growth = ", ".join(f"{ratio:.1f}x" for ratio in ratios)
        print(f"| {step} | " + " | ".join(f"{median:.2f} s" for median in medians) + f" | {growth} |")
    print(f"Ten times the files in at most ten times the time: {'met' if is_met else 'missed'}")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
