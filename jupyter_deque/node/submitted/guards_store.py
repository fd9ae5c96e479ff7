"""What the guard in a container needs of its owner's content store, which has more than an image should see."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from jupyter_deque.content.checkout import copied
from jupyter_deque.content.store import MARKS
from jupyter_deque.content.tree import Entry
from jupyter_deque.node.folders import remove_tree


class GuardsStore:
    def __init__(self, store: str, folder: str) -> None:
        self._store, self._folder = store, folder

    def make(self, key: str, files: Iterable[Entry]) -> None:
        self.keep_marks()  # of an attempt whose host went down
        self.remove()
        os.mkdir(self._folder, 0o700)
        _copy({key, *(entry.digest for entry in files), *_marks_in(self._store)}, self._store, self._folder)

    def keep_marks(self) -> None:
        _copy(_marks_in(self._folder), self._folder, self._store)

    def remove(self) -> None:
        remove_tree(Path(self._folder))


def _marks_in(folder: str) -> list[str]:
    return [name for name in os.listdir(folder) if name.startswith(MARKS)] if os.path.isdir(folder) else []


def _copy(names: Iterable[str], source: str, folder: str) -> None:
    for name in names:
        with suppress(FileExistsError, FileNotFoundError):
            copied(Entry("file", place=f"{source}/{name}"), f"{folder}/{name}")
