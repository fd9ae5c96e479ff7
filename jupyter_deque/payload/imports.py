"""Work that waits until a module is imported, so that nobody pays for a library that they don't use."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from typing import Any


class _Finder:
    def __init__(self) -> None:
        self.waiting: dict[str, list[Callable[[str], None]]] = {}
        self._finding: set[str] = set()

    def find_spec(self, module: str, *_: Any) -> Any:
        if module in self._finding or module not in self.waiting:
            return None
        self._finding.add(module)
        try:
            spec: Any = importlib.util.find_spec(module)
        finally:
            self._finding.discard(module)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_tell(loaded: Any) -> None:
                del spec.loader.exec_module
                execute(loaded)
                for work in self.waiting.pop(module, ()):
                    work(module)

            spec.loader.exec_module = execute_and_tell
        return spec


_finder = _Finder()


def after_import(module: str, work: Callable[[str], None]) -> None:
    """Calls it once, with the name of that module, which is not loaded yet."""
    if work not in (waiting := _finder.waiting.setdefault(module, [])):
        waiting.append(work)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def once_imported(module: str, work: Callable[[Any], None]) -> None:
    """Calls it with that module, now if it is loaded."""
    if module in sys.modules:
        work(sys.modules[module])
    else:
        after_import(module, lambda _: work(sys.modules[module]))
