"""Jobs' code and cells' variables, in a content store for each user. Whatever touches one has that user's rights."""

import os
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

from jupyter_deque.content.disk import why
from jupyter_deque.content.store import ContentStore
from jupyter_deque.controller.auth.identity import files_owner
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.origins import Origins
from jupyter_deque.model.errors import DequeError, DiskFull, Invalid, TooLarge
from jupyter_deque.node.accounts import Account, account_of_uid, acting_as, as_owner_of
from jupyter_deque.node.folders import give, is_for_want_of_space, make_passable, make_store, remove_tree
from jupyter_deque.payload.unpack import MAX_SNAPSHOT_FILES
from jupyter_deque.transport.background import in_thread

T = TypeVar("T")
MAX_UPLOAD_BYTES = 5 * 2**28  # the largest snapshot, with its headers
MAX_TREE_BYTES = 2**26
UNCLAIMED_FOR_S = 3600


class Incoming:
    """A request's body, as it arrives."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115 (`discard` closes it)
        self._failure: DequeError | None = None

    def write(self, chunk: bytes) -> None:
        try:
            _check_size(self._file.tell() + len(chunk))
            if not self._failure and self._file.write(chunk) < len(chunk):
                raise OSError(0, "the disk is full")
        except TooLarge as error:
            self._failure = error
        except OSError as error:
            self._failure = _no_space(error)

    def open(self) -> IO[bytes]:
        if self._failure:
            raise self._failure
        self._file.seek(0)
        return open(os.dup(self._file.fileno()), "rb")

    def discard(self) -> None:
        self._file.close()


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise TooLarge("A snapshot holds at most 1 GiB. List data in .dequeignore.")


def _no_space(error: OSError) -> DiskFull:
    return DiskFull(f"Cannot store the snapshot: {why(error)}. Free some space.")


class Snapshots:
    def __init__(self, home: Path, origins: Origins, settings: Controller) -> None:
        self._folder, self._origins, self._settings = home / "content", origins, settings
        self._swept_at = 0.0
        make_passable(self._folder)
        self._migrate(home / "snapshots")

    def _migrate(self, folder: Path) -> None:
        """Database format 3 has each upload as snapshots/USER-DIGEST.tar."""
        for file in folder.glob("*-*.tar"):
            user, _, key = file.stem.rpartition("-")
            account, content = self._made_for(user)
            with acting_as(account):
                content.add_root(key, "file")
            give(file, account)
            file.replace(content.path(key))
        remove_tree(folder)

    def of(self, user: str) -> ContentStore:
        """Each user has their own, so that knowing another's digest gives nothing."""
        return ContentStore(f"{self._folder}/{user}")

    def _made_for(self, user: str) -> tuple[Account, ContentStore]:
        """Their store, and its owner. That is us, where the user's account could not reach it."""
        account, content = files_owner(user, self._settings), self.of(user)
        with acting_as(account):
            can_reach = os.path.isdir(self._folder)
        account = account if can_reach else account_of_uid(os.geteuid())
        make_store(Path(content.folder), account)
        return account, content

    def has(self, user: str, key: str) -> bool:
        return self.of(user).kind(key) is not None

    def receive(self, size: int) -> Incoming:
        _check_size(size)
        return Incoming(self._folder)

    async def work_in(self, user: str, work: Callable[[ContentStore], T]) -> T:
        def run() -> T:
            account, content = self._made_for(user)
            with acting_as(account):
                return work(content)

        return await in_thread(run)

    async def _take(self, user: str, upload: Incoming, work: Callable[[ContentStore, IO[bytes]], T]) -> T:
        def run(content: ContentStore) -> T:
            with body:
                return work(content, body)

        body = upload.open()
        try:
            return await self.work_in(user, run)
        except (ValueError, ConnectionError) as error:
            raise Invalid(f"This is no part of a snapshot: {why(error)}.") from None
        except OSError as error:
            if is_for_want_of_space(error):
                raise _no_space(error) from None
            raise Invalid(f"Cannot store it: {why(error)}.") from None

    async def add_file(self, user: str, upload: Incoming) -> str:
        """Its key, once it is on disk."""

        def add(content: ContentStore, body: IO[bytes]) -> str:
            with content.locked():
                content.add_root(key := content.add(body), "file")
            return key

        return await self._take(user, upload, add)

    async def add_to_tree(self, user: str, key: str, upload: Incoming, *, is_code: bool = True) -> list[str]:
        """The digests that the tree still lacks, its own first. With none, it is on disk."""
        return await self._take(user, upload, partial(_add_to_tree, key, is_code))

    async def drop(self, user: str, key: str) -> None:
        """At once, with the files that nothing else holds. An upload that counted on one is asked for it again."""
        content = self.of(user)

        def run() -> None:
            with suppress(FileNotFoundError, ValueError), as_owner_of(content.folder):
                content.drop(key)

        await in_thread(run)

    async def prune(self, of_datasets: Callable[[], Collection[str]]) -> None:
        """What no job or data set refers to goes within two hours."""
        is_due = time.monotonic() > self._swept_at + UNCLAIMED_FOR_S or not self._swept_at
        self._swept_at = time.monotonic() if is_due else self._swept_at
        for folder in list(self._folder.iterdir()):
            with suppress(ValueError):  # its owner has spoilt it, and nothing of it goes
                await self._prune(self.of(folder.name), is_due, of_datasets)

    async def _prune(self, content: ContentStore, is_due: bool, of_datasets: Callable[[], Collection[str]]) -> None:
        async def as_owner(work: Callable[[], T]) -> T:
            def run() -> T:
                with as_owner_of(content.folder):
                    return work()

            return await in_thread(run)

        idle = await as_owner(lambda: [key for key in content.roots() if content.is_idle(key, UNCLAIMED_FOR_S)][:1000])
        used = set(filter(self._origins.uses_snapshot, idle))
        used |= set(idle).intersection(of_datasets() if len(used) < len(idle) else ())
        if used:  # so that the database is asked about each once an hour
            await as_owner(lambda: list(map(content.touch, used)))
        if (unused := set(idle) - used) or is_due:
            await as_owner(partial(content.collect, unused, UNCLAIMED_FOR_S))


def _add_to_tree(key: str, is_code: bool, content: ContentStore, body: IO[bytes]) -> list[str]:
    if content.kind(key) == "tree" and content.touch(key):
        return []
    with content.locked():
        if os.fstat(body.fileno()).st_size:
            content.receive(body)
        if not os.path.exists(content.path(key)):
            return [key]
        tree = content.tree(key) if os.path.getsize(content.path(key)) <= MAX_TREE_BYTES else None
        if tree is None or len(tree) > MAX_SNAPSHOT_FILES:
            raise TooLarge(f"A snapshot holds at most {MAX_SNAPSHOT_FILES} files. List data in .dequeignore.")
        if is_code:
            _check_size(sum(entry.size for entry in tree.values()))
        if not (wants := content.wants(tree.values())):
            content.add_root(key, "tree")
        return [want.digest for want in wants]
