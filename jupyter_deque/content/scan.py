"""Reads a folder as a tree. Whatever can't be read is named, and never just left out."""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from jupyter_deque.content.digests import Digests
from jupyter_deque.content.disk import why
from jupyter_deque.content.tree import MAX_ENTRIES, Entry, Problems, Tree, link_to, parents

INCOMING = ".deque-incoming"
"""How the name starts of a folder in which a transfer's files wait until all have come."""
SOFTWARE_MARKERS = ("pyvenv.cfg", "conda-meta", ".package-lock.json", "deque.sqlite")
"""A folder with one of these holds installed software, or a controller's state."""


def entry_of(path: str, status: os.stat_result) -> Entry | None:
    """Without its digest. A socket, a FIFO or a device holds nothing, and has none."""
    mode = status.st_mode & 0o777
    if stat.S_ISREG(status.st_mode):
        return Entry("file", mode, status.st_mtime_ns, status.st_size, place=path)
    if stat.S_ISDIR(status.st_mode):
        return Entry("folder", mode, status.st_mtime_ns, place=path)
    if stat.S_ISLNK(status.st_mode):
        return Entry("link", 0o777, status.st_mtime_ns, target=os.readlink(path), place=path)
    return None


def _opened_to_its_owner(path: str, status: os.stat_result) -> os.stat_result:
    needed = 0o500 if stat.S_ISDIR(status.st_mode) else 0o400
    if status.st_mode & needed != needed:
        with suppress(OSError):  # reading it then says why
            os.chmod(path, stat.S_IMODE(status.st_mode) | needed)
            return os.lstat(path)
    return status


def scan(folder: str, problems: Problems, wanted: Callable[[str, os.stat_result], bool] | None = None) -> Tree:
    """Without digests. Links are never followed, and a folder that isn't `wanted` is not walked."""
    tree: Tree = {}
    pending = [""]
    while pending:
        parent = pending.pop()
        try:
            children = os.listdir(os.path.join(folder, parent))
        except FileNotFoundError:
            continue
        except OSError as error:
            problems[parent or "."] = why(error)
            continue
        for name in (os.path.join(parent, child) for child in children if not child.startswith(INCOMING)):
            if len(tree) >= MAX_ENTRIES:
                problems["."] = f"It has more than {MAX_ENTRIES} files"
                return tree
            try:
                status = os.lstat(path := os.path.join(folder, name))
                if (not wanted or wanted(name, status)) and (
                    entry := entry_of(path, _opened_to_its_owner(path, status))
                ):
                    tree[name] = entry
                    if entry.kind == "folder":
                        pending.append(name)
            except FileNotFoundError:
                continue
            except OSError as error:
                problems[name] = why(error)
    return tree


def look_up(folder: str, names: Iterable[str]) -> Tree:
    """What the folder has of these names and their folders, without walking it or following a link."""
    tree: Tree = {}
    names = set(names)
    for name in sorted(names.union(*map(parents, names))):
        parent = name.rpartition("/")[0]
        if not parent or (parent in tree and tree[parent].kind == "folder"):
            with suppress(FileNotFoundError):
                if entry := entry_of(path := os.path.join(folder, name), os.lstat(path)):
                    tree[name] = entry
    return tree


def with_digests(tree: Tree, digests: Digests, problems: Problems) -> Tree:
    """Without the files that can't be read."""
    whole: Tree = {}
    for name, entry in tree.items():
        try:
            lacks_one = entry.kind == "file" and not entry.digest
            whole[name] = entry._replace(digest=digests.of(entry.place, entry.size)) if lacks_one else entry
        except FileNotFoundError:
            continue
        except OSError as error:
            problems[name] = why(error)
    return whole


def with_inner_links(tree: Tree, tops: Mapping[str, str]) -> Tree:
    """Links that name the tree's own files by their full paths, made relative so that they hold in a copy.

    `tops` has each folder that went into the tree, with its path there.
    """
    tops = {form: top for path, top in tops.items() for form in (os.path.normpath(path), os.path.realpath(path))}

    def inner(name: str, link: Entry) -> Entry:
        target = os.path.normpath(link.target)
        for path, top in tops.items():
            if f"{target}/".startswith(f"{path}/"):
                return link_to(top + target[len(path) :], name, link)
        return link

    return {name: inner(name, entry) if entry.target.startswith("/") else entry for name, entry in tree.items()}
