"""What an executor's calls get from their caller's process: its imports, settings and changes to `os.environ`."""

from __future__ import annotations

import os
import pickle
from typing import Any

from . import environment, libraries
from .cell_settings import Settings, Texts
from .module_changes import modules

_NAMES = [name for name, one in libraries.OPTIONS.items() if not one.module.startswith(("IPython", "matplotlib_inl"))]
"""A worker has no shell."""


class CallersSurroundings:
    """Make it with the environment that the workers start in."""

    def __init__(self) -> None:
        self._first = dict(os.environ)
        self._seen: Any = None
        self.packed = b""
        self.lost: dict[str, str] = {}
        """Why some of it cannot travel."""

    def update(self, sources: list[str]) -> None:
        """Quick while nothing has changed, since `submit` is called in loops."""
        imports = modules.of_imports(sources)
        now = repr(libraries.read(_NAMES)), dict(os.environb._data), imports  # type: ignore[attr-defined]
        if now != self._seen:
            options, failed = Settings().read()
            changes, left_out = environment.changes_since(self._first)
            self.packed = pickle.dumps((imports, {name: options.get(name, {}) for name in _NAMES}, changes), 5)
            self._seen, self.lost = now, failed | left_out


class WorkersSurroundings:
    def __init__(self) -> None:
        self._first = dict(os.environ)
        self._settings = Settings()
        self._packed = b""
        self._options: Texts = {}
        self._changes: environment.Changes = {}

    def follow(self, packed: bytes) -> None:
        """Only where the caller has made a change since, so that what the initializer set stays."""
        if packed == self._packed:
            return
        imports, options, changes = pickle.loads(packed)
        for name in changes.keys() | self._changes.keys():
            if changes.get(name, ()) != self._changes.get(name, ()):
                environment.apply({name: [self._first[name]] if name in self._first else None})
                environment.apply({name: changes[name]} if name in changes else {})
        modules.repeat(imports)
        for name, now in options.items():
            last = self._options.get(name, {})
            new = {option: now.get(option) for option in now | last if now.get(option) != last.get(option)}
            self._settings.write({name: now | new if new and name == libraries.WARNINGS else new})
        self._packed, self._options, self._changes = packed, options, changes
