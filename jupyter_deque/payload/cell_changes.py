"""Tells which variables have changed: in a cell's job, and in its notebook meanwhile."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any

from .pickling import Namespace
from .pieces import digest_of
from .reducers import is_a
from .variables import Packing
from .watch import Unwatched, Watch


def is_frame(value: Any) -> bool:
    return is_a(value, "pandas", "DataFrame") or is_a(value, "pandas", "Series")


def _parts_of(frame: Any) -> Iterable[Any]:
    """Reading a frame may rearrange its blocks and fill its caches. None of that shows in these."""
    numpy = sys.modules["numpy"]
    yield type(frame), frame.attrs, [axis.copy(deep=True) for axis in frame.axes], repr(frame.flags)
    yield {name: vars(frame).get(name) for name in frame._metadata}
    for _, column in frame.items() if frame.ndim == 2 else [(None, frame)]:
        is_plain = isinstance(column.dtype, numpy.dtype)
        yield column.to_numpy(copy=True) if is_plain else column.array.copy()


class Variables(Packing):
    """With tensors as they would be on the CPU."""

    def __init__(self, namespace: Namespace, names: Iterable[str] = (), watch: Watch | None = None) -> None:
        super().__init__(namespace, to_cpu=True, watch=watch)
        self.add(names)

    def fingerprint(self, name: str) -> str | None:
        if name not in self.trials or not is_frame(self._values[name]):
            return super().fingerprint(name)
        digests = []
        for part in _parts_of(self._values[name].copy(deep=False)):
            packing = Packing(self._namespace, to_cpu=True, watch=Unwatched())
            packing.add_value(name, part)
            digests.append(packing.fingerprint(name))
        return digest_of(repr(digests).encode())

    def fingerprints(self) -> dict[str, str | None]:
        """None for one that can't be saved."""
        return {name: self.fingerprint(name) for name in self._values}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def is_on_a_device(self, name: str) -> bool:
        return any(storage.device.type != "cpu" for storage in self._storages[name])

    def groups_with(self, changed: set[str]) -> list[list[str]]:
        """With what must come along to stay joined to them. A frame need not, just for the index that it shares."""
        frames = {id(self._values[name]) for name in self.trials if is_frame(self._values[name])}
        held = {id(self._values[name]) for name in changed}
        for name in self.trials:
            if id(self._values[name]) not in frames:
                held |= frames.intersection(map(id, self._held[name]))
        for name in list(self.trials):
            if id(self._values[name]) in frames and id(self._values[name]) not in held:
                del self.trials[name]
        return [group for group in self.groups() if changed.intersection(group)]
