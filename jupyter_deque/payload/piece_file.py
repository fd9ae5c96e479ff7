"""Pieces that are of use only while a process lives."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection

from .pieces import PIECE_BYTES, Pieces


class PieceFile(Pieces):
    """One sparse file with no name, so it goes however its process ends. Each piece has a slot, which is reused."""

    def __init__(self, folder: str | None = None) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (`close` does it)
        self._free: list[int] = []
        self.places: dict[str, tuple[int, int]] = {}
        """The offset and size of each, by digest."""

    def lacks(self, digest: str) -> bool:
        return digest not in self.places

    def add(self, digest: str, data: bytes) -> None:
        offset = self._free[-1] if self._free else len(self.places) * PIECE_BYTES
        self._file.seek(offset)
        self._file.write(data)
        self._file.flush()
        del self._free[-1:]
        self.places[digest] = offset, len(data)

    def fetch(self, digest: str) -> bytes:
        offset, size = self.places[digest]
        return os.pread(self._file.fileno(), size, offset)

    def keep_only(self, digests: Collection[str]) -> None:
        self._free += [self.places.pop(digest)[0] for digest in list(self.places) if digest not in digests]
        if not self.places:
            self._free.clear()
            self._file.truncate(0)

    def close(self) -> None:
        self._file.close()
