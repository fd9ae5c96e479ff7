"""Keeps a service's Python from reading another file than its version had, where Deque has no copy to give it.

Such a file was too large to store, or one of too many, or has a name that the service builds as it runs.
"""

from __future__ import annotations

import os
import re
import stat
import sys
from fnmatch import fnmatchcase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

if TYPE_CHECKING or __package__:
    from .deque_ignoring import may_be_named
    from .deque_submitted import MAX_MARKS, Submitted, beneath, fingerprint, in_real_folder, say
else:
    from deque_ignoring import may_be_named
    from deque_submitted import MAX_MARKS, Submitted, beneath, fingerprint, in_real_folder, say

_SYSTEM = re.compile(r"/(dev|etc|lib\w*|proc|run|sys|tmp|usr|var)/")
_NO_DATA = re.compile(r"/\.|/(site|dist)-packages/|/__pycache__/|\.log$")


def has_changed_in_words(name: str) -> str:
    return (
        f"{name} has changed since this version was set, and Deque has no copy of it. `deque service up` takes the "
        "new one. To retrain while it serves, use a data set. To read it as it is, list it in .dequeignore."
    )


class Version:
    def __init__(self, submitted: Submitted, order: dict[str, Any]) -> None:
        self._submitted, self._roots, self._counted = submitted, order["roots"], order["counted"]
        self._held = {in_real_folder(path): before for path, before in order["held"].items()}
        self._set_ns = int(order["held_ns"])
        self._learned: set[str] = set()

    def before_reading(self, path: str) -> None:
        if self._is_another(real := in_real_folder(path)) and not self._is_live(real):
            say(sentence := has_changed_in_words(real))
            raise RuntimeError(sentence)  # code that passes over a missing file must not pass over this

    def is_later(self, path: str) -> bool:
        """Whether it has come since, among files that were too many to list."""
        status = _status(path) if self._is_counted(path) and path not in self._submitted.files() else None
        return bool(status and status.st_ctime_ns > self._set_ns and not self._is_live(path))

    def _is_another(self, path: str) -> bool:
        if path in self._submitted.files() or not (status := _status(path)):
            return False
        if path in self._held:
            return bool(fingerprint(path) != self._held[path])
        if self._is_counted(path):
            return status.st_ctime_ns > self._set_ns
        if status.st_ctime_ns > self._set_ns:
            return self._submitted.mark(self._kind, path) not in (None, fingerprint(path).encode(), b"")
        if path not in self._learned and len(self._learned) < MAX_MARKS and self._is_data(path):
            self._learned.add(path)
            self._submitted.set_mark(self._kind, path, fingerprint(path).encode())
        return False

    @property
    def _kind(self) -> str:
        return f"learned-{self._set_ns}"

    def _is_live(self, path: str) -> bool:
        return path.endswith(".log") or self._submitted.is_state(path) or may_be_named(path)

    def _is_data(self, path: str) -> bool:
        for inside in filter(None, (beneath(path, root) for root in self._roots)):
            return not _NO_DATA.search(inside)
        return not (_SYSTEM.match(path) or _NO_DATA.search(path) or beneath(path, sys.base_prefix))

    def _is_counted(self, path: str) -> bool:
        for folder, pattern, _ in self._counted:
            if (inside := beneath(path, folder)) and not _NO_DATA.search(inside):
                names, parts = inside[1:].split("/"), pattern.split("/")
                if fnmatchcase(inside[1:], pattern.replace("**/", "*")) and "**" in parts:
                    return True
                if len(names) >= len(parts) and all(map(fnmatchcase, names, parts)):
                    return True
        return False


def _status(path: str) -> os.stat_result | None:
    """Of a plain file."""
    try:
        return status if stat.S_ISREG((status := os.stat(path)).st_mode) else None
    except (OSError, ValueError):
        return None
