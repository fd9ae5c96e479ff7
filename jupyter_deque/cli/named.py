"""What the commands for templates, environments, queues, pools and nodes share."""

import argparse
from collections.abc import Callable

from jupyter_deque.cli.output import Json, answering, note, note_warnings, print_json
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection, segment


def add_name(parser: Parser, route: str) -> None:
    hint = "or OWNER/NAME" if route in ("templates", "environments", "datasets", "services") else None
    parser.complete(parser.add_argument("name", metavar="NAME", help=hint), route)


def audience(entry: Json) -> str:
    return ", ".join([*entry["users"], *(f"group {group}" for group in entry["groups"])]) or "everyone"


def _is_private(entry: Json) -> bool:
    return "users" in entry and "owner" in entry and entry["users"] == [entry["owner"]] and not entry["groups"]


def saved(noun: str, entry: Json, as_json: bool) -> None:
    note_warnings(entry.get("warnings", []))
    if as_json:
        print_json(entry)
    elif _is_private(entry):
        share = f"deque {noun.lower().replace(' ', '')} set {entry['name']} --users NAME…, or --users '' for all"
        note(f"{noun} {entry['name']} is saved, for {entry['owner']} alone. To share it: {share}")
    else:
        note(f"{noun} {entry['name']} is saved.")


def showing(parser: Parser, route: str, describe: Callable[[Json], None]) -> Run:
    add_name(parser, route)
    return answering(parser, lambda args: Connection().request("GET", f"{route}/{segment(args.name)}"), describe)


def deleting(parser: Parser, noun: str, route: str) -> Run:
    add_name(parser, route)

    def run(args: argparse.Namespace) -> None:
        Connection().request("DELETE", f"{route}/{segment(args.name)}")
        note(f"{noun} {args.name} is deleted.")

    return run
