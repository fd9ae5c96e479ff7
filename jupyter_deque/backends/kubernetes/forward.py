"""A socket to a port on a pod's loopback, through the API server."""

from __future__ import annotations

import asyncio
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from jupyter_deque.backends.kubernetes.api import ANSWER_TIMEOUT_S, Api
from jupyter_deque.transport.background import in_thread, spawn
from jupyter_deque.transport.streams import until_either_ends

if TYPE_CHECKING:
    from tornado.websocket import WebSocketClientConnection

_DATA = b"\0"
PING_EVERY_S = 20
"""Load balancers before an API server cut a silent connection, some after a minute."""


async def forward(api: Api, pod: str, port: int) -> socket.socket:
    """The client's own port-forward takes a thread for each, and buffers without limit."""
    from tornado.httpclient import HTTPClientError, HTTPRequest
    from tornado.websocket import WebSocketError, websocket_connect

    credentials = await in_thread(api.credentials)
    url = f"ws{credentials.server[4:]}/api/v1/namespaces/{credentials.namespace}/pods/{pod}/portforward?ports={port}"
    patience = {"connect_timeout": ANSWER_TIMEOUT_S, "request_timeout": ANSWER_TIMEOUT_S}
    request = HTTPRequest(url, headers=credentials.headers, ssl_options=credentials.tls, **patience)  # type: ignore[arg-type]
    try:
        line = await websocket_connect(request, subprotocols=["v4.channel.k8s.io"])
    except (HTTPClientError, WebSocketError, OSError) as error:
        if getattr(error, "code", None) == 401:
            await in_thread(lambda: api.credentials(stale=credentials))
        raise ConnectionError(f"its pod cannot be reached ({error})") from None
    line.protocol.set_nodelay(True)  # type: ignore[union-attr]
    ours, theirs = socket.socketpair()
    spawn(_carry(line, ours))
    return theirs


async def _carry(line: WebSocketClientConnection, plain: socket.socket) -> None:
    """Each message starts with its channel. The first on each channel only repeats the port."""
    from tornado.websocket import WebSocketClosedError

    loop = asyncio.get_running_loop()
    is_read_to_end = is_held_up = False

    async def inward() -> None:
        nonlocal is_read_to_end, is_held_up
        greeted = set[bytes]()
        with suppress(OSError):
            while isinstance(message := await line.read_message(), bytes):
                channel, data = message[:1], message[1 if message[:1] in greeted else 3 :]
                greeted.add(channel)
                if channel == _DATA:
                    is_held_up = True
                    await loop.sock_sendall(plain, data)
                    is_held_up = False
                elif data:  # such as: nothing listens there
                    return
            is_read_to_end = message is None

    async def outward() -> None:
        with suppress(OSError, WebSocketClosedError):
            while data := await loop.sock_recv(plain, 2**16):
                await line.write_message(_DATA + data, binary=True)

    async def keep_pinging() -> None:
        """tornado's `ping_interval` would hang up on a slow reader, behind whose data the pong waits."""
        while True:
            await asyncio.sleep(PING_EVERY_S)
            if not is_held_up:  # a server that has finished would answer with a reset, and drop what is left
                with suppress(OSError, WebSocketClosedError):
                    line.ping()

    plain.setblocking(False)
    try:
        await until_either_ends(inward(), outward(), keep_pinging())
    finally:
        plain.close()
        line.close()
        with suppress(TimeoutError):  # tornado lets go only of a stream that is read to its end
            async with asyncio.timeout(10):
                while not is_read_to_end and await line.read_message() is not None:
                    pass
