"""`deque storage`, and `deque delete --older-than`."""

import argparse

from jupyter_deque.cli import output
from jupyter_deque.cli.output import Columns, note, note_warnings, seconds_between
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client.connection import Connection, query
from jupyter_deque.model.text import count, listing
from jupyter_deque.model.units import rough_duration, rough_size

_WHAT = {
    "code": "snapshots, data sets and cells",
    "datasets": "cached data sets",
    "environments": "built environments",
    "database": "the database",
}
_ITEM_COLUMNS: Columns = {
    "SIZE": lambda item: rough_size(item["size_bytes"]),
    "JOB": lambda item: item["job"],
    "USER": lambda item: item["user"],
    "STATE": lambda item: item["state"],
    "ENDED": lambda item: item["ended_at"] and f"{rough_duration(seconds_between(item['ended_at'], None))} ago",
    "WHAT": lambda item: item["name"] or _WHAT[item["kind"]],
}
_USER_COLUMNS: Columns = {
    "SIZE": lambda row: rough_size(row["size_bytes"]),
    "USER": lambda row: row["user"],
    "NEW JOBS": lambda row: "refused" if row["turned_away"] else "accepted",
}


def storage_command(parser: Parser) -> Run:
    parser.add_argument("--user", help="only this user's (default: your own, or for an admin all)")
    parser.add_argument("--by-user", action="store_true", help="each user's total")
    parser.add_argument("--limit", type=int, metavar="N", help="the largest N (default: 50)")
    parser.add_json()
    parser.examples("deque storage", "deque storage --by-user")

    def run(args: argparse.Namespace) -> None:
        storage = Connection().open("GET", f"storage{query(user=args.user, limit=args.limit)}", timeout_s=None).json()
        rows, columns = (storage["users"], _USER_COLUMNS) if args.by_user else (storage["items"], _ITEM_COLUMNS)
        if args.json:
            output.print_json(rows)
        else:
            output.print_table(rows, columns, "Nothing is stored.")
            free, disk, reserve = (rough_size(storage[f"{name}_bytes"]) for name in ("free", "disk", "reserve"))
            note(f"{free} of {disk} is free. The reserve is {reserve}.")
        note_warnings(storage["warnings"])

    return run


def delete_older(args: argparse.Namespace) -> None:
    body = {name: getattr(args, name) for name in ("older_than", "user", "all_users", "dry_run")}
    deletion = Connection().open("POST", "deletions", body, timeout_s=None).json()  # there may be a great many
    for reason in deletion["kept"][:10]:
        note(f"Kept: {reason}")
    if args.json:
        output.print_json(deletion)
    elif deletion["jobs"]:
        jobs = f"{count(len(deletion['jobs']), 'job')} ({listing(map(str, deletion['jobs']), 20)})"
        print(f"{'Would delete' if args.dry_run else 'Deleted'} {jobs}, with {rough_size(deletion['size_bytes'])}.")
    else:
        print(f"No job to delete ended more than {args.older_than} ago.")
