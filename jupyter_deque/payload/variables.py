"""Moves a notebook's variables between kernels, with shared references intact.

Variables that share an object make a group, which is packed into pieces. One that can't be saved or loaded costs at
most its own group.
"""

from __future__ import annotations

import errno
import importlib
import io
import json
import math
import pickle
import re
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypedDict, TypeVar

from . import arrays, sharing
from .builders import Memory
from .module_places import WITHIN
from .pickling import Namespace, Unpickler, add_sources, pickler_for
from .pieces import PIECE_BYTES, Fetch, Pieces, Stream, StreamWriter, checked, digest_of, open_stream
from .watch import Tick, Watch

T = TypeVar("T")
OWN_PIECES_BYTES = 2**20
"""An array of this size has pieces of its own, so it is not written again when something beside it changes."""
_BAD_LUCK = (OSError, MemoryError, RuntimeError)
"""The last is what CUDA raises, and a container that another thread changes."""
_IPYTHONS = re.compile(r"_+|_i+|_i?\d+|_[iod]h|__\w+__|_exit_code|In|Out|exit|quit|get_ipython")


class Trial(NamedTuple):
    size: int
    uses: set[str]
    """The global names that its functions read."""
    losses: set[str]
    """What it will come back without."""


class Group(TypedDict):
    """Plain JSON."""

    names: list[str]
    pickles: Stream
    """One for each name, with one memo."""
    small_arrays: Stream
    pieces: dict[str, int]
    """The size of each piece that it needs, by digest."""
    sources: dict[str, str]
    """The cells that defined its functions."""
    gpus: int


class TooLarge(Exception):
    pass


def users_names(namespace: Namespace, hidden: Namespace) -> list[str]:
    """Without IPython's own, and without the closed file that each `with open(...) as f` leaves."""
    return [
        name
        for name, value in list(namespace.items())
        if not _IPYTHONS.fullmatch(name)
        and hidden.get(name, hidden) is not value
        and not (issubclass(type(value), io.IOBase) and _is_closed(value))
    ]


def _is_closed(file: io.IOBase) -> bool:
    try:
        return file.closed
    except ValueError:  # it has been detached
        return True


def _view_of(data: Any) -> memoryview:
    return data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data).cast("B")


class _Scale:
    """Weighs a pickle without keeping it, and an array without reading it."""

    def __init__(self, most_bytes: float, tick: Tick) -> None:
        self.size = 0
        self._most_bytes = most_bytes
        self._tick = tick

    def write(self, data: Any) -> None:
        self._tick(size := _view_of(data).nbytes)
        self._add(size)

    def place(self, memory: Memory) -> object:
        self._tick(1)
        self._add(memory.size)
        return memory.size

    def _add(self, size: int) -> None:
        self.size += size
        if self.size > self._most_bytes:
            raise TooLarge


class _Packer:
    def __init__(self, pieces: Pieces, hashed: dict[int, tuple[Any, list[str]]], tick: Tick) -> None:
        self._pieces = pieces
        self._hashed = hashed
        self._tick = tick
        self.sizes: dict[str, int] = {}
        self.pickles = StreamWriter(self._put)
        self.small_arrays = StreamWriter(self._put)

    def _put(self, data: Any) -> str:
        self._tick(len(data))
        digest = self._pieces.put(data)
        self.sizes[digest] = len(data)
        return digest

    def write(self, data: Any) -> None:
        self._tick(1)
        self.pickles.write(_view_of(data))

    def place(self, memory: Memory) -> object:
        if memory.size < OWN_PIECES_BYTES:
            if memory.size:
                self.small_arrays.write(_view_of(memory.read(0, memory.size)))
            return memory.size
        owner, known = self._hashed.get(id(memory.owner), (lambda: None, []))
        digests = []
        for number, start in enumerate(range(0, memory.size, PIECE_BYTES)):
            end = min(start + PIECE_BYTES, memory.size)
            if owner() is memory.owner and not self._pieces.lacks(known[number]):
                digests.append(known[number])
                self.sizes[known[number]] = end - start
            else:
                digests.append(self._put(_view_of(memory.read(start, end))))
        self._hashed[id(memory.owner)] = weakref.ref(memory.owner), digests
        return " ".join(digests)


