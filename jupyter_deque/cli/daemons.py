"""Commands for the controller and the agent themselves."""

import argparse
import fcntl
import os
import time

from jupyter_deque.cli.hosts import add_controller_flags, add_host_flags, settings_of
from jupyter_deque.cli.output import Json, answering, moment, note, print_fields
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.cli.tokens import hide_token
from jupyter_deque.client.connection import Broken, Connection
from jupyter_deque.formats.paths import absolute
from jupyter_deque.model.errors import DequeError, Unreachable
from jupyter_deque.transport.home import read_note

STOP_TIMEOUT_S = 30


def serve_command(parser: Parser) -> Run:
    parser.description = (
        "run the controller in the foreground, with its state in $DEQUE_HOME\n\n"
        "For one person this is optional: any command starts one on demand, with the flags of the last\n"
        "`deque serve` in that home."
    )
    flags = [
        parser.add_argument("--shared", action="store_const", const=True, help="admit every local account"),
        parser.add_argument("--socket", type=absolute, metavar="PATH", help="listen on this Unix socket"),
        parser.add_argument(
            "--tls", action="store_const", const=True, help="encrypt --listen (the default off loopback)"
        ),
        parser.add_argument("--no-tls", dest="tls", action="store_const", const=False, help="on a trusted network"),
        *add_controller_flags(parser),
        parser.add_argument("--reserve-after", metavar="DURATION", help="when a waiting job reserves (default: 30m)"),
        parser.add_argument("--config", type=absolute, metavar="FILE", help="also read this .py or .json file"),
    ]
    parser.add_argument("--help-config", action="store_true", help="print every setting, as a deque_config.py")
    parser.examples("deque serve", "deque serve --gpu-ids 0,1 --cpus 16 --memory 64GiB")

    def run(args: argparse.Namespace) -> int:
        from jupyter_deque.cli.controller import serve
        from jupyter_deque.controller import app

        if args.help_config:
            print(app.describe_settings())
            return 0
        return serve(settings_of(flags, args))

    return run


def agent_command(parser: Parser) -> Run:
    parser.explain("Its state is in $DEQUE_HOME. Jobs go on when it stops.")
    flags = [
        parser.add_argument("--url", help="the controller's (default: $DEQUE_URL)"),
        parser.add_argument("--token", help="default: $DEQUE_TOKEN, which unlike a flag is hidden from `ps`"),
        *add_host_flags(parser),
        parser.add_argument("--socket", type=absolute, metavar="PATH", help="where local users reach Deque"),
        parser.add_argument(
            "--leave-after", metavar="DURATION", help="end after so long with no job and no controller"
        ),
        parser.add_argument("--config", type=absolute, metavar="FILE", help="also read this .py or .json file"),
    ]
    parser.add_argument("--help-config", action="store_true", help="print every setting, as a deque_config.py")
    parser.examples("DEQUE_TOKEN=… deque agent --url https://head:8470 --pool a100")

    def run(args: argparse.Namespace) -> int:
        from jupyter_deque.node.agent.app import run_agent
        from jupyter_deque.node.settings import Agent

        if args.help_config:
            print(Agent.class_config_section())
            return 0
        hide_token(args.token)
        return run_agent(settings_of(flags, args))

    return run


def _describe(status: Json) -> None:
    print(f"Deque {status['version']} runs on {status['host']}, as process {status['pid']}.")
    jobs = ", ".join(f"{number} {state}" for state, number in status["jobs"].items() if number)
    fields = [
        ("URL", Connection().url or status["url"]),
        ("Remote URL", status["public_url"]),
        ("You", status["user"] + (", an admin" if status["admin"] else "")),
        ("Home", status["home"]),
        ("Started", moment(status["started_at"])),
        ("Jobs", jobs or "none active"),
    ]
    print_fields(fields + [("Warning", warning) for warning in status["warnings"]])


def status_command(parser: Parser) -> Run:
    parser.examples("deque status", "deque status --json")
    return answering(parser, lambda _: Connection().open("GET", "status", start=False, timeout_s=20).json(), _describe)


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
