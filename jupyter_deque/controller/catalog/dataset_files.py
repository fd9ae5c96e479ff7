"""The files of data sets, on their way into their users' content stores. Each step costs only what it brings."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, TypeVar

from jupyter_deque.content.disk import why
from jupyter_deque.content.intake import require_space
from jupyter_deque.content.store import ContentStore
from jupyter_deque.content.tree import Tree
from jupyter_deque.controller.catalog.snapshots import MAX_TREE_BYTES, Incoming, Snapshots
from jupyter_deque.model.errors import Conflict, DiskFull, Invalid, TooLarge
from jupyter_deque.model.units import rough_size
from jupyter_deque.node.folders import is_for_want_of_space
from jupyter_deque.payload.fingerprints import MAX_LISTED_FILES

T = TypeVar("T")
_MEND = "Register it with --in-place, or free some space: deque storage"


def _tree(content: ContentStore, key: str) -> Tree | None:
    if not os.path.exists(content.path(key)):
        return None
    tree = content.tree(key) if os.path.getsize(content.path(key)) <= MAX_TREE_BYTES else None
    if tree is None or sum(entry.kind == "file" for entry in tree.values()) > MAX_LISTED_FILES:
        raise TooLarge(f"A data set that is copied has at most {MAX_LISTED_FILES} files. Register it with --in-place.")
    if any(entry.kind == "link" for entry in tree.values()):
        raise ValueError("it has links")
    return tree


@dataclass
class DatasetFiles:
    snapshots: Snapshots

    async def _work(self, user: str, work: Callable[[ContentStore], T]) -> T:
        try:
            return await self.snapshots.work_in(user, work)
        except (ValueError, ConnectionError) as error:
            raise Invalid(f"This is no part of a data set: {why(error)}.") from None
        except OSError as error:
            if is_for_want_of_space(error):
                raise DiskFull(f"The controller's disk is full. {_MEND}") from None
            raise Invalid(f"Cannot store it: {why(error)}.") from None

    async def missing(self, user: str, key: str, reserve_bytes: int) -> list[tuple[str, int]]:
        """The digests that the tree lacks, each with how much of it has come. The tree's own is first, and alone."""

        def look(content: ContentStore) -> list[tuple[str, int]]:
            with content.locked():
                if (tree := _tree(content, key)) is None:
                    return [(key, 0)]
                content.add_root(key, "tree")  # already, so that nothing is collected during a long upload
            wants = content.wants(tree.values())
            try:
                require_space(content.folder, wants, reserve_bytes)
            except OSError:
                size = rough_size(sum(want.size - want.offset for want in wants))
                raise DiskFull(f"The controller's disk has no room for {size} more. {_MEND}") from None
            return [(want.digest, want.offset) for want in wants]

        return await self._work(user, look)

    async def add(self, user: str, key: str, upload: Incoming, piece: tuple[str, int] | None) -> None:
        """Whole files or their ends, or else a `piece` of one large file: its digest, and where in it this starts."""

        def take(body: IO[bytes], content: ContentStore) -> None:
            with content.locked():
                content.touch(key)
                if piece:
                    content.extend(*piece, body)
                else:
                    content.receive(body)

        with upload.open() as body:
            await self._work(user, lambda content: take(body, content))

    async def measure(self, user: str, key: str) -> tuple[int, int]:
        """How many files it has, and their size. Refuses one that is not whole."""

        def look(content: ContentStore) -> tuple[int, int]:
            with content.locked():
                tree = _tree(content, key) if content.touch(key) else None
            if tree is None or content.wants(tree.values()):
                raise Conflict("Not all its files have been uploaded. Use: deque dataset set NAME PATH")
            sizes = [entry.size for entry in tree.values() if entry.kind == "file"]
            return len(sizes), sum(sizes)

        return await self._work(user, look)

    async def drop(self, user: str, keys: set[str]) -> None:
        def run(content: ContentStore) -> None:
            with suppress(FileNotFoundError, ValueError):  # what is left is collected later
                content.drop(*keys)

        await self._work(user, run)
