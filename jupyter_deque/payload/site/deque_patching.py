"""Patches a library once the job imports it. Importing it here would slow every process's start."""

from __future__ import annotations

import importlib.util
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any


class _Finder:
    def __init__(self, names: Iterable[str], patch: Callable[[Any], None]) -> None:
        self._awaited, self._patch = set(names), patch

    def find_spec(self, name: str, *_: object) -> Any:
        if name not in self._awaited:
            return None
        self._awaited.remove(name)
        try:
            spec: Any = importlib.util.find_spec(name)  # which asks us again
        finally:
            self._awaited.add(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: Any) -> None:
                execute(module)
                if module.__name__ == name:
                    self._patch(module)

            spec.loader.exec_module = execute_and_patch
        return spec


def after_import(names: Iterable[str], patch: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, _Finder(names, patch))
