"""The source files that have come since a schedule was set: beside its own, or in a new package there."""

import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from glob import escape, glob
from typing import NamedTuple

from jupyter_deque.content.matching import is_code
from jupyter_deque.model.source_files import SAYS_SETTINGS, is_source
from jupyter_deque.payload.site.deque_ignoring import may_be_named


class NewSource(NamedTuple):
    code: list[str]
    """With settings that are plainly no results. To be kept from the run."""
    others: list[str]
    """Other settings, notebooks and generated code. Any of these may be a result that the run needs."""


def new_source(
    known: Collection[str], roots: list[str], prefixes: list[str], since: float, until: float | None
) -> NewSource:
    """`known` has the submitted files. From `until` on, the jobs before this one may have written code for it."""
    found, tracked = NewSource([], []), cache(_tracked_in)
    for path, status in _unknown_files(known, roots):
        name = os.path.basename(path)
        if status.st_ctime <= since or not is_source(name, status.st_size) or may_be_named(path):
            continue
        root = next((root for root in roots if path.startswith(f"{root}/")), "/")
        if (until and status.st_ctime > until) or name.lower().endswith(".ipynb"):
            is_kept_out = False
        elif may_be_named(path, ".gitignore"):
            is_kept_out = _hides_a_module(path, known, prefixes) or _is_local_settings(path, root)
        else:
            is_kept_out = is_code(path) or bool(re.search(SAYS_SETTINGS, path[len(root) :])) or path in tracked(root)
        (found.code if is_kept_out else found.others).append(path)
    return found


def _tracked_in(root: str) -> set[str]:
    try:
        listed = subprocess.run(["git", "-C", root, "ls-files", "-z"], capture_output=True, check=False).stdout
    except OSError:
        return set()
    return {f"{root}/{name}" for name in os.fsdecode(listed).split("\0")}


def _is_local_settings(path: str, root: str) -> bool:
    """Such as local_settings.py or conf/local.yaml, which a program takes if it is there."""
    return bool(re.search(SAYS_SETTINGS, path[len(root) :])) and "local" in path[len(root) :].lower()


def _hides_a_module(path: str, known: Collection[str], prefixes: list[str]) -> bool:
    module = path.removesuffix(".py").removesuffix("/__init__")
    folder, name = os.path.split(module)
    if module == path or f"{module}.py" in known:
        return module != path
    sites = [site for prefix in prefixes for site in glob(f"{escape(prefix)}/lib/python3*/site-packages")]
    is_installed = any(os.path.exists(f"{site}/{name}{end}") for site in sites for end in ("/__init__.py", ".py"))
    return (is_installed or name in sys.stdlib_module_names) and not os.path.exists(f"{folder}/__init__.py")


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
