"""The files other than code that a program's words name: each by its name, by a pattern or by its folder."""

import fnmatch
import glob
import os
import re
import stat
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from jupyter_deque.content.matching import LIVE_SUFFIXES, is_code, visible
from jupyter_deque.content.scan import SOFTWARE_MARKERS
from jupyter_deque.formats.paths import is_beneath
from jupyter_deque.model.source_files import MAX_NAMED_FILES

MAX_ENTRIES = 10_000
MAX_FOLDERS = 50
MAX_REST_IN_A_FOLDER = 10
"""With more, the folder stands for them."""
LEVELS = 3
_SYSTEM = re.compile(r"/(boot|dev|etc|lib\w*|proc|run|s?bin|snap|sys|usr|var/(cache|lib|lock|log|mail|run|spool))/")
_SOFTWARE = re.compile(r"/(__pycache__|node_modules)(/|$)")
_END_OF_A_NAME = re.compile(r"([_-][\w-]*)?\.\w+")
_DATABASES = (b"SQLite format 3", b"DUCK")


class _Listed(NamedTuple):
    names: set[str]
    to_match: list[str]


class NamedData:
    def __init__(self, words: Collection[str], folders: Collection[str], project: str, home: str) -> None:
        """The words start from any of `folders`, or from a folder that another word names."""
        self._project = project
        self.files: dict[str, set[str]] = {}
        """With the words that name each. Those named outright come first."""
        self.listings: dict[str, list[str]] = {}
        """The names that match each pattern. Only its last part has wildcards."""
        self.rest = defaultdict[tuple[str, str], set[str]](set)
        """The words that name more than `files` has room for, by a folder and a pattern for `matching`."""
        self._listed: dict[str, _Listed] = {}
        paths = {word: home + word[1:] if word.startswith("~/") else word for word in sorted(words)}
        # The project's own come first, so that a library's files can't use up the limit.
        own = sorted(folders, key=lambda folder: (not is_beneath(folder, project), folder))
        named = self._add_by_name(paths, own)
        self._add_by_pattern(paths, own)
        for path, word in named:
            if not any(is_beneath(folder, path) for folder in folders):
                self._add_all(path, ["*"], word)

    def _add_by_name(self, paths: dict[str, str], own: list[str]) -> list[tuple[str, str]]:
        """Returns the folders that are named, each with its word.

        A library has many folders and many words, so each folder is listed once, and not asked for each word.
        """
        by_first_part = defaultdict[str, list[str]](list)
        for word, text in paths.items():
            by_first_part[os.path.normpath(text).partition("/")[0]].append(word)
        starts, named = list(own), list[tuple[str, str]]()
        for start in islice(starts, len(own) + MAX_FOLDERS):  # it grows meanwhile
            there = self._list(start).names
            if start not in own and not there.isdisjoint(SOFTWARE_MARKERS):
                continue
            parts = by_first_part if len(there) == MAX_ENTRIES else by_first_part.keys() & {*there, ".", "..", ""}
            for word in sorted(word for part in parts if part or start == own[0] for word in by_first_part[part]):
                if not self._is_users(path := os.path.normpath(os.path.join(start, paths[word]))):
                    continue
                if not os.path.isdir(path):
                    self._add(path, word)
                elif path not in starts and (start in own or paths[word].strip("./")):
                    starts.append(path)
                    named.append((path, word))
        return named

    def _add_by_pattern(self, paths: dict[str, str], own: list[str]) -> None:
        # An ending stands for all names that have it, as in f"{name}.pkl".
        texts = {word: f"*{text}" if _END_OF_A_NAME.fullmatch(text) else text for word, text in paths.items()}
        patterns = {word: text for word, text in texts.items() if "*" in text and re.search(r"\w", text)}
        for start in own:
            for word, text in patterns.items():
                top, _, rest = os.path.normpath(os.path.join(start, text)).partition("*")
                top, _, first = top.rpartition("/")
                self._add_all(top or "/", f"{first}*{rest}".split("/"), word)

    def _list(self, folder: str) -> _Listed:
        if folder not in self._listed:
            self._listed[folder] = _Listed(set(), [])
            with suppress(OSError, ValueError), os.scandir(folder) as entries:
                names = {entry.name for entry in islice(entries, MAX_ENTRIES)}
                is_anybodys = os.stat(folder).st_mode & stat.S_ISVTX or not self._is_users(folder)  # such as /tmp
                self._listed[folder] = _Listed(names, [] if is_anybodys else visible(names))
        return self._listed[folder]

    def _is_users(self, path: str) -> bool:
        """Not the system's, nor a program's keys or cache. A word such as /data is more likely a part of a URL."""
        if not os.path.exists(path) or _SOFTWARE.search(path):
            return False
        for one in (f"/{path.lstrip('/')}", os.path.realpath(path)):
            if _SYSTEM.match(f"{one}/") and not is_beneath(one, self._project):
                return False
        return is_beneath(path, self._project) or ("/" in path.lstrip("/") and "/." not in path)

    def _add(self, path: str, word: str) -> None:
        if not os.path.isfile(path) or is_code(path):
            return
        if path in self.files or len(self.files) < MAX_NAMED_FILES:
            self.files.setdefault(path, set()).add(word)
        else:
            self.rest[os.path.dirname(path), glob.escape(os.path.basename(path))].add(word)

    def _awaits_files(self, folder: str, pattern: str, word: str) -> bool:
        """A folder or a pattern of the project's that is empty as yet. An ending alone says too little."""
        if " " in pattern:  # more likely SQL or prose
            return False
        is_plain = (
            is_beneath(folder, self._project) and "/." not in folder[len(self._project) :] and os.path.isdir(folder)
        )
        names = self._list(folder).names if is_plain and not _END_OF_A_NAME.fullmatch(word) else None
        return names is not None and not fnmatch.filter((name for name in names if name[0] != "."), pattern)

    def _add_all(self, folder: str, parts: list[str], word: str, levels: int = LEVELS) -> None:
        """A folder that matches stands for all in it."""
        listed = self._list(folder)
        if not parts[1:] and self._awaits_files(folder, parts[0], word):
            self.listings[f"{os.path.realpath(folder)}/{parts[0]}"] = []
        if not listed.to_match:
            return
        if not levels or len(listed.names) == MAX_ENTRIES:
            self.rest[folder, "/".join(parts)].add(word)
            return
        pattern, rest = parts[0], parts[1:] or ["*"]
        if pattern == "**" and parts[1:]:
            self._add_all(folder, rest, word, levels)
            pattern, rest = "*", parts
        names, rest_before = fnmatch.filter(listed.to_match, pattern), len(self.rest)
        new = sum(not is_code(name) and f"{folder}/{name}" not in self.files for name in names)
        if len(self.files) + new > MAX_NAMED_FILES:
            self.rest[folder, "/".join(parts)].add(word)
            return
        for path in (f"{folder}/{name}" for name in names):
            if os.path.isdir(path):
                self._add_all(path, rest, word, levels - 1)
            elif not parts[1:]:
                self._add(path, word)
        if len(self.rest) > rest_before + MAX_REST_IN_A_FOLDER:
            for inner in list(self.rest)[rest_before:]:
                del self.rest[inner]
            self.rest[folder, "/".join(parts)].add(word)
        if names and any(word in words and is_beneath(path, folder) for path, words in self.files.items()):
            self.listings[f"{os.path.realpath(folder)}/{pattern}"] = names


def is_log_or_database(path: str) -> bool:
    """Libraries write to these in ways that Python doesn't see."""
    if path.endswith(LIVE_SUFFIXES):
        return True
    try:
        with open(path, "rb") as file:
            start = file.read(16)
    except OSError:
        return False
    return any(mark in start for mark in _DATABASES)