class Packing:
    """The variables at one moment. It hashes each large array once, so make another after any code has run."""

    def __init__(
        self, namespace: Namespace, *, to_cpu: bool, most_bytes: float = math.inf, watch: Watch | None = None
    ) -> None:
        self._namespace = namespace
        self._to_cpu = to_cpu
        self._most_bytes = most_bytes
        self._watch = watch or Watch()
        self.trials: dict[str, Trial] = {}
        self.skipped: dict[str, str] = {}
        self.unlucky: set[str] = set()
        """Those of the skipped that might have been saved at another time, or with more space."""
        self._values: dict[str, Any] = {}
        self._held: dict[str, list[Any]] = {}  # kept alive, so that an id means one object
        self._storages: dict[str, list[Any]] = {}
        self._hashed: dict[int, tuple[Any, list[str]]] = {}
        self._lenders: arrays.Lenders | None = None

    def add(self, names: Iterable[str]) -> None:
        """Tries each alone, to learn its size, what it shares, and whether it can be saved. No array is read."""
        for name in names:
            with suppress(KeyError):  # another thread has deleted it
                self.add_value(name, self._namespace[name])

    def add_value(self, name: str, value: Any) -> None:
        reducer = arrays.ArrayReducer(self._to_cpu, arrays.Lenders([]))
        met: list[Any] = []

        def weigh(tick: Tick) -> Trial:
            scale = _Scale(self._most_bytes, tick)
            pickler = pickler_for(scale, self._namespace, reducer, notes=True)
            pickler.met = met
            try:
                pickler.dump(value)
            finally:
                pickler.clear_memo()
            return Trial(scale.size, pickler.uses, reducer.losses)

        if trial := self._guarded([name], weigh):
            self.trials[name] = trial
        self._values[name] = value
        self._held[name] = sharing.shareable(met if trial else met.copy())  # a thread that was left may add more
        self._storages[name] = list(reducer.storages.values())
        self._lenders = None

    def _guarded(self, names: list[str], work: Callable[[Tick], T]) -> T | None:
        try:
            return self._watch.run(work)
        except TooLarge:
            self.skip(names, f"it is larger than {size_in_words(self._most_bytes)}", unlucky=True)
        except Exception as error:  # pickling runs the object's own code
            self.skip(names, in_words(error), unlucky=isinstance(error, _BAD_LUCK))
        return None

    def skip(self, names: list[str], why: str, *, unlucky: bool) -> None:
        self.skipped |= dict.fromkeys(names, why)
        if unlucky:
            self.unlucky.update(names)

    def _known_lenders(self) -> arrays.Lenders:
        if self._lenders is None:
            names = self.trials if any(self._storages.values()) else ()
            self._lenders = arrays.Lenders([it for name in names for it in self._held[name] if arrays.can_lend(it)])
        return self._lenders

    def groups(self, *, with_skipped: bool = False) -> list[list[str]]:
        """The smallest first. In a group too, so that a variable comes before one that holds it, and loads without."""
        held = {name: items for name, items in self._held.items() if with_skipped or name in self.trials}
        storages: dict[int, Any] = {}
        links = []
        for name in held:
            for storage in self._storages[name]:
                links.append((name, storages.setdefault(storage._cdata, storage)))
                if (lender := self._known_lenders().of(storage)) is not None:
                    links.append((name, lender))
        groups = [sorted(group, key=lambda name: (self.size([name]), name)) for group in sharing.group(held, links)]
        return sorted(groups, key=self.size)

    def size(self, group: list[str]) -> int:
        """At least this many bytes."""
        return max(self.trials[name].size if name in self.trials else 0 for name in group)

    def pack(self, names: list[str], pieces: Pieces) -> Group | None:
        """Gives `pieces` those that it lacks. None if that fails, and then `skipped` says why."""
        reducer = arrays.ArrayReducer(self._to_cpu, self._known_lenders())

        def work(tick: Tick) -> Group:
            packer = _Packer(pieces, self._hashed, tick)
            pickler = pickler_for(packer, self._namespace, reducer)
            for name in names:
                pickler.dump(self._values[name])
            return {
                "names": names,
                "pickles": packer.pickles.finish(),
                "small_arrays": packer.small_arrays.finish(),
                "pieces": packer.sizes,
                "sources": pickler.sources,
                "gpus": reducer.gpus,
            }

        return self._guarded(names, work)

    def fingerprint(self, name: str) -> str | None:
        """The same for as long as the variable is. A loaded copy's may differ, so take that one's anew."""
        if name not in self.trials or not (group := self.pack([name], Pieces())):
            return None
        return digest_of(json.dumps([group["pickles"], group["small_arrays"]]).encode())


