"""Sends a folder to the controller's content store: only the files that it lacks."""

import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from jupyter_deque.client import cache
from jupyter_deque.client.connection import Connection
from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import open_plain
from jupyter_deque.content.listing import shown
from jupyter_deque.content.store import encode_tree
from jupyter_deque.content.transfer import Want, end_files, send_files
from jupyter_deque.content.tree import Tree
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import listing
from jupyter_deque.submit.packing import Contents, pack

BATCH_BYTES = 2**26
"""What a broken upload has to send again, at most, unless one file is larger."""
BATCH_FILES = 20_000
TRIES = 3


def upload(
    connection: Connection, root: Path, *, whole: bool = False, hidden: bool = True, kept: Path | None = None
) -> tuple[str, Contents]:
    """The key of the folder's snapshot, once that is on the controller's disk. A `whole` one is of a passing folder."""
    digests = Digests("" if whole else cache.file_for(connection, "digests", str(root)))
    for _ in range(TRIES):
        contents = pack(root, digests, whole=whole, hidden=hidden, kept=kept)
        digests.save()
        key, missing = send_tree(connection, "snapshots", contents.tree)
        if not missing:
            return key, contents
    names = listing((shown(name) for name, entry in contents.tree.items() if entry.digest in missing), 5)
    raise Invalid(f"Cannot pack {shown(str(root))}, since these keep changing: {names}. List them in .dequeignore.")


def send_tree(
    connection: Connection, route: str, tree: Tree, open_place: Callable[[str], IO[bytes]] = open_plain
) -> tuple[str, set[str]]:
    """Its key, and the digests that no file has any longer."""
    key, encoded = encode_tree(tree)
    files = {entry.digest: Want(entry.digest, 0, entry.size, entry.place) for entry in tree.values() if entry.digest}

    def send(wants: list[Want]) -> list[str]:
        with tempfile.TemporaryFile() as body:
            send_files(body, wants, lambda place: open_place(place) if place else io.BytesIO(encoded))
            end_files(body)
            return list(connection.request("POST", f"{route}/{key}", key=key, file=body)["missing"])

    if (missing := send([])) == [key]:
        missing = send([Want(key, 0, len(encoded), "")])
    for batch in batches([files[digest] for digest in missing if digest in files]):
        missing = send(batch)
    return key, set(missing)


def batches(wants: list[Want]) -> Iterator[list[Want]]:
    batch, size = list[Want](), 0
    for want in wants:
        if batch and (size + want.size > BATCH_BYTES or len(batch) == BATCH_FILES):
            yield batch
            batch, size = [], 0
        batch.append(want)
        size += want.size
    if batch:
        yield batch
