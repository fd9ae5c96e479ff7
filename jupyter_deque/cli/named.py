"""What the commands for templates, environments, queues and pools share."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from jupyter_deque.cli.output import Json, note, print_json
from jupyter_deque.client.connection import Connection, segment

if TYPE_CHECKING:
    from jupyter_deque.cli.parser import Parser, Run


def add_name(parser: Parser, route: str) -> None:
    parser.complete(parser.add_argument("name", metavar="NAME"), route)


def audience(entry: Json) -> str:
    return ", ".join([*entry["users"], *(f"group {group}" for group in entry["groups"])]) or "everyone"


def saved(noun: str, entry: Json, as_json: bool) -> None:
    for warning in entry.get("warnings", []):
        note(f"warning: {warning}")
    if as_json:
        print_json(entry)
    else:
        note(f"{noun} {entry['name']} is saved.")


def deleting(parser: Parser, noun: str, route: str) -> Run:
    add_name(parser, route)

    def run(args: argparse.Namespace) -> None:
        Connection().request("DELETE", f"{route}/{segment(args.name)}")
        note(f"{noun} {args.name} is deleted.")

    return run
