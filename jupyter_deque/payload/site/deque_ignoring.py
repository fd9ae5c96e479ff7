"""What an ignore file may name. A job has no library for these patterns, so this errs toward yes."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase

_rules: dict[tuple[str, str], list[tuple[str, str]]] = {}


def may_be_named(path: str, ignore_file: str = ".dequeignore") -> bool:
    for folder, pattern in _rules_for(os.path.dirname(path), ignore_file):
        inside = path[len(folder) :].lstrip("/").split("/")
        starts = [0] if "/" in pattern else range(len(inside))
        names = ("/".join(inside[start:end]) for start in starts for end in range(start + 1, len(inside) + 1))
        loose = pattern.lstrip("/").replace("**/", "*").replace("[^", "[!").replace("\\", "")
        if any(fnmatchcase(name, loose) for name in names):
            return True
    return False


def _rules_for(folder: str, ignore_file: str) -> list[tuple[str, str]]:
    """Each pattern with its own folder, up to the repository's top."""
    if (folder, ignore_file) not in _rules:
        is_top = folder == os.path.dirname(folder) or os.path.exists(f"{folder}/.git")
        above = [] if is_top else _rules_for(os.path.dirname(folder), ignore_file)
        _rules[folder, ignore_file] = above + [(folder, pattern) for pattern in _patterns(f"{folder}/{ignore_file}")]
    return _rules[folder, ignore_file]


def _patterns(file: str) -> list[str]:
    try:
        with open(os.open(file, os.O_RDONLY), encoding="utf-8-sig", errors="surrogateescape") as lines:  # unguarded
            return [line.strip().rstrip("/") for line in lines if line.strip() and line[0] not in "#!"]
    except OSError:
        return []
