"""Routes for agents, each of which becomes a byte stream."""

from __future__ import annotations

import dataclasses
import logging
import socket
from contextlib import suppress

from jupyter_deque.controller.api.routing import Call, Routes, Tunnel
from jupyter_deque.controller.auth.identity import remote_caller
from jupyter_deque.model.errors import DequeError, Forbidden, NotFound
from jupyter_deque.protocol.agents import Hello, Update, Welcome
from jupyter_deque.transport.messages import MessageStream

FIGURES_PER_SECOND = 20  # from all nodes together

routes = Routes()
log = logging.getLogger(__name__)


@routes.add("GET", "agents/line", status=101)
def join(call: Call) -> Tunnel:
    """Join as a node, and from then on take orders."""
    core, token = call.core, call.caller.token
    assert token

    async def carry(connection: socket.socket) -> None:
        line, settings = await MessageStream.over(connection), core.settings
        try:
            with suppress(ConnectionError, DequeError):
                hello = await line.receive(Hello)
                if refusal := core.nodes.why_refused(hello, token):
                    log.warning("%s", refusal)
                    return line.send(Welcome(refusal=refusal))
                limits = {"log_cap_bytes": settings.log_cap, "start_deadline_s": settings.start_deadline}
                limits["figures_every_s"] = len(core.nodes.all) / FIGURES_PER_SECOND
                removed = core.nodes.was_removed(hello, token)
                line.send(Welcome(store_id=core.store.id, retention_s=settings.leftovers_s, removed=removed, **limits))
                first = await line.receive(Update)
                if removed:
                    return core.nodes.has_left(hello, token)
                if core.nodes.was_removed(hello, token) or core.nodes.why_refused(hello, token):
                    return None  # since its welcome; it hears why when it calls again
                if first.node and first.paths:
                    first = first.but(node=first.node.but(name=hello.name, planned=False))
                    core.nodes.join(hello, first, call.caller)
                    await core.agents.attend(line, first)
        finally:
            line.close()

    return Tunnel(carry)


@routes.add("GET", "agents/callbacks/{name}", status=101)
def call_back(call: Call) -> Tunnel:
    """Answer the controller's call for a log, a file or a socket."""
    agents, name = call.core.agents, call.path["name"]
    if not agents.expects(name):
        raise NotFound("The controller waits for no such call.")

    async def carry(connection: socket.socket) -> None:
        agents.called_back(name, connection)

    return Tunnel(carry)


@routes.add("GET", "agents/users/{name}", status=101)
def relay_user(call: Call) -> Tunnel:
    """Pass on the requests of a user who is logged in on the node. That user is never an admin."""
    assert call.caller.token
    call.core.tokens.require_valid(call.caller.token.id)
    caller = dataclasses.replace(remote_caller(call.path["name"]), token=call.caller.token)
    if not call.core.settings.shared:
        raise Forbidden("This controller is not shared, so it admits only tokens. Use: deque login URL")

    async def carry(connection: socket.socket) -> None:
        call.core.admit_relayed(connection, caller)

    return Tunnel(carry)
