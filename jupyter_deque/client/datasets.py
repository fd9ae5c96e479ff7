"""Setting a data set. Its folder or URL is read here, with the user's own rights and credentials."""

import io
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO

from jupyter_deque.client import cache
from jupyter_deque.client.connection import Connection, query, segment
from jupyter_deque.client.following import Json, patiently
from jupyter_deque.client.uploading import BATCH_BYTES, TRIES, batches
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import open_plain, why
from jupyter_deque.content.listing import shown
from jupyter_deque.content.store import encode_tree
from jupyter_deque.content.transfer import Want, end_files, send_bytes, send_files
from jupyter_deque.content.tree import Entry, Tree, with_parents
from jupyter_deque.formats.paths import absolute
from jupyter_deque.model.dataset_names import split_reference
from jupyter_deque.model.errors import Invalid, Unreachable, refuse
from jupyter_deque.model.text import count, listing
from jupyter_deque.model.units import rough_size
from jupyter_deque.payload.fingerprints import MAX_LISTED_FILES, File, describe, files_in

MAX_COPIED_BYTES = 20 * 2**30
"""A larger folder stays in place, unless its owner asks for a copy."""
Open = Callable[[str], IO[bytes]]
Say = Callable[[str], None]


def set_dataset(
    connection: Connection,
    name: str,
    source: str | None,
    *,
    in_place: bool | None = None,
    revision: str | None = None,
    progress: Say = lambda sentence: None,
    **fields: object,
) -> Json:
    """`fields` are those of `DatasetChange`. One that is None stays as it is."""
    if split_reference(name) != (name, None):
        raise refuse("name", f'"{shown(name)}" cannot name a data set. Use up to 63 letters, digits, ".", "_" and "-".')
    if in_place is not None and not source:
        raise refuse("source", "Give the folder that is to be copied, or to stay in place.")
    change, warnings = {key: value for key, value in fields.items() if value is not None}, list[str]()
    if source and "://" in source and not source.startswith("file://"):
        change["content"] = _from_url(connection, source, in_place, progress)
    elif source:
        path = absolute(os.path.expanduser(source.removeprefix("file://")))
        if in_place is None and _stays_in_place(connection, name, path):
            in_place = True
        try:
            change["content"] = _from_path(connection, path, in_place, progress, warnings.append)
        except OSError as error:
            raise refuse("source", f"Cannot read {shown(str(error.filename or path))}: {why(error)}.") from None
    saved = dict(connection.request("PUT", f"datasets/{segment(name)}{query(revision=revision)}", change))
    return saved | {"warnings": [*warnings, *saved["warnings"]]}


def _stays_in_place(connection: Connection, name: str, path: str) -> bool:
    """As its latest version does."""
    latest = (entry["version"] for entry in connection.request("GET", "datasets") if entry["name"] == name)
    return any(version["in_place"] and version["source"] == path for version in latest)


def _from_url(connection: Connection, url: str, in_place: bool | None, progress: Say) -> Json:
    from jupyter_deque.client.remote_data import Remote

    if in_place:
        raise refuse("source", "A job can't read a URL as a folder. Mount it on the nodes, and register that path.")
    with Remote(url, cache.file_for(connection, "remote", f"/{url}")) as remote:
        return {"source": remote.shown, "fingerprint": send_in_pieces(connection, remote.tree(), remote.open, progress)}


def _followed(path: str) -> str:
    return os.path.realpath(path) if os.path.islink(path) else path


