"""The ways in: the local socket, the TCP port, and agents' sockets. Each has its own way to know a caller."""

from __future__ import annotations

import socket
import ssl
from contextlib import suppress
from functools import cache, partial

from tornado.httputil import HTTPServerRequest
from tornado.iostream import IOStream
from tornado.netutil import add_accept_handler, bind_sockets

from jupyter_deque.controller.api.rates import Rates
from jupyter_deque.controller.api.server import make_server
from jupyter_deque.controller.auth.certificate import own_fingerprint, server_context, speaks_tls
from jupyter_deque.controller.auth.hub import Hub
from jupyter_deque.controller.auth.identity import Caller, local_caller
from jupyter_deque.controller.core import Core
from jupyter_deque.controller.store.migrations import TLS_BY_DEFAULT
from jupyter_deque.model.errors import Invalid, Unauthenticated
from jupyter_deque.node.accounts import peer_uid
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.dialing import keep_alive
from jupyter_deque.transport.home import TOKEN_PREFIX
from jupyter_deque.transport.streams import Tls


class Listeners:
    def __init__(self, core: Core) -> None:
        self._core, self._hub = core, Hub(core.settings)
        rates = Rates(core.settings.max_requests_per_second)
        self.local = make_server(core, self._on_socket, rates)
        self._remote = make_server(core, self._on_port, rates)
        self._relayed = make_server(core, self._through_agent, rates)
        self._ports: list[socket.socket] = []
        self._tls: ssl.SSLContext | None = None
        core.admit_relayed = self._admit_relayed

    def bind(self) -> None:
        core, settings = self._core, self._core.settings
        by_default = bool(core.store.entries(TLS_BY_DEFAULT))
        if not settings.listen:
            if by_default and settings.tls is not False:  # so that a token from now is good for the port to come
                self._vouch_for_own_certificate()
            return
        host, _, port = settings.listen.rpartition(":")
        try:
            self._ports = bind_sockets(int(port), host.strip("[]"), backlog=socket.SOMAXCONN)
        except OSError as error:
            raise Invalid(f"Cannot listen on {settings.listen}: {error.strerror}. Choose another --listen.") from None
        if speaks_tls(settings, [port.getsockname()[0] for port in self._ports], by_default=by_default):
            self._tls = server_context(core.home.path, settings)
            self._vouch_for_own_certificate()
        host = socket.gethostname() if host in ("0.0.0.0", "[::]") else host
        own = f"{'https' if self._tls else 'http'}://{host}:{self._ports[0].getsockname()[1]}"
        core.public_url = settings.public_url.rstrip("/") or own

    def _vouch_for_own_certificate(self) -> None:
        if not (core := self._core).settings.tls_certificate:
            core.tokens.fingerprint = cache(partial(own_fingerprint, core.home.path, core.settings))

    def open(self, listener: socket.socket) -> None:
        self.local.add_socket(listener)
        self._closers = [add_accept_handler(port, self._accept) for port in self._ports]

    async def close(self) -> None:
        self.local.stop()
        for close in [*self._closers, *(port.close for port in self._ports)]:
            close()
        for server in (self.local, self._remote, self._relayed):
            await server.close_all_connections()

    def _accept(self, connection: socket.socket, address: tuple[str, int]) -> None:
        with suppress(OSError):
            keep_alive(connection)
        if self._tls:
            spawn(self._accept_tls(Tls(connection, self._tls), connection, address))
        else:
            self._remote.handle_stream(IOStream(connection), address)

    async def _accept_tls(self, tls: Tls, connection: socket.socket, address: tuple[str, int]) -> None:
        with connection, suppress(OSError):
            await tls.shake_hands()
            ours, theirs = socket.socketpair()
            self._remote.handle_stream(IOStream(theirs), address)
            await tls.carry(ours)

    def _admit_relayed(self, connection: socket.socket, caller: Caller) -> None:
        self._relayed.handle_stream(IOStream(connection), (caller.name, caller))

    async def _by_token(self, request: HTTPServerRequest) -> Caller | None:
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        if scheme.lower() not in ("bearer", "token") or not (token := token.strip()):
            return None
        if token.startswith(TOKEN_PREFIX):
            return self._core.tokens.identify(token)
        return await self._hub.identify(token) if self._core.settings.hub_api_url else None

    async def _on_socket(self, request: HTTPServerRequest) -> Caller:
        if (stream := request.connection.stream).closed():  # type: ignore[union-attr]
            raise Unauthenticated("The caller hung up before it was known.")
        uid = peer_uid(stream.socket)
        return await self._by_token(request) or local_caller(uid, self._core.settings)

    async def _on_port(self, request: HTTPServerRequest) -> Caller:
        if caller := await self._by_token(request):
            return caller
        raise Unauthenticated(
            "This address needs a token of Deque's. An admin makes one with `deque token create --user NAME`. "
            "Put it in DEQUE_TOKEN, or give it to: deque login URL"
        )

    async def _through_agent(self, request: HTTPServerRequest) -> Caller:
        vouched_for: Caller = request.connection.context.address[1]  # type: ignore[union-attr]
        assert vouched_for.token
        self._core.tokens.require_valid(vouched_for.token.id)
        return await self._by_token(request) or vouched_for
