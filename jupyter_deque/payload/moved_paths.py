"""A job's folders may have other paths in its next attempt, while its saved variables still name the old ones."""

from __future__ import annotations

import gc
import re
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

_HOLD_NO_PATH = (int, float, bool, bytes, type(None), types.ModuleType, types.CodeType, types.FrameType)


class Moves:
    def __init__(self, before: dict[str, str], now: dict[str, str]) -> None:
        """Each has the paths of folders, by what they are for."""
        self._new_by_old = {old: now[role] for role, old in before.items() if role in now and old != "/"}
        longest_first = sorted(self._new_by_old, key=len, reverse=True)
        self._pattern = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, longest_first))})(?![\w.-])")

    def __bool__(self) -> bool:
        return any(old != new for old, new in self._new_by_old.items())

    def moved(self, value: Any) -> Any:
        """The same object, unless it is a text or a path that names one of the folders."""
        if not self or not issubclass(type(value), (str, PurePath)):
            return value
        text = self._pattern.sub(lambda match: self._new_by_old[match[0]], str(value))
        return value if text == str(value) else type(value)(text)

    def apply(self, namespace: dict[str, Any], names: Iterable[str]) -> list[str]:
        """Changes those variables, and all that they hold. Returns the ones with a path that cannot be changed."""
        modules = [module for module in list(sys.modules.values()) if issubclass(type(module), types.ModuleType)]
        seen: dict[int, object] = {id(vars(module)): module for module in modules}
        stuck = []
        for name in names:
            holder = [namespace[name]]
            if not self._apply_within(holder, seen):
                stuck.append(name)
            namespace[name] = holder[0]
        return stuck

    def _apply_within(self, top: object, seen: dict[int, object]) -> bool:
        pending, is_done = [top], True
        while pending:
            value = pending.pop()
            if id(value) in seen or not _is_worth_entering(value):
                continue
            seen[id(value)] = value  # which keeps its id from being used again
            for part in self._changed_parts(value):
                if self.moved(part) is part:
                    pending.append(part)
                else:
                    is_done = False
        return is_done

    def _changed_parts(self, value: Any) -> Iterator[Any]:
        """Changes the parts that can be. Gives the others, and those that are to be looked into."""
        kind = type(value)
        if issubclass(kind, dict):
            yield from dict.keys(value)
            yield from self._change_items(value, list(dict.items(value)))
        elif issubclass(kind, list):
            yield from self._change_items(value, list(enumerate(list.copy(value))))
        elif "numpy" in sys.modules and issubclass(kind, sys.modules["numpy"].ndarray):
            if value.dtype.kind in "OU":
                is_fixed = value.dtype.kind == "U" or not value.flags.writeable
                yield from value.flat if is_fixed else self._change_items(value.flat, list(enumerate(value.flat)))
        elif kind is types.CellType:
            for content in gc.get_referents(value):
                value.cell_contents = self.moved(content)
                if value.cell_contents is content:
                    yield content
        else:
            if kind.__dictoffset__ and not issubclass(kind, type):
                object.__getattribute__(value, "__dict__")  # Python makes that only when it is first asked for
            yield from gc.get_referents(value)

    def _change_items(self, container: Any, items: list[tuple[Any, Any]]) -> Iterator[Any]:
        for key, item in items:
            if (moved := self.moved(item)) is item:
                yield item
            else:
                container[key] = moved


def _is_worth_entering(value: Any) -> bool:
    """A library's own classes and functions were imported just now, so they know no old path."""
    kind = type(value)
    if issubclass(kind, (type, types.FunctionType)):
        return bool(value.__module__ == "__main__" or (kind is types.FunctionType and value.__closure__))
    return not issubclass(kind, (str, PurePath, *_HOLD_NO_PATH))
