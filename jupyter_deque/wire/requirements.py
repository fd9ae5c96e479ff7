"""Reads a pip requirements file so that it means the same in any folder."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

from jupyter_deque.model.errors import Invalid
from jupyter_deque.wire.gather import fingerprint, read_text
from jupyter_deque.wire.shell import Shell

MAX_FILES = 100
CONSTRAINT = "--deque-constraint "
"""Marks a line that came from a constraints file. The build puts those in such a file again."""
_INCLUDE = re.compile(r"(?:(-r|--requirement)|-c|--constraint)[ =]*(.+)")
_FIND_LINKS = re.compile(r"(.*(?:^|\s)(?:-f|--find-links)[ =]+)(\"[^\"]+\"|'[^']+'|\S+)(.*)")
_LOCAL = re.compile(r"((?:-e|--editable)[ =]+|[\w.\[\],-]+ ?@ ?)?([^-;\[@][^;\[]*?)(\[.*?\])?(\s*;.*|\s+--.*)?")


def read_requirements(path: str, shell: Shell, on_disk: Callable[[str], str] = str) -> dict[str, Any]:
    """A `model.origin.Requirements`, as JSON."""
    paths: dict[str, str] = {}
    files = 0

    def local(word: str, folder: str) -> str | None:
        word = unquote(word[7:]) if word.startswith("file://") else word
        for path in (os.path.normpath(os.path.join(folder, word)), shell.resolve(word)):
            if "://" not in word and os.path.exists(on_disk(path)):
                paths[path] = _fingerprint(on_disk(path))
                return path
        return None

    def lines_of(path: str, mark: str) -> list[str]:
        nonlocal files
        if (files := files + 1) > MAX_FILES:
            raise Invalid(f"{path} is included in a circle, or with over {MAX_FILES} files. Remove an -r line.")
        lines, folder = [], os.path.dirname(path)
        for raw in re.sub(r"\\[ \t]*\n", " ", read_text(on_disk(path))).split("\n"):
            line = re.sub(r"(^|\s)#.*", "", raw).strip()
            if (match := _INCLUDE.fullmatch(line)) and "://" not in line:
                included = os.path.normpath(os.path.join(folder, match[2].strip("'\"")))
                lines += lines_of(included, mark if match[1] else CONSTRAINT)
                continue
            if (match := _FIND_LINKS.fullmatch(line)) and (found := local(match[2].strip("'\""), folder)):
                line = f"{match[1]}{shlex.quote(f'file://{quote(found)}')}{match[3]}"
            elif (match := _LOCAL.fullmatch(line)) and _is_path(match[2]) and (found := local(match[2], folder)):
                line = f"{match[1] or ''}{_as_requirement(found, match[1], match[3])}{match[4] or ''}"
            lines += [mark + line] if line else []
        return lines

    return {"text": "\n".join(lines_of(path, "")), "paths": paths}


def _is_path(word: str) -> bool:
    return word.startswith((".", "~")) or "/" in word or word.endswith((".whl", ".tar.gz", ".zip"))


def _as_requirement(path: str, start: str | None, extras: str | None) -> str:
    if start and "@" in start:
        return f"file://{quote(path)}"
    return shlex.quote(path + (extras or "")) if start else path + (extras or "")


def _fingerprint(path: str) -> str:
    """Of a file, or of the code and wheels in a folder, so that a change makes a new build."""
    if not os.path.isdir(path):
        return fingerprint(path)
    found = []
    for folder, folders, names in islice(os.walk(path), 200):
        folders[:] = sorted(n for n in folders if n != "build" and "." not in n and not n.startswith("__"))
        found += [fingerprint(f"{folder}/{n}") for n in sorted(names) if n.endswith((".py", ".toml", ".whl", ".gz"))]
    return " ".join(found)
