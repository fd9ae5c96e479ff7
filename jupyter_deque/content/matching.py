"""The files that a pattern of a program's names, where they are too many or too deep to take one by one."""

import fnmatch
import os
from collections.abc import Callable, Collection
from contextlib import suppress

from jupyter_deque.content.scan import SOFTWARE_MARKERS
from jupyter_deque.model.source_files import MAX_SETTINGS_BYTES, is_source
from jupyter_deque.payload.site.deque_ignoring import may_be_named

MAX_FILES = 100_000
MAX_ENTRIES = 1_000_000
LIVE_SUFFIXES = (".log", "-wal", "-shm", "-journal", ".wal")
"""Libraries write to these in ways that Python doesn't see."""
Test = Callable[[str], bool]


def visible(names: set[str]) -> list[str]:
    """Those of a folder's names that a pattern may match."""
    if not names.isdisjoint(SOFTWARE_MARKERS):
        return []
    return sorted(name for name in names if not name.startswith(".") and name != "__pycache__")


def is_code(path: str) -> bool:
    return is_source(os.path.basename(path), MAX_SETTINGS_BYTES + 1)


def matching(top: str, pattern: str) -> dict[str, os.stat_result] | None:
    """All but code. A folder that matches stands for all in it. None if there are too many."""
    files: dict[str, os.stat_result] = {}
    pending, seen, entries_left = [(top, tuple(pattern.split("/")))], set[object](), MAX_ENTRIES
    while pending:
        folder, parts = pending.pop()
        first, rest = parts[0], parts[1:] or ("*",)
        if first == "**" and parts[1:]:
            pending.append((folder, rest))
            first, rest = "*", parts
        with suppress(OSError):
            if (visit := (os.path.realpath(folder), parts)) in seen:  # links may lead in a circle
                continue
            seen.add(visit)
            with os.scandir(folder) as found:
                entries = {entry.name: entry for entry in found}
            entries_left -= len(entries)
            for entry in map(entries.__getitem__, fnmatch.filter(visible(set(entries)), first)):
                if entries_left < 0 or len(files) > MAX_FILES:
                    return None
                with suppress(OSError):
                    if entry.is_dir():
                        pending.append((entry.path, rest))
                    elif not parts[1:] and not is_code(entry.name):
                        files[entry.path] = entry.stat()
    return files


def count_unchanged(
    top: str, pattern: str, since_ns: int, stored: Collection[str], is_own: Test = lambda _: False
) -> int | None:
    """Of the matching files that are neither stored nor live. It falls if one changes, and ignores new ones."""
    if (files := matching(top, pattern)) is None:
        return None
    kept = (path for path, status in files.items() if status.st_ctime_ns <= since_ns or is_own(path))
    return sum(path not in stored and not path.endswith(LIVE_SUFFIXES) and not may_be_named(path) for path in kept)
