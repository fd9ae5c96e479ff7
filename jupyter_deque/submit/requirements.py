"""Reads a pip requirements file so that it means the same in any folder."""

import os
import re
import shlex
from collections.abc import Callable
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

from jupyter_deque.formats.files import fingerprint, read_text
from jupyter_deque.formats.packages import CONSTRAINT
from jupyter_deque.formats.paths import absolute, check_portable
from jupyter_deque.model.errors import Invalid
from jupyter_deque.submit.shell import Shell

MAX_FILES = 100
_INCLUDE = re.compile(r"(?:(-r|--requirement)|-c|--constraint)[ =]*(.+)")
_FIND_LINKS = re.compile(r"(.*(?:^|\s)(?:-f|--find-links)[ =]+)(\"[^\"]+\"|'[^']+'|\S+)(.*)")
_LOCAL = re.compile(r"((?:-e|--editable)[ =]+|[\w.\[\],-]+ ?@ ?)?([^-;\[@][^;\[]*?)(\[.*?\])?(\s*;.*|\s+--.*)?")


def read_requirements(path: str, shell: Shell, on_disk: Callable[[str], str] = str) -> dict[str, Any]:
    """A `model.origin.Requirements`, as JSON."""
    reader = _Reader(shell, on_disk, writes_in_constraints=True)
    return {"text": "\n".join(reader.file(path, "")), "paths": reader.paths}


def read_pip_list(lines: list[str], folder: str) -> list[str]:
    """That of a conda YAML in this folder. Conda gives it to pip as it is, so constraints stay in their file."""
    return _Reader(Shell(folder), str, writes_in_constraints=False).text("\n".join(lines), folder, "")


class _Reader:
    def __init__(self, shell: Shell, on_disk: Callable[[str], str], *, writes_in_constraints: bool) -> None:
        self._shell = shell
        self._on_disk = on_disk
        self._writes_in_constraints = writes_in_constraints
        self._files = 0
        self.paths: dict[str, str] = {}

    def file(self, path: str, mark: str) -> list[str]:
        self._files += 1
        if self._files > MAX_FILES:
            raise Invalid(f"{path} is included in a circle, or with over {MAX_FILES} files. Remove an -r line.")
        return self.text(read_text(self._on_disk(path)), os.path.dirname(path), mark)

    def text(self, text: str, folder: str, mark: str) -> list[str]:
        lines = []
        for raw in re.sub(r"\\[ \t]*\n", " ", text).split("\n"):
            line = re.sub(r"(^|\s)#.*", "", raw).strip()
            if (match := _INCLUDE.fullmatch(line)) and "://" not in line:
                included = absolute(match[2].strip("'\"").removeprefix("file:"), folder)
                found = self.file(included, mark if match[1] else CONSTRAINT)
                lines += found if match[1] or self._writes_in_constraints else [f"-c {shlex.quote(included)}"]
            elif line:
                lines.append(mark + self._anchored(line, folder))
        return lines

    def _anchored(self, line: str, folder: str) -> str:
        if (match := _FIND_LINKS.fullmatch(line)) and (found := self._local(match[2].strip("'\""), folder)):
            return f"{match[1]}{shlex.quote(f'file://{quote(found)}')}{match[3]}"
        match = _LOCAL.fullmatch(line)
        is_editable = match and (match[1] or "").startswith("-")
        if match and (is_editable or _is_path(match[2])) and (found := self._local(match[2].strip("'\""), folder)):
            if _lacks_project(self._on_disk(found)):
                raise Invalid(f'pip cannot install "{line}": {found} has no pyproject.toml or setup.py. Mend the line.')
            return f"{match[1] or ''}{_as_requirement(found, match[1], match[3])}{match[4] or ''}"
        return line

    def _local(self, word: str, folder: str) -> str | None:
        word = unquote(word[7:]) if word.startswith("file://") else word.removeprefix("file:")
        for path in (absolute(word, folder), self._shell.resolve(word)):
            if "://" not in word and os.path.exists(self._on_disk(path)):
                check_portable(path)
                self.paths[path] = fingerprint_of_package(self._on_disk(path))
                return path
        return None


def _lacks_project(path: str) -> bool:
    return os.path.isdir(path) and not any(os.path.exists(f"{path}/{name}") for name in ("pyproject.toml", "setup.py"))


def _is_path(word: str) -> bool:
    return word.startswith((".", "~")) or "/" in word or word.endswith((".whl", ".tar.gz", ".zip"))


def _as_requirement(path: str, start: str | None, extras: str | None) -> str:
    if start and "@" in start:
        return f"file://{quote(path)}"
    return shlex.quote(path + (extras or "")) if start else path + (extras or "")


def fingerprint_of_package(path: str) -> str:
    """Of a file, or of the code and wheels in a folder, so that a change makes a new build."""
    if not os.path.isdir(path):
        return fingerprint(path)
    found = []
    for folder, folders, names in islice(os.walk(path), 200):
        folders[:] = sorted(n for n in folders if n != "build" and "." not in n and not n.startswith("__"))
        found += [fingerprint(f"{folder}/{n}") for n in sorted(names) if n.endswith((".py", ".toml", ".whl", ".gz"))]
    return " ".join(found)
