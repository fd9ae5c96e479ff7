"""The source files that have come since a schedule was set: beside its own, or in a new package there."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from jupyter_deque.model.source_files import MAX_SETTINGS_BYTES, is_source
from jupyter_deque.payload.site.deque_ignoring import may_be_named


class NewSource(NamedTuple):
    code: list[str]
    """To be kept from the run."""
    others: list[str]
    """Settings, notebooks and generated code. Any of these may be a result that the run needs."""


def new_source(known: Collection[str], roots: list[str], since: float, until: float | None) -> NewSource:
    """`known` has the submitted files. From `until` on, the jobs before this one may have written code for it."""
    found = NewSource([], [])
    for path, status in _unknown_files(known, roots):
        name = os.path.basename(path)
        if status.st_ctime <= since or not is_source(name, status.st_size) or may_be_named(path):
            continue
        is_code = is_source(name, MAX_SETTINGS_BYTES + 1) and not name.lower().endswith(".ipynb")
        may_be_generated = (until and status.st_ctime > until) or may_be_named(path, ".gitignore")
        (found.code if is_code and not may_be_generated else found.others).append(path)
    return found


def _unknown_files(known: Collection[str], roots: list[str]) -> Iterator[tuple[str, os.stat_result]]:
    folders = set(roots)
    for folder in set(map(os.path.dirname, known)):
        while folder not in folders and folder != "/":
            folders.add(folder)
            folder = os.path.dirname(folder)
    pending = sorted(folders)
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.path in known or entry.path in folders:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending += [entry.path] if os.path.isfile(f"{entry.path}/__init__.py") else []
                elif is_source(entry.name, 0):
                    with suppress(OSError):
                        yield entry.path, entry.stat()
