"""Finds the source in a job's folders, the nearest first. A vast folder is never read to its end."""

import heapq
import os
import stat
from itertools import islice
from pathlib import Path

from jupyter_deque.content.scan import INCOMING, SOFTWARE_MARKERS
from jupyter_deque.formats.paths import is_beneath
from jupyter_deque.model.source_files import MAX_SETTINGS_BYTES, is_source
from jupyter_deque.submit.folder_stamps import MAX_ENTRIES
from jupyter_deque.submit.git import ask_git
from jupyter_deque.submit.ignoring import IGNORE_FILES, Rules, is_ignored, rules_above, rules_in
from jupyter_deque.submit.packing import LARGE_FOLDER_ENTRIES
from jupyter_deque.submit.shell import Shell

MAX_FILES = 20_000
MAX_BYTES = 2**27
MAX_FILE_BYTES = 2**24
MAX_HELD_BYTES = 2**34
MAX_FILES_OF_A_HOME = 2000
MANY_FOLDERS = 50
"""So many side by side are more likely data than packages, and are read last."""
_OUTPUTS = ("__pycache__", "node_modules", "lightning_logs", "mlruns", "multirun", "wandb")
_GITS, _DEQUES = IGNORE_FILES[:1], IGNORE_FILES[1:]


class Found:
    def __init__(self) -> None:
        self.files: dict[str, os.stat_result] = {}
        self.ignored: set[str] = set()
        """Those of the files that git ignores. They may hold secrets."""
        self.tracked: set[str] = set()
        self.named: set[str] = set()
        self.left_out: list[str] = []
        """For their size or their number."""
        self.linked_packages: list[str] = []
        self.held: dict[str, str] = {}
        self.listings: dict[str, list[str]] = {}
        self.counted: list[tuple[str, str, int]] = []
        self.held_ns = 0
        self.folders: list[str] = []
        self.watched: list[str] = []
        """Unless one of these, of the folders or of the files changes, another search finds the same."""


