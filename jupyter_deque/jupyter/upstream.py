"""One request to the controller, read as a stream without blocking Jupyter's event loop."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from dataclasses import dataclass

from tornado.httputil import HTTPHeaders, HTTPInputError, parse_response_start_line

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Unreachable, error_from_json

CHUNK_BYTES = 256 * 1024
HEAD_TIMEOUT_S = 60
BROKE_OFF = "The controller stopped answering. Try again; if this goes on, run: deque doctor"


@dataclass(frozen=True)
class Answer:
    status: int
    headers: HTTPHeaders
    _reader: asyncio.StreamReader

    async def chunks(self) -> AsyncIterator[bytes]:
        received = 0
        try:
            while chunk := await self._reader.read(CHUNK_BYTES):
                received += len(chunk)
                yield chunk
        except OSError:
            raise Unreachable(BROKE_OFF) from None
        if received < int(self.headers.get("Content-Length", 0)):
            raise Unreachable(BROKE_OFF)

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks()])

    async def raise_refusal(self) -> None:
        if self.status >= 400:
            raise error_from_json(json.loads(await self.read()))


@contextlib.asynccontextmanager
async def ask(
    method: str, path: str, headers: dict[str, str] | None = None, body: bytes = b"", *, start: bool = True
) -> AsyncIterator[Answer]:
    """`path` follows `/api/v1/`. Leaving the block closes the connection."""
    connection = await asyncio.to_thread(Connection)
    reader, writer = await asyncio.open_connection(sock=await asyncio.to_thread(connection.connect, start))
    try:
        try:
            writer.write(connection.head(method, path, {**(headers or {}), "Content-Length": str(len(body))}) + body)
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), HEAD_TIMEOUT_S)
            first_line, _, fields = head.decode("latin-1").partition("\r\n")
            answer = Answer(parse_response_start_line(first_line).code, HTTPHeaders.parse(fields), reader)
        except (OSError, EOFError, HTTPInputError, asyncio.LimitOverrunError):
            raise Unreachable(BROKE_OFF) from None
        yield answer
    finally:
        writer.close()
