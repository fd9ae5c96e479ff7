"""`deque usage`."""

import argparse
from operator import itemgetter

from jupyter_deque.cli.output import Columns, Json, print_csv, print_json, print_table
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection, query
from jupyter_deque.model.units import rough_duration

GROUPS = ("user", "queue", "template")
FIGURES = ("jobs", "gpu_hours", "gpu_hours_used", "gpu_hours_measured", "mean_wait_s", "longest_wait_s", "cost")


def _used(row: Json) -> str:
    if row["gpu_hours_used"] is None:
        return "unknown" if row["gpu_hours"] else "-"
    share = f" ({row['gpu_hours_used'] / row['gpu_hours_measured']:.0%})" if row["gpu_hours_measured"] else ""
    return f"{row['gpu_hours_used']:.2f}{share}"


_FIGURE_COLUMNS: Columns = {
    "JOBS": itemgetter("jobs"),
    "GPU-HOURS": lambda row: f"{row['gpu_hours']:.2f}",
    "REALLY USED": _used,
    "MEAN WAIT": lambda row: rough_duration(row["mean_wait_s"]),
    "LONGEST WAIT": lambda row: rough_duration(row["longest_wait_s"]),
}


def usage_command(parser: Parser) -> Run:
    parser.add_argument("--since", metavar="DURATION", help="how far back, like 30d (default: from the beginning)")
    parser.add_argument("--by", default=",".join(GROUPS), metavar="A[,B]", help="default: %(default)s")
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_json()
    parser.examples("deque usage --since 7d --by user", "deque usage --csv > usage.csv")

    def run(args: argparse.Namespace) -> None:
        rows = Connection().request("GET", f"usage{query(since=args.since, by=args.by.lower())}")
        groups = [name for name in GROUPS if name in args.by.lower()]
        if args.csv:
            print_csv([*groups, *FIGURES], rows)
        elif args.json:
            print_json(rows)
        else:
            columns: Columns = {name.upper(): itemgetter(name) for name in groups}
            costs: Columns = {"COST": lambda row: f"{row['cost']:.2f}"} if any(row["cost"] for row in rows) else {}
            print_table(rows, columns | _FIGURE_COLUMNS | costs, "No job has run in that time.")

    return run
