"""The HTTP client of async code: one request a connection, with the answer read as a stream.

It reads nothing ahead. So a slow reader holds up the server, and after a 101 the bare socket is the tunnel.
"""

import asyncio
import base64
import json
import socket
import ssl
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from tornado.httputil import HTTPHeaders, HTTPInputError, parse_response_start_line

from jupyter_deque.model.errors import DequeError, error_from_json
from jupyter_deque.transport.background import in_thread
from jupyter_deque.transport.streams import CHUNK_BYTES, Tls, read_line

MAX_HEAD_BYTES = 2**16
MAX_JSON_BYTES = 2**27
FETCH_TIMEOUT_S = 10
MAX_REDIRECTS = 5


class HttpError(ConnectionError):
    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


@dataclass(frozen=True)
class Response:
    """Its methods raise ConnectionError if the body is cut short. Whoever opened the connection closes it."""

    start_line: str
    status: int
    headers: HTTPHeaders
    _connection: socket.socket

    async def chunks(self) -> AsyncIterator[bytes]:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            length = self.headers.get("Content-Length")
            async for data in self._read(None if length is None else _number(length, 10)):
                yield data
            return
        while size := _number((await read_line(self._connection, MAX_HEAD_BYTES)).partition(b";")[0], 16):
            async for data in self._read(size):
                yield data
            await read_line(self._connection, len(b"\r\n"))

    async def _read(self, size: int | None) -> AsyncIterator[bytes]:
        """With no size, until the server hangs up."""
        loop = asyncio.get_running_loop()
        while size != 0:
            try:
                data = await loop.sock_recv(self._connection, min(size or CHUNK_BYTES, CHUNK_BYTES))
            except OSError as error:
                raise ConnectionError(error.strerror) from None
            if not data and size:
                raise ConnectionError("its answer was cut short")
            if not data:
                return
            if size:
                size -= len(data)
            yield data
            await asyncio.sleep(0)  # `sock_recv` doesn't yield while data flows freely

    async def json(self) -> Any:
        """Raises ValueError if the body is something else."""
        body = bytearray()
        async for data in self.chunks():
            body += data
            if len(body) > MAX_JSON_BYTES:
                raise ConnectionError("its answer is too long")
        return json.loads(body)

    async def refusal(self) -> DequeError | None:
        """None if the body is not a controller's, like the page of a proxy in between."""
        try:
            return error_from_json(dict(await self.json()))
        except (ValueError, TypeError):
            return None


def _number(text: str | bytes, base: int) -> int:
    with suppress(ValueError):
        if (number := int(text, base)) >= 0:
            return number
    raise ConnectionError("its answer is not HTTP")


def head_of(start_line: str, fields: Iterable[tuple[str, str]]) -> bytes:
    return "\r\n".join([start_line, *(f"{name}: {value}" for name, value in fields), "", ""]).encode("latin-1")


async def exchange(connection: socket.socket, request: bytes) -> Response:
    """Returns once the answer's head has come. Raises OSError."""
    connection.setblocking(False)
    with suppress(ConnectionError):  # a refusal can come before the whole request has gone
        await asyncio.get_running_loop().sock_sendall(connection, request)
    left = MAX_HEAD_BYTES
    while True:
        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += await read_line(connection, left - len(head))
        left -= len(head)
        start_line, _, fields = head.decode("latin-1").partition("\r\n")
        try:
            status = parse_response_start_line(start_line).code
            if status >= 200 or status == 101:  # the others only say that the answer is yet to come
                return Response(start_line, status, HTTPHeaders.parse(fields), connection)
        except HTTPInputError:
            raise ConnectionError("its answer is not HTTP") from None


async def fetch_json(url: str, headers: Mapping[str, str] | None = None) -> Any:
    """Raises HttpError for any status but 200, another OSError, or ValueError for a bad URL, header or body.

    It follows redirects only without `headers`, since those may be credentials.
    """
    redirects_left = 0 if headers else MAX_REDIRECTS
    try:
        async with asyncio.timeout(FETCH_TIMEOUT_S), AsyncExitStack() as stack:
            while True:
                response = await _get(url, headers or {}, stack)
                if response.status == 200:
                    return await response.json()
                if not (300 <= response.status < 400 and "Location" in response.headers and redirects_left):
                    raise HttpError(response.status)
                url = urljoin(url, response.headers["Location"])
                redirects_left -= 1
    except TimeoutError:
        raise ConnectionError(f"it gave no answer in {FETCH_TIMEOUT_S} s") from None


_public_authorities = cache(ssl.create_default_context)


async def _get(url: str, headers: Mapping[str, str], stack: AsyncExitStack) -> Response:
    parts = urlsplit(url)
    fields = {"Host": parts.netloc.rpartition("@")[2], "Connection": "close", **headers}
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        fields["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("its URL must start with http:// or https://")
    if not all(text.isprintable() for text in (url, *fields.values())):
        raise ValueError("its URL or a header holds a control character")
    address = parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    connection = stack.enter_context(await in_thread(partial(socket.create_connection, address, FETCH_TIMEOUT_S)))
    if parts.scheme == "https":
        tls = Tls(connection, await in_thread(_public_authorities), parts.hostname)
        await tls.shake_hands()
        connection, carrying = tls.as_plain_socket()
        stack.enter_context(connection)
        stack.push_async_callback(asyncio.wait, [carrying])
        stack.callback(carrying.cancel)
    target = f"{parts.path or '/'}?{parts.query}".removesuffix("?")
    return await exchange(connection, head_of(f"GET {target} HTTP/1.1", fields.items()))
