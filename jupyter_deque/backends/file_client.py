"""The controller's side of a node's file server."""

import asyncio
import json
import socket
from collections.abc import AsyncGenerator, Awaitable, Callable

from jupyter_deque.content.streams import CHUNK_BYTES
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import error_from_json
from jupyter_deque.node.file_server import FileServer
from jupyter_deque.transport.background import in_thread, spawn
from jupyter_deque.transport.streams import read_line

MAX_ANSWER_BYTES = 2**26
OpenFileServer = Callable[[], Awaitable[socket.socket]]


async def open_own_file_server() -> socket.socket:
    """One on this host."""
    ours, theirs = socket.socketpair()
    spawn(in_thread(FileServer(theirs).serve))
    return ours


def checked(answer: Json) -> Json:
    if "error" in answer:
        raise error_from_json(answer["error"])
    return answer


async def request(channel: socket.socket, do: str, **fields: object) -> Json:
    """The file server's answer. What follows that is left unread. On a refusal, the channel is closed."""
    try:
        channel.setblocking(False)
        await asyncio.get_running_loop().sock_sendall(channel, json.dumps({"do": do, **fields}).encode() + b"\n")
        return checked(json.loads(await read_line(channel, MAX_ANSWER_BYTES)))
    except BaseException:
        channel.close()
        raise


async def rest_of(channel: socket.socket) -> AsyncGenerator[bytes, None]:
    """What it sends until it hangs up. Then it is closed."""
    with channel:
        while data := await asyncio.get_running_loop().sock_recv(channel, CHUNK_BYTES):
            yield data
