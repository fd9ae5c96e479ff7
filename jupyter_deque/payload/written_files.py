"""The files that a notebook's cells have written. A later attempt may skip those cells only if it has the files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

Written = dict[str, int]
"""By path, the second in which each was last changed."""
_NOT_THE_CELLS = re.compile(r"__pycache__|\.git|\.deque-.*|\..*\.saving")


def written_since(since: float, folders: Iterable[str], check: Callable[[], None]) -> Written:
    """`check` is called now and then, and may raise."""
    written: Written = {}
    for folder in folders:
        for parent, subfolders, names in os.walk(folder):
            subfolders[:] = [name for name in subfolders if not _NOT_THE_CELLS.fullmatch(name)]
            for name in names:
                check()
                with suppress(FileNotFoundError):
                    status = os.lstat(path := os.path.join(parent, name))
                    if status.st_ctime >= since and not _NOT_THE_CELLS.fullmatch(name):
                        written[path] = int(status.st_mtime)
    return written


def lacking(written: Written) -> list[str]:
    """Those that are gone, or older. A cell that was cut off may have made one newer."""
    return [path for path, second in written.items() if not os.path.lexists(path) or os.lstat(path).st_mtime < second]
