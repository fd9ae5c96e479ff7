"""A worker's process that holds the notebook's variables, loaded. Each cell runs in a fork of it.

So no cell sees what an earlier one left, and nothing is on a GPU between cells.
"""

from __future__ import annotations

import gc
import importlib
import json
import os
import signal
import sys
import time
from multiprocessing.connection import Connection
from typing import Any, Optional

from . import cell, forking, saves
from .module_changes import modules
from .pieces import Fetch, digest_of
from .saves import Manifest

Stamp = Optional[tuple[int, int, int]]  # noqa: UP045 (a job's Python may be 3.9)
STALE = "stale"
_NO_FILES = ("/proc/", "/sys/", "/dev/")


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino


class Sources:
    """The modules that loading has imported, and the files that those have read."""

    def __init__(self, ignored: tuple[str, ...]) -> None:
        self._ignored = ignored + _NO_FILES
        self._stamps: dict[str, Stamp] = {}
        self._opened: set[str] | None = None
        self._began_ns = 0
        sys.addaudithook(self._hear)

    def _hear(self, event: str, args: tuple[Any, ...]) -> None:
        if event != "open" or self._opened is None:
            return
        if isinstance(args[0], (str, bytes, os.PathLike)) and args[2] & os.O_ACCMODE == os.O_RDONLY:
            self._opened.add(os.path.abspath(os.fsdecode(args[0])))

    def begin(self) -> None:
        self._opened = set()
        self._began_ns = time.time_ns()

    def end(self) -> None:
        opened, self._opened = self._opened or set(), None
        loaded = (object.__getattribute__(module, "__dict__") for module in _modules())
        files = {file for names in loaded if isinstance(file := names.get("__file__"), str)}
        for path in (opened | files) - self._stamps.keys():
            if not path.startswith(self._ignored) and not path.endswith(".pyc"):
                stamp = _stamp(path)
                self._stamps[path] = (0, 0, 0) if stamp and stamp[0] >= self._began_ns else stamp

    def have_changed(self) -> bool:
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())


def _modules() -> list[Any]:
    return [module for module in list(sys.modules.values()) if issubclass(type(module), type(sys))]


def _basis_of(request: Manifest) -> object:
    return request["path"], request.get("imports", {}).get("reloads")


class Loader:
    def __init__(self, shell: Any, fetch: Fetch, store: str) -> None:
        self._shell = shell
        self._fetch = fetch
        self._sources = Sources((store,))
        self._groups: dict[str, dict[str, cell.Sent]] = {}
        self._basis: object = None

    def is_stale(self, request: Manifest) -> bool:
        return self._basis not in (None, _basis_of(request)) or self._sources.have_changed()

    def load(self, request: Manifest) -> bool:
        """Afterwards the namespace has the request's variables alone. Returns whether any had to be loaded."""
        if self._basis is None:
            self._basis = _basis_of(request)
            cell.follow_path(request)
        importlib.invalidate_caches()
        wanted = {digest_of(json.dumps(group).encode()): group for group in request["groups"]}
        for key in (dropped := self._groups.keys() - wanted.keys()):
            for name in self._groups.pop(key):
                del self._shell.user_ns[name]
        new = {key: group for key, group in wanted.items() if key not in self._groups}
        if dropped:
            gc.collect()  # or a class that lingers would be filled in again, and keep what it has lost
        self._sources.begin()
        loaded = len(sys.modules)
        modules.repeat(request.get("imports", {}))
        sent = cell.take(self._shell, saves.load(request | {"groups": list(new.values())}, self._fetch))
        self._sources.end()
        self._groups |= {key: {name: sent[name] for name in group["names"]} for key, group in new.items()}
        return bool(new) or len(sys.modules) != loaded

    def run(self, request: Manifest) -> int:
        sent = {name: one for group in self._groups.values() for name, one in group.items()}
        return cell.run(self._shell, request, sent)


def serve(loader: Loader, worker: Connection, places: dict[str, tuple[int, int]]) -> int:
    """Answers each request with the cell's exit code and whether it left a process, or else ends with that code."""
    forking.adopt_orphans()
    stops: list[int] = []
    while True:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            request, new_places, may_fork = worker.recv()
        except EOFError:
            return 0
        if loader.is_stale(request):
            worker.send(STALE)
            return 0
        places.clear()
        places.update(new_places)
        has_loaded = loader.load(request)
        if not may_fork or (has_loaded and not forking.is_safe()):
            return loader.run(request)

        def run(request: Manifest = request) -> int:
            worker.close()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            return 128 + signal.SIGTERM if stops else loader.run(request)

        signal.signal(signal.SIGTERM, lambda number, _: stops.append(number))
        code = forking.exit_code(forking.fork(run))
        worker.send((code, forking.has_children()))
