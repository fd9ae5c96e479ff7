"""Work that waits until a module is imported, so that nobody pays for a library that they don't use."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

Around = Callable[[str], AbstractContextManager[Any]]
"""It may give a function that runs the module, in place of its loader."""


class _Loader:
    """In place of a module's own until it runs, since that may serve other modules too."""

    def __init__(self, spec: Any, around: Around | None) -> None:
        self._spec, self._own, self._around = spec, spec.loader, around

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_own"), name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = self._spec.loader = self._own
        is_imported = sys.modules.get(self._spec.name) is module  # and not a copy that someone runs by hand
        with self._around(self._spec.name) if self._around and is_imported else nullcontext() as run:
            (run or self._own.exec_module)(module)
        for work in _finder.waiting.pop(self._spec.name, ()):
            work(self._spec.name)

    # With this name, Python leaves the frame out of tracebacks and of warnings' places, as it does its own.
    exec_module.__code__ = exec_module.__code__.replace(co_filename="<frozen importlib._bootstrap>")


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[str], None]]] = {}
        self.is_wanted: Callable[[str, object], bool] = lambda *_: False
        self.around: Around | None = None
        self._finding: set[str] = set()

    def find_spec(self, module: str, *rest: Any) -> Any:
        if module in self._finding or not (self.around or module in self.waiting):
            return None
        self._finding.add(module)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec: Any = next(filter(None, (finder.find_spec(module, *rest) for finder in finders)), None)
        finally:
            self._finding.discard(module)
        around = self.around if spec and self.is_wanted(module, spec.origin) else None
        if spec and hasattr(spec.loader, "exec_module") and (around or module in self.waiting):
            spec.loader = _Loader(spec, around)
        return spec

    def install(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)


_finder = _Finder()


def after_import(module: str, work: Callable[[str], None]) -> None:
    """Calls it once, with the name of that module, which is not loaded yet."""
    if work not in (waiting := _finder.waiting.setdefault(module, [])):
        waiting.append(work)
    _finder.install()


def around_imports(is_wanted: Callable[[str, object], bool], around: Around) -> None:
    """`is_wanted` gets each module's name and file. One that is wanted runs within `around(name)`."""
    _finder.is_wanted, _finder.around = is_wanted, around
    _finder.install()


def once_imported(module: str, work: Callable[[Any], None]) -> None:
    """Calls it with that module, now if it is loaded."""
    if module in sys.modules:
        work(sys.modules[module])
    else:
        after_import(module, lambda _: work(sys.modules[module]))