def load_group(group: Group, fetch: Fetch, python: Sequence[int]) -> tuple[Namespace, dict[str, str]]:
    """The values that came, and why each of the others didn't. `python` is the version that packed them."""
    small_arrays = open_stream(group["small_arrays"], fetch)

    def chunks_of(place: int | str) -> Iterator[bytes]:
        if isinstance(place, str):
            yield from checked(place.split(), fetch)
        elif place:
            yield small_arrays.read(place)

    add_sources(group["sources"])
    unpickler = Unpickler(open_stream(group["pickles"], fetch), python, chunks_of)
    values: Namespace = {}
    for number, name in enumerate(group["names"]):
        try:
            values[name] = unpickler.load()
        except Exception as error:  # unpickling runs the object's own code
            later = dict.fromkeys(group["names"][number + 1 :], f"it shares an object with {name}")
            return values, {name: in_words(error), **later}
    if group["gpus"] and group["gpus"] > sys.modules["torch"].cuda.device_count():
        return values, {f"the GPU of {', '.join(values)}": "this kernel has too few, so tensors are on the CPU"}
    return values, {}


def in_order(namespace: Namespace) -> list[str]:
    """Modules last, since they are of least interest."""
    return sorted(namespace, key=lambda name: (type(namespace[name]) is types.ModuleType, name))


def submodules(history: Iterable[str]) -> list[str]:
    """`import a.b` binds only `a`, which comes back without its `b`."""
    lines = (line for cell in history for line in re.findall(r"^\s*import ([\w., ]+)", cell, re.MULTILINE))
    return sorted({name for line in lines for name in re.findall(r"\w+(?:\.\w+)+", line) if name in sys.modules})


def import_submodules(names: Iterable[str]) -> None:
    for name in names:
        if name.partition(".")[0] in sys.modules:
            with suppress(ImportError):
                importlib.import_module(name)


def size_in_words(size: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= scale:
            return f"{round(size / scale, 1):g} {unit}"
    return f"{size:g} bytes"


def in_words(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "there was not enough memory"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full"
    if kind := re.search(r"cannot pickle '(.+?)'", str(error)):
        return f"it holds a {kind[1]}"
    if len(error.args) == 2 and "{}" in str(error.args[0]):  # torch forgets to fill its own message in
        return f"it holds a {error.args[1]}"
    return " ".join(str(error).split())[:150].rstrip(".") or type(error).__name__


def as_typed(name: str) -> str:
    """A place in a module has a name of its own kind."""
    return name.replace(":", ".", 1).removesuffix(WITHIN) if re.match(r"[\w.]+:\w", name) else name


def summary(verb: str, names: list[str], skipped: dict[str, str]) -> str:
    names, skipped = list(map(as_typed, names)), {as_typed(name): why for name, why in skipped.items()}
    more = f" and {len(names) - 60} more" if len(names) > 60 else ""
    lines = [f"{verb}: {', '.join(names[:60])}{more}."] if names else []
    return "\n".join(lines + [f"Not {verb.lower()}: {name} ({why})." for name, why in sorted(skipped.items())])
