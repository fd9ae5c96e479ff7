"""`deque report` and `deque history`."""

import argparse
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from jupyter_deque.cli.output import Columns, Json, note, print_csv, print_table
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.options import pairs
from jupyter_deque.model.errors import Invalid
from jupyter_deque.payload.reporting import report

MAX_TABLE_ROWS = 1000


def _number(text: str) -> float:
    with suppress(ValueError):
        return int(text)
    try:
        return float(text)
    except ValueError:
        raise Invalid("A metric is a number. Write it like accuracy=0.93.") from None


def report_command(parser: Parser) -> Run:
    parser.add_argument("metrics", nargs="+", metavar="NAME=NUMBER")
    parser.examples("deque report step=4 accuracy=0.93")
    return lambda args: report(**{name: _number(text) for name, text in pairs(args.metrics).items()})


def _names(rows: Iterable[Json]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _cell(name: str, row: Json) -> object:
    return f"{row[name]:.6g}" if isinstance(row.get(name), float) else row.get(name)


def history_command(parser: Parser) -> Run:
    parser.add_job_ids()
    parser.add_argument("--attempt", type=int, metavar="N", help="only this attempt's (default: all, in order)")
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_json()
    parser.examples("deque history 7", "deque history 7 --csv > loss.csv")

    def run(args: argparse.Namespace) -> None:
        rows = following.get_history(Connection(), args.id, args.attempt)
        if args.csv:
            print_csv(_names(rows), rows)
        elif args.json:
            print(json.dumps(rows))
        else:
            if len(rows) > MAX_TABLE_ROWS:
                note(f"These are the last {MAX_TABLE_ROWS} of {len(rows)} reports. Get all with --csv or --json.")
            rows = rows[-MAX_TABLE_ROWS:]
            columns: Columns = {name: partial(_cell, name) for name in _names(rows)}
            empty = f"Job {args.id} has reported nothing. It would call: jupyter_deque.report(step=1, loss=0.31)"
            print_table(rows if columns else [], columns, empty)

    return run
