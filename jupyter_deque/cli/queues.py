"""`deque queue`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from jupyter_deque.cli.cluster import listing
from jupyter_deque.cli.output import Json

if TYPE_CHECKING:
    from jupyter_deque.cli.parser import Parser, Run


def queue_command(parser: Parser) -> Run:
    parser.examples("deque queue list")
    columns: dict[str, Callable[[Json], object]] = {
        "NAME": lambda queue: queue["name"],
        "RUNNING": lambda queue: queue["running"],
        "WAITING": lambda queue: queue["waiting"],
        "TITLE": lambda queue: queue["title"],
    }
    return parser.add_actions({"list": ("list the queues", lambda p: listing(p, "queues", columns, "No queues."))})
