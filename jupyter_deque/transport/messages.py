"""Messages over a socket: one JSON object a line, and an empty line as a heartbeat."""

from __future__ import annotations

import asyncio
import json
import socket
from typing import TypeVar

from jupyter_deque.model.base import Model
from jupyter_deque.transport.background import spawn

SILENCE_S = 6.0
MAX_MESSAGE_BYTES = 2**28
MAX_BACKLOG_BYTES = 2**25
"""What may wait for a slow reader, beside the largest message. One of any size gets through, so it can catch up."""
M = TypeVar("M", bound=Model)


class MessageStream:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, silence_s: float) -> None:
        self._reader = reader
        self._writer = writer
        self._silence_s = silence_s
        self._buffer = bytearray()
        self._largest_unsent_bytes = 0
        self._why_closed = "it closed the connection"
        self._beating = spawn(self._beat())

    @classmethod
    async def over(cls, connection: socket.socket, silence_s: float = SILENCE_S) -> MessageStream:
        reader, writer = await asyncio.open_connection(sock=connection)
        return cls(reader, writer, silence_s)

    async def _beat(self) -> None:
        while not self._writer.is_closing():
            self._write(b"\n")
            await asyncio.sleep(self._silence_s / 4)

    def send(self, message: Model) -> None:
        """Never waits. It hangs up on a reader that is too far behind, which is told all again when it is back."""
        if not self._writer.is_closing():  # only `json` carries variables that aren't UTF-8
            self._write(json.dumps(message.model_dump(exclude_defaults=True)).encode() + b"\n")

    def _write(self, data: bytes) -> None:
        unsent = self._writer.transport.get_write_buffer_size()
        self._largest_unsent_bytes = max(min(self._largest_unsent_bytes, unsent), len(data))
        if unsent + len(data) > self._largest_unsent_bytes + MAX_BACKLOG_BYTES:
            self._why_closed = "it read its messages too slowly"
            self._writer.transport.abort()
        else:
            self._writer.write(data)

    async def receive(self, kind: type[M]) -> M:
        """Raises ConnectionError once the other end has gone or fallen silent."""
        searched = 0
        while True:
            while (end := self._buffer.find(b"\n", searched)) >= 0:
                line, searched = self._buffer[:end], 0
                del self._buffer[: end + 1]
                if line:
                    try:
                        return kind.model_validate(json.loads(line))
                    except (ValueError, RecursionError):
                        raise ConnectionError("it sent a message that makes no sense") from None
            if (searched := len(self._buffer)) > MAX_MESSAGE_BYTES:
                raise ConnectionError("it sent a message that is too long")
            self._buffer += await self._read()

    async def _read(self) -> bytes:
        for _ in range(3):  # in parts, so that a pause of our own isn't taken for the other's silence
            try:
                async with asyncio.timeout(self._silence_s / 3):
                    if data := await self._reader.read(2**20):
                        return data
                raise ConnectionError(self._why_closed)
            except TimeoutError:
                continue
            except OSError as error:
                raise ConnectionError(error.strerror or str(error)) from None
        raise ConnectionError(f"it was silent for {self._silence_s:g} s")

    def close(self) -> None:
        self._beating.cancel()
        self._writer.close()
        asyncio.get_running_loop().call_later(SILENCE_S, self._writer.transport.abort)
