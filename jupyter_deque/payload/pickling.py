"""cloudpickle, taught what a notebook holds. A pickle names only what both ends have, and so nothing of Deque's."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import io
import logging
import mmap
import operator
import os
import sys
import types
from typing import Any

Namespace = dict[str, Any]
_CACHED = type(functools.lru_cache(len))


def cloudpickle() -> Any:
    """The job's own, or else Deque's."""
    if not importlib.util.find_spec("cloudpickle"):
        spec = importlib.util.spec_from_file_location("cloudpickle", f"{os.environ['DEQUE_CLOUDPICKLE']}/__init__.py")
        assert spec
        assert spec.loader
        sys.modules["cloudpickle"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["cloudpickle"])
    return importlib.import_module("cloudpickle")


class _Call:
    """Loads as what the call returns."""

    def __init__(self, function: Any, *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class Globals(dict[str, Any]):
    """Loads as the namespace of the kernel that loads it, so that functions see its variables as they change."""

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (_Call(importlib.import_module, "__main__"),)


def _on_cpu(tensor: Any) -> Any:
    torch, moved = sys.modules["torch"], tensor.detach().cpu().requires_grad_(tensor.requires_grad)
    return torch.nn.Parameter(moved, tensor.requires_grad) if isinstance(tensor, torch.nn.Parameter) else moved


def _reduce_specially(value: Any) -> Any:
    """For what plain pickling would lose, or quietly turn into something else. None for all the rest."""
    if isinstance(value, io.IOBase) and not isinstance(value, (io.StringIO, io.BytesIO)):
        raise TypeError("it holds an open file")
    if isinstance(value, logging.Logger):
        state = {name: getattr(value, name) for name in ("level", "handlers", "propagate")}
        return logging.getLogger, (value.name,), state | {"_cache": {}}
    if type(value) in (logging.StreamHandler, logging.FileHandler):
        state = {"level": value.level, "formatter": value.formatter}
        if isinstance(value, logging.FileHandler):
            return logging.FileHandler, (value.baseFilename, "a", value.encoding), state
        for name in ("stdout", "stderr"):
            if value.stream is getattr(sys, name):
                return logging.StreamHandler, (_Call(getattr, sys, name),), state
    if isinstance(value, _CACHED) and value.__module__ == "__main__":
        decorator = _Call(functools.lru_cache, *value.cache_parameters().values())
        return operator.methodcaller("__call__", value.__wrapped__), (decorator,)
    numpy = sys.modules.get("numpy")
    if numpy and type(value) is numpy.memmap and isinstance(value.base, mmap.mmap) and value.mode != "c":
        mode, order = "r" if value.mode == "r" else "r+", "C" if value.flags.c_contiguous else "F"
        return numpy.memmap, (value.filename, value.dtype, mode, value.offset, value.shape, order)
    return None


def pickler_for(file: Any, namespace: Namespace, to_cpu: bool) -> Any:
    """Afterwards, its `uses` has the global names that the pickled functions read."""

    class Pickler(cloudpickle().Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            torch = sys.modules.get("torch")
            if to_cpu and torch and isinstance(value, torch.Tensor) and value.device.type not in ("cpu", "meta"):
                return _on_cpu(value).__reduce_ex__(5)
            reduced = _reduce_specially(value) or super().reducer_override(value)
            is_the_notebooks = isinstance(value, types.FunctionType) and value.__globals__ is namespace
            if is_the_notebooks and reduced is not NotImplemented:
                self.uses.update(reduced[2][1]["__globals__"])
                reduced[2][1]["__globals__"] = {}  # they travel as variables of their own
            return reduced

    pickler = Pickler(file, protocol=5)
    pickler.uses = set()
    pickler.globals_ref[id(namespace)] = Globals()
    return pickler
