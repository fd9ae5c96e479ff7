"""`deque setup`."""

from __future__ import annotations

import argparse
import getpass
import json
import os
import shlex
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from jupyter_deque.cli.hosts import add_controller_flags, add_host_flags, settings_of
from jupyter_deque.cli.output import Json, note
from jupyter_deque.cli.parser import Parser, Run
from jupyter_deque.cli.tokens import hide_token
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Forbidden, Invalid, Unreachable

if TYPE_CHECKING:
    from jupyter_deque.node.service import Service

START_PATIENCE_S = 90


def _install(service: Service, defaults: Json, settings: Json, *, start: bool) -> None:
    try:
        service.write(defaults | {"socket": str(service.socket)}, settings)
        note(f"Wrote {service.config} and {service.unit}.")
        if service.is_systemds:
            note(service.outlast_logouts())
        if start:
            service.restart()
    except OSError as error:
        raise Invalid(f"Cannot write {error.filename}: {error.strerror}. Run this with sudo.") from None
    if not start:
        note(f"Start it with: systemctl daemon-reload && systemctl enable --now {service.name}")
    elif not service.is_systemds:
        note("systemd is not in charge here, so it was started in the background, and won't return after a reboot.")


def _beside(listen: str) -> str:
    host, _, port = listen.rpartition(":")
    after = int(port) + 1 if port.isdecimal() and 0 < int(port) < 65535 else 8471
    return f"{host or '127.0.0.1'}:{after}"


def _about_apps(service: Service) -> str:
    listen, domain = service.setting("apps_listen"), service.setting("apps_domain")
    if domain:
        return f"Apps are served on {listen}. Have {domain} and *.{domain} lead there."
    if listen.startswith("127."):
        return f"Apps are served on {listen}, to this host alone. For others, add: --apps-listen 0.0.0.0:8471"
    ports = f"ports {given}" if (given := service.setting("apps_ports")) else "the 100 ports after it"
    return f"Apps are served on {listen} and {ports}, so let users reach those. With wildcard DNS, add --apps-domain."


def _controller(parser: Parser) -> Run:
    parser.explain(
        "It listens on 0.0.0.0:8470 with TLS, and for apps on the ports after that. Run it again to change a setting."
    )
    flags = [
        *add_controller_flags(parser),
        parser.add_argument("--no-tls", dest="tls", action="store_const", const=False, help="on a trusted network"),
    ]
    parser.add_argument("--no-start", action="store_true", help="only write the files")

    def run(args: argparse.Namespace) -> None:
        from jupyter_deque.controller import app
        from jupyter_deque.node.service import Service

        if os.geteuid() != 0:
            raise Forbidden("A team's controller runs each job as its submitter, so it needs root. Run this with sudo.")
        service, settings = Service(is_agent=False), settings_of(flags, args)
        app.check_settings(settings)
        defaults = {"shared": True, "listen": "0.0.0.0:8470", "tls": True}
        listen = settings.get("listen") or service.setting("listen") or defaults["listen"]
        defaults["apps_listen"] = _beside(str(listen))
        began_at = time.time()
        _install(service, defaults, settings, start=not args.no_start)
        note(_about_apps(service))
        if args.no_start:
            return note("Then `deque token create --agent` gives the token for agents.")
        connection = Connection(f"unix://{service.socket}")
        while True:
            try:
                has_token = any(t["agent"] and not t["node"] for t in connection.request("GET", "tokens"))
                break
            except Unreachable:
                _check_log(service, began_at, "The controller")
        if has_token:
            return note("The controller runs. For another line for agents, use a token of: deque token create --agent")
        invitation = connection.request("POST", "invitations")
        note("The controller runs, and everyone on this host now uses it. On each further GPU server, run:")
        words = ["sudo", "deque", "setup", "agent", "--url", invitation["url"], "--token", invitation["token"]]
        print(shlex.join(words), flush=True)
        return note(
            "Without --token it asks for the token, which keeps that out of `ps` and sudo's log. "
            "Or do it all from here, with: deque node add USER@HOST"
        )

    return run


def _check_log(service: Service, began_at: float, who: str) -> None:
    """Raises what it said if it has failed, and otherwise pauses."""
    said = service.log().strip()
    said = next((line for line in said.splitlines() if line.startswith("error: ")), said.rpartition("\n")[2])
    if said.startswith("error: ") or time.time() > began_at + START_PATIENCE_S:
        raise Unreachable(f"{who} did not come up. {said.removeprefix('error: ')} Its log: {service.where_logged}")
    time.sleep(1 if service.is_systemds else 0.1)


def _agent(parser: Parser) -> Run:
    flags = [
        parser.add_argument("--url", help="the controller's"),
        parser.add_argument("--token", help="default: $DEQUE_TOKEN, or else it is asked for"),
        *add_host_flags(parser),
    ]
    parser.add_argument("--settings", choices=["-"], help="read more settings from stdin, as JSON")
    parser.add_argument("--no-start", action="store_true", help="only write the files")

    def run(args: argparse.Namespace) -> None:
        hide_token(args.token)
        from jupyter_deque.node.agent.app import JOINED, check_agent
        from jupyter_deque.node.service import Service

        service = Service(is_agent=True)
        settings = {name: text for name in ("url", "token") if (text := os.environ.get(f"DEQUE_{name.upper()}"))}
        if args.settings:
            with suppress(ValueError):
                settings |= json.loads(sys.stdin.read().strip().rpartition("\n")[2])
        settings |= settings_of(flags, args)
        before = service.config.read_text() if os.access(service.config, os.R_OK) else None
        if "token" not in settings and not before and sys.stdin.isatty():
            settings["token"] = getpass.getpass("Token: ")
        check_agent(settings | ({"config": str(service.config)} if before else {}), call=not args.no_start)
        for is_last in (False, True):
            began_at, joined = time.time(), service.home / JOINED
            joined.unlink(missing_ok=True)
            try:
                _install(service, {}, settings, start=not args.no_start)
                if not args.no_start:
                    while not joined.exists():
                        _check_log(service, began_at, "The agent")
                    note(f"This host has joined as node {joined.read_text()}.")
                return
            except Unreachable as error:
                if is_last or "has removed node" not in error.message:  # which it has only now learnt
                    if before:
                        service.config.write_text(before)
                    else:
                        service.config.unlink()
                    raise Unreachable(f"{error.message} Its settings are as they were.") from None

    return run


def setup_command(parser: Parser) -> Run:
    parser.examples("sudo deque setup controller --admin-group sudo", "sudo deque setup agent --url URL")
    return parser.add_actions(
        controller=("write its configuration and unit, start it, and print the line for agents", _controller),
        agent=("write its configuration and unit, and join", _agent),
    )
