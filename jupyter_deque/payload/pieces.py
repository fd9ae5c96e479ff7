"""The bytes of saved variables, as pieces named by their SHA-256. A folder of them is laid out as a content store."""

from __future__ import annotations

import base64
import errno
import hashlib
import io
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypedDict

PIECE_BYTES = 16 * 2**20
INLINE_BYTES = 16 * 2**10
SPARE_BYTES = 64 * 2**20
"""Left free on the disk, for the manifest and for Deque's own records."""
Fetch = Callable[[str], bytes]
"""Gives the piece that has this digest."""
_NAME = re.compile(r"[0-9a-f]{64}|[0-9a-f]{16}\.part")


def digest_of(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Pieces:
    """Where pieces go. This one wants none, so packing into it only hashes."""

    def lacks(self, digest: str) -> bool:
        return False

    def add(self, digest: str, data: bytes) -> None:
        raise NotImplementedError

    def put(self, data: Any) -> str:
        """Returns its digest."""
        if self.lacks(digest := digest_of(data)):
            if not isinstance(data, bytes):  # another thread may change it between the hash and the write
                digest = digest_of(data := bytes(data))
            self.add(digest, data)
        return digest


class PieceFolder(Pieces):
    """A piece has its name only once it is whole and synced."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def lacks(self, digest: str) -> bool:
        return not os.path.exists(f"{self.folder}/{digest}")

    def add(self, digest: str, data: bytes) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        if shutil.disk_usage(self.folder).free < len(data) + SPARE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        part = f"{self.folder}/{os.urandom(8).hex()}.part"
        with open(os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(part, f"{self.folder}/{digest}")

    def fetch(self, digest: str) -> bytes:
        with open(f"{self.folder}/{digest}", "rb") as file:
            return file.read()

    def keep_only(self, digests: Collection[str]) -> None:
        with suppress(FileNotFoundError):
            for name in os.listdir(self.folder):
                if name not in digests and _NAME.fullmatch(name):
                    os.unlink(f"{self.folder}/{name}")
        with suppress(OSError):  # it is not empty
            os.rmdir(self.folder)


class Stream(TypedDict):
    pieces: list[str]
    tail: str
    """What follows them, in base64. A few bytes are not worth a file."""


class StreamWriter:
    """Cuts what is written to it into pieces."""

    def __init__(self, put: Callable[[bytes], str]) -> None:
        self._put = put
        self._held = io.BytesIO()
        self._pieces: list[str] = []

    def write(self, view: memoryview) -> None:
        while view:
            space = PIECE_BYTES - self._held.tell()
            self._held.write(view[:space])
            view = view[space:]
            if self._held.tell() == PIECE_BYTES:
                self._cut()

    def _cut(self) -> None:
        self._pieces.append(self._put(self._held.getvalue()))
        self._held = io.BytesIO()

    def finish(self) -> Stream:
        if self._held.tell() > INLINE_BYTES:
            self._cut()
        return {"pieces": self._pieces, "tail": base64.b64encode(self._held.getvalue()).decode()}


def checked(digests: Iterable[str], fetch: Fetch) -> Iterator[bytes]:
    for digest in digests:
        try:
            data = fetch(digest)
        except FileNotFoundError:
            raise ValueError("a part of what was saved is missing") from None
        if digest_of(data) != digest:
            raise ValueError("a part of what was saved is damaged")
        yield data


class _StreamReader(io.RawIOBase):
    def __init__(self, stream: Stream, fetch: Fetch) -> None:
        self._pieces = checked(stream["pieces"], fetch)
        self._tail = base64.b64decode(stream["tail"])
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._left:
            self._left = memoryview(next(self._pieces, b""))
        if not self._left:
            self._left, self._tail = memoryview(self._tail), b""
        size = min(len(buffer), len(self._left))
        buffer[:size] = self._left[:size]
        self._left = self._left[size:]
        return size


def open_stream(stream: Stream, fetch: Fetch) -> io.BufferedReader:
    return io.BufferedReader(_StreamReader(stream, fetch))
