"""Takes the fingerprints of a job's inputs, and sends them along for nodes that don't see them."""

import os
from collections.abc import Callable

from jupyter_deque.client import cache
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json
from jupyter_deque.client.uploading import send_tree
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import why
from jupyter_deque.content.folder_id import folder_id_of
from jupyter_deque.content.listing import shown
from jupyter_deque.content.tree import Entry, Tree, with_parents
from jupyter_deque.model.dataset_names import split_reference
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.text import suggest
from jupyter_deque.payload.fingerprints import MAX_LISTED_FILES, File, describe, files_in

MAX_SENT_BYTES = 2**30


def gather_inputs(connection: Connection, paths: list[str], datasets: list[str], *, send: bool) -> Json:
    """The part of an origin that is about them."""
    described, marks, tree = list[Json](), dict[str, Json](), Tree()
    for path in paths:
        _require(path, datasets)
        digests = Digests(cache.file_for(connection, "digests", path))

        def read(file: File, digests: Digests = digests) -> str:
            return digests.of(os.path.realpath(file.path), file.status.st_size)

        try:
            described.append(describe(path, files := files_in(path), read))
            send = send and _can_be_sent(described)
            tree |= _tree_of(path, [(file, read(file)) for file in files]) if send else {}
        except OSError as error:
            name = shown(str(error.filename or path))
            raise refuse("inputs", f"Cannot read the input {name}: {why(error)}.") from None
        digests.save()
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        marks |= {folder: found} if (found := folder_id_of(folder)) else {}
    # With `existing`, a schedule keeps its path when a colleague later shares a data set of that name.
    origin: Json = {"inputs": described, "marks": marks, "existing": dict.fromkeys(paths, True)}
    if send:
        origin["input_copies"], missing = send_tree(connection, "payloads", tree)
        if missing:
            raise refuse("inputs", "An input changed while it was sent. Submit the job again once it is written.")
    return origin | {"inputs_are_too_large": not _can_be_sent(described)}


def _require(path: str, datasets: list[str]) -> None:
    if not os.path.isdir(path) and not os.path.isfile(path):
        folder, name = os.path.split(path)
        beside = os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else []
        hint, mend = suggest(name, [*datasets, *beside]), "Give --input a path that exists, or see: deque dataset list"
        raise refuse("inputs", f"There is no file or folder {path}, and no such data set.{hint} {mend}")


def anchored(connection: Connection, inputs: list[object], full_path: Callable[[str], str]) -> list[object]:
    """Inputs that were typed in another folder than their job's. What the controller takes for a data set stays."""
    references = {text: found for text in inputs if isinstance(text, str) and (found := split_reference(text))}
    datasets = connection.request("GET", "datasets") if references else []
    user = connection.request("GET", "status")["user"] if datasets else None
    owners = {name: one["owner"] for one in datasets for name in (one["name"], f"{one['owner']}/{one['name']}")}

    def is_dataset(text: str) -> bool:
        name, version = references.get(text, ("", None))
        return owners.get(name, "") == user or (bool(version or name in owners) and not os.path.exists(full_path(text)))

    return [full_path(text) if isinstance(text, str) and not is_dataset(text) else text for text in inputs]


def _can_be_sent(described: list[Json]) -> bool:
    size, files = (sum(one[key] for one in described) for key in ("size_bytes", "files"))
    return size <= MAX_SENT_BYTES and files <= MAX_LISTED_FILES // 2  # its folders count too


def _tree_of(path: str, files: list[tuple[File, str]]) -> Tree:
    top, tree = os.path.basename(path), Tree()
    for (name, place, status), digest in files:
        mode, real = status.st_mode & 0o755 | 0o400, os.path.realpath(place)
        tree[f"{top}/{name}".rstrip("/")] = Entry("file", mode, status.st_mtime_ns, status.st_size, digest, place=real)
    return with_parents(tree, {}) or {top: Entry("folder")}
