"""Serves the controller a node's logs, files and sockets, one request a connection.

A request is a line of JSON, and so is the answer; bytes may follow. Standard library only, so that a pod can run it.
"""

import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, Literal

from jupyter_deque.content.disk import replacing, why
from jupyter_deque.content.intake import Intake, require_space
from jupyter_deque.content.listing import Listing, send_listing, send_names
from jupyter_deque.content.store import ContentStore
from jupyter_deque.content.streams import CHUNK_BYTES, native, read_chunks, read_line, read_rows, send_line
from jupyter_deque.content.transfer import Want, end_files, read_wants, send_bytes, send_files, send_wants
from jupyter_deque.content.tree import read_tree, with_parents
from jupyter_deque.model.errors import Conflict, DequeError, DiskFull, NotFound
from jupyter_deque.node import outputs, unfinished
from jupyter_deque.node.accounts import account_named, account_of_uid, acting_as
from jupyter_deque.node.authorship import Authorship
from jupyter_deque.node.data_cache import Cached, DataCache
from jupyter_deque.node.folders import give, is_for_want_of_space, make_passable, make_private, make_store
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.node.lay_out import PLAN, Plan, redirect_links
from jupyter_deque.node.sockets import connect_to_job

FOLLOW_EVERY_S = 0.1


def stream_of(connection: socket.socket) -> IO[bytes]:
    return connection.makefile("rwb")  # type: ignore[return-value]


