"""`deque share`."""

import argparse

from jupyter_deque.cli import output
from jupyter_deque.cli.output import Columns, Json, note, note_warnings
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client import sharing
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import printable

COLUMNS: Columns = {
    "ID": lambda share: share["id"],
    "NAME": lambda share: share["name"],
    "USER": lambda share: share["user"],
    "SHARED WITH": lambda share: ", ".join(share["readers"]),
}


def _describe(share: Json) -> None:
    readers = [*share["readers"], *(f"{name} (through its sweep or flow)" for name in share["set_readers"])]
    what = {"s": "Sweep", "f": "Flow"}.get(share["id"][0], "Job") + f" {share['id']}"
    print(printable(f"{what} is shared with {', '.join(readers) or 'nobody'}."))
    if readers:
        note("Readers get its source code, command, log, metrics and outputs, but not its variables.")
    note_warnings(share["warnings"])


def share_command(parser: Parser) -> Run:
    parser.explain("They can read its log, metrics, record, code and outputs, but no variables, and can't enter it.")
    parser.complete(parser.add_argument("id", metavar="ID", nargs="?", help="a job, a sweep or a flow"), "jobs")
    parser.add_argument("readers", metavar="USER|@GROUP", nargs="*", default=[], help="with none, show who can read it")
    parser.add_argument("--revoke", nargs="*", metavar="USER|@GROUP", help="take it back from these, or from everyone")
    parser.add_json()
    parser.examples(
        "deque share 7 ada @vision",
        "deque share 7 --revoke ada",
        "deque share     what you have shared, and what is shared with you",
    )

    def run(args: argparse.Namespace) -> None:
        connection = Connection()
        if args.revoke is not None and (not args.id or (args.revoke and args.readers)):
            raise Invalid("Name the job first, and then whom to take it back from: deque share 7 --revoke ada")
        if not args.id:
            shares = sharing.list_shares(connection)
            empty = "Nothing is shared, by you or with you. Share a job with: deque share ID USER"
            return output.print_json(shares) if args.json else output.print_table(shares, COLUMNS, empty)
        if args.revoke is None:
            share = sharing.share(connection, args.id, args.readers)
        else:
            share = sharing.revoke(connection, args.id, args.revoke or args.readers)
        return output.print_json(share) if args.json else _describe(share)

    return run
