"""cloudpickle, taught what a notebook holds."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import io
import linecache
import os
import pickle
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, Protocol

from . import builders, sharing
from .arrays import ArrayReducer
from .builders import Call, Memory
from .library_objects import reduce_whole
from .recompiling import ForeignCode
from .reducers import reduce_specially
from .secret_texts import is_stand_in, own_stand_ins, text_of

Namespace = dict[str, Any]


def cloudpickle() -> Any:
    """The job's own, or else Deque's."""
    if not importlib.util.find_spec("cloudpickle"):
        spec = importlib.util.spec_from_file_location("cloudpickle", f"{os.environ['DEQUE_CLOUDPICKLE']}/__init__.py")
        assert spec
        assert spec.loader
        sys.modules["cloudpickle"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["cloudpickle"])
    return importlib.import_module("cloudpickle")


class Globals(dict[str, Any]):
    """Loads as the namespace of the kernel that loads it, so that functions see its variables as they change."""

    def __init__(self, module: str = "__main__") -> None:
        self._module = module

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (Call(importlib.import_module, self._module),)


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Python asks this about all but numbers, texts and their containers."""
        raise pickle.PicklingError


def pack_plain(value: Any) -> bytes:
    """At full speed. Raises PicklingError for more than numbers, texts and their containers."""
    _PlainPickler(output := io.BytesIO(), protocol=5).dump(value)
    return output.getvalue()


def _home_of(function: types.FunctionType) -> str | None:
    """The module of a function that goes by value only because a patch or a reload has taken its name."""
    module = function.__globals__.get("__name__", "")
    is_there = getattr(sys.modules.get(module), "__dict__", None) is function.__globals__
    is_by_value = module.partition(".")[0] in {"__main__", *cloudpickle().list_registry_pickle_by_value()}
    return module if is_there and not is_by_value and "<" not in function.__qualname__ else None


@builders.builder
def _code_from(code: types.CodeType, file: str) -> types.CodeType:
    return code.replace(co_filename=file)


class Output(Protocol):
    def write(self, data: Any) -> None: ...

    def place(self, memory: Memory) -> object:
        """Returns what stands for it in the pickle."""


class Inline(io.BytesIO):
    """An output that keeps arrays within the pickle."""

    def place(self, memory: Memory) -> bytes:
        return bytes(memory.read(0, memory.size)) if memory.size else b""

    @staticmethod
    def chunks_of(place: bytes) -> Iterator[bytes]:
        return iter([place] if place else [])


def pickler_for(
    output: Output, namespace: Namespace, arrays: ArrayReducer, *, notes: bool = False, is_saved: bool = True
) -> Any:
    """Afterwards, its `uses` has the global names that the pickled functions read, and `sources` their cells.

    With `notes`, its `met` has the objects that another variable might hold too.
    What `is_saved` holds no secret's value.
    """
    return _pickler_class()(output, namespace, arrays, notes, is_saved)


@functools.cache
def _pickler_class() -> Any:
    atoms = sharing.ATOMS

    class Pickler(cloudpickle().Pickler):  # type: ignore[misc]
        def __init__(
            self, output: Output, namespace: Namespace, arrays: ArrayReducer, notes: bool, is_saved: bool
        ) -> None:
            super().__init__(output, protocol=5)
            self._output = output
            self._namespace = namespace
            self._arrays = arrays
            self._notes = notes
            self._secrets = own_stand_ins() if is_saved else None
            self._class_ends: list[object] = []  # the last object of each plain class that is being pickled
            self._globals = self.globals_ref[id(namespace)] = Globals()
            self.uses: set[str] = set()
            self.sources: dict[str, str] = {}
            self.met: list[Any] = []

        def persistent_id(self, value: Any) -> object:
            if (kind := type(value)) in atoms:
                if self._secrets and kind is str:
                    return self._secrets.stand_in_for(value)
                return self._output.place(value) if kind is Memory else None
            if self._class_ends:
                if value is self._class_ends[-1]:
                    self._class_ends.pop()
                elif id(value) in self._variables:  # such as the default of a method's argument
                    self.met.append(value)
            elif self._notes and value is not self._globals:
                self.met.append(value)
            return None

        @functools.cached_property
        def _variables(self) -> set[int]:
            return set(map(id, list(self._namespace.values())))

        def reducer_override(self, value: Any) -> Any:
            if reduced := reduce_specially(value) or self._arrays.reduce(value) or reduce_whole(value):
                return reduced
            if type(value) is types.CodeType:  # cloudpickle leaves the file's name out, and so the source
                make, args = self.dispatch_table[types.CodeType](value)
                return _code_from, (Call(make, *args), value.co_filename)
            reduced = super().reducer_override(value)
            if reduced is not NotImplemented and type(value) is types.FunctionType and (home := _home_of(value)):
                self.globals_ref[id(value.__globals__)] = Globals(home)
                reduced = super().reducer_override(value)
            if reduced is NotImplemented or len(reduced) < 3:
                return reduced
            if isinstance(value, types.FunctionType):
                self._note_function(value, reduced[2][1])
            else:
                attributes, last = reduced[2]
                attributes.pop("__slotnames__", None)  # pickling an instance adds it, which is no change
                if self._notes and sharing.is_plain_class(attributes):
                    self._class_ends.append(last)
            return reduced

        def _note_function(self, function: types.FunctionType, slots: dict[str, Any]) -> None:
            if function.__globals__ is self._namespace:
                self.uses.update(slots["__globals__"])
            if isinstance(self.globals_ref.get(id(function.__globals__)), Globals):
                slots["__globals__"] = {}  # they travel as variables of their own, or are their module's
            entry: Any = linecache.cache.get(file := function.__code__.co_filename, ())
            if len(entry) == 4 and entry[1] is None:  # no file has these lines
                self.sources[file] = "".join(entry[2])

    return Pickler


def add_sources(sources: dict[str, str]) -> None:
    """For tracebacks, `inspect.getsource` and so TorchScript."""
    for file, text in sources.items():
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)


class Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], python: Sequence[int], chunks_of: Callable[[Any], Any] | None = None) -> None:
        super().__init__(file)
        cloudpickle()
        self._python = tuple(python)
        self._chunks_of = chunks_of

    def persistent_load(self, place: Any) -> Any:
        if is_stand_in(place):
            return text_of(place)
        assert self._chunks_of
        return self._chunks_of(place)

    def find_class(self, module: str, name: str) -> Any:
        if module == builders.MODULE:
            return builders.BUILDERS[name]
        found = super().find_class(module, name)
        if name == "_builtin_type" and self._python != sys.version_info[:2]:
            return lambda kind: ForeignCode if kind == "CodeType" else found(kind)
        if name == "_make_function" and self._python != sys.version_info[:2]:
            return lambda code, *rest: found(code.compiled(self._python), *rest)
        return found
