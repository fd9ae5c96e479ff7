"""Moves a notebook's variables between kernels, with shared references intact.

A file has one line of JSON, then a pickle for each group of variables that share an object. So a variable that
can't be loaded takes only its own group with it.
"""

from __future__ import annotations

import enum
import hashlib
import importlib
import io
import json
import os
import pickle
import re
import struct
import sys
import time
import types
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

from .pickling import Globals, Namespace, cloudpickle, pickler_for

FILE = "variables.parked"
"""In the job's `variables_folder`."""
MAX_BYTES = 4 * 2**30
_SIZE = struct.Struct("!Q")
_IPYTHONS = re.compile(r"_+|_i+|_i?\d+|_[iod]h|__\w+__|_exit_code|In|Out|exit|quit|get_ipython")
_UNSHARED = (
    str,
    bytes,
    int,
    float,
    tuple,
    frozenset,
    type,
    types.ModuleType,
    types.BuiltinFunctionType,
    types.CodeType,
)


def own_folder() -> str:
    """Where this kernel or cell saves them. Other jobs may have the same output folder, but not this one in it."""
    folder = os.path.join(os.environ["DEQUE_OUTPUT"], os.environ.get("DEQUE_VARIABLES_FOLDER", ""))
    os.makedirs(folder, 0o700, exist_ok=True)
    return folder


class _Scale:
    """Weighs a pickle without keeping it."""

    def __init__(self, most_bytes: int, deadline: float, digest: bool) -> None:
        self.size = 0
        self._most_bytes = most_bytes
        self._deadline = deadline
        self.digest = hashlib.sha256() if digest else None

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self.size += view.nbytes
        if self.size > self._most_bytes:
            raise ValueError(f"it is larger than {self._most_bytes / 2**30:g} GiB")
        if time.monotonic() > self._deadline:
            raise TimeoutError("it takes too long to save")
        if self.digest:
            self.digest.update(view)


class Trial(NamedTuple):
    size: int
    digest: bytes
    uses: set[str]
    """The global names that its functions read."""


def users_names(namespace: Namespace, hidden: Namespace) -> list[str]:
    """Without IPython's own, and without the closed file that each `with open(...) as f` leaves."""
    return [
        name
        for name, value in list(namespace.items())
        if not _IPYTHONS.fullmatch(name)
        and hidden.get(name, hidden) is not value
        and not (isinstance(value, io.IOBase) and value.closed)
    ]


def _can_be_shared(item: Any) -> bool:
    """Whether it matters that two variables hold this very object, and not an equal one."""
    if isinstance(item, (*_UNSHARED, Globals, enum.Enum)) or type(item).__name__.lower().endswith(("dtype", "ufunc")):
        return False
    return not isinstance(item, types.FunctionType) or item.__module__ == "__main__"


