"""Commands for the controller itself."""

from __future__ import annotations

import argparse
import fcntl
import os
import time
from typing import TYPE_CHECKING

from jupyter_deque.cli.output import moment, note, print_fields, print_json
from jupyter_deque.client.connection import Broken, Connection
from jupyter_deque.client.options import pairs
from jupyter_deque.model.errors import DequeError, Unreachable
from jupyter_deque.wire.home import read_note

if TYPE_CHECKING:
    from jupyter_deque.cli.parser import Parser, Run

STOP_TIMEOUT_S = 30


def _id_list(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip() and text.lower() != "none"]


def serve_command(parser: Parser) -> Run:
    parser.description = (
        "run the controller in the foreground, with its state in $DEQUE_HOME\n\n"
        "For one person this is optional: any command starts one on demand, with the flags of the last\n"
        "`deque serve` in that home."
    )
    flags = [
        parser.add_argument("--gpu-ids", type=_id_list, metavar="0,1", help="offer only these GPUs, or `none`"),
        parser.add_argument("--cpus", metavar="N", help="offer this many CPUs"),
        parser.add_argument("--memory", metavar="SIZE", help="offer this much memory"),
        parser.add_argument("--socket", type=os.path.abspath, metavar="PATH", help="listen on this Unix socket"),
        parser.add_argument(
            "--no-local", dest="local", action="store_const", const=False, help="offer nothing of this host"
        ),
        parser.add_argument("--shared", action="store_const", const=True, help="admit every local account"),
        parser.add_argument(
            "--mount-root", dest="mount_roots", action="append", metavar="DIR", help="users may mount beneath it"
        ),
        parser.add_argument("--name", dest="node_name", metavar="NODE", help="this host's name as a node"),
        parser.add_argument("--pool", help="this host's pool"),
        parser.add_argument("--provider", help="who provides this host"),
        parser.add_argument("--region", help="where this host is"),
        parser.add_argument("--label", dest="labels", action="append", metavar="KEY=VALUE"),
        parser.add_argument(
            "--taint",
            dest="taints",
            action="append",
            metavar="KEY[=VALUE]",
            help="keep off all jobs that don't tolerate it",
        ),
        parser.add_argument("--resource", dest="resources", action="append", metavar="NAME=N", help="or NAME=ID,ID"),
        parser.add_argument("--reserve-after", metavar="DURATION", help="when a waiting job reserves (default: 30m)"),
        parser.add_argument("--config", type=os.path.abspath, metavar="FILE", help="also read this .py or .json file"),
    ]
    parser.add_argument("--help-config", action="store_true", help="print every setting, as a deque_config.py")
    parser.examples("deque serve", "deque serve --gpu-ids 0,1 --cpus 16 --memory 64GiB")

    def run(args: argparse.Namespace) -> int:
        from jupyter_deque.controller import app

        if args.help_config:
            print(app.describe_settings())
            return 0
        given = {flag.dest: value for flag in flags if (value := getattr(args, flag.dest)) is not None}
        if args.taints:
            given["taints"] = [taint.partition(":")[0] + ("" if "=" in taint else "=") for taint in args.taints]
        return app.serve(
            given | {name: pairs(given[name]) for name in given.keys() & {"labels", "taints", "resources"}}
        )

    return run


def status_command(parser: Parser) -> Run:
    parser.add_json()
    parser.examples("deque status", "deque status --json")

    def run(args: argparse.Namespace) -> None:
        status = Connection().open("GET", "status", start=False, timeout_s=20).json()
        if args.json:
            print_json(status)
            return
        print(f"Deque {status['version']} runs on {status['host']}, as process {status['pid']}.")
        jobs = ", ".join(f"{number} {state}" for state, number in status["jobs"].items() if number)
        print_fields(
            [
                ("URL", status["url"]),
                ("Home", status["home"]),
                ("Started", moment(status["started_at"])),
                ("Jobs", jobs or "none active"),
                *(("Warning", warning) for warning in status["warnings"]),
            ]
        )

    return run


def _is_held(home: str) -> bool:
    try:
        with open(os.path.join(home, "lock")) as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def stop_command(parser: Parser) -> Run:
    parser.examples("deque stop")

    def run(args: argparse.Namespace) -> None:
        connection = Connection()
        try:
            status = connection.open("POST", "stop", start=False).json()
        except Unreachable as error:
            if connection.url or isinstance(error, Broken) or _is_held(connection.home):
                raise
            note("No controller was running.")
            return
        give_up_at = time.monotonic() + STOP_TIMEOUT_S
        # Until it lets go of its home, the next one can't start. One that has started by now isn't ours to await.
        while _is_held(status["home"]) and read_note(status["home"]).get("pid") in (None, str(status["pid"])):
            if time.monotonic() > give_up_at:
                raise DequeError(f"The controller, process {status['pid']}, has not ended. See its log.")
            time.sleep(0.02)
        note("The controller has stopped. Running jobs go on; waiting ones start when it is back.")

    return run
