"""Routes for agents, most of which become a byte stream."""

import dataclasses
import logging
import socket
from contextlib import suppress
from dataclasses import dataclass

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.controller.api.routing import Call, Relayed, Stream, Tunnel, route
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.fleet.membership import Membership
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.scaler import Scaler
from jupyter_deque.controller.settings import Controller
from jupyter_deque.model.errors import DequeError, Forbidden, NotFound
from jupyter_deque.model.pool import Pool
from jupyter_deque.protocol.agents import Hello, Update, Welcome
from jupyter_deque.transport.background import in_thread
from jupyter_deque.transport.messages import MessageStream

FIGURES_PER_SECOND = 20  # from all nodes together

log = logging.getLogger(__name__)


@dataclass
class AgentRoutes:
    settings: Controller
    store_id: str
    agents: AgentsBackend
    nodes: Nodes
    membership: Membership
    scaler: Scaler
    tokens: Tokens
    directory: Directory

    @route("GET", "agents/line", status=101)
    def join(self, call: Call) -> Tunnel:
        """Join as a node, and from then on take orders."""
        token = call.caller.token
        assert token

        async def carry(connection: socket.socket) -> None:
            line, settings = await MessageStream.over(connection), self.settings
            try:
                with suppress(ConnectionError, DequeError):
                    hello = await line.receive(Hello)
                    if refusal := self.membership.why_refused(hello, token):
                        log.warning("%s", refusal)
                        return line.send(Welcome(refusal=refusal))
                    limits = {"log_cap_bytes": settings.log_cap, "start_deadline_s": settings.start_deadline}
                    limits["figures_every_s"] = len(self.nodes.all) / FIGURES_PER_SECOND
                    removed = self.membership.was_removed(hello, token)
                    line.send(
                        Welcome(store_id=self.store_id, retention_s=settings.leftovers_s, removed=removed, **limits)
                    )
                    first = await line.receive(Update)
                    if removed:
                        return self.membership.has_left(hello, token)
                    if self.membership.was_removed(hello, token) or self.membership.why_refused(hello, token):
                        return None  # since its welcome; it hears why when it calls again
                    if first.node and first.paths:
                        first = first.but(node=first.node.but(name=hello.name, planned=False))
                        self.membership.join(hello, first, token)
                        self.scaler.joined(hello.name)
                        await self.agents.attend(line, first)
            finally:
                line.close()

        return Tunnel(carry)

    @route("GET", "agents/callbacks/{name}", status=101)
    def call_back(self, call: Call) -> Tunnel:
        """Answer the controller's call for a log, a file or a socket."""
        name = call.path["name"]
        if not self.agents.expects(name):
            raise NotFound("The controller waits for no such call.")

        async def carry(connection: socket.socket) -> None:
            self.agents.called_back(name, connection)

        return Tunnel(carry)

    @route("GET", "agents/installer", media_type="application/zip")
    async def get_own_installer(self, call: Call) -> Stream:
        """The controller's own version, for a new machine to install."""
        from jupyter_deque.formats.installer import installer

        return Stream.of([await in_thread(installer)])

    def _pool_of(self, call: Call) -> Pool:
        assert call.caller.token
        return self.nodes.pool(self.nodes.record(call.caller.token.node or "").elastic_pool or "")

    @route("GET", "agents/users/{name}", status=101)
    async def relay_user(self, call: Call) -> Relayed:
        """Pass on the requests of a user who is logged in on the node. That user is never an admin."""
        assert call.caller.token
        self.tokens.require_valid(call.caller.token.id)
        pool = self._pool_of(call)
        if pool.owner or pool.cloud:
            whose = "a user's own pool" if pool.owner else "a cloud machine"
            raise Forbidden(f"The agent of {whose} vouches for nobody.")
        caller = dataclasses.replace(await self.directory.remote_caller(call.path["name"]), token=call.caller.token)
        if not self.settings.shared:
            raise Forbidden("This controller is not shared, so it admits only tokens. Use: deque login URL")
        return Relayed(caller)
