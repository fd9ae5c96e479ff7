"""`deque environment`."""

import argparse

from jupyter_deque.cli.named import add_name, audience, deleting, saved, showing
from jupyter_deque.cli.output import Columns, Json, tabulating
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.client import catalog
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.text import printable


def _list(parser: Parser) -> Run:
    columns: Columns = {
        "NAME": lambda environment: environment["name"],
        "KIND": lambda environment: environment["kind"],
        "OWNER": lambda environment: environment["owner"],
        "FOR": audience,
    }
    return tabulating(parser, "environments", columns, "None yet. Define one with: deque environment set NAME FILE")


def _print_text(environment: Json) -> None:
    print(printable(environment["text"]), end="")


def _set(parser: Parser) -> Run:
    add_name(parser, "environments")
    parser.add_argument("file", metavar="FILE", nargs="?", help="a conda YAML, or a pip requirements file")
    parser.add_people()
    parser.add_json()

    def run(args: argparse.Namespace) -> None:
        people = {"users": args.users, "groups": args.groups}
        saved("Environment", catalog.set_environment(Connection(), args.name, args.file, **people), args.json)

    return run


def environment_command(parser: Parser) -> Run:
    parser.examples("deque environment set vision environment.yml", "deque submit --environment vision train.py")
    return parser.add_actions(
        list=("list the environments that you may use", _list),
        show=("print an environment's definition", lambda p: showing(p, "environments", _print_text)),
        set=("define or share an environment", _set),
        delete=("delete an environment", lambda p: deleting(p, "Environment", "environments")),
    )
