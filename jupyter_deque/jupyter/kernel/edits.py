"""A kernel on a node that can't see its folder works in a copy. These are the edits which that copy lacks."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jupyter_deque.client.code_upload import COARSE_TICK_NS
from jupyter_deque.submit.shell import Shell
from jupyter_deque.submit.source_search import SourceSearch


class Edits:
    def __init__(self, folder: str, copied_at_ns: int) -> None:
        self._folder, self._since_ns = os.path.realpath(folder), copied_at_ns - COARSE_TICK_NS
        self._shell = Shell(self._folder)
        self._home = os.path.realpath(self._shell.variables.get("HOME", "/"))
        self._known: dict[str, tuple[int, int]] | None = None

    def take(self) -> Iterator[tuple[str, bytes | None]]:
        """The name and content of each source file that has changed since the last call. None if it has gone."""
        search = SourceSearch(self._shell, self._home)
        search.search(self._folder, [])
        now = {
            path: (status.st_ctime_ns, status.st_size)
            for path, status in search.found.files.items()
            if path not in search.found.ignored and not os.path.islink(path)  # as in the copy
        }
        before = self._known
        if before is None:
            before = {path: stamp for path, stamp in now.items() if stamp[0] < self._since_ns}
        self._known = now
        for path in sorted(before.keys() | now.keys()):
            name = os.path.relpath(path, self._folder)
            if not os.path.lexists(path):
                yield name, None
            elif path in now and now[path] != before.get(path):
                with suppress(OSError):
                    yield name, Path(path).read_bytes()
