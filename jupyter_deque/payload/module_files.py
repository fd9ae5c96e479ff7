"""The files that the project's modules read while they are imported, such as `config.yaml`."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from .module_places import is_own_path
from .pieces import digest_of

MOST_BYTES = 2**26
"""A larger file goes by its size and time."""
_NO_FILES = ("/proc/", "/sys/", "/dev/")
Files = dict[str, list[str]]
"""Fingerprints, by a file's name alone, since a job may run in a copy of the project."""


class ReadFiles:
    def __init__(self) -> None:
        self.by_module: dict[str, Files] = {}
        self._importing: set[str] = set()
        self._is_listening = False

    def begin(self, module: str) -> None:
        self.by_module[module] = {}
        self._importing.add(module)
        if not self._is_listening:
            self._is_listening = True
            sys.addaudithook(self._hear)

    def end(self, module: str) -> None:
        self._importing.discard(module)

    def guess(self, module: str, source: str) -> None:
        """If it is loaded already: the files that its text names, beside it, above it or in this folder."""
        self.by_module[module] = {}
        folder = os.path.dirname(sys.modules[module].__file__ or "")
        starts = {folder, os.path.dirname(folder)}
        with suppress(FileNotFoundError):  # it has been deleted
            starts.add(os.getcwd())
        for name in set(re.findall(r"""["']([\w./-]+\.\w+)["']""", source)):
            for start in starts:
                self._note(module, os.path.join(start, name))

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "open" or not self._importing or not isinstance(args[0], (str, bytes, os.PathLike)):
            return
        if args[2] & os.O_ACCMODE == os.O_RDONLY and (module := self._reader(sys._getframe().f_back)):
            self._note(module, os.fsdecode(args[0]))

    def _reader(self, frame: FrameType | None) -> str | None:
        """None for the import of a library, and for what Deque itself reads on the way."""
        while frame:
            module, code = str(frame.f_globals.get("__name__")), frame.f_code
            if code.co_name == "<module>" and module in self._importing:
                return module
            is_the_guards = module.startswith(("deque_source_guard", "deque_submitted")) and code.co_name != "__call__"
            if is_the_guards or module == __name__ or code.co_filename.startswith("<frozen importlib"):
                break
            frame = frame.f_back
        return None

    def _note(self, module: str, path: str) -> None:
        with suppress(OSError, ValueError):
            path = os.path.abspath(path)
            if is_own_path(path) and os.path.isfile(path) and not path.startswith(_NO_FILES):
                fingerprint = _fingerprint(path)
                if fingerprint not in (known := self.by_module[module].setdefault(os.path.basename(path), [])):
                    known.append(fingerprint)


def _fingerprint(path: str) -> str:
    """Short, since the file may hold a secret."""
    if (status := os.stat(path)).st_size > MOST_BYTES:
        return f"{status.st_size} {int(status.st_mtime)}"
    with open(path, "rb") as file:
        return digest_of(file.read())[:8]


def changed(before: Files, now: Files) -> list[str]:
    return sorted(name for name in before.keys() & now.keys() if not set(now[name]) <= set(before[name]))
