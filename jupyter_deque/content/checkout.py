"""Writes a tree's entries into a folder: each file at one stroke, and nothing through a link."""

import errno
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import open_plain, sync
from jupyter_deque.content.scan import INCOMING, look_up
from jupyter_deque.content.store import ContentStore
from jupyter_deque.content.tree import Entry, Tree, parents

Changes = Mapping[str, Entry | None]
"""None removes a file, a link or an empty folder."""
Take = Callable[[Entry, str], None]
"""Makes a file with the entry's bytes at a new path."""


def copied(entry: Entry, path: str) -> None:
    with open_plain(entry.place) as source, open(path, "xb") as file:
        shutil.copyfileobj(source, file, 2**20)


def linked(entry: Entry, path: str) -> None:
    """A second name where the disk allows that, since it takes no space."""
    try:
        os.link(entry.place, path)
    except OSError:
        copied(entry, path)


@contextmanager
def incoming(folder: str, label: str) -> Iterator[ContentStore]:
    """A store in the folder itself, so on its disk. After a break it stays, for the next try with that label."""
    store = ContentStore(os.path.join(folder, f"{INCOMING}-{label}"))
    os.makedirs(folder, exist_ok=True)
    with store.locked():
        try:
            yield store
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # half a file must not keep the disk full
                shutil.rmtree(store.folder, ignore_errors=True)
            raise
        shutil.rmtree(store.folder, ignore_errors=True)


def moved_out_of(store: ContentStore, entries: Iterable[Entry | None]) -> Take:
    """For a store that is about to go."""
    uses = Counter(entry.digest for entry in entries if entry)

    def take(entry: Entry, path: str) -> None:
        uses[entry.digest] -= 1
        if uses[entry.digest]:
            copied(entry._replace(place=store.path(entry.digest)), path)
        else:
            shutil.move(store.path(entry.digest), path)

    return take


def check_out(folder: str, changes: Changes, take: Take, digests: Digests, *, synced: bool = True) -> None:
    """A file that is there with the same bytes only gets its mode and time."""
    present = look_up(folder, changes)
    closed = {name: entry for name, entry in present.items() if entry.kind == "folder" and ~entry.mode & 0o700}
    for entry in closed.values():
        os.chmod(entry.place, entry.mode | 0o700)
    added = {name: entry for name, entry in changes.items() if entry}
    for name in sorted(changes.keys() - added.keys(), reverse=True):
        if name in present and _remove(present[name]):
            del present[name]
    for name in sorted(set(added).union(*map(parents, added))):
        _write(os.path.join(folder, name), added.get(name), present.get(name), take, digests)
    folders: Tree = {name: entry for name, entry in closed.items() if name in present} | added
    for name, entry in sorted(folders.items(), reverse=True):  # last, as what goes into a folder changes its time
        if entry.kind == "folder":
            _set_mode_and_time(os.path.join(folder, name), entry)
    if synced and changes:
        touched = {parent for name in changes for parent in parents(name)} | added.keys()
        sync([os.path.join(folder, ""), *(os.path.join(folder, name) for name in touched)])


def _remove(entry: Entry) -> bool:
    if entry.kind != "folder":
        os.unlink(entry.place)
    elif os.listdir(entry.place):
        return False
    else:
        os.rmdir(entry.place)
    return True


def _write(path: str, entry: Entry | None, present: Entry | None, take: Take, digests: Digests) -> None:
    """Without an `entry` it is only the folder of another, and replaces nothing."""
    if entry is None or entry.kind == "folder":
        if not present or present.kind != "folder":
            if present and entry:
                os.unlink(path)
            os.mkdir(path)
        return
    if present and present.kind == "folder":
        os.rmdir(path)
    if entry.kind == "file" and present and _has_the_bytes(present, entry, digests):
        _set_mode_and_time(path, entry)
    else:
        _replace(path, entry, take)
    if entry.digest:
        digests.remember(path, entry.digest)


def _has_the_bytes(present: Entry, entry: Entry, digests: Digests) -> bool:
    if (present.kind, present.size) == ("file", entry.size):
        with suppress(OSError):
            return digests.of(present.place, present.size) == entry.digest
    return False


def _replace(path: str, entry: Entry, take: Take) -> None:
    draft = os.path.join(os.path.dirname(path), f"{INCOMING}-{os.urandom(6).hex()}")
    try:
        if entry.kind == "link":
            os.symlink(entry.target, draft)
            os.utime(draft, ns=(entry.modified_ns, entry.modified_ns), follow_symlinks=False)
        else:
            take(entry, draft)
            _set_mode_and_time(draft, entry)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _set_mode_and_time(path: str, entry: Entry) -> None:
    with suppress(PermissionError):  # some disks have neither, and a shared folder may be a colleague's
        os.chmod(path, entry.mode)
        if entry.modified_ns or entry.kind == "file":
            os.utime(path, ns=(entry.modified_ns, entry.modified_ns))
