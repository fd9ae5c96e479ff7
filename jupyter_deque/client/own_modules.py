"""Where this process imports its user's own code from, as opposed to Python's and what is installed."""

import os
import sys
import threading
from pathlib import Path

from jupyter_deque.formats.files import fingerprint
from jupyter_deque.payload.module_places import is_own_path

MAX_BYTES = 16 * 2**20
MAX_FILES_OF_A_PACKAGE = 2000


def own_path() -> list[str]:
    return [path for path in sys.path if is_own_path(path)]


class OwnModules:
    """The source of those that have been imported, for a node that has neither them nor a copy of their folder."""

    def __init__(self) -> None:
        self.files: list[tuple[str, bytes]] = []
        """Each with its path in a folder to import from. It only grows."""
        self._seen = {"__main__", "__mp_main__", "jupyter_deque"}
        self._names: set[str] = set()
        self._fingerprints: dict[str, str] = {}
        self._modules = self._bytes = 0
        self._lock = threading.Lock()

    def update(self) -> None:
        with self._lock:
            if self._modules == len(sys.modules):
                return
            self._modules = len(sys.modules)
            for name, module in sys.modules.copy().items():
                if name in self._seen or name.startswith("jupyter_deque."):
                    continue
                self._seen.add(name)
                file = getattr(module, "__dict__", {}).get("__file__")  # a lazy module would load on any other access
                if isinstance(file, str) and file.endswith(".py") and is_own_path(file):
                    self._add_module(name.replace(".", "/"), Path(file))

    def have_changed(self) -> bool:
        with self._lock:
            return any(fingerprint(file) != before for file, before in self._fingerprints.items())

    def _add_module(self, name: str, file: Path) -> None:
        if file.name != "__init__.py":
            self._add(f"{name}.py", file)
            return
        left = MAX_FILES_OF_A_PACKAGE  # with its parts that are imported only in a call
        for folder, inner, files in os.walk(file.parent):
            inner[:] = [part for part in inner if os.path.exists(f"{folder}/{part}/__init__.py")]
            for path in [Path(folder, part) for part in files if part.endswith(".py")][:left]:
                self._add(f"{name}/{path.relative_to(file.parent)}", path)
                left -= 1

    def _add(self, name: str, file: Path) -> None:
        try:
            if name not in self._names and self._bytes + file.stat().st_size <= MAX_BYTES:
                self.files.append((name, content := file.read_bytes()))
                self._names.add(name)
                self._fingerprints[str(file)] = fingerprint(str(file))
                self._bytes += len(content)
        except OSError:
            return  # it has gone since it was imported
