"""Commands that show the hardware."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from jupyter_deque.cli.output import Json, moment, print_table, size
from jupyter_deque.client.connection import Connection

if TYPE_CHECKING:
    from jupyter_deque.cli.parser import Parser, Run

_STATES = {"outside": "used from outside", "lost": "not answering"}


def listing(parser: Parser, route: str, columns: Mapping[str, Callable[[Json], object]], empty: str) -> Run:
    parser.add_json()
    return lambda args: print_table(Connection().request("GET", route), columns, as_json=args.json, empty=empty)


def _figure(gpu: Json, text: str) -> str | None:
    return None if gpu["pretend"] else text


def gpus_command(parser: Parser) -> Run:
    parser.examples("deque gpus", "watch deque gpus")
    columns: dict[str, Callable[[Json], object]] = {
        "NODE": lambda gpu: gpu["node"],
        "GPU": lambda gpu: gpu["index"],
        "MODEL": lambda gpu: "pretend" if gpu["pretend"] else gpu["model"] or "unknown",
        "MEMORY": lambda gpu: _figure(gpu, f"{size(gpu['memory_used_bytes'])} / {size(gpu['memory_bytes'])}"),
        "BUSY": lambda gpu: _figure(gpu, "unknown" if (busy := gpu["utilization_percent"]) is None else f"{busy}%"),
        "STATE": lambda gpu: _STATES.get(gpu["state"], gpu["state"]),
        "JOB": lambda gpu: gpu["job"],
        "USER": lambda gpu: gpu["user"],
        "UNTIL": lambda gpu: moment(gpu["until"]),
    }
    return listing(parser, "gpus", columns, "No node has a GPU. `deque doctor` may say why.")


def node_command(parser: Parser) -> Run:
    parser.examples("deque node list")
    columns: dict[str, Callable[[Json], object]] = {
        "NAME": lambda node: node["name"],
        "POOL": lambda node: node["pool"],
        "STATE": lambda node: node["state"],
        "GPUS": lambda node: len(node["gpus"]),
        "CPUS": lambda node: f"{node['cpus']:g}",
        "MEMORY": lambda node: size(node["memory_bytes"]),
    }
    return parser.add_actions({"list": ("list the nodes", lambda p: listing(p, "nodes", columns, "No nodes."))})
