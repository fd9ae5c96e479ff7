"""Which objects it matters that two variables both hold. Such variables are saved together."""

from __future__ import annotations

import datetime
import enum
import pathlib
import re
import sys
import types
from typing import Any

from .builders import Call, Memory
from .reducers import is_a

ATOMS: frozenset[type] = frozenset(
    {str, bytes, int, float, complex, bool, type(None), tuple, frozenset, range, slice, Call, Memory}
)
_VALUES: tuple[type, ...] = (
    *ATOMS - {tuple},
    type,
    types.ModuleType,
    types.CodeType,
    enum.Enum,
    datetime.date,
    datetime.timedelta,
    datetime.tzinfo,
    pathlib.PurePath,
    re.Pattern,
)
_LIBRARIES_VALUES = (
    ("numpy", "generic"),
    ("numpy", "dtype"),
    ("numpy", "ufunc"),
    ("pandas.api.extensions", "ExtensionDtype"),
    ("pandas", "DateOffset"),
    ("torch", "dtype"),
    ("torch", "device"),
    ("torch", "layout"),
)


def _is_a_value(item: Any) -> bool:
    """Whether an equal object of its type is as good as this very one."""
    kind = type(item)
    return issubclass(kind, _VALUES) or kind.__module__ == "typing" or any(is_a(item, *n) for n in _LIBRARIES_VALUES)


def _is_saved_by_name(item: Any) -> bool:
    if type(item) is types.BuiltinFunctionType:
        return True
    is_function = type(item).__name__ in ("function", "cython_function_or_method", "_ArrayFunctionDispatcher")
    return is_function and item.__module__ != "__main__"


def is_plain_class(attributes: dict[str, Any]) -> bool:
    """Whether it holds only code and constants. Then its instances share nothing through it."""
    return all(
        name.startswith(("__", "_abc_")) or hasattr(type(value), "__get__") or _is_a_value(value)
        for name, value in attributes.items()
    )


def shareable(met: list[Any]) -> list[Any]:
    """Empties `met`, which has what a pickle went through, holders first. What only it holds is freed."""
    kept: list[Any] = []
    is_value: dict[type, bool] = {}
    constants: set[int] = set()  # such as `DataFrame._metadata`, which is in every frame's pickle
    item: Any = []
    alone = sys.getrefcount(item)
    met.reverse()
    while met:
        item = met.pop()
        if sys.getrefcount(item) <= alone:
            continue
        if (kind := type(item)) not in is_value:
            is_value[kind] = _is_a_value(item)
            for base in kind.__mro__:
                if base.__module__ != "__main__":
                    constants.update(map(id, vars(base).values()))
        if not is_value[kind] and id(item) not in constants and not _is_saved_by_name(item):
            kept.append(item)
    return kept


def group(held: dict[str, list[Any]], links: list[tuple[str, Any]]) -> list[list[str]]:
    """The names, so that no two groups hold one object. `links` are more objects that a name holds."""
    leader = {name: name for name in held}

    def find(name: str) -> str:
        while leader[name] != name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    holder: dict[int, str] = {}
    for name, item in links:
        leader[find(holder.setdefault(id(item), name))] = find(name)
    names = sorted(held, key=lambda name: len(held[name]))
    for name in names:
        for key in map(id, held[name]):
            if key in holder:
                leader[find(holder[key])] = find(name)
            elif name != names[-1]:  # no other comes after the largest, whose index could take much memory
                holder[key] = name
    groups: dict[str, list[str]] = {}
    for name in held:
        groups.setdefault(find(name), []).append(name)
    return list(groups.values())
