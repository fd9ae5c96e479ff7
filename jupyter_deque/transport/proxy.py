"""Streams one request, plain or a WebSocket, to an inner server, and the answer back.

`Exchange` does that for the gateway, and `proxy` does it for a handler of Jupyter's.
"""

import asyncio
import re
import socket
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tornado.httputil import HTTPHeaders

from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.http import head_of
from jupyter_deque.transport.streams import CHUNK_BYTES, hang_up, until_either_ends
from jupyter_deque.transport.wire import CHUNKED, UNTIL_CLOSED, Malformed, Wire, as_chunk, body_length

if TYPE_CHECKING:
    from tornado.iostream import IOStream
    from tornado.web import RequestHandler

_OF_THE_CONNECTION = {"Connection", "Upgrade", "Keep-Alive", "Expect", "Transfer-Encoding", "Te", "Trailer"}
_MAY_HOLD_CREDENTIALS = {"Authorization", "Proxy-Authorization", "Cookie", "Referer"}
_NEVER_PASSED = {*_OF_THE_CONNECTION, *_MAY_HOLD_CREDENTIALS, "Content-Length"}
_STATUS_LINE = re.compile(r"HTTP/1\.([01]) ([1-9][0-9][0-9])(?: .*)?")


class Client(Protocol):
    async def read(self) -> bytes: ...

    async def send(self, data: bytes) -> None: ...


class Upload(NamedTuple):
    """A body that is still to come."""

    source: Wire
    length: int


def passed_on(fields: HTTPHeaders, is_withheld: Callable[[str], bool]) -> list[tuple[str, str]]:
    """A client's fields, but for credentials and those that are withheld."""
    return [(name, value) for name, value in fields.get_all() if name not in _NEVER_PASSED and not is_withheld(name)]


def asks_for_websocket(fields: HTTPHeaders) -> bool:
    return fields.get("Upgrade", "").lower() == "websocket"


