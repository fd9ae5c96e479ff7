"""Lines of JSON and runs of bytes on a stream. A stream that was cut never passes for a whole one."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

CHUNK_BYTES = 2**20
MAX_LINE_BYTES = 2**16


class CutShort(ConnectionError):
    def __init__(self) -> None:
        super().__init__("the connection broke")


def send_line(stream: IO[bytes], message: object) -> None:
    stream.write(json.dumps(message).encode() + b"\n")


def _read_json(stream: IO[bytes], kind: type, most_bytes: int) -> Any:
    if not (line := stream.readline(most_bytes)).endswith(b"\n"):
        raise CutShort
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(line), kind):
            return message
    raise ValueError(f"{line[:60]!r} is not a message")


def read_line(stream: IO[bytes], most_bytes: int = MAX_LINE_BYTES) -> dict[str, Any]:
    return dict(_read_json(stream, dict, most_bytes))


def send_rows(stream: IO[bytes], rows: Iterable[Sequence[object]]) -> None:
    """A line each, since one long line would hold up every other thread while it is parsed."""
    for row in rows:
        send_line(stream, row)
    send_line(stream, [])


def read_rows(stream: IO[bytes]) -> Iterator[list[Any]]:
    while row := _read_json(stream, list, MAX_LINE_BYTES):
        yield row


def read_chunks(source: IO[bytes], size: int) -> Iterator[bytes]:
    while size > 0:
        if not (data := source.read(min(size, CHUNK_BYTES))):
            raise CutShort
        size -= len(data)
        yield data


def portable(name: str) -> str:
    """A file's name is bytes. This is the same text for them in every locale."""
    return os.fsencode(name).decode(errors="surrogateescape")


def native(name: str) -> str:
    return os.fsdecode(name.encode(errors="surrogateescape"))
