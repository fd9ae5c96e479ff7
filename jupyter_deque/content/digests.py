"""Digests of files, remembered by size, inode and change times as in git's index, so that each is read once."""

import hashlib
import os
import time
from contextlib import suppress

from jupyter_deque.content.disk import open_plain, replacing
from jupyter_deque.content.streams import CHUNK_BYTES, read_rows, send_rows

SETTLED_AFTER_NS = 2 * 10**9
"""A file that is younger could change again within one tick of its disk's clock, and so look the same."""
MAX_UNUSED = 100_000


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


class Digests:
    def __init__(self, file: str = "") -> None:
        """Without a `file`, or where that can't be read or written, it only costs time."""
        self._file = file
        self._saved: dict[str, tuple[str, list[int]]] = {}
        self._used: dict[str, tuple[str, list[int]]] = {}
        with suppress(OSError, ValueError, TypeError), open_plain(file) as stream:
            self._saved = {path: (digest, stamp) for path, digest, stamp in read_rows(stream)}

    def of(self, path: str, size: int) -> str:
        """Of the first `size` bytes, so that a file which grows meanwhile still has one."""
        status = os.lstat(path)
        known = self._used.get(path) or self._saved.get(path)
        if known and known[1] == _stamp(status) and size == status.st_size:
            self._used[path] = known
            return known[0]
        is_settled = size == status.st_size and status.st_mtime_ns < time.time_ns() - SETTLED_AFTER_NS
        digest = hashlib.sha256()
        with open_plain(path) as file:
            while data := file.read(min(size, CHUNK_BYTES)):
                digest.update(data)
                size -= len(data)
        if is_settled:
            self._used[path] = digest.hexdigest(), _stamp(status)
        return digest.hexdigest()

    def remember(self, path: str, digest: str) -> None:
        """Of a file that we have just written."""
        self._used[path] = digest, _stamp(os.lstat(path))

    def save(self) -> None:
        if not self._file or all(self._saved.get(path) == known for path, known in self._used.items()):
            return
        kept = self._used if len(self._saved) > len(self._used) + MAX_UNUSED else self._saved | self._used
        with suppress(OSError), replacing(self._file) as stream:
            send_rows(stream, ([path, *known] for path, known in kept.items()))
        self._saved = dict(kept)
