"""Notes on the user's folders, kept in Deque's home and not in those."""

import hashlib
import os
from contextlib import suppress

from jupyter_deque.client.connection import Connection
from jupyter_deque.formats.paths import absolute


def file_for(connection: Connection, kind: str, folder: str) -> str:
    """Whoever reads or writes it must do without, since the home may be another's."""
    with suppress(OSError):
        os.makedirs(connection.home, 0o700, exist_ok=True)
        os.makedirs(f"{connection.home}/cache", 0o700, exist_ok=True)
    digest = hashlib.sha256(os.fsencode(os.path.realpath(absolute(folder)))).hexdigest()
    return f"{connection.home}/cache/{kind}-{digest[:32]}"
