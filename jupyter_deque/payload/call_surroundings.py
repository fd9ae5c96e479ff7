"""What an executor's calls get from their caller's process: its imports, settings and changes to `os.environ`."""

from __future__ import annotations

import os
import pickle
import sys
from typing import Any

from . import environment, imports, libraries
from .cell_settings import Settings, Texts, read_texts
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
        of_imports = modules.of_imports(sources)
        now = repr(libraries.read(_NAMES)), dict(os.environb._data), of_imports  # type: ignore[attr-defined]
        if now != self._seen:
            options, failed = Settings().read()
            changes, left_out = environment.changes_since(self._first)
            self.packed = pickle.dumps(
                (of_imports, {name: options[name] for name in _NAMES if name in options}, changes), 5
            )
            self._seen, self.lost = now, failed | left_out


class WorkersSurroundings:
    """It follows only where the caller has made a change since, so that what the initializer set stays."""

    def __init__(self) -> None:
        self._first = dict(os.environ)
        self._settings = Settings()
        self._packed = b""
        self._changes: environment.Changes = {}
        self._wanted: Texts = {}
        self._set: Texts = {}
        self._defaults: Texts = {}
        for module in {libraries.OPTIONS[name].module for name in _NAMES} - sys.modules.keys():
            imports.after_import(module, self._note_defaults)

    def _note_defaults(self, module: str) -> None:
        self._defaults |= read_texts(name for name in _NAMES if libraries.OPTIONS[name].module == module)[0]

    def before_loading(self, packed: bytes) -> None:
        """What imports depend on."""
        if packed == self._packed:
            return
        of_imports, self._wanted, changes = pickle.loads(packed)
        for name in changes.keys() | self._changes.keys():
            if changes.get(name, ()) != self._changes.get(name, ()):
                environment.apply({name: [self._first[name]] if name in self._first else None})
                environment.apply({name: changes[name]} if name in changes else {})
        modules.repeat(of_imports)
        self._packed, self._changes = packed, changes

    def after_loading(self) -> None:
        """The settings, which the caller may have changed since its imports set them."""
        if self._wanted is self._set:
            return
        for name, now in self._wanted.items():
            # A library that the caller has loaded only now, perhaps for a result, has brought no change of theirs.
            last = self._set.get(name, self._defaults.get(name, {}) if self._set else {})
            new = {option: now.get(option) for option in now | last if now.get(option) != last.get(option)}
            self._settings.write({name: now | new if new and name == libraries.WARNINGS else new})
        self._set = self._wanted
