"""Starts the gateway when it is first needed, keeps it running, and keeps it told."""

import asyncio
import logging
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from jupyter_deque.controller.apps.ports import Ports
from jupyter_deque.controller.auth.certificate import APPS_CERTIFICATE
from jupyter_deque.controller.services.routes import Routes
from jupyter_deque.controller.store.events import Events
from jupyter_deque.model.errors import DequeError
from jupyter_deque.protocol.api import Event
from jupyter_deque.protocol.apps import Traffic
from jupyter_deque.protocol.gateway import FromGateway, Question, Reply, Setup, ToGateway
from jupyter_deque.protocol.origins import Site
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.line import Line, line_pair

PROGRAM = [sys.executable, "-P", "-m", "jupyter_deque.gateway"]
RETRY_S = 2
Answer = Callable[[Question], Awaitable[Reply | socket.socket]]

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, ports: Ports, routes: Routes, events: Events) -> None:
        self._ports, self._routes = ports, routes
        self._is_needed, self._opening = asyncio.Event(), asyncio.Lock()
        self._setup: Setup | None = None
        self._line: Line | None = None
        self._told_ports: set[int] = set()
        self._trouble = ""
        routes.listeners.append(self._on_route)
        events.listen(self._on_event)

    async def site(self) -> Site:
        """Raises a DequeError if the port can't be had."""
        async with self._opening:
            self._setup = self._setup or await self._ports.open()
        self._is_needed.set()
        return self._setup.site

    async def url_of(self, user: str, name: str) -> str:
        """A service's lasting address."""
        return (await self.site()).url_of(user, name)

    def warnings(self) -> list[str]:
        settings, site = self._ports.settings, self._setup and self._setup.site
        if not site or self._trouble:
            return [f"Services cannot be reached. {self._trouble}"] if self._trouble else []
        if site.is_local and not settings.apps_listen and (settings.shared or settings.hub_api_url):
            return [
                f"Services, dashboards and editors can be reached only from {socket.gethostname()} itself. "
                "An admin opens them to other hosts with: sudo deque setup controller --apps-listen 0.0.0.0:8471"
            ]
        if site.scheme == "http" and not site.is_local:
            return ["Apps' tokens and sessions cross the network unencrypted. An admin turns on `apps_tls`."]
        return []

    def own_certificate(self) -> str:
        """As PEM, if it speaks TLS with one that no authority vouches for."""
        settings, has_tls = self._ports.settings, self._setup and self._setup.certificate
        is_own = has_tls and not settings.apps_certificate and not settings.tls_certificate
        return (self._ports.home / APPS_CERTIFICATE).read_text() if is_own else ""

    def port_of(self, user: str, app: str, exists: Callable[[str], bool]) -> int:
        port = self._ports.port_of(user, app, exists)
        self._tell_ports()
        return port

    def _tell(self, message: ToGateway) -> None:
        if self._line:
            self._line.send(message)

    def _on_route(self, service_id: int) -> None:
        self._is_needed.set()
        route = self._routes.by_id.get(service_id)
        self._tell(ToGateway(route=route) if route else ToGateway(withdrawn=service_id))

    def _on_event(self, event: Event) -> None:
        if self._line and event.kind == "catalog":  # as are tokens and shares
            self._tell(ToGateway(has_rights_changed=True))

    def _tell_ports(self) -> None:
        if self._line:
            self._line.send(ToGateway(ports=self._ports.apps))
            for port in self._ports.sockets.keys() - self._told_ports:
                self._told_ports.add(port)
                for listener in self._ports.sockets[port]:
                    self._line.send(ToGateway(), listener.dup())

    async def run(self, answer: Answer) -> None:
        await self._is_needed.wait()
        with closing(self._ports):
            while True:
                started_at = time.monotonic()
                try:
                    await self.site()
                    log.error("The gateway ended with status %s, and is started again.", await self._run_once(answer))
                except (DequeError, OSError) as error:
                    if self._trouble != str(error):
                        log.error("Services cannot be reached. %s", error)
                    self._trouble = str(error)
                for route in self._routes.by_id.values():  # nothing is open now, so no update need wait
                    last = self._routes.traffic.get(route.id, Traffic())
                    if last != (quiet := last.but(serial=route.serial, open={}, held=0, concurrency=0)):
                        self._routes.hear(route.id, quiet)
                await asyncio.sleep(started_at + RETRY_S - time.monotonic())

    async def _run_once(self, answer: Answer) -> int:
        """The gateway ends by itself when the line does, however we end."""
        ours, theirs = line_pair()
        answering: set[asyncio.Task[None]] = set()
        with closing(line := Line(ours)):
            with theirs:
                process = await asyncio.create_subprocess_exec(
                    *PROGRAM, stdin=theirs.fileno(), cwd="/", start_new_session=True
                )
            try:
                self._line, self._told_ports, self._trouble = line, set(), ""
                line.send(ToGateway(setup=self._setup))
                for route in self._routes.by_id.values():
                    line.send(ToGateway(route=route))
                self._tell_ports()
                with suppress(OSError):
                    while True:
                        message, _ = await line.receive(FromGateway)
                        if message.traffic:
                            self._routes.hear(*message.traffic)
                        if message.question:
                            answering.add(task := spawn(_reply(line, message.question, answer)))
                            task.add_done_callback(answering.discard)
            finally:
                self._line = None
                for task in answering:
                    task.cancel()
                with suppress(ProcessLookupError):
                    process.kill()
                status = await process.wait()
        return status


async def _reply(line: Line, question: Question, answer: Answer) -> None:
    found: Reply | socket.socket
    try:
        found = await answer(question)
    except DequeError as error:
        found = Reply(error=error.to_json())
    except Exception:
        log.exception("This is a bug in Deque.")
        found = Reply(error=DequeError("This is a bug in Deque. The controller's log has the details.").to_json())
    reply, given = (found, None) if isinstance(found, Reply) else (Reply(), found)
    line.send(ToGateway(reply=reply.but(number=question.number)), given)