def _from_path(connection: Connection, path: str, in_place: bool | None, progress: Say, warn: Say) -> Json:
    if not os.path.isdir(path) and not os.path.isfile(path):
        raise refuse(
            "source", f"There is no folder or file {shown(path)}. Give a path, or a URL such as s3://bucket/a."
        )
    folders = dict[str, bool]()
    files, digests = files_in(path, folders), Digests(cache.file_for(connection, "digests", path))
    if closed := [name for name, is_open in folders.items() if not is_open and name != "lost+found"]:
        raise PermissionError(13, os.strerror(13), os.path.join(path, closed[0]))
    if not files:
        raise refuse("source", f"{shown(path)} has no files. Put the data there first.")
    size, is_many = sum(file.status.st_size for file in files), len(files) > MAX_LISTED_FILES
    if is_many and in_place is False:
        raise refuse("source", f"At most {MAX_LISTED_FILES} files are copied. Pack them, or use --in-place.")
    if in_place is None and (in_place := is_many or size > MAX_COPIED_BYTES):
        cause = f"It has over {MAX_LISTED_FILES} files" if is_many else f"It takes {rough_size(size)}"
        mend = "" if is_many else " To copy it even so, run: deque dataset set NAME PATH --copy."
        warn(f"{cause}, so it stays in place, and its jobs run only on nodes that see it.{mend}")

    def read(file: File) -> str:
        return digests.of(_followed(file.path), file.status.st_size)

    about = {"source": path, "is_file": not files[0].name}
    with ExitStack() as stack:
        stack.callback(digests.save)
        if in_place:
            found = describe(path, files, read)
            if found["method"] == "partial":
                warn(f"Its fingerprint is of its first {MAX_LISTED_FILES} files, so a change to others goes unseen.")
            return about | {"in_place": True} | {key: value for key, value in found.items() if key != "path"}
        tree = {name: Entry("folder") for name, is_open in folders.items() if name and is_open}
        for file in files:
            entry = Entry("file", size=file.status.st_size, digest=read(file), place=file.path)
            tree[file.name or os.path.basename(path)] = entry
    key = send_in_pieces(connection, with_parents(tree, {}), lambda place: open_plain(_followed(place)), progress)
    return about | {"fingerprint": key}


def send_in_pieces(connection: Connection, tree: Tree, open_place: Open, progress: Say) -> str:
    """The tree's key, once all is on the controller's disk. It goes on from what has come, also after a break."""
    key, encoded = encode_tree(tree)
    files = {entry.digest: entry for entry in [*tree.values(), Entry("file", size=len(encoded), digest=key)]}

    def opened(place: str) -> IO[bytes]:
        return open_place(place) if place else io.BytesIO(encoded)

    def post(body: IO[bytes], **piece: object) -> None:
        body.flush()
        connection.open("POST", f"dataset-files/{key}{query(**piece)}", file=body, timeout_s=None, start=False).json()

    def end_of(want: Want) -> Want:
        """All of a large file but that goes in pieces."""
        if want.size - want.offset > BATCH_BYTES:
            with opened(want.place) as file:
                file.seek(want.offset)
                while want.size - want.offset > BATCH_BYTES:
                    with tempfile.TemporaryFile() as body:
                        send_bytes(file, body, BATCH_BYTES)
                        post(body, digest=want.digest, offset=want.offset)
                    want = want._replace(offset=want.offset + BATCH_BYTES)
        return want

    before, tries = None, 0
    while missing := connection.request("POST", f"dataset-trees/{key}", key=key)["missing"]:
        wants = [Want(digest, offset, files[digest].size, files[digest].place) for digest, offset in missing]
        before, tries = wants, tries + 1 if wants == before else 1
        if tries > TRIES:
            lacking = {want.digest for want in wants}
            names = listing((shown(name) for name, entry in tree.items() if entry.digest in lacking), 5)
            raise Invalid(f"These changed or could not be read while they were sent: {names}. Set it again.")
        if (size := sum(want.size - want.offset for want in wants)) > BATCH_BYTES:
            progress(f"Uploading {count(len(wants), 'file')}, {rough_size(size)}.")
        try:
            for batch in batches(wants):
                with tempfile.TemporaryFile() as body:
                    send_files(body, map(end_of, batch), opened)
                    end_files(body)
                    post(body)
        except Unreachable:
            patiently(connection, "GET", "status")
    return key
