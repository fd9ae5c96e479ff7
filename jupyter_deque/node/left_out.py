"""What a snapshot left out, such as ignored data, on a node that sees the original. The job must not change that.

So folders are made anew and small files are copied. The rest is linked through a view of the original, which
`submitted/view.py` protects with mounts or with copies.
"""

import os
import shutil
from collections import deque
from contextlib import suppress
from itertools import islice

from jupyter_deque.content.scan import SOFTWARE_MARKERS, scan

MAX_COPIED_BYTES = 2**26
MAX_ENTRIES = 5000


def stand_in_for_original(source: str, root: str, view: str) -> None:
    """Without a `view`, the links lead straight to the original, which a container has read-only."""
    tree = scan(source, {})
    pending = deque(name for name, entry in tree.items() if entry.target.rstrip("/") == os.path.join(root, name))
    for name in pending:
        os.unlink(os.path.join(source, name))
    bytes_left, entries_left, is_view_used = MAX_COPIED_BYTES, MAX_ENTRIES, False
    while pending:
        name = pending.popleft()
        original, path = os.path.join(root, name), os.path.join(source, name)
        children = _children(original, entries_left)
        if os.path.islink(original):
            real, real_root = os.path.realpath(original), os.path.realpath(root)
            is_inner = real.startswith(f"{real_root}/")
            os.symlink(
                os.path.relpath(source + real[len(real_root) :], os.path.dirname(path)) if is_inner else real, path
            )
        elif any(os.path.lexists(os.path.join(original, marker)) for marker in SOFTWARE_MARKERS):
            os.symlink(original, path)  # an environment must stay where it was made
        elif children is not None:
            os.mkdir(path)
            entries_left -= len(children)
            pending += [os.path.join(name, child) for child in children if child != "__pycache__"]
        elif os.path.isfile(original) and os.access(original, os.R_OK) and os.path.getsize(original) <= bytes_left:
            bytes_left -= os.path.getsize(shutil.copy2(original, path))
            if os.path.basename(name).startswith("."):  # such as .env, which a reader of the job must not get
                os.chmod(path, os.stat(path).st_mode & 0o700)
        elif os.path.exists(original):
            os.symlink(f"{view}/original/{name}" if view else original, path)
            is_view_used = True
    if view and is_view_used:
        os.makedirs(view, exist_ok=True)
        with suppress(FileExistsError):
            os.symlink(root, f"{view}/original")


def _children(folder: str, most: int) -> list[str] | None:
    """None for a file, or for a folder with more."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in islice(entries, most + 1)]
    except OSError:
        return None
    return sorted(names) if len(names) <= most else None
