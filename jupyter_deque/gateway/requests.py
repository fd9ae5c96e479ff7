"""One request of a client's, and the answers that the gateway gives itself."""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus

from tornado.httputil import HTTPHeaders

from jupyter_deque.transport.http import head_of
from jupyter_deque.transport.proxy import Upload, asks_for_websocket
from jupyter_deque.transport.wire import CHUNKED, Malformed, Wire, body_length

SMALL_BODY_BYTES, ANSWER_TIMEOUT_S = 2**16, 30
_REQUEST_LINE = re.compile(r"([A-Z-]{1,20}) (/[!-~\x80-\xff]*) HTTP/1\.([01])")
_HOST = re.compile(r"(?:[A-Za-z0-9._-]{1,253}|\[[0-9A-Fa-f:.]+\])(?::[0-9]{1,5})?")


@dataclass(slots=True)
class Request:
    client: Wire
    address: str
    account: int | None
    """The client's uid, if it is on this host."""
    method: str
    target: str
    fields: HTTPHeaders
    body: bytes | Upload | None
    """A small one has been read."""
    is_http_1_0: bool = False
    keeps_alive: bool = False
    is_answered: bool = False
    """The head of an answer has gone, or is on its way."""

    @classmethod
    async def read(cls, client: Wire, address: str, account: int | None) -> "Request":
        line, fields = await client.read_head()
        if not (match := _REQUEST_LINE.fullmatch(line)) or match[1] == "CONNECT":
            raise Malformed("its first line is not like GET / HTTP/1.1")
        if not _HOST.fullmatch(fields.get("Host", "")):
            raise Malformed("it needs one Host")
        length, is_old = body_length(fields, 0), match[3] == "0"
        if length and (asks_for_websocket(fields) or (is_old and length == CHUNKED)):
            raise Malformed("it can have no such body")
        body: bytes | Upload | None = Upload(client, length)
        if not length:
            body = b"" if "Content-Length" in fields else None
        elif 0 < length <= SMALL_BODY_BYTES and "Expect" not in fields:
            body = await client.read_exactly(length)
        keeps_alive = not is_old and "close" not in fields.get("Connection", "").lower()
        return cls(client, address, account, match[1], match[2], fields, body, is_old, keeps_alive)

    @property
    def is_navigation(self) -> bool:
        """Whether a browser will show the answer. Over plain HTTP to another host it sends no Sec-Fetch fields."""
        if mode := self.fields.get("Sec-Fetch-Mode"):
            return mode == "navigate"
        return self.fields.get("Accept", "").startswith("text/html,application/xhtml+xml")

    async def answer(self, status: int, fields: Iterable[tuple[str, str]] = (), body: bytes = b"") -> None:
        self.is_answered = True
        own = [("Cache-Control", "no-store"), ("X-Content-Type-Options", "nosniff"), *fields]
        if status != 204:
            own.append(("Content-Length", str(len(body))))
        if isinstance(self.body, Upload):
            self.keeps_alive = False
        if not self.keeps_alive:
            own.append(("Connection", "close"))
        head = head_of(f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", own)
        async with asyncio.timeout(ANSWER_TIMEOUT_S):  # or a stranger who never reads would keep a connection
            await self.client.send(head if self.method == "HEAD" else head + body)

    async def redirect(self, location: str, *fields: tuple[str, str]) -> None:
        await self.answer(303, [("Location", location), *fields])
