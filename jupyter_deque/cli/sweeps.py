"""`deque sweep`."""

from functools import partial

from jupyter_deque.cli.output import Columns, Json, answering, note, print_table, tabulating
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.text import states_in_words


def _list(parser: Parser) -> Run:
    columns: Columns = {
        "ID": lambda sweep: f"s{sweep['id']}",
        "NAME": lambda sweep: sweep["name"],
        "USER": lambda sweep: sweep["user"],
        "JOBS": lambda sweep: states_in_words(sweep["states"]),
    }
    return tabulating(parser, "sweeps", columns, "No sweeps. Start one with: deque submit --sweep NAME=A,B FILE")


def _cell(part: str, name: str, job: Json) -> object:
    value = job[part].get(name)
    return f"{value:.6g}" if part == "metrics" and value is not None else value


def _order(sweep: Json) -> str:
    if sweep["metric"]:
        return f" Ranked by {sweep['metric']}, {'lowest' if sweep['goal'] == 'min' else 'highest'} first."
    return " Not ranked: choose a metric with --by." if any(job["metrics"] for job in sweep["jobs"]) else ""


def _describe(sweep: Json) -> None:
    note(f"Sweep s{sweep['id']}, {sweep['name']}: {states_in_words(sweep['states'])}.{_order(sweep)}")
    columns: Columns = {"ID": lambda job: job["id"], "STATE": lambda job: job["state"]}
    for part in ("point", "metrics"):
        for name in dict.fromkeys(name for job in sweep["jobs"] for name in job[part]):
            columns[f"{name} (reported)" if name in columns else name] = partial(_cell, part, name)
    print_table(sweep["jobs"], columns)


def _show(parser: Parser) -> Run:
    parser.add_argument("id", metavar="ID", help="such as s7, for the sweep whose first job is 7")
    parser.add_argument("--by", metavar="METRIC", help="default: a loss or a score, on validation data if any")
    parser.add_argument("--goal", choices=["min", "max"], help="default: min for names like loss, and else max")
    return answering(parser, lambda args: following.get_sweep(Connection(), args.id, args.by, args.goal), _describe)


def sweep_command(parser: Parser) -> Run:
    parser.explain("wait, cancel, hold, release, move and delete take a sweep's id too.")
    parser.examples("deque sweep show s7 --by accuracy", "deque wait s7", "deque cancel s7")
    return parser.add_actions(list=("list the sweeps", _list), show=("rank a sweep's jobs", _show))
