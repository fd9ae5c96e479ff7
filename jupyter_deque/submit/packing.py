"""Packs a folder as a snapshot. What is ignored or large is never walked, and is linked back instead."""

import os
from collections import Counter
from itertools import islice
from pathlib import Path

from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import why
from jupyter_deque.content.listing import shown
from jupyter_deque.content.scan import INCOMING, SOFTWARE_MARKERS, with_digests
from jupyter_deque.content.tree import Entry, Problems, Tree
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.text import listing
from jupyter_deque.payload.unpack import MAX_SNAPSHOT_FILES
from jupyter_deque.submit.ignoring import is_ignored, rules_above, rules_in

MAX_SNAPSHOT_BYTES = 2**30
LARGE_FILE_BYTES = 50 * 2**20
LARGE_FOLDER_ENTRIES = 10_000
_LITTER = {".git", "__pycache__", ".ipynb_checkpoints"}


class Contents:
    """Paths are relative to the root."""

    def __init__(self) -> None:
        self.tree: Tree = {}
        self.links: dict[str, str] = {}
        self.left_out: list[str] = []


def pack(
    root: Path, digests: Digests, *, whole: bool = False, hidden: bool = True, kept: Path | None = None
) -> Contents:
    """With `whole`, nothing is left out. Without `hidden`, the root's own dot files are, unmentioned.

    The file `kept` goes along in any case.
    """
    contents, problems = Contents(), Problems()
    try:
        _walk(root, contents, whole, hidden)
        if kept and kept.is_relative_to(root):
            _keep(root, kept, contents)
    except OSError as error:
        problems[str(error.filename or root)] = why(error)
    found = with_digests(contents.tree, digests, problems)
    if problems:
        name, reason = next(iter(problems.items()))
        raise Invalid(f"Cannot pack {shown(str(root / name))}: {reason}. List it in .dequeignore.")
    contents.tree = found | {name: Entry("link", 0o777, target=target) for name, target in contents.links.items()}
    return contents


def _entry(path: Path) -> Entry:
    """The job may write in its copy, and a folder's time would only make two equal snapshots differ."""
    status = path.stat()
    if path.is_dir():
        return Entry("folder", status.st_mode & 0o755 | 0o700)
    return Entry("file", status.st_mode & 0o755 | 0o600, status.st_mtime_ns, status.st_size, place=str(path))


def _keep(root: Path, file: Path, contents: Contents) -> None:
    """A folder above it that was left out stays so, but for this file."""
    for path in (*reversed(file.parents), file):
        if path != root and path.is_relative_to(root) and (name := str(path.relative_to(root))) not in contents.tree:
            contents.links.pop(name, None)
            contents.tree[name] = _entry(path)
    contents.left_out = [note for note in contents.left_out if not note.startswith(f"{file.relative_to(root)} (")]


def _target_in_copy(link: Path, root: Path) -> str:
    """A link to the folder's own files leads to the copy's, however it names them."""
    target = Path(os.path.normpath(link.parent / link.readlink()))
    if target.is_relative_to(root):
        return os.path.relpath(target, link.parent) if link.readlink().is_absolute() else os.readlink(link)
    if (real := Path(os.path.realpath(link))).is_relative_to(root.resolve()):
        return os.path.relpath(root / real.relative_to(root.resolve()), link.parent)
    return str(real)


def _walk(root: Path, contents: Contents, whole: bool, hidden: bool) -> None:
    def leave_out(path: Path, why: str) -> None:
        # By the slash, a node that doesn't see the original knows to make a folder in its place.
        contents.links[str(path.relative_to(root))] = os.path.join(path, "") if os.path.isdir(path) else str(path)
        contents.left_out.append(f"{path.relative_to(root)} ({why})")

    pending = [(root, [] if whole else rules_above(root))]
    total_bytes, size_by_folder = 0, Counter[str]()
    while pending:
        folder, rules = pending.pop()
        may_skip = not whole and folder != root
        with os.scandir(folder) as found:
            entries = list(islice(found, (LARGE_FOLDER_ENTRIES if may_skip else MAX_SNAPSHOT_FILES) + 1))
        if may_skip and (len(entries) > LARGE_FOLDER_ENTRIES or any(e.name in SOFTWARE_MARKERS for e in entries)):
            leave_out(folder, "large")
            entries = []
        else:
            if folder != root:
                contents.tree[str(folder.relative_to(root))] = _entry(folder)
            if not whole:
                rules = rules + rules_in(folder)
        for entry in sorted(entries, key=lambda entry: entry.name):
            path = Path(entry.path)
            name = str(path.relative_to(root))
            is_litter = (entry.name in _LITTER or entry.name.startswith(INCOMING)) and not whole
            if is_litter or (not hidden and name.startswith(".")):
                continue
            if is_ignored(path, entry.is_dir(follow_symlinks=False), rules):
                leave_out(path, "ignored")
            elif entry.is_symlink():
                contents.links[name] = os.readlink(path) if whole else _target_in_copy(path, root)
            elif entry.is_dir():
                pending.append((path, rules))
            elif entry.is_file() and entry.stat().st_size > LARGE_FILE_BYTES and not whole:
                leave_out(path, "large")
            elif entry.is_file():
                contents.tree[name] = _entry(path)
                size_by_folder[name.partition("/")[0]] += entry.stat().st_size + 1024
                total_bytes += entry.stat().st_size
        is_too_large = total_bytes > MAX_SNAPSHOT_BYTES
        if is_too_large or len(contents.tree) + len(contents.links) > MAX_SNAPSHOT_FILES:
            largest = listing(name for name, _ in size_by_folder.most_common(3))
            most = f"{MAX_SNAPSHOT_BYTES // 2**30} GiB" if is_too_large else f"{MAX_SNAPSHOT_FILES} files"
            raise TooLarge(
                f"A snapshot holds up to {most}, and {root} has more. "
                f"The largest parts are: {largest}. List data in .dequeignore to have it linked."
            )
