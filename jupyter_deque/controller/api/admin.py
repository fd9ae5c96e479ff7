"""Routes for tokens, new agents, backups and metrics."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import AsyncGenerator
from contextlib import suppress

from tornado.iostream import StreamClosedError

from jupyter_deque.controller.api.routing import Call, Routes, Stream
from jupyter_deque.model.base import Model, Name
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.token import NewToken, TokenFacts, TokenRequest
from jupyter_deque.protocol.api import Invitation
from jupyter_deque.transport.background import in_thread, spawn
from jupyter_deque.transport.streams import CHUNK_BYTES

routes = Routes()


class Invitee(Model):
    node: Name | None = None
    """The only node that may use it. It is revoked when that node is removed."""


class Extent(Model):
    outputs: bool = True
    """With jobs' output folders."""


async def _whole(data: bytes) -> AsyncGenerator[bytes, None]:
    yield data


@routes.add("GET", "tokens")
def list_tokens(call: Call) -> list[TokenFacts]:
    """List the caller's tokens, or for an admin all. Their secrets are not stored."""
    return call.core.tokens.visible_to(call.caller)


@routes.add("POST", "tokens", status=201)
def create_token(call: Call, body: TokenRequest) -> NewToken:
    """Create a token for a user, or for agents."""
    return call.core.tokens.create(call.caller, body)


@routes.add("DELETE", "tokens/{name}", status=204)
def revoke_token(call: Call) -> None:
    """Revoke a token by its id, and cut what is open with it."""
    call.core.tokens.revoke(call.caller, call.path["name"])


@routes.add("POST", "invitations", status=201)
def invite_agent(call: Call, body: Invitee) -> Invitation:
    """Create what a new agent needs to join: the address, and a token."""
    call.caller.require_admin("add a node")
    if not call.core.public_url:
        raise Conflict("The controller has no port for agents. Start it with: deque serve --listen 0.0.0.0:8470")
    made = call.core.tokens.create(call.caller, TokenRequest(agent=True), body.node)
    return Invitation(url=call.core.public_url, token=made.token, token_id=made.id)


@routes.add("GET", "installer", media_type="application/zip")
async def get_installer(call: Call) -> Stream:
    """The controller's own version as a wheel, zipped with pip."""
    from jupyter_deque.controller.fleet.installer import installer

    call.caller.require_admin("add a node")
    data = await in_thread(installer)
    return Stream(_whole(data), {"Content-Length": str(len(data))})


@routes.add("GET", "backup", media_type="application/x-tar")
def get_backup(call: Call, query: Extent) -> Stream:
    """A backup, made while jobs run. It holds everyone's variables and outputs."""
    from jupyter_deque.controller.store.backup import write_backup

    call.caller.require_admin("make a backup")
    ours, theirs = socket.socketpair()

    def write() -> None:
        with suppress(ConnectionError), theirs, theirs.makefile("wb") as stream:
            write_backup(call.core.store, call.core.home.path, stream, outputs=query.outputs)

    async def chunks() -> AsyncGenerator[bytes, None]:
        writing = spawn(in_thread(write))
        with ours:
            ours.setblocking(False)
            while data := await asyncio.get_running_loop().sock_recv(ours, CHUNK_BYTES):
                yield data
        await asyncio.wait([writing])
        if writing.exception():
            raise StreamClosedError

    return Stream(chunks())


@routes.add("GET", "metrics", media_type="text/plain; version=0.0.4; charset=utf-8")
def get_metrics(call: Call) -> Stream:
    """Figures for Prometheus. They are at /metrics too."""
    return Stream(_whole(call.core.metrics.text()))
