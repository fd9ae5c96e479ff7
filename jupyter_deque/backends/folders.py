"""Lists and copies folders through their nodes' file servers. All of it blocks, so `with_calls` gives it a thread."""

import asyncio
import io
import socket
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, TypeVar

from jupyter_deque.backends.file_client import MAX_ANSWER_BYTES, OpenFileServer, checked
from jupyter_deque.content.listing import Listing, read_listing, read_names
from jupyter_deque.content.streams import portable, read_line, send_line, send_rows
from jupyter_deque.content.transfer import Want, end_files, read_wants, relay_files, send_files, send_wants
from jupyter_deque.content.tree import Entry, Problems, Tree, send_tree
from jupyter_deque.node.file_server import stream_of
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.transport.background import in_thread
from jupyter_deque.transport.streams import hang_up

T = TypeVar("T")
Send = Callable[[list[Want], IO[bytes]], None]
"""Writes those files to the stream."""


@dataclass(frozen=True)
class Folder:
    """A job's files on some host."""

    open_file_server: OpenFileServer
    account: str
    files: JobFiles
    reserve_bytes: int = 0
    """What a large transfer must leave free on its disk."""


def confirm(stream: IO[bytes]) -> dict[str, object]:
    """Waits for the file server's next word, and raises its refusal."""
    stream.flush()
    return checked(read_line(stream, MAX_ANSWER_BYTES))


class Calls:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._open: set[socket.socket] = set()
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        for channel in list(self._open):
            hang_up(channel)

    @contextmanager
    def call(self, folder: Folder, do: str, **fields: object) -> Iterator[IO[bytes]]:
        """The stream once the request has gone, before any answer is read."""

        async def dial() -> socket.socket:
            return await folder.open_file_server()

        if self._is_closed:
            raise ConnectionError("it was called off")
        channel = asyncio.run_coroutine_threadsafe(dial(), self._loop).result()
        self._open.add(channel)
        stream = stream_of(channel)
        try:
            if self._is_closed:
                raise ConnectionError("it was called off")
            channel.setblocking(True)
            send_line(stream, {"do": do, "user": folder.account, **fields})
            yield stream
        finally:
            self._open.discard(channel)
            hang_up(channel)
            with channel, suppress(OSError):
                stream.close()

    def prepare(self, folder: Folder, *paths: str) -> None:
        with self.call(folder, "prepare", folders=paths) as stream:
            confirm(stream)

    def put_file(self, folder: Folder, ours: Path, theirs: str) -> None:
        with self.call(folder, "put_file", path=theirs, size=ours.stat().st_size) as stream:
            if confirm(stream)["wanted"]:
                stream.write(ours.read_bytes())
                confirm(stream)

    def listing(self, folder: Folder, paths: Collection[str] = ()) -> Listing:
        with self.call(folder, "list_folder", files=folder.files, has_ended=True) as stream:
            send_rows(stream, ([portable(path)] for path in paths))
            confirm(stream)
            return read_listing(stream)

    def ask_for_listing(
        self, folder: Folder, do: Literal["list_changed", "list_so_far", "list_unfinished", "settle"], **fields: object
    ) -> Listing:
        with self.call(folder, do, files=folder.files, **fields) as stream:
            confirm(stream)
            return read_listing(stream)

    def sender(self, folder: Folder) -> Send:
        def send(wants: list[Want], sink: IO[bytes]) -> None:
            if wants:
                with self.call(folder, "read_files", files=folder.files) as stream:
                    confirm(stream)
                    send_wants(stream, wants)
                    relay_files(stream, sink)

        return send

    def sender_of_several(self, folders: Sequence[Folder], own: Callable[[str], bytes]) -> Send:
        """A file's place is its folder's index, a space, and its place there. With no index, `own` gives the file."""

        def send(wants: list[Want], sink: IO[bytes]) -> None:
            by_folder: dict[str, list[Want]] = {}
            for want in wants:
                index, _, place = want.place.partition(" ")
                by_folder.setdefault(index, []).append(want._replace(place=place))
            send_files(sink, by_folder.pop("", []), lambda place: io.BytesIO(own(place)))
            for index, some in by_folder.items():
                self.sender(folders[int(index)])(some, sink)

        return send

    def put_folder(
        self,
        folder: Folder,
        tree: Tree,
        send: Send,
        *,
        label: str,
        base: Tree | None = None,
        is_seed: bool = False,
        written_at: float | None = None,
    ) -> tuple[Problems, dict[str, str]]:
        """Returns once it is synced there, with the names that did not come, and those that are kept twice."""
        how = {"label": label, "is_seed": is_seed, "reserve_bytes": folder.reserve_bytes, "written_at": written_at}
        with self.call(folder, "put_folder", files=folder.files, **how) as stream:
            confirm(stream)
            send_tree(stream, tree)
            send_tree(stream, base or {})
            _supply(stream, send)
            return read_names(stream), read_names(stream)

    def put_content(
        self, folder: Folder, store: str, key: str, kind: str, entries: Callable[[], list[Entry]], send: Send
    ) -> Problems:
        """Makes a root in that store, on the folder's host. Returns the digests that did not come."""
        with self.call(folder, "put_content", store=store, key=key, kind=kind) as stream:
            if not confirm(stream)["wanted"]:
                return {}
            send_tree(stream, {entry.digest: entry for entry in entries()})
            _supply(stream, send)
            return read_names(stream)


def _supply(stream: IO[bytes], send: Send) -> None:
    confirm(stream)
    try:
        send(read_wants(stream), stream)
        end_files(stream)
    except BrokenPipeError:
        checked(read_line(stream))  # it may have said why it hung up
        raise
    confirm(stream)


async def with_calls(work: Callable[[Calls], T]) -> T:
    """Runs `work` on a thread. Cancelling it ends that thread's calls too."""
    calls = Calls()
    try:
        return await in_thread(lambda: work(calls))
    finally:
        calls.close()
