"""Tells a job's own files from the rest of its `--output` folder, by their times. Standard library only."""

import ctypes
import os
import struct
from functools import cache
from typing import Any, NamedTuple

# From <linux/fcntl.h> and <linux/stat.h>.
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH, _STATX_BTIME = -100, 0x100, 0x1000, 0x800
_STATX = struct.Struct("I76xqI164x")  # which fields it has, and the birth time


@cache
def _statx() -> Any:
    return getattr(ctypes.CDLL(None), "statx", None)


def _born_at(file: str | int) -> float | None:
    """None where the file system does not record it."""
    if not _statx():
        return None
    where = (
        (file, b"", _AT_EMPTY_PATH) if isinstance(file, int) else (_AT_FDCWD, os.fsencode(file), _AT_SYMLINK_NOFOLLOW)
    )
    if _statx()(*where, _STATX_BTIME, answer := ctypes.create_string_buffer(_STATX.size)):
        return None
    known, seconds, nanoseconds = _STATX.unpack(answer.raw)
    return float(seconds + nanoseconds / 1e9) if known & _STATX_BTIME else None


class Authorship(NamedTuple):
    own: list[tuple[float, float]]
    """From when until when the job ran."""
    others: list[tuple[float, float]]
    """The same for other jobs whose output was that folder, or lay within it or around it."""

    def covers(self, file: str | int) -> bool:
        """Whether this path or open file was made and last changed while the job ran, and no other job in between."""
        try:
            status = os.fstat(file) if isinstance(file, int) else os.lstat(file)
        except OSError:
            return False
        born, changed = getattr(status, "st_birthtime", None) or _born_at(file), status.st_ctime
        if born is None or any(since <= changed and born <= until for since, until in self.others):
            return False
        return all(any(since <= moment <= until for since, until in self.own) for moment in (born, changed))
