"""Streams one request of a browser's, plain or a WebSocket, to an inner server, and the answer back."""

import asyncio
import socket
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from tornado.httputil import HTTPHeaders
from tornado.iostream import IOStream
from tornado.web import RequestHandler

from jupyter_deque.transport.http import exchange, head_of
from jupyter_deque.transport.streams import CHUNK_BYTES, until_either_ends

_OF_THE_CONNECTION = ("Connection", "Upgrade", "Keep-Alive", "Expect", "Transfer-Encoding", "Content-Length")
_MAY_HOLD_CREDENTIALS = ("Authorization", "Proxy-Authorization", "Cookie", "Referer")


async def proxy(
    handler: RequestHandler,
    inner: socket.socket,
    target: str,
    *,
    added: Mapping[str, str],
    is_withheld: Callable[[str], bool] = lambda name: False,
    adjust: Callable[[HTTPHeaders], None] = lambda fields: None,
) -> None:
    """Answers `handler`'s request, and closes `inner`. Raises OSError, with nothing answered, if no HTTP comes back.

    The inner server gets the `added` fields, and the browser's but for credentials and those that are withheld.
    `adjust` may change the fields of its answer.
    """
    request = handler.request
    is_upgrade = request.headers.get("Upgrade", "").lower() == "websocket"
    fields = [
        (name, value)
        for name, value in request.headers.get_all()
        if name not in (*_OF_THE_CONNECTION, *_MAY_HOLD_CREDENTIALS) and not is_withheld(name)
    ]
    own = {"Connection": "Upgrade", "Upgrade": "websocket"} if is_upgrade else {"Connection": "close"}
    fields += {**added, **own, "Content-Length": str(len(request.body))}.items()
    with inner:
        response = await exchange(inner, head_of(f"{request.method} {target} HTTP/1.1", fields) + request.body)
        if response.status == 101 and not is_upgrade:
            raise ConnectionError("it changed protocols unasked")
        handler.set_status(response.status, "Passed on")
        if is_upgrade and response.status != 101:
            return  # carrying on would let later requests on this connection skip the handler's checks
        adjust(response.headers)
        if not is_upgrade:
            response.headers.pop("Keep-Alive", None)
            response.headers["Connection"] = "close"
        with closing(handler.detach()) as browser, suppress(OSError):
            browser.set_nodelay(True)
            await browser.write(head_of(response.start_line, response.headers.get_all()))
            await until_either_ends(_to_browser(inner, browser), _from_browser(browser, inner if is_upgrade else None))


async def _to_browser(inner: socket.socket, browser: IOStream) -> None:
    with suppress(OSError):
        while data := await asyncio.get_running_loop().sock_recv(inner, CHUNK_BYTES):
            await browser.write(data)
            await asyncio.sleep(0)  # neither of those yields while data flows freely


async def _from_browser(browser: IOStream, inner: socket.socket | None) -> None:
    """Without `inner` it only watches for the browser to leave."""
    with suppress(OSError):
        while data := await browser.read_bytes(CHUNK_BYTES, partial=True):
            if inner:
                await asyncio.get_running_loop().sock_sendall(inner, data)
            await asyncio.sleep(0)
