"""`deque template`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from jupyter_deque.cli.cluster import listing
from jupyter_deque.cli.output import Json, print_json
from jupyter_deque.client.connection import Connection, segment
from jupyter_deque.model.text import printable

if TYPE_CHECKING:
    from jupyter_deque.cli.parser import Parser, Run


def _list(parser: Parser) -> Run:
    columns: dict[str, Callable[[Json], object]] = {
        "NAME": lambda template: template["name"],
        "FREE NOW": lambda template: template["free"],
        "DESCRIPTION": lambda template: template["spec"].get("description"),
    }
    return listing(parser, "templates", columns, "No templates.")


def _show(parser: Parser) -> Run:
    parser.complete(parser.add_argument("name", metavar="NAME"), "templates")
    parser.add_json()

    def run(args: argparse.Namespace) -> None:
        import yaml

        template = Connection().request("GET", f"templates/{segment(args.name)}")
        if args.json:
            print_json(template)
        else:
            print(printable(yaml.safe_dump(template["spec"], sort_keys=False, allow_unicode=True)), end="")

    return run


def template_command(parser: Parser) -> Run:
    parser.examples("deque template list", "deque template show gpu-1")
    return parser.add_actions({"list": ("list the templates", _list), "show": ("show a template", _show)})
