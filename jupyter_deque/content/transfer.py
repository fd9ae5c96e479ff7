"""Files on a stream. The receiver says which it wants and how much of each it has, and the sender sends the rest.

Each file is a line with its digest, offset and length, those bytes, and a line that says what went wrong, if anything.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple

from jupyter_deque.content.disk import open_plain, why
from jupyter_deque.content.streams import (
    CHUNK_BYTES,
    native,
    portable,
    read_chunks,
    read_line,
    read_rows,
    send_line,
    send_rows,
)
from jupyter_deque.content.tree import DIGEST

CHANGED = "It changed while it was read"


class Want(NamedTuple):
    digest: str
    offset: int
    size: int
    place: str


def send_wants(stream: IO[bytes], wants: Iterable[Want]) -> None:
    send_rows(stream, (want._replace(place=portable(want.place)) for want in wants))
    stream.flush()


def read_wants(stream: IO[bytes]) -> list[Want]:
    return [Want(digest, offset, size, native(place)) for digest, offset, size, place in read_rows(stream)]


def send_files(stream: IO[bytes], wants: Iterable[Want], open_place: Callable[[str], IO[bytes]] = open_plain) -> None:
    """More may follow, so `end_files` is the caller's to call."""
    for want in wants:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(open_place(want.place))
                file.seek(want.offset)
            except OSError as error:
                send_line(stream, [want.digest, want.offset, 0])
                send_line(stream, {"problem": why(error)})
                continue
            send_line(stream, [want.digest, want.offset, want.size - want.offset])
            send_line(stream, {"problem": send_bytes(file, stream, want.size - want.offset)})


def send_bytes(file: IO[bytes], stream: IO[bytes], size: int) -> str:
    """The length has been announced, so what can't be read is made up with zeros. Returns why, in that case."""
    problem = ""
    while size > 0:
        data = b""
        try:
            data = b"" if problem else file.read(min(size, CHUNK_BYTES))
        except OSError as error:
            problem = why(error)
        if not data:
            problem, data = problem or CHANGED, bytes(min(size, CHUNK_BYTES))
        stream.write(data)
        size -= len(data)
    return problem


def end_files(stream: IO[bytes]) -> None:
    send_rows(stream, [])
    stream.flush()


def read_heads(stream: IO[bytes]) -> Iterator[tuple[str, int, int]]:
    """Each file's digest, offset and length. The caller reads its bytes and its last line before the next."""
    for row in read_rows(stream):
        if list(map(type, row)) != [str, int, int] or not DIGEST.fullmatch(row[0]) or min(row[1:]) < 0:
            raise ValueError(f"{str(row)[:200]} announces no file")
        yield row[0], row[1], row[2]


def relay_files(source: IO[bytes], sink: IO[bytes]) -> None:
    """All but their end."""
    for head in read_heads(source):
        send_line(sink, head)
        sink.writelines(read_chunks(source, head[2]))
        send_line(sink, read_line(source))
