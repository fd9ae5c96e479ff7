"""Tables, fields and JSON on stdout. Users' text never steers the terminal."""

import argparse
import json
import sys
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.text import printable
from jupyter_deque.model.units import rough_duration, rough_size

Json = dict[str, Any]
T = TypeVar("T")
Columns = dict[str, Callable[[Json], object]]
"""How each cell of a row is read from an item, by its heading."""
MAX_CELL_CHARS = 40
table_printer: ContextVar[Callable[[list[list[str]], str], None]] = ContextVar(
    "table", default=lambda _, text: print(text)
)
"""Gets a table's cells and its text. A notebook shows them as HTML."""


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2))


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value


def print_csv(names: Sequence[str], items: Iterable[Json]) -> None:
    """What an item lacks is left empty."""
    import csv

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_inert, names))
    writer.writerows([_inert(item.get(name)) for name in names] for item in items)


def note(sentence: str) -> None:
    print(printable(sentence), file=sys.stderr)


def note_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _cell(value: object, *, last: bool) -> str:
    text = "-" if value is None else printable(str(value)).replace("\n", " ")
    return text if last or len(text) <= MAX_CELL_CHARS else text[: MAX_CELL_CHARS - 3] + "..."


def print_table(items: Sequence[Json], columns: Columns, empty: str = "") -> None:
    if not items:
        note(empty)
        return
    rows = [[printable(name) for name in columns]]
    for item in items:
        rows.append([_cell(read(item), last=n == len(columns)) for n, read in enumerate(columns.values(), 1)])
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip() for row in rows)
    table_printer.get()(rows, "\n".join(lines))


def answering(parser: Parser, ask: Callable[[argparse.Namespace], T], describe: Callable[[T], None]) -> Run:
    """A command with one answer, which it prints as JSON or describes for a person."""
    parser.add_json()
    return lambda args: print_json(ask(args)) if args.json else describe(ask(args))


def tabulating(parser: Parser, route: str, columns: Columns, empty: str) -> Run:
    """A command that prints what this route lists."""
    describe = partial(print_table, columns=columns, empty=empty)
    return answering(parser, lambda _: Connection().request("GET", route), describe)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Those without a value are left out."""
    for name, value in fields:
        if value not in (None, ""):
            print(f"  {name:<13}" + printable(str(value)).replace("\n", "\n" + " " * 15))


def seconds_between(start: str | None, end: str | None) -> float:
    """A missing time is now."""
    first, last = (datetime.fromisoformat(t) if t else datetime.now().astimezone() for t in (start, end))
    return (last - first).total_seconds()


def moment(time: str | None) -> str | None:
    if not time:
        return None
    ago_s = seconds_between(time, None)
    relative = f"{rough_duration(ago_s)} ago" if ago_s >= 0 else f"in {rough_duration(-ago_s)}"
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S} ({relative})"


def size(size_bytes: int | None) -> str:
    return "unknown" if size_bytes is None else rough_size(size_bytes)


def mount_in_words(mount: Json) -> str:
    source = mount["host_path"] or f"claim:{mount['claim']}/{mount['sub_path'] or ''}".rstrip("/")
    return f"{source}:{mount['container_path']}{':ro' if mount['read_only'] else ''}"


def note_if_first_of_array(words: list[str], job: Json) -> None:
    """To Slurm its id means the whole array."""
    if words == [str(job["sweep"])] and "SLURM_ARRAY_TASK_ID" in job["spec"]["parameters"]:
        note(f"Job {job['id']} is only the first of its array. For all of that, write s{job['id']}.")
