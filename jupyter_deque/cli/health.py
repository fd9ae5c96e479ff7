"""How `node show` and `pool show` print health."""

import argparse
from collections.abc import Callable
from itertools import groupby

from jupyter_deque.cli.named import add_name
from jupyter_deque.cli.output import Json, answering, moment, print_fields
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection, segment


def print_health(entry: Json) -> None:
    added = entry["added_by"] and ", ".join(filter(None, [f"by {entry['added_by']}", moment(entry["added_at"])]))
    print_fields([("Added", added), ("Status", entry["status"]), ("Checked", moment(entry["checked_at"]))])
    findings = entry["checks"][0]["findings"] if entry["checks"] else []
    for finding in findings:
        print_fields([("", f"{finding['level']:<8} {finding['check']}: {finding['message']}")])
    for name, key in (("CPU use", "cpu_percent"), ("Memory use", "memory_percent"), ("GPU use", "gpu_percent")):
        if figures := [sample[key] for sample in entry["samples"] if sample[key] is not None]:
            print_fields([(name, f"{figures[-1]:.0f}% now, {sum(figures) / len(figures):.0f}% of late")])
    spells = [list(checks)[-1] for _, checks in groupby(entry["checks"], key=lambda check: check["status"])]
    print_fields([("History", "\n".join(f"{check['status']} from {moment(check['time'])}" for check in spells[:10]))])


def show_with_health(parser: Parser, route: str, describe: Callable[[Json], None]) -> Run:
    """The `show` command of nodes and of pools."""
    add_name(parser, route)
    parser.add_argument("--check", action="store_true", help="check it now")

    def ask(args: argparse.Namespace) -> Json:
        connection, path = Connection(), f"{route}/{segment(args.name)}"
        entry = connection.request("POST", f"{path}/check") if args.check else connection.request("GET", path)
        return dict(entry | connection.request("GET", f"{path}/health"))

    return answering(parser, ask, describe)