class Exchange:
    """Call `ask`, change `fields` at will, call `pass_on`, and in any case `close`. The first two raise OSError."""

    status: int
    fields: HTTPHeaders

    def __init__(self, inner: Wire, method: str, *, is_upgrade: bool, keeps_inner: bool = False) -> None:
        self._inner, self._method, self._is_upgrade, self._keeps_inner = inner, method, is_upgrade, keeps_inner
        self._uploading: asyncio.Task[None] | None = None
        self._is_passed_on = False
        self.is_uploaded = True
        self.upload_error: OSError | None = None
        """What was wrong with the client's body."""

    async def ask(self, target: str, fields: Iterable[tuple[str, str]], body: bytes | Upload | None) -> None:
        """Returns once the answer's head has come, which may be before the whole body has gone."""
        own = {"Connection": "Upgrade", "Upgrade": "websocket"} if self._is_upgrade else {}
        if not own and not self._keeps_inner:
            own["Connection"] = "close"
        if body is not None:
            length = body.length if isinstance(body, Upload) else len(body)
            own |= {"Transfer-Encoding": "chunked"} if length == CHUNKED else {"Content-Length": str(length)}
        head = head_of(f"{self._method} {target} HTTP/1.1", [*fields, *own.items()])
        with suppress(OSError):  # a refusal can come before the whole request has gone
            await self._inner.send(head + body if isinstance(body, bytes) else head)
        if isinstance(body, Upload):
            self.is_uploaded, self._uploading = False, spawn(self._upload(body))
        await self._read_answer()

    async def _upload(self, body: Upload) -> None:
        is_chunked = body.length == CHUNKED
        try:
            async for data in body.source.body(body.length):
                try:
                    await self._inner.send(as_chunk(data) if is_chunked else data)
                except OSError:
                    return
        except OSError as error:
            self.upload_error = error
            hang_up(self._inner.socket)  # so that it doesn't take a part for the whole
            return
        with suppress(OSError):
            if is_chunked:
                await self._inner.send(as_chunk(b""))
            self.is_uploaded = True

    async def _read_answer(self) -> None:
        for _ in range(10):
            line, self.fields = await self._inner.read_head()
            if not (match := _STATUS_LINE.fullmatch(line)):
                break
            self.status, self._start_line = int(match[2]), f"HTTP/1.1{line[8:]}"
            if self.status == 101 and not self._is_upgrade:
                raise Malformed("it changed protocols unasked")
            if self.status >= 200 or self.status == 101:  # the others only say that the answer is yet to come
                has_body = self._method != "HEAD" and self.status not in (101, 204, 304)
                self.length = body_length(self.fields, UNTIL_CLOSED) if has_body else 0
                # Servers hang up unannounced after an error of their own.
                is_closing = match[1] == "0" or "close" in self.fields.get("Connection", "").lower()
                if is_closing or self._is_upgrade or self.status >= 500 or self.length == UNTIL_CLOSED:
                    self._keeps_inner = False
                return
        raise Malformed("its answer is not HTTP")

    async def pass_on(self, client: Client, *, keeps_client: bool, knows_chunks: bool = True) -> bool:
        """Whether the client's connection is fit for another request."""
        if self.status == 101:
            await client.send(head_of(self._start_line, self.fields.get_all()))
            await until_either_ends(_copy(self._inner, client), _copy(client, self._inner))
            return False
        keeps_client = keeps_client and knows_chunks and self.is_uploaded
        fields = [(name, value) for name, value in self.fields.get_all() if name not in _OF_THE_CONNECTION]
        # In chunks the client can tell an end from a break.
        if is_chunked := knows_chunks and (self.length == CHUNKED or (self.length == UNTIL_CLOSED and keeps_client)):
            fields.append(("Transfer-Encoding", "chunked"))
        if not keeps_client:
            fields.append(("Connection", "close"))
        head = head_of(self._start_line, fields)
        if 0 <= self.length <= len(self._inner.unread):
            await client.send(head + await self._inner.read_exactly(self.length))
        else:
            await client.send(head)
            async for data in self._inner.body(self.length):
                await client.send(as_chunk(data) if is_chunked else data)
            if is_chunked:
                await client.send(as_chunk(b""))
        self._is_passed_on = True
        return keeps_client

    def close(self) -> Wire | None:
        """Gives the inner connection back if it is fit for another request, and else closes it."""
        if self._uploading:
            self._uploading.cancel()
        if self._keeps_inner and self._is_passed_on and self.is_uploaded:
            return self._inner
        self._inner.close()
        return None


async def _copy(source: Client, sink: Client) -> None:
    with suppress(OSError):
        while data := await source.read():
            await sink.send(data)


class _Detached(NamedTuple):
    stream: "IOStream"

    async def read(self) -> bytes:
        await asyncio.sleep(0)  # it doesn't yield while data flows freely
        return await self.stream.read_bytes(CHUNK_BYTES, partial=True)

    async def send(self, data: bytes) -> None:
        await self.stream.write(data)

    async def wait_until_gone(self) -> None:
        with suppress(OSError):
            while await self.read():
                continue


async def proxy(
    handler: "RequestHandler",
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
    is_upgrade = asks_for_websocket(request.headers)

    async def answer(browser: _Detached) -> None:
        with suppress(OSError):
            await exchange.pass_on(browser, keeps_client=False)

    with closing(exchange := Exchange(Wire(inner), str(request.method), is_upgrade=is_upgrade)):
        await exchange.ask(target, [*passed_on(request.headers, is_withheld), *added.items()], request.body)
        handler.set_status(exchange.status, "Passed on")
        if is_upgrade and exchange.status != 101:
            return
        adjust(exchange.fields)
        with closing(handler.detach()) as stream:
            stream.set_nodelay(True)
            browser = _Detached(stream)
            await (answer(browser) if is_upgrade else until_either_ends(answer(browser), browser.wait_until_gone()))
