"""Keeps later files out of the folders that a service lists, so that each replica finds the same last checkpoint."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

if TYPE_CHECKING or __package__:
    from .deque_built_in import BuiltIn
else:
    from deque_built_in import BuiltIn


def is_later(name: str, patterns: dict[str, list[str]]) -> bool:
    """`patterns` has the names that each matched in one folder, when the version was made."""
    if name.startswith(".") or name == "__pycache__" or any(name in names for names in patterns.values()):
        return False
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def by_folder(listings: dict[str, list[str]]) -> dict[str, dict[str, list[str]]]:
    folders: dict[str, dict[str, list[str]]] = {}
    for path, names in listings.items():
        folders.setdefault(os.path.dirname(path), {})[os.path.basename(path)] = names
    return folders


class Entries:
    """As `os.scandir` gives. `shown` gives what stands for each, if anything."""

    def __init__(self, entries: Any, shown: Callable[[Any], Any]) -> None:
        self._entries, self._shown = entries, shown

    def __iter__(self) -> Entries:
        return self

    def __next__(self) -> Any:
        while (entry := self._shown(next(self._entries))) is None:
            pass
        return entry

    def __enter__(self) -> Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries.close()


class _Lister(BuiltIn):
    def __init__(self, plain: Any, is_hidden: Callable[[str, str], bool]) -> None:
        super().__init__("os", plain)
        self._is_hidden = is_hidden

    def __call__(self, path: Any = None) -> Any:
        found = self.__wrapped__(path)
        if isinstance(path, int):
            return found
        folder = os.path.realpath(os.fsdecode(path or "."))
        if isinstance(found, list):
            return [name for name in found if not self._is_hidden(folder, os.fsdecode(name))]
        return Entries(found, lambda entry: None if self._is_hidden(folder, os.fsdecode(entry.name)) else entry)


def hide_later_files(
    listings: dict[str, list[str]], is_own: Callable[[str], bool], is_later_by_time: Callable[[str], bool]
) -> None:
    folders = by_folder(listings)

    def is_hidden(folder: str, name: str) -> bool:
        path = f"{folder}/{name}"
        return (folder in folders and is_later(name, folders[folder]) and not is_own(path)) or is_later_by_time(path)

    for name in ("listdir", "scandir"):
        setattr(os, name, _Lister(getattr(os, name), is_hidden))