class SourceSearch:
    def __init__(self, shell: Shell, home: str) -> None:
        self._shell, self._home = shell, home
        self.found = Found()
        self._bytes = self._held_bytes = self._entries = 0

    def add_named(self, path: str, root: str) -> None:
        """A file that the job names is source wherever it lies, unless .dequeignore says otherwise."""
        if not _is_ignored_from(root, path, _DEQUES):
            self._add(path, MAX_FILE_BYTES)
            self.found.named.add(path)
            self.found.ignored |= {path} if _is_ignored_from(root, path, _GITS) else set()

    def is_live(self, path: str, root: str) -> bool:
        return _is_ignored_from(root, path, _DEQUES)

    def add_held(self, path: str, root: str) -> bool | None:
        """Whether it fits. None if it is to stay live. Those with whom a service is shared don't get it."""
        if self.is_live(path, root) or not os.access(path, os.R_OK):
            return None
        status = os.stat(path)
        if path not in self.found.files and self._held_bytes + status.st_size <= MAX_HELD_BYTES:
            self.found.files[path] = status
            self.found.ignored.add(path)
            self._held_bytes += status.st_size
        return path in self.found.files

    def search(self, root: str, first: list[str]) -> None:
        """Those of the folders in `first` that lie in it are read before its others, even if git ignores them."""
        listed = "" if root == self._home else ask_git(root, self._shell, "ls-files", "-z", "--recurse-submodules")
        tracked = {f"{root}/{name}" for name in listed.split("\0") if name}
        self.found.tracked |= tracked
        tracked_folders = {os.path.dirname(path) for path in tracked if _may_be_source(path)}
        for folder in list(tracked_folders):
            while (folder := os.path.dirname(folder)) not in tracked_folders and is_beneath(folder, root):
                tracked_folders.add(folder)
        starts = {root, *(folder for folder in first if is_beneath(folder, root))}
        pending = [(0, folder, *_rules_down_to(root, folder)) for folder in sorted(starts)]
        while pending:
            rank, folder, gits, deques = heapq.heappop(pending)
            is_wanted = folder in starts or folder in tracked_folders
            entries = self._read(folder, is_wanted=is_wanted, in_a_home=root == self._home)
            if entries is None:
                continue
            names = {entry.name for entry in entries}
            if not is_wanted and (not names.isdisjoint(SOFTWARE_MARKERS) or (root == self._home and ".git" in names)):
                continue
            if ignore_files := names.intersection(IGNORE_FILES):
                gits, deques = gits + rules_in(Path(folder), _GITS), deques + rules_in(Path(folder), _DEQUES)
                self.found.watched += [f"{folder}/{name}" for name in ignore_files]
            self.found.folders.append(folder)
            folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
            for entry in folders:
                if entry.path in starts or (deques and is_ignored(Path(entry.path), True, deques)):
                    continue
                if entry.path in tracked_folders:
                    heapq.heappush(pending, (0, entry.path, gits, deques))
                elif not _is_for_outputs(entry.name) and not (gits and is_ignored(Path(entry.path), True, gits)):
                    later = MANY_FOLDERS if len(folders) > MANY_FOLDERS else 1
                    heapq.heappush(pending, (rank + later, entry.path, gits, deques))
            for entry in entries:
                if not (folder == self._home and entry.name.startswith(".")):  # keys and settings of other programs
                    self._consider(entry, gits, deques)

    def _read(self, folder: str, *, is_wanted: bool, in_a_home: bool) -> list[os.DirEntry[str]] | None:
        has_enough = len(self.found.files) >= (MAX_FILES_OF_A_HOME if in_a_home else MAX_FILES)
        if not is_wanted and (self._entries >= MAX_ENTRIES or has_enough):
            self.found.left_out.append(f"{folder}/")
            return None
        most = MAX_ENTRIES if is_wanted else LARGE_FOLDER_ENTRIES
        try:
            with os.scandir(folder) as found:
                entries = list(islice(found, most + 1))
        except OSError:
            return []  # nor can the job
        self._entries += 0 if is_wanted else len(entries)
        if len(entries) > most:
            self.found.left_out.append(f"{folder}/")
            return entries if is_wanted else None
        return sorted(entries, key=lambda entry: entry.name)

    def _consider(self, entry: os.DirEntry[str], gits: Rules, deques: Rules) -> None:
        path, is_tracked = entry.path, entry.path in self.found.tracked
        if entry.is_symlink() and os.path.isfile(f"{path}/__init__.py"):
            self.found.linked_packages.append(path)
        if not (is_source(entry.name, 0) or (is_tracked and path.lower().endswith(".json"))):
            return
        if entry.name.startswith(INCOMING) or (deques and is_ignored(Path(path), False, deques)):
            return
        # A large notebook is mostly outputs, and large JSON or YAML is data.
        is_code = is_source(entry.name, MAX_FILE_BYTES) and not entry.name.lower().endswith(".ipynb")
        self._add(path, MAX_FILE_BYTES if is_code else MAX_SETTINGS_BYTES)
        if gits and not is_tracked and is_ignored(Path(path), False, gits):
            self.found.ignored.add(path)

    def _add(self, path: str, most_bytes: int) -> None:
        try:
            status = os.stat(path)
        except OSError:
            return
        if path in self.found.files or not stat.S_ISREG(status.st_mode):
            return
        if status.st_size > most_bytes:
            self.found.left_out += [path] if most_bytes == MAX_FILE_BYTES else []
        elif len(self.found.files) >= MAX_FILES or self._bytes + status.st_size > MAX_BYTES:
            self.found.left_out.append(path)
        else:
            self.found.files[path] = status
            self._bytes += status.st_size


def _may_be_source(path: str) -> bool:
    return is_source(os.path.basename(path), 0) or path.lower().endswith(".json")


def _is_for_outputs(name: str) -> bool:
    return name.startswith(".") or name in _OUTPUTS


def _rules_between(root: str, path: str, names: tuple[str, ...]) -> Rules:
    """Of the folders from `root` down to the one that holds `path`."""
    folders = [parent for parent in reversed(Path(path).parents) if parent.is_relative_to(root)]
    return [rule for folder in folders for rule in rules_in(folder, names)]


def _rules_down_to(root: str, folder: str) -> tuple[Rules, Rules]:
    """Git's and Deque's, of the folders above this one."""
    return rules_above(Path(root), _GITS) + _rules_between(root, folder, _GITS), _rules_between(root, folder, _DEQUES)


def _is_ignored_from(root: str, path: str, names: tuple[str, ...]) -> bool:
    return is_ignored(Path(path), False, _rules_between(root, path, names))
