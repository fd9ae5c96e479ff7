"""What a job gets of the files that earlier jobs wrote beside their code. Pure functions."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jupyter_deque.content.listing import Written, shown
from jupyter_deque.content.tree import Entry, Tree, is_within, leads_to, parents, with_parents
from jupyter_deque.model.errors import Conflict


class Bequest(NamedTuple):
    """One earlier job's files, by their paths from the top of the later one's code. None is one that it deleted."""

    job: int
    bit: int
    follows: int
    """The bits of those that it came after, whose files it had and may have replaced."""
    files: dict[str, Entry | None]


def beside_the_code(output: Tree, written: Written) -> dict[str, Entry | None]:
    """A link to the rest of its output would lead nowhere in another job, so it becomes what it leads to."""
    files: dict[str, Entry | None] = {}
    for name, stored in written.items():
        if not stored or stored in output:
            files[name] = entry = output.get(stored)
            target = leads_to(stored, entry) if entry and entry.kind == "link" else ""
            if target in output and not is_within(target, {stored.partition("/")[0]}):
                files |= {name + path[len(target) :]: output[path] for path in output if is_within(path, {target})}
    return files


def rebased(files: dict[str, Entry | None], root: str, new_root: str) -> dict[str, Entry | None]:
    """Those that lie in `new_root`, by their paths from there."""
    if root == new_root:
        return files
    top = os.path.join(new_root, "")
    paths = {os.path.join(root, name): entry for name, entry in files.items()}
    return {path[len(top) :]: entry for path, entry in paths.items() if path.startswith(top)}


def combine(bequests: Sequence[Bequest], is_own: Callable[[str], bool]) -> tuple[Tree, list[str], list[str]]:
    """The files to add, those to delete, and those that are withheld because `is_own` says so.

    The earliest comes first. Raises Conflict where two that did not follow each other disagree.
    """
    versions = _versions(bequests)
    withheld = sorted(name for name in versions if is_own(name))
    chosen = {name: found[-1] for name, found in versions.items() if not is_own(name)}
    for name, (bequest, entry) in chosen.items():
        rivals = [other for other, version in versions[name] if not _agree(entry, version)]
        if rivals:
            raise _conflict(name, rivals[0], bequest)
    tree = {name: entry for name, (_, entry) in chosen.items() if entry}
    for name in list(tree):
        for parent in parents(name):
            if parent in tree and tree[parent].kind != "folder":
                if not chosen[name][0].bit & chosen[parent][0].follows:
                    raise _conflict(parent, chosen[parent][0], chosen[name][0])
                del tree[name]  # its folder has since been replaced
                break
    tree = with_parents(tree, {})
    return tree, sorted(name for name in chosen if name not in tree), withheld


def disputed(bequests: Sequence[Bequest]) -> set[str]:
    """The names on which two that did not follow each other disagree, as a sweep's jobs do on `model.pt`."""
    return {name for name, found in _versions(bequests).items() if not all(_agree(found[-1][1], e) for _, e in found)}


def _versions(bequests: Sequence[Bequest]) -> dict[str, list[tuple[Bequest, Entry | None]]]:
    """Of each name, those that no later job has replaced."""
    versions: dict[str, list[tuple[Bequest, Entry | None]]] = {}
    writers: dict[str, int] = {}
    for bequest in bequests:
        for name, entry in bequest.files.items():
            if writers.get(name, 0) & bequest.follows:
                versions[name] = [pair for pair in versions[name] if not pair[0].bit & bequest.follows]
            versions.setdefault(name, []).append((bequest, entry))
            writers[name] = writers.get(name, 0) | bequest.bit
    return versions


def _agree(entry: Entry | None, other: Entry | None) -> bool:
    return entry.holds_the_same(other) if entry else other is None


def _conflict(name: str, one: Bequest, other: Bequest) -> Conflict:
    first, second = sorted((one.job, other.job))
    return Conflict(
        f"jobs {first} and {second}, which it waited for, each wrote their own {shown(name)} beside the code. "
        "Have them write under different names, or in $DEQUE_OUTPUT"
    )
