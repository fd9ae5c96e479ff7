"""A tree describes a folder: its files by digest, its links and its folders, with their modes and times."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from typing import IO, Any, Literal, NamedTuple

from jupyter_deque.content.streams import native, portable, read_rows, send_rows

MAX_ENTRIES = 1_000_000
DIGEST = re.compile(r"[0-9a-f]{64}")


class Entry(NamedTuple):
    kind: Literal["file", "link", "folder"]
    mode: int = 0o755
    modified_ns: int = 0
    size: int = 0
    digest: str = ""
    """A file's SHA-256."""
    target: str = ""
    """A link's."""
    place: str = ""
    """Where whoever listed it finds it again. A stored tree has none."""

    def holds_the_same(self, other: Entry | None) -> bool:
        return other is not None and (self.kind, self.digest, self.target) == (other.kind, other.digest, other.target)

    def is_unchanged_from(self, other: Entry | None) -> bool:
        """A folder's time changes with what is in it, so only a file's counts."""
        if other is None or not self.holds_the_same(other) or self.mode != other.mode:
            return False
        return self.kind != "file" or self.modified_ns == other.modified_ns


Tree = dict[str, Entry]
"""By path from the top. Each entry's folder is in it too."""
Problems = dict[str, str]
"""Why each of these could not be read or moved."""


def parents(name: str) -> Iterator[str]:
    """The nearest first."""
    while name := name.rpartition("/")[0]:
        yield name


def is_within(name: str, tops: Collection[str]) -> bool:
    return name in tops or any(parent in tops for parent in parents(name))


def with_parents(part: Tree, whole: Tree) -> Tree:
    """A part of a tree, as a tree."""
    return {parent: whole.get(parent, Entry("folder")) for name in part for parent in parents(name)} | part


def beneath(folder: str, tree: Tree) -> Tree:
    return with_parents({f"{folder}/{name}": entry for name, entry in tree.items()}, {})


def select(tree: Tree, paths: Collection[str]) -> Tree:
    """Those paths, what is in them, and what their links lead to."""
    chosen: Tree = {}
    while paths:
        found = {name: entry for name, entry in tree.items() if name not in chosen and is_within(name, paths)}
        chosen |= found
        beyond = {through for path in paths if (through := _through_link(tree, path)) and through[0] not in chosen}
        chosen |= {link: tree[link] for link, _ in beyond}
        paths = {leads_to(name, entry) for name, entry in found.items() if entry.kind == "link"}
        paths |= {path for _, path in beyond}
    return with_parents(chosen, tree)


def _through_link(tree: Tree, path: str) -> tuple[str, str] | None:
    """For a path such as last/model.pt: the link on its way, and the path that it comes to."""
    link = next((parent for parent in parents(path) if parent in tree and tree[parent].kind == "link"), None)
    return (link, leads_to(link, tree[link]) + path[len(link) :]) if link else None


def has(tree: Tree, path: str) -> bool:
    for _ in range(40):  # as many links as Linux follows
        if path in tree or not (through := _through_link(tree, path)):
            break
        path = through[1]
    return path in tree


def leads_to(name: str, link: Entry) -> str:
    """From the top, unless the link is absolute."""
    return os.path.normpath(os.path.join(os.path.dirname(name), link.target))


def link_to(path: str, name: str, link: Entry) -> Entry:
    """The link `name`, leading to another path from the top."""
    return link._replace(target=os.path.relpath(f"/{path}", os.path.dirname(f"/{name}")))


def send_tree(stream: IO[bytes], tree: Tree) -> None:
    rows = ([portable(name), *entry[:5], portable(entry.target), portable(entry.place)] for name, entry in tree.items())
    send_rows(stream, sorted(rows))


def read_tree(stream: IO[bytes]) -> Tree:
    """Raises ValueError for one that could lead outside its folder."""
    tree: Tree = {}
    for row in read_rows(stream):
        name, entry = _parse(row)
        folder = name.rpartition("/")[0]
        if {"", ".", ".."} & set(name.split("/")) or "\0" in name + entry.target or name in tree:
            raise ValueError(f"{name!r} leads outside its folder")
        if folder and (folder not in tree or tree[folder].kind != "folder"):
            raise ValueError(f"{name!r} is in no folder")
        if len(tree) >= MAX_ENTRIES:
            raise ValueError(f"it has more than {MAX_ENTRIES} files")
        tree[name] = entry
    return tree


def _parse(row: list[Any]) -> tuple[str, Entry]:
    if list(map(type, row)) == [str, str, int, int, int, str, str, str]:
        name, kind, mode, modified_ns, size, digest, target, place = row
        is_whole = {"file": DIGEST.fullmatch(digest), "link": target, "folder": True}.get(kind)
        if is_whole and 0 <= mode <= 0o777 and abs(modified_ns) < 2**80 and 0 <= size < 2**63:
            return native(name), Entry(kind, mode, modified_ns, size, digest, native(target), native(place))
    raise ValueError(f"{str(row)[:200]} describes no file, folder or link")
