"""A replica's end of its tunnel from the gateway, which carries many connections to the app."""

from __future__ import annotations

import asyncio
import socket
from collections.abc import Awaitable, Callable

from .listening import listen
from .multiplex import Multiplexer
from .private_ports import introduce


async def offer(name: str, connect_to_app: Callable[[], Awaitable[socket.socket]]) -> None:
    """Serves the task's private socket `name` until it is cancelled.

    Where `connect_to_app` raises an OSError, the gateway sends that request to another replica, or holds it.
    """
    loop, tunnels = asyncio.get_running_loop(), set()

    async def carry(tunnel: socket.socket) -> None:
        with tunnel:
            multiplexer = Multiplexer(tunnel.fileno(), tunnel.fileno(), connect=connect_to_app)
            try:
                await multiplexer.closed.wait()
            finally:
                multiplexer.close()

    with listen(name) as listener:
        listener.setblocking(False)
        try:
            while True:
                tunnels.add(task := asyncio.create_task(carry((await loop.sock_accept(listener))[0])))
                task.add_done_callback(tunnels.discard)
        finally:
            for task in tunnels:
                task.cancel()


async def connect(address: str | int, new: Callable[[int], socket.socket] = socket.socket) -> socket.socket:
    """To the path of an app's socket, or its port on loopback."""
    connection = new(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)
    try:
        connection.setblocking(False)
        if isinstance(address, str):
            connection.connect(address)  # done at once, or refused: asyncio would take a full backlog for success
        else:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            introduce(connection, address)
            await asyncio.get_running_loop().sock_connect(connection, ("127.0.0.1", address))
    except BaseException:
        connection.close()
        raise
    return connection
