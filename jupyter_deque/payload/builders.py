"""How a pickle calls functions of ours, though this package has one name in a notebook and another in a job.

The builders' names and arguments are part of the saved format.
"""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

MODULE = "deque_saved"
BUILDERS: dict[str, Callable[..., Any]] = {}
_stand_ins = vars(sys.modules.setdefault(MODULE, types.ModuleType(MODULE)))


def builder(function: Callable[..., Any]) -> Any:
    """Gives a stand-in to put in a pickle. Loading calls the function in its place."""
    name = function.__name__.lstrip("_")
    BUILDERS[name] = function
    return _stand_ins.setdefault(name, type(name, (), {"__module__": MODULE}))


class Call:
    """Loads as what the call returns."""

    def __init__(self, function: Any, *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class OneByOne:
    """Loads as a list, but only an item or two exist at a time while it is saved."""

    def __init__(self, items: Iterator[Any]) -> None:
        self._items = items

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, self._items


class Memory(NamedTuple):
    """Bytes that are saved beside the pickle, with no copy of the whole.

    It is a builder's last argument, and loads as an iterator of chunks, which the builder must use up.
    """

    owner: Any
    size: int
    read: Callable[[int, int], Any]
    """Gives a buffer with the bytes between two offsets."""
