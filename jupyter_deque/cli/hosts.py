"""The flags that describe a host, for `serve`, `agent`, `setup` and `node`."""

import argparse

from jupyter_deque.cli.output import Json
from jupyter_deque.cli.parser import Parser
from jupyter_deque.client.options import pairs
from jupyter_deque.formats.paths import absolute


def id_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip() and text.lower() != "none"]


def add_node_flags(parser: Parser) -> list[argparse.Action]:
    """Those that an admin can also override later."""
    return [
        parser.add_argument("--gpu-ids", type=id_list, metavar="0,1", help="offer only these GPUs, or `none`"),
        parser.add_argument("--cpus", metavar="N", help="offer this many CPUs"),
        parser.add_argument("--memory", metavar="SIZE", help="offer this much memory"),
        parser.add_argument("--pool", help="the node's pool"),
        parser.add_argument("--provider", help="who provides the node"),
        parser.add_argument("--region", help="where the node is"),
        parser.add_argument(
            "--label", dest="labels", action="append", metavar="KEY=VALUE", help="for jobs that ask for it"
        ),
        parser.add_argument(
            "--taint",
            dest="taints",
            action="append",
            metavar="KEY[=VALUE]",
            help="keep off jobs that don't tolerate it",
        ),
    ]


def add_host_flags(parser: Parser) -> list[argparse.Action]:
    return [
        parser.add_argument("--name", dest="node_name", metavar="NODE", help="the node's name (default: the host's)"),
        *add_node_flags(parser),
        parser.add_argument("--address", metavar="IP", help="where other nodes reach it, for distributed jobs"),
        parser.add_argument("--resource", dest="resources", action="append", metavar="NAME=N", help="or NAME=ID,ID"),
    ]


def add_controller_flags(parser: Parser) -> list[argparse.Action]:
    return [
        parser.add_argument("--listen", metavar="HOST:PORT", help="also serve agents and clients that have a token"),
        parser.add_argument("--public-url", metavar="URL", help="what they dial, where that isn't this host's name"),
        parser.add_argument("--tls-certificate", type=absolute, metavar="FILE", help="a PEM chain for TLS"),
        parser.add_argument("--tls-key", type=absolute, metavar="FILE", help="its key"),
        parser.add_argument("--hub-api-url", metavar="URL", help="admit this JupyterHub's users"),
        parser.add_argument(
            "--admin-user", dest="admin_users", action="append", metavar="NAME", help="make this user an admin"
        ),
        parser.add_argument(
            "--admin-group",
            dest="admin_groups",
            action="append",
            metavar="NAME",
            help="make this group's members admins",
        ),
        parser.add_argument("--shared-account", metavar="NAME", help="run as this the jobs of users without accounts"),
        parser.add_argument(
            "--mount-root", dest="mount_roots", action="append", metavar="DIR", help="users may mount beneath it"
        ),
        parser.add_argument(
            "--no-local", dest="local", action="store_const", const=False, help="offer nothing of this host"
        ),
        *add_host_flags(parser),
    ]


def settings_of(flags: list[argparse.Action], args: argparse.Namespace) -> Json:
    given = {flag.dest: value for flag in flags if (value := getattr(args, flag.dest)) is not None}
    if "taints" in given:
        given["taints"] = [
            taint.partition(":")[0] + ("" if "=" in taint else "=") for taint in given["taints"] if taint
        ]
    return given | {
        name: pairs([*filter(None, given[name])]) for name in given.keys() & {"labels", "taints", "resources"}
    }
