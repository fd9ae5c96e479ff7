"""One user's files, by digest.

DIGEST        a file or a tree. It has this name only once it is whole, checked and synced
DIGEST.part   what has come of one, from which a transfer goes on
roots/DIGEST  a file, or a tree with all its files, that something may refer to. Whatever no root holds is collected
"""

import hashlib
import io
import os
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from typing import IO, Literal

from jupyter_deque.content.disk import locked, open_plain, replacing, sync
from jupyter_deque.content.streams import CHUNK_BYTES, read_chunks, read_line
from jupyter_deque.content.transfer import CHANGED, Want, read_heads
from jupyter_deque.content.tree import DIGEST, Entry, Problems, Tree, read_tree, send_tree

MARKS = ("results-", "learned-")
MARKS_LAST_S = 90 * 86400
"""Of the marks on files that jobs write, or that a service has read. A service may sleep for long."""
_ZEROS = bytes(CHUNK_BYTES)


def encode_tree(tree: Tree) -> tuple[str, bytes]:
    """Its digest, and itself as it is stored."""
    send_tree(stream := io.BytesIO(), {name: entry._replace(place="") for name, entry in tree.items()})
    return hashlib.sha256(stream.getvalue()).hexdigest(), stream.getvalue()


def _size(path: str) -> int | None:
    try:
        return os.lstat(path).st_size
    except FileNotFoundError:
        return None


def _append(part: IO[bytes], data: bytes) -> None:
    if data == _ZEROS:  # a sparse file stays so
        part.truncate(part.seek(len(data), os.SEEK_CUR))
    else:
        part.write(data)


class ContentStore:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._roots = f"{folder}/roots"

    def path(self, digest: str) -> str:
        return f"{self.folder}/{digest}"

    def locked(self) -> AbstractContextManager[None]:
        """For whoever adds or collects."""
        return locked(self.folder)

    # Files

    def wants(self, entries: Iterable[Entry]) -> list[Want]:
        """Those of the files that aren't here yet."""
        files = {entry.digest: entry for entry in entries if entry.kind == "file"}
        return [
            Want(digest, min(_size(f"{self.path(digest)}.part") or 0, entry.size), entry.size, entry.place)
            for digest, entry in files.items()
            if _size(self.path(digest)) != entry.size
        ]

    def receive(self, stream: IO[bytes]) -> Problems:
        """Returns, by digest, why some did not come. What did come stays, also when the stream breaks."""
        whole, problems = [], {}
        try:
            for digest, offset, length in read_heads(stream):
                found = self._add_to_part(digest, offset, read_chunks(stream, length))
                if problem := read_line(stream).get("problem") or ("" if found == digest else CHANGED):
                    os.unlink(f"{self.path(digest)}.part")
                    problems[digest] = str(problem)[:200]
                else:
                    whole.append(digest)
        finally:
            self._commit([digest for digest in dict.fromkeys(whole) if digest not in problems])
        return problems

    def add(self, file: IO[bytes]) -> str:
        """Returns its digest."""
        draft = os.urandom(8).hex()
        digest = self._add_to_part(draft, 0, iter(lambda: file.read(CHUNK_BYTES), b""))
        os.replace(f"{self.path(draft)}.part", f"{self.path(digest)}.part")
        self._commit([digest])
        return digest

    def extend(self, digest: str, offset: int, piece: IO[bytes]) -> None:
        """Adds to what has come of a file. All is checked once `receive` has its end."""
        with self._open_part(digest, offset) as part:
            part.seek(0, os.SEEK_END)
            for data in iter(lambda: piece.read(CHUNK_BYTES), b""):
                _append(part, data)

    def _open_part(self, name: str, offset: int) -> IO[bytes]:
        descriptor = os.open(f"{self.path(name)}.part", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        if os.fstat(descriptor).st_size > offset:
            os.ftruncate(descriptor, offset)
        return open(descriptor, "r+b")

    def _add_to_part(self, name: str, offset: int, chunks: Iterable[bytes]) -> str:
        """Returns the digest of all that it then holds."""
        digest = hashlib.sha256()
        with self._open_part(name, offset) as part:
            while data := part.read(CHUNK_BYTES):
                digest.update(data)
            for data in chunks:
                digest.update(data)
                _append(part, data)
        return digest.hexdigest()

    def _commit(self, digests: list[str]) -> None:
        if digests:
            sync(f"{self.path(digest)}.part" for digest in digests)
            for digest in digests:
                os.replace(f"{self.path(digest)}.part", self.path(digest))
            sync([self.folder])

    # Roots

    def kind(self, key: str) -> Literal["file", "tree"] | None:
        """None unless it is a root."""
        if not DIGEST.fullmatch(key) or (size := _size(f"{self._roots}/{key}")) is None:
            return None
        return "tree" if size else "file"

    def add_root(self, key: str, kind: Literal["file", "tree"]) -> None:
        os.makedirs(self._roots, 0o700, exist_ok=True)
        with replacing(f"{self._roots}/{key}", synced=True) as root:
            root.write(b"tree" if kind == "tree" or self.kind(key) == "tree" else b"")
        sync([self.folder])

    def touch(self, key: str) -> bool:
        """Notes that a root is still of use. False if there is none."""
        try:
            os.utime(f"{self._roots}/{key}")
        except FileNotFoundError:
            return False
        return True

    def tree(self, key: str) -> Tree:
        with open_plain(self.path(key)) as file:
            tree = read_tree(file)
        return {
            name: entry._replace(place=self.path(entry.digest)) if entry.digest else entry
            for name, entry in tree.items()
        }

    def held_by(self, key: str) -> list[Entry]:
        """A root's files, with itself. Raises FileNotFoundError if it is gone."""
        own = Entry("file", size=os.lstat(self.path(key)).st_size, digest=key, place=self.path(key))
        files = self.tree(key).values() if self.kind(key) == "tree" else []
        return [own, *(entry for entry in files if entry.kind == "file")]

    def roots(self) -> list[str]:
        with suppress(FileNotFoundError):
            return [key for key in os.listdir(self._roots) if DIGEST.fullmatch(key)]
        return []

    def is_idle(self, key: str, for_s: float) -> bool:
        return os.lstat(f"{self._roots}/{key}").st_mtime < time.time() - for_s

    def _held(self) -> set[str]:
        held = set[str]()
        for key in self.roots():
            with suppress(FileNotFoundError):
                held.update(entry.digest for entry in self.held_by(key))
        return held

    def drop(self, *keys: str) -> None:
        """Roots, and those of their files that no other holds. Raises FileNotFoundError if one is gone."""
        with self.locked():
            digests = {entry.digest for key in keys for entry in self.held_by(key)}
            for key in keys:
                os.unlink(f"{self._roots}/{key}")
            for digest in digests - self._held():
                os.unlink(self.path(digest))

    def collect(self, unused: Iterable[str], idle_for_s: float) -> None:
        """Drops these roots, and what no other holds. What was touched lately stays: it may be on its way to one."""
        with self.locked():
            for key in unused:
                with suppress(FileNotFoundError):
                    if self.is_idle(key, idle_for_s):
                        os.unlink(f"{self._roots}/{key}")
            held, now = {"lock", "roots", *self._held()}, time.time()
            for name in set(os.listdir(self.folder)) - held:
                if os.lstat(self.path(name)).st_mtime < now - (MARKS_LAST_S if name.startswith(MARKS) else idle_for_s):
                    os.unlink(self.path(name))
