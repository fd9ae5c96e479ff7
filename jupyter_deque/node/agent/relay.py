"""The agent's local socket. People who are logged in on the node reach the controller through it, with no token."""

import asyncio
import json
import socket
from contextlib import suppress
from urllib.parse import quote

from jupyter_deque.model.errors import DequeError, Forbidden, Unreachable
from jupyter_deque.node.accounts import account_of_uid, peer_uid
from jupyter_deque.node.agent.uplink import Uplink
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.streams import end_sending, relay


async def serve_relay(listener: socket.socket, uplink: Uplink) -> None:
    while True:
        try:
            client, _ = await asyncio.get_running_loop().sock_accept(listener)
            spawn(_pass_on(client, uplink))
        except OSError:  # out of descriptors
            await asyncio.sleep(0.1)


async def _pass_on(client: socket.socket, uplink: Uplink) -> None:
    account = account_of_uid(peer_uid(client))
    try:
        if account.is_system:
            raise Forbidden(f"An agent vouches for no system account, such as {account.name}. Use: deque login URL")
        await relay(client, await uplink.open(f"agents/users/{quote(account.name, safe='')}"))
    except DequeError as error:
        await _refuse(client, error)
    except OSError as error:
        await _refuse(client, Unreachable(f"This node cannot reach the controller at {uplink.url}: {error}."))


async def _refuse(client: socket.socket, error: DequeError) -> None:
    loop, body = asyncio.get_running_loop(), json.dumps(error.to_json())
    with client, suppress(OSError):
        head = f"HTTP/1.0 {error.status} Refused\r\nContent-Length: {len(body)}\r\n\r\n"
        await loop.sock_sendall(client, (head + body).encode())
        end_sending(client)
        async with asyncio.timeout(5):  # closing on an unread request would reset the connection
            while await loop.sock_recv(client, 2**16):
                pass
