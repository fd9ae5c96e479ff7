"""Which of a notebook's other variables may hold an object that goes to a cell. None of them is pickled to find out."""

import builtins
import gc
import sys
import time
import types
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import compress
from typing import Any

from jupyter_deque.payload.pickling import Namespace
from jupyter_deque.payload.reducers import is_a

_LEAVES = (str, bytes, int, float, complex, type(None), types.ModuleType, types.CodeType, types.FrameType)
_MANY = 1000
_HELD_ONCE = 3
"""By its holder, by the level of a walk, and as an argument. It can't be met again."""
_MOST_ITEMS_OF_AN_ARRAY = 100_000
"""A longer array of objects is taken for a column of texts."""


def _hidden_parts(array: Any) -> list[Any]:
    """What it holds without telling the garbage collector."""
    has_items = array.dtype == object and array.base is None and array.size <= _MOST_ITEMS_OF_AN_ARRAY
    return [array.base, *(array.flat if has_items else ())]


class _Walk:
    """Goes through what a pickle of some values would, and a little more."""

    def __init__(self, ends: Iterable[object], leaves: tuple[type, ...] = ()) -> None:
        self._ends = {id(end) for end in [*ends, vars(builtins)]}
        self._leaves = _LEAVES + leaves
        self.seen: dict[int, Any] = {}

    def levels(self, roots: list[Any]) -> Iterator[tuple[list[Any], set[type]]]:
        """Each has an object as many times as the level before refers to it, and comes with its types."""
        level = roots
        while level:
            all_kinds = set(map(type, level))
            if not (kinds := {kind for kind in all_kinds if not issubclass(kind, self._leaves)}):
                return
            if kinds != all_kinds:
                level = list(compress(level, map(kinds.__contains__, map(type, level))))
            yield level, kinds
            level = self._parts_of(self._unseen(level), kinds)

    def _unseen(self, items: list[Any]) -> list[Any]:
        if len(items) > _MANY and max(map(sys.getrefcount, items)) <= _HELD_ONCE:  # such as the rows of a table
            return items
        new = {id(item): item for item in items if id(item) not in self.seen and id(item) not in self._ends}
        self.seen |= new
        return list(new.values())

    def _parts_of(self, items: list[Any], kinds: set[type]) -> list[Any]:
        if code := {kind for kind in kinds if issubclass(kind, type | types.FunctionType)}:  # a library's goes by name
            items = [item for item in items if type(item) not in code or item.__module__ == "__main__"]
        parts = gc.get_referents(*items)
        for array in _instances(items, kinds, "numpy", "ndarray"):
            parts += _hidden_parts(array)
        return parts


def _instances(level: list[Any], kinds: set[type], module: str, name: str) -> list[Any]:
    base = getattr(sys.modules.get(module), name, ())
    wanted = {kind for kind in kinds if issubclass(kind, base)}
    return [item for item in level if type(item) in wanted] if wanted else []


def _storage_of(item: Any) -> Any:
    if item.layout is sys.modules["torch"].strided:
        try:
            return item.untyped_storage()
        except RuntimeError:  # a subclass that has none
            return None
    return None


class Holders:
    def __init__(self, shell: Any, sent: list[str], held: list[list[Any]], storages: list[Any]) -> None:
        """`held` has the objects of the sent variables that are worth sharing, and `storages` their tensors' memory."""
        self._namespace: Namespace = shell.user_ns
        self._ends = [shell, shell.user_ns]
        self._sent = sent
        self._held = held
        self._storages = {storage._cdata: storage for storage in storages}
        self._has_borrowed = not all(storage.resizable() for storage in storages)

    def may_be_among(self, names: Iterable[str], ours: object) -> bool:
        """No, if all references to those objects come from the sent variables, or from `ours`."""
        if self._has_borrowed:
            return True
        references = Counter[int]()
        walk = _Walk(self._ends)
        tensors: dict[int, Any] = {}
        for level, kinds in walk.levels([self._held, ours, *map(self._namespace.get, self._sent)]):
            references.update(map(id, level))
            tensors |= {id(item): item for item in _instances(level, kinds, "torch", "Tensor")}
        is_one_reached = any(id(self._namespace.get(name)) in references for name in names)
        if is_one_reached or self._has_other_tensors(tensors.values()):
            return True
        level = []
        tensors.clear()
        walk.seen.clear()
        probe = [object()]
        alone = next(sys.getrefcount(item) for item in probe) - 1
        return any(
            sys.getrefcount(item) - alone > references[id(item)]
            for items in self._held
            for item in items
            if not is_a(item, "torch", "UntypedStorage")  # which its tensors hold unseen
        )

    def _has_other_tensors(self, tensors: Iterable[Any]) -> bool:
        """A view refers to the storage in native code alone."""
        if not self._storages:
            return False
        users = Counter(storage._cdata for item in tensors if (storage := _storage_of(item)) is not None)
        use_count = getattr(sys.modules["torch"]._C, "_storage_Use_Count", None)
        return not use_count or any(use_count(key) > users[key] + 1 for key in self._storages)

    def among(self, names: Iterable[str], seconds: float) -> list[str]:
        """Past `seconds`, the rest are taken to hold nothing."""
        wanted = {id(item) for items in self._held for item in items}
        give_up_at = time.monotonic() + seconds
        return [name for name in names if self._reaches(self._namespace.get(name), wanted, give_up_at)]

    def _reaches(self, value: Any, wanted: set[int], give_up_at: float) -> bool:
        pandas = sys.modules.get("pandas")
        for level, kinds in _Walk(self._ends, (pandas.Index,) if pandas else ()).levels(
            [value]
        ):  # no cell changes an index
            if not wanted.isdisjoint(map(id, level)):
                return True
            if self._has_borrowed and _instances(level, kinds, "numpy", "ndarray"):
                return True
            if any(map(self._may_share_memory, _instances(level, kinds, "torch", "Tensor"))):
                return True
            if time.monotonic() > give_up_at:
                break
        return False

    def _may_share_memory(self, tensor: Any) -> bool:
        """`torch.from_numpy` leaves no trace but that the storage can't be resized."""
        storage = _storage_of(tensor)
        return storage is not None and (storage._cdata in self._storages or not storage.resizable())
