"""What a folder must do to take in another version of itself. Of two that differ, neither is lost. Pure functions."""

import hashlib
import os
from typing import NamedTuple

from jupyter_deque.content.tree import Entry, Tree, parents


class Merge(NamedTuple):
    changes: dict[str, Entry | None]
    moves: dict[str, str]
    """What is there, and first makes way under another name."""
    kept_twice: dict[str, str]
    """Each name that both wrote, with the name of the version that had to yield."""


def second_name(name: str, entry: Entry) -> str:
    """The same each time, so that a merge can be repeated."""
    stem, suffix = os.path.splitext(name)
    mark = entry.digest or hashlib.sha256(os.fsencode(entry.target)).hexdigest()
    folder, short = os.path.split(stem)
    return os.path.join(folder, f"{os.fsdecode(os.fsencode(short)[:200])}.{mark[:8]}{suffix[:10]}")


def merge(ours: Tree, theirs: Tree, base: Tree, written_at: float | None = None) -> Merge:
    """`base` is what they started from. What they changed or removed since then, and we did not, goes their way.

    `written_at` stands for the times of their files, which `tar` or `cp -p` may have set back.
    """
    removed = {name for name in base.keys() - theirs.keys() if base[name].holds_the_same(ours.get(name))}
    occupied = {parent for name in ours.keys() - removed for parent in parents(name)}
    merged = Merge(dict.fromkeys(removed), {}, {})
    for name, entry in theirs.items():
        mine, before = ours.get(name), base.get(name)
        if mine is None:
            merged.changes[name] = entry
        elif entry.holds_the_same(mine):
            if not entry.is_unchanged_from(mine) and not entry.is_unchanged_from(before):
                merged.changes[name] = entry
        elif mine.holds_the_same(before) and name not in occupied:
            merged.changes[name] = entry
        elif entry.kind == "folder" or not entry.holds_the_same(before):
            theirs_ns = entry.modified_ns if written_at is None else written_at * 1e9
            _keep_both(merged, name, mine, entry, is_mine_newer=theirs_ns < mine.modified_ns)
    return merged


def _keep_both(merged: Merge, name: str, mine: Entry, entry: Entry, *, is_mine_newer: bool) -> None:
    """A folder keeps the name, and otherwise the newer."""
    if mine.kind == "folder" or (entry.kind != "folder" and is_mine_newer):
        merged.kept_twice[name] = second_name(name, entry)
        merged.changes[merged.kept_twice[name]] = entry
    else:
        merged.kept_twice[name] = merged.moves[name] = second_name(name, mine)
        merged.changes[name] = entry
