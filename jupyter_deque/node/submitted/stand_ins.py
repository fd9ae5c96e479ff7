"""Copies of the large files that a snapshot links to, on a host where no mount can protect the originals."""

import fcntl
import os
import shutil
from collections.abc import Iterable

from jupyter_deque.content.scan import SOFTWARE_MARKERS

MAX_BYTES = 2**32
MAX_FILES = 100_000
_FICLONE = 0x40049409


class TooMuch(Exception):
    """With the name that did not fit."""


class StandIns:
    def __init__(self, root: str, copy: str, folder: str) -> None:
        """`folder` is to stand for `root`, the original of the job's `copy`."""
        self._root, self._copy, self._folder = os.path.realpath(root), copy, folder
        self._files: list[str] = []

    def make(self, names: Iterable[str]) -> None:
        """What the job has no right to write needs only a link. A clone takes no space, and has no limit."""
        for name in names:
            if self._plan(name):
                self._link(name)
        plain, room = [], min(MAX_BYTES, shutil.disk_usage(self._folder).free // 2)
        for name in self._files:
            if not _clone(*(paths := self._paths(name))):
                plain.append(paths)
                if (room := room - os.path.getsize(paths[0])) < 0:
                    raise TooMuch(name)
        for paths in plain:
            shutil.copy2(*paths)

    def _paths(self, name: str) -> tuple[str, str]:
        os.makedirs(os.path.dirname(path := f"{self._folder}/{name}"), exist_ok=True)
        return f"{self._root}/{name}", path

    def _link(self, name: str) -> None:
        original, path = self._paths(name)
        real = os.path.realpath(original)
        is_inner = os.path.islink(original) and real.startswith(f"{self._root}/")
        os.symlink(self._copy + real[len(self._root) :] if is_inner else real, path)

    def _plan(self, name: str) -> bool:
        """Whether a link to it will do. Otherwise its folders and links are made, and its files noted."""
        original = f"{self._root}/{name}"
        if os.path.islink(original):
            if is_inner := os.path.realpath(original).startswith(f"{self._root}/"):
                self._link(name)
            return not is_inner
        if not os.access(original, os.R_OK):
            return True
        if not os.path.isdir(original):
            if not os.path.isfile(original) or not os.access(original, os.W_OK):
                return True
            self._files.append(name)
            if len(self._files) > MAX_FILES:
                raise TooMuch(os.path.dirname(name))
            return False
        if not set(children := os.listdir(original)).isdisjoint(SOFTWARE_MARKERS):
            return True  # an environment must stay where it was made
        linked = [child for child in children if self._plan(f"{name}/{child}")]
        if len(linked) == len(children) and not os.access(original, os.W_OK):
            return True
        os.makedirs(f"{self._folder}/{name}", exist_ok=True)
        for child in linked:
            self._link(f"{name}/{child}")
        return False


def _clone(source: str, path: str) -> bool:
    with open(source, "rb") as original, open(path, "wb") as file:
        try:
            fcntl.ioctl(file, _FICLONE, original.fileno())
        except OSError:
            return False
    shutil.copystat(source, path)
    return True