class FileServer:
    """Each `do_` method is a request, whose other fields are its arguments."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._stream = connection, stream_of(connection)
        self._account = account_of_uid(os.geteuid())

    def serve(self) -> None:
        self._connection.setblocking(True)
        with suppress(OSError, ValueError), self._connection, self._stream:
            request = read_line(self._stream)
            try:
                self._answer(**request)
            except DequeError as error:
                self._say(error=error.to_json())
            except ConnectionError:
                return  # the caller tries again
            except (OSError, ValueError, KeyError) as error:
                kind = DiskFull if is_for_want_of_space(error) else Conflict
                self._say(error=kind(why(error)).to_json())

    def _answer(self, do: str, user: str | None = None, **fields: Any) -> None:
        if user:
            self._account = account_named(user)
        getattr(self, f"do_{do}")(**fields)

    def _say(self, **answer: Any) -> None:
        send_line(self._stream, answer)
        self._stream.flush()

    def do_follow(self, path: str, offset: int) -> None:
        """Sends a log as it grows, until the caller hangs up."""
        self._say()
        pause_s = 0.005
        while True:
            data = b""
            with suppress(FileNotFoundError), open(path, "rb") as file:
                data = os.pread(file.fileno(), CHUNK_BYTES, offset)
            self._connection.sendall(data)
            offset += len(data)
            pause_s = min(pause_s * 2, FOLLOW_EVERY_S)
            if not data and _is_readable(self._connection, pause_s):
                return

    def do_put_file(self, path: str, size: int) -> None:
        """A part of a pod's program, so one that is there already is right."""
        self._say(wanted=(wanted := not os.path.exists(path)))
        if not wanted:
            return
        make_passable(Path(path).parent)
        draft = f"{path}.{os.urandom(4).hex()}"
        try:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.writelines(read_chunks(self._stream, size))
            give(draft, self._account)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        self._say()

    def do_put_content(self, store: str, key: str, kind: Literal["file", "tree"]) -> None:
        """Takes a root of the content store, unless it is here: first its digests and sizes, then what is missing."""
        make_store(Path(store), self._account)
        content = ContentStore(store)
        with acting_as(self._account):
            if content.touch(key):
                self._say(wanted=False)
                return
            self._say(wanted=True)
            entries = read_tree(self._stream).values()
            with content.locked():
                require_space(store, wants := content.wants(entries))
                problems = content.receive(self._ask_for(wants))
                if not problems:
                    content.add_root(key, kind)
        self._say()
        send_names(self._stream, problems)

    def do_make_room(self, cache: str, versions: list[list[Any]], bound: int | None) -> None:
        """In the cache of data sets. It asks which are in use."""

        def in_use() -> set[str]:
            self._say()
            return set(read_line(self._stream, 2**24)["in_use"])

        self._say(has_room=DataCache(cache).make_room([Cached(*version) for version in versions], bound, in_use))

    def do_drop_data(self, cache: str) -> None:
        """Asks which versions of data sets have been deleted."""

        def deleted() -> set[str]:
            self._say()
            return set(read_line(self._stream, 2**24)["folders"])

        DataCache(cache).drop(deleted)
        self._say()

    def do_put_data(self, cache: str, version: list[Any], name: str) -> None:
        """Asks for what it lacks of a data set's version, until it says that nothing more is wanted."""

        def ask(wants: list[Want]) -> IO[bytes]:
            self._say(wanted=True)
            send_wants(self._stream, wants)
            return self._stream

        DataCache(cache).provide(Cached(*version), name, self._account, ask)
        self._say(wanted=False)

    def _ask_for(self, wants: list[Want]) -> IO[bytes]:
        self._say()
        send_wants(self._stream, wants)
        return self._stream

    def do_prepare(self, folders: list[str]) -> None:
        """Makes a job's own folders, which lie where its user can't."""
        for folder in folders:
            make_private(Path(folder), self._account)
        self._say()

    def do_put_plan(self, files: list[Any]) -> None:
        self._say()
        plan = Plan.read(self._stream)
        with acting_as(self._account), replacing(f"{JobFiles(*files).scratch}/{PLAN}") as file:
            plan.send(file)
        self._say()

    def do_put_folder(
        self, files: list[Any], label: str, is_seed: bool, reserve_bytes: int, written_at: float | None
    ) -> None:
        """Takes a tree and the one that it started from, and then the files that the folder lacks."""
        self._say()
        own = JobFiles(*files)
        theirs = read_tree(self._stream)
        base = read_tree(self._stream)
        with acting_as(self._account):
            intake = Intake(own.output, theirs, own.seed() if is_seed else base, own.digests(), written_at)
            kept_twice, problems = intake.run(label, self._ask_for, reserve_bytes)
            if is_seed:
                own.note_tree("seed", theirs)
        self._say()
        send_names(self._stream, problems)
        send_names(self._stream, kept_twice)

    def do_list_folder(self, files: list[Any], has_ended: bool) -> None:
        """Takes the paths that are wanted, or none for all."""
        send_listing(self._stream, self._listing(JobFiles(*files), has_ended))

    def do_list_shared_folder(self, files: list[Any], has_ended: bool, only: list[Any] | None = None) -> None:
        """The same, for one with whom the job is shared. Here and below, `only` is an `Authorship`."""
        found = self._listing(own := JobFiles(*files), has_ended)
        if only:
            with acting_as(self._account):
                made = {
                    name: entry
                    for name, entry in found.tree.items()
                    if entry.kind != "folder" and Authorship(*only).covers(f"{own.output}/{name}")
                }
            found = Listing(with_parents(made, found.tree), {}, {}, None)
        tree = {name: entry for name, entry in found.tree.items() if not outputs.holds_variables(name)}
        problems = {name: reason for name, reason in found.problems.items() if not outputs.holds_variables(name)}
        send_listing(self._stream, Listing(tree, problems, {}, None))

    def _listing(self, own: JobFiles, has_ended: bool) -> Listing:
        with acting_as(self._account):
            if not os.path.isdir(own.output) and not os.path.isdir(own.scratch):
                raise NotFound("its folder is gone")
            self._say()
            return own.listing({native(path) for (path,) in read_rows(self._stream)}, has_ended=has_ended)

    def do_list_so_far(self, files: list[Any], paths: list[str]) -> None:
        """Of a running task: those paths of its output, or else all that it has written, beside its code too."""
        with acting_as(self._account):
            found = JobFiles(*files).listing(paths, has_ended=False, with_work=not paths)
        self._say()
        send_listing(self._stream, found)

    def do_list_unfinished(self, files: list[Any]) -> None:
        """All that a running task has written. The files that may not be whole are among the problems too."""
        with acting_as(self._account):
            found = unfinished.listing_so_far(own := JobFiles(*files))
        open_inodes = unfinished.open_for_writing()  # with our own rights, which show us the job's processes
        with acting_as(self._account):
            states = unfinished.unfinished(own, found, open_inodes)
        self._say()
        send_listing(self._stream, found._replace(problems=states | found.problems))

    def do_list_changed(self, files: list[Any], since: float, until: float, hidden: bool, jobs: list[int]) -> None:
        with acting_as(self._account):
            changed = JobFiles(*files).changed_between(since, until, jobs, hidden=hidden)
        self._say()
        send_listing(self._stream, changed)

    def do_redirect_links(self, root: str, old: str, new: str, since: float, until: float) -> None:
        with acting_as(self._account):
            redirect_links(root, old, new, lambda status: since <= status.st_ctime <= until)
        self._say()

    def do_read_files(self, files: list[Any]) -> None:
        self._send_files(JobFiles(*files).open)

    def do_read_shared_files(self, files: list[Any], has_ended: bool, only: list[Any] | None = None) -> None:
        """Of its copy of the code, only what the job wrote there. The rest may be private, as a .env is."""
        own = JobFiles(*files)
        listed = cache(lambda: {entry.place for entry in own.listing(has_ended=has_ended).tree.values()})

        def open_shared(place: str) -> IO[bytes]:
            if not place.startswith("output/") and place not in listed():
                raise OSError(0, "It is not in the job's output", place)
            file = own.open(place)
            if only and not Authorship(*only).covers(file.fileno()):
                file.close()
                raise OSError(0, "It is not in the job's output", place)
            return file

        self._send_files(open_shared)

    def _send_files(self, open_place: Callable[[str], IO[bytes]]) -> None:
        self._say()
        wants = read_wants(self._stream)
        with acting_as(self._account):
            send_files(self._stream, wants, open_place)
        end_files(self._stream)

    def do_settle(self, files: list[Any]) -> None:
        own = JobFiles(*files)
        if own.has_code():  # one that began before an upgrade has none
            make_private(Path(own.scratch), self._account)
        with acting_as(self._account):
            settled = own.settle()
        self._say()
        send_listing(self._stream, settled)

    def do_list_outputs(self, path: str, only: list[Any] | None = None) -> None:
        self._say(files=outputs.list_outputs(self._account, Path(path), Authorship(*only) if only else None))

    def do_read_output(self, path: str, name: str, offset: int, only: list[Any] | None = None) -> None:
        with outputs.open_output(self._account, Path(path), name, Authorship(*only) if only else None) as file:
            self._say(size=(size := max(os.fstat(file.fileno()).st_size - file.seek(offset), 0)))
            send_bytes(file, self._stream, size)

    def do_connect(self, folder: str, target: str) -> None:
        with connect_to_job(self._account, folder, target) as inner:
            self._say()
            (inward := threading.Thread(target=_pipe, args=[self._connection, inner], daemon=True)).start()
            _pipe(inner, self._connection)
            inward.join()


def _is_readable(connection: socket.socket, timeout_s: float) -> bool:
    watch = select.poll()  # `select` itself fails on descriptors above 1023
    watch.register(connection, select.POLLIN)
    return bool(watch.poll(timeout_s * 1000))


def _pipe(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(CHUNK_BYTES):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
