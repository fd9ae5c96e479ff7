"""Time Deque beside other job queues. Exits with 1 if a target is missed."""

import argparse
import os
import platform
import sys

from benchmarks import report
from benchmarks.deque import Deque, installation
from benchmarks.measures import MEASURES
from benchmarks.peers import DEFAULT_PEERS, PEERS
from benchmarks.targets import TARGETS, Results


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "peers",
        nargs="*",
        metavar="PEER",
        default=DEFAULT_PEERS,
        help=f"{', '.join(PEERS)} or none (default: {' '.join(DEFAULT_PEERS)}); a missing one is installed",
    )
    parser.add_argument(
        "--only",
        type=lambda text: text.split(","),
        default=list(MEASURES),
        metavar="A,B",
        help=f"only these of: {', '.join(MEASURES)}",
    )
    parser.add_argument("--quick", action="store_true", help="take fewer samples")
    arguments = parser.parse_args(words)
    for kind, names, known in (
        ("peer", arguments.peers, [*PEERS, "none"]),
        ("measure", arguments.only, MEASURES),
    ):
        if unknown := [name for name in names if name not in known]:
            parser.error(f'there is no {kind} "{unknown[0]}". Choose from: {", ".join(known)}')
    return arguments


def main(words: list[str] | None = None) -> int:
    arguments = parse(words)
    queues = [Deque(), *(peer() for name, peer in PEERS.items() if name in arguments.peers)]
    results: Results = {queue.name: {} for queue in queues}
    print(f"{installation()}, Python {platform.python_version()}, {len(os.sched_getaffinity(0))} cores")
    loads = []
    for name in arguments.only:
        measure = MEASURES[name]
        samples = measure.quick_samples if arguments.quick else measure.samples
        for queue in queues[:1] if measure.deque_only else queues:  # in turns, so that they meet similar load
            results[queue.name] |= measure.take(queue, samples)
            loads.append(os.getloadavg()[0])
            print(f"{name} of {queue.name}: {samples} samples, load {loads[-1]:.1f}", file=sys.stderr)
    print(f"Load average {min(loads):.1f} to {max(loads):.1f}")
    print(f"\n{report.table(results)}\n\n{report.verdicts(results)}")
    return int(any(target.missed(results) for target in TARGETS))


if __name__ == "__main__":
    sys.exit(main())