class Packing:
    """Tries each variable alone, to learn its size, what it shares, and whether it can be saved at all."""

    def __init__(
        self, namespace: Namespace, *, to_cpu: bool, most_bytes: int = MAX_BYTES, seconds: float = float("inf")
    ) -> None:
        self._namespace = namespace
        self._to_cpu = to_cpu
        self._most_bytes = most_bytes
        self._seconds = seconds
        self.trials: dict[str, Trial] = {}
        self.skipped: dict[str, str] = {}
        self._objects: dict[str, dict[int, Any]] = {}  # kept alive, so that an id means one object

    def add(self, names: Iterable[str], *, digest: bool = False) -> None:
        deadline = time.monotonic() + self._seconds / 2  # the other half is for writing
        for name in names:
            # No one variable may use up the time of all the others.
            scale = _Scale(self._most_bytes, max((time.monotonic() + deadline) / 2, time.monotonic() + 0.1), digest)
            pickler = pickler_for(scale, self._namespace, self._to_cpu)
            try:
                pickler.dump(self._namespace[name])
            except Exception as error:  # pickling runs the object's own code
                self.skipped[name] = _in_words(error)
            else:
                self.trials[name] = Trial(scale.size, scale.digest.digest() if scale.digest else b"", pickler.uses)
            self._objects[name] = {key: item for key, (_, item) in pickler.memo.copy().items() if _can_be_shared(item)}

    def sharing_with(self, other: Packing) -> set[str]:
        """Those of our variables that hold an object of the other's, as far as they could be tried."""
        theirs = {key for objects in other._objects.values() for key in objects}
        return {name for name, objects in self._objects.items() if not theirs.isdisjoint(objects)}

    def groups(self) -> list[list[str]]:
        """The smallest first, so that most arrives if time runs out."""
        leader: dict[str, str] = {name: name for name in self.trials}
        holder: dict[int, str] = {}

        def find(name: str) -> str:
            while leader[name] != name:
                leader[name] = leader[leader[name]]
                name = leader[name]
            return name

        for name in self.trials:
            for key in self._objects[name]:
                leader[find(holder.setdefault(key, name))] = find(name)
        groups: dict[str, list[str]] = {}
        for name in self.trials:
            groups.setdefault(find(name), []).append(name)
        return sorted(groups.values(), key=self._size)

    def _size(self, group: list[str]) -> int:
        return max(self.trials[name].size for name in group)

    def write(self, file: IO[bytes], groups: list[list[str]] | None = None, **facts: object) -> list[str]:
        """Returns the names that were saved."""
        kept, total = [], 0
        for group in self.groups() if groups is None else groups:
            if (total := total + self._size(group)) > self._most_bytes:
                self.skipped |= dict.fromkeys(group, f"with the others, it is over {self._most_bytes / 2**30:g} GiB")
            else:
                kept.append(group)
        head = {"python": sys.version_info[:2], "groups": kept, "skipped": self.skipped, **facts}
        file.write(json.dumps(head).encode() + b"\n")
        for group in kept:
            start = file.tell()
            file.write(_SIZE.pack(0))  # stays 0 if we are killed in mid-group
            pickler_for(file, self._namespace, self._to_cpu).dump({name: self._namespace[name] for name in group})
            end = file.tell()
            file.seek(start)
            file.write(_SIZE.pack(end - start - _SIZE.size))
            file.seek(end)
        return [name for group in kept for name in group]


def read_head(file: IO[bytes]) -> dict[str, Any]:
    return dict(json.loads(file.readline()))


def load(file: IO[bytes], head: dict[str, Any], namespace: Namespace) -> tuple[list[str], dict[str, str]]:
    """The names that came, and why each of the others didn't."""
    cloudpickle()
    loaded = []
    skipped = dict(head["skipped"])
    end = file.tell()
    theirs = ".".join(map(str, head["python"]))

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if name == "_make_function" and tuple(head["python"]) != sys.version_info[:2]:  # it could crash us
                raise TypeError(f"it holds code for Python {theirs}, and this is {sys.version.split()[0]}")
            return super().find_class(module, name)

    for group in head["groups"]:
        file.seek(end)
        if not (size := _SIZE.unpack(file.read(_SIZE.size).ljust(_SIZE.size, b"\0"))[0]):
            skipped |= dict.fromkeys(group, "saving it did not finish")
            continue
        end += _SIZE.size + size
        try:
            namespace.update(Unpickler(file).load())
            loaded += group
        except Exception as error:  # unpickling runs the object's own code
            skipped |= dict.fromkeys(group, _in_words(error))
    for module in head.get("submodules", ()):
        if module.partition(".")[0] in sys.modules:
            try:
                importlib.import_module(module)
            except ImportError:
                continue
    return sorted(loaded, key=lambda name: (isinstance(namespace[name], types.ModuleType), name)), skipped


def submodules(history: Iterable[str]) -> list[str]:
    """`import a.b` binds only `a`, which comes back without its `b`."""
    lines = (line for cell in history for line in re.findall(r"^\s*import ([\w., ]+)", cell, re.MULTILINE))
    return sorted({name for line in lines for name in re.findall(r"\w+(?:\.\w+)+", line) if name in sys.modules})


def _in_words(error: Exception) -> str:
    if kind := re.search(r"cannot pickle '(.+?)'", str(error)):
        return f"it holds a {kind[1]}"
    if len(error.args) == 2 and "{}" in str(error.args[0]):  # torch forgets to fill its own message in
        return f"it holds a {error.args[1]}"
    return str(error)[:150].rstrip(".") or type(error).__name__


def summary(verb: str, names: list[str], skipped: dict[str, str]) -> str:
    more = f" and {len(names) - 60} more" if len(names) > 60 else ""
    lines = [f"{verb}: {', '.join(names[:60])}{more}."] if names else []
    return "\n".join(lines + [f"Not {verb.lower()}: {name} ({why})." for name, why in sorted(skipped.items())])
