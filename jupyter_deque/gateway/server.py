"""Takes clients' connections, and reads one request after another from each."""

import asyncio
import socket
import ssl
from contextlib import closing, suppress

from tornado.httputil import HTTPHeaders

from jupyter_deque.gateway import pages
from jupyter_deque.gateway.apps import Apps
from jupyter_deque.gateway.requests import Request
from jupyter_deque.model.errors import Invalid
from jupyter_deque.node.peers import account_at
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.dialing import keep_alive
from jupyter_deque.transport.proxy import Upload
from jupyter_deque.transport.streams import Tls, end_sending
from jupyter_deque.transport.wire import Malformed, Wire

MAX_CONNECTIONS = 8192
HEAD_TIMEOUT_S = 75
"""For the next request's head. Proxies in front keep a connection for 60 s."""
LINGER_S = 10


class Server:
    def __init__(self, apps: Apps, tls: ssl.SSLContext | None) -> None:
        self._apps, self._tls = apps, tls
        self._connections = 0
        self._waiting: dict[asyncio.Task[None], None] = {}
        """Those with no request under way, the oldest first."""

    async def listen(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        loop, port = asyncio.get_running_loop(), listener.getsockname()[1]
        while True:
            try:
                connection, address = await loop.sock_accept(listener)
            except OSError:  # such as no descriptor to spare
                await asyncio.sleep(0.1)
                continue
            if self._connections >= MAX_CONNECTIONS and not self._drop_one_that_waits():
                connection.close()
            else:
                spawn(self._attend(connection, address[0], port))
            await asyncio.sleep(0)

    def _drop_one_that_waits(self) -> bool:
        """So that connections which ask for nothing can't keep others out."""
        if task := next(iter(self._waiting), None):
            del self._waiting[task]
            task.cancel()
        return bool(task)

    async def _attend(self, connection: socket.socket, address: str, port: int) -> None:
        task = asyncio.current_task()
        assert task
        self._connections += 1
        self._waiting[task] = None
        try:
            with suppress(OSError):
                keep_alive(connection)
                account = account_at(connection)
                if not self._tls:
                    await self._converse(task, connection, address, account, port)
                    return
                await (tls := Tls(connection, self._tls)).shake_hands()
                plain, carrying = tls.as_plain_socket()
                try:
                    await self._converse(task, plain, address, account, port)
                    await asyncio.wait([carrying], timeout=HEAD_TIMEOUT_S)  # the answer's end may still be in there
                finally:
                    carrying.cancel()
                    await asyncio.wait([carrying])
        finally:
            self._connections -= 1
            self._waiting.pop(task, None)
            connection.close()

    async def _converse(
        self, task: asyncio.Task[None], connection: socket.socket, address: str, account: int | None, port: int
    ) -> None:
        with closing(client := Wire(connection)):
            while True:
                try:
                    async with asyncio.timeout(HEAD_TIMEOUT_S):
                        request = await Request.read(client, address, account)
                except Malformed as error:
                    request = Request(client, address, account, "GET", "/", HTTPHeaders(), None)
                    await pages.refuse(request, "", Invalid(f"This request is not sound HTTP: {error}."))
                    await _linger(client)
                    return
                if client.has_ended:
                    return
                self._waiting.pop(task, None)
                client.on_end = task.cancel  # nobody waits for the answer any more
                await self._apps.serve(request, port)
                client.on_end, self._waiting[task] = None, None
                if not request.keeps_alive:
                    if isinstance(request.body, Upload):
                        await _linger(client)
                    return
                if client.unread:
                    await asyncio.sleep(0)


async def _linger(client: Wire) -> None:
    """Hanging up on a client that is still sending would lose it the answer."""
    end_sending(client.socket)
    async with asyncio.timeout(LINGER_S):
        while await client.read():
            continue
