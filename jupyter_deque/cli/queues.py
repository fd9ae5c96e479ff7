"""`deque queue`."""

import argparse

from jupyter_deque.cli.named import add_name, audience, saved
from jupyter_deque.cli.output import Columns, note, tabulating
from jupyter_deque.cli.parser import Parser, Run, given
from jupyter_deque.client.connection import Connection, query, segment


def _list(parser: Parser) -> Run:
    columns: Columns = {
        "NAME": lambda queue: queue["name"],
        "PRIORITY": lambda queue: queue["priority"],
        "PREEMPTIBLE": lambda queue: "yes" if queue["preemptible"] else "no",
        "POLICY": lambda queue: queue["policy"],
        "MAX TIME": lambda queue: queue["max_time"],
        "GPUS/USER": lambda queue: queue["max_gpus_per_user"],
        "RUNNING": lambda queue: queue["running"],
        "SUSPENDED": lambda queue: queue["suspended"],
        "WAITING": lambda queue: queue["waiting"],
        "FOR": audience,
        "TITLE": lambda queue: queue["title"],
    }
    return tabulating(parser, "queues", columns, "No queue is open to you. Ask an admin.")


def _set(parser: Parser) -> Run:
    parser.explain("What isn't given stays as it is. `none` lifts a limit.")
    add_name(parser, "queues")
    add = parser.add_argument
    flags = [
        add("--title", help="a longer name, for people"),
        add("--priority", metavar="N", help="higher goes first; `default` has 0 and `spare` -1"),
        add("--preemptible", action=argparse.BooleanOptionalAction, help="its jobs may be stopped, and may take loans"),
        add("--policy", metavar="fifo|fair", help="first come first served, or fair share"),
        add("--max-time", metavar="DURATION", help="the longest time limit of a batch job"),
        add("--max-interactive-time", metavar="DURATION", help="the same for interactive work"),
        add("--idle-timeout", metavar="DURATION", help="for interactive work: the default, and the longest"),
        add("--max-gpus-per-user", metavar="N", help="held at once, in this queue"),
        *parser.add_people(),
    ]
    parser.add_json()

    def run(args: argparse.Namespace) -> None:
        changes = {
            name: None if name.startswith(("max_", "idle_")) and value.lower() in ("", "none") else value
            for name, value in given(flags, args).items()
        }
        saved("Queue", Connection().request("PUT", f"queues/{segment(args.name)}", changes), args.json)

    return run


def _delete(parser: Parser) -> Run:
    add_name(parser, "queues")
    heir = parser.add_argument("--move-to", metavar="QUEUE", help="the queue that takes over its jobs")
    parser.complete(heir, "queues")

    def run(args: argparse.Namespace) -> None:
        Connection().request("DELETE", f"queues/{segment(args.name)}{query(move_to=args.move_to or None)}")
        note(f"Queue {args.name} is deleted.")

    return run


def queue_command(parser: Parser) -> Run:
    parser.examples(
        "deque queue set deadline --priority 10 --max-time 8h --groups vision",
        "deque queue set default --policy fair --max-gpus-per-user 4",
    )
    return parser.add_actions(
        list=("list the queues that you may use", _list),
        set=("create or change a queue", _set),
        delete=("delete a queue", _delete),
    )
