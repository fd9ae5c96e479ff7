"""`deque simulate`."""

import argparse

from jupyter_deque.cli.jobs import duration_of
from jupyter_deque.cli.output import Columns, Json, print_json, print_table
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection, query
from jupyter_deque.formats.files import read_file
from jupyter_deque.formats.paths import absolute
from jupyter_deque.formats.trace import Row, read_trace
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import count, decode
from jupyter_deque.model.units import rough_duration

MAX_TRACE_BYTES = 128 * 2**20
MAX_NODES, MAX_GPUS_PER_NODE = 10_000, 256


def _rows(args: argparse.Namespace) -> list[Row]:
    if bool(args.trace) == args.history:
        raise Invalid("Give a trace's CSV file, or --history for this controller's own jobs.")
    if args.trace:
        return read_trace(decode(read_file(absolute(args.trace), MAX_TRACE_BYTES), args.trace), args.trace)
    if not (past := Connection().request("GET", f"history{query(since=args.since)}")):
        raise Invalid("No job has ended in that time, so there is nothing to replay.")
    return [Row(**job, where="A past job") for job in past]


def _gpus_by_node(args: argparse.Namespace) -> list[int]:
    nodes, gpus = args.nodes, args.gpus_per_node
    if args.history and None in (nodes, gpus):
        own = [len(node["gpus"]) for node in Connection().request("GET", "nodes")] or [0]
        if nodes is None and gpus is None:
            return own
        nodes, gpus = len(own) if nodes is None else nodes, max(own) if gpus is None else gpus
    if not (1 <= (nodes or 0) <= MAX_NODES and 1 <= (gpus or 0) <= MAX_GPUS_PER_NODE):
        raise Invalid(f"Give --nodes, from 1 to {MAX_NODES}, and --gpus-per-node, from 1 to {MAX_GPUS_PER_NODE}.")
    return [int(gpus)] * int(nodes)


def _print_summary(summary: Json, gpus_by_node: list[int]) -> None:
    hardware = f"{count(len(gpus_by_node), 'node')} with {count(sum(gpus_by_node), 'GPU')} in all"
    print(f"{count(summary['jobs'], 'job')} on {hardware}; {summary['timed_out']} timed out.")
    busy, lost = summary["busy_fraction"], summary["lost_fraction"]
    print(f"The GPUs are {busy:.0%} busy, and stops lose {lost:.2%} of the work.")
    print(f"The mean delay is {rough_duration(summary['mean_delay_s'])}.\n")
    columns: Columns = {
        "GPUS": lambda size: size["gpus"],
        "JOBS": lambda size: size["jobs"],
        "MEAN DELAY": lambda size: rough_duration(size["mean_delay_s"]),
        "WORST DELAY": lambda size: rough_duration(size["worst_delay_s"]),
    }
    print_table(summary["by_size"], columns)


def simulate_command(parser: Parser) -> Run:
    parser.add_argument("trace", nargs="?", metavar="TRACE.csv", help="columns submit_s, gpus, run_s, and perhaps user")
    parser.add_argument("--history", action="store_true", help="replay this controller's ended jobs instead")
    parser.add_argument("--since", metavar="DURATION", help="with --history, how far back")
    parser.add_argument("--nodes", type=int, metavar="N", help="with --history, by default as now")
    parser.add_argument(
        "--gpus-per-node", type=int, metavar="N", help="with --history, by default the most that a node has now"
    )
    parser.add_argument("--preemptible", action="store_true", help="every job may take a loan")
    parser.add_argument("--policy", default="fifo", metavar="fifo|fair", help="the queue's (default: fifo)")
    parser.add_argument("--max-gpus-per-user", type=int, metavar="N", help="held at once")
    parser.add_argument("--time", default="24h", metavar="DURATION", help="every job's limit (default: 24h)")
    parser.add_argument("--reserve-after", default="30m", metavar="DURATION", help="default: 30m")
    parser.add_json()
    parser.examples(
        "deque simulate trace.csv --nodes 2 --gpus-per-node 8", "deque simulate --history --nodes 3 --policy fair"
    )

    def run(args: argparse.Namespace) -> None:
        from jupyter_deque.model.queue import Queue
        from jupyter_deque.scheduler.simulate import simulate

        rows, gpus_by_node = _rows(args), _gpus_by_node(args)
        rules = {name: getattr(args, name) for name in ("preemptible", "policy", "max_gpus_per_user")}
        result = simulate(
            rows,
            gpus_by_node,
            Queue.parse({"name": "default"} | rules),
            time_limit_s=duration_of(args.time, "--time"),
            reserve_after_s=duration_of(args.reserve_after, "--reserve-after"),
        )
        if args.json:
            print_json(result)
        else:
            _print_summary(result["summary"], gpus_by_node)

    return run
