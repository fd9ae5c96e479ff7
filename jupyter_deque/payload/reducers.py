"""What plain pickling would refuse, lose, or quietly turn into something else. Arrays have a file of their own."""

from __future__ import annotations

import functools
import io
import logging
import operator
import os
import sys
import threading
import types
import weakref
from importlib import import_module
from typing import Any

from .builders import Call, builder

CACHED = type(functools.lru_cache(len))
_DISPATCHER = functools.singledispatch(len).__code__  # type: ignore[attr-defined]
_LOCKS = {type(threading.Lock()): "Lock", type(threading.RLock()): "RLock"}
REPLACED_BUILTINS: dict[tuple[str, str], Any] = {}
"""By module and name, those that a patch has replaced. The patch may call them."""


def is_a(value: Any, module: str, name: str) -> bool:
    """Without importing the module."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and issubclass(type(value), kind)


def _attribute(module: str, name: str) -> tuple[Any, ...]:
    return getattr, (Call(import_module, module), name)


@builder
def _register_all(dispatcher: Any, registry: dict[type, Any]) -> None:
    for kind, function in registry.items():
        dispatcher.register(kind, function)


@builder
def _dead_reference() -> Any:
    return weakref.ref(set())


@builder
def _replaced_builtin(module: str, name: str) -> Any:
    found = REPLACED_BUILTINS.get((module, name)) or getattr(import_module(module), name)
    if type(found) is not types.BuiltinFunctionType:
        raise TypeError(f"{module}.{name} has been replaced here")
    return found


def reduce_specially(value: Any) -> Any:
    """None for all the rest."""
    kind = type(value)
    if kind in weakref.ProxyTypes:  # first, since it passes for its target
        return weakref.proxy, (value.__repr__.__self__,)
    if name := _name_as_a_module(value):
        return import_module, (name,)
    if kind is weakref.ref:
        return (_dead_reference, ()) if value() is None else (weakref.ref, (value(),))
    if kind in (weakref.WeakKeyDictionary, weakref.WeakValueDictionary):
        return kind, (), None, None, iter(list(value.items()))
    if kind in _LOCKS:
        if not value.acquire(blocking=False):
            raise TypeError("it holds a lock that is taken")
        value.release()
        return operator.methodcaller(_LOCKS[kind]), (threading,)
    if kind is CACHED and value.__module__ == "__main__":
        decorator = Call(functools.lru_cache, *value.cache_parameters().values())
        return operator.methodcaller("__call__", value.__wrapped__), (decorator,)
    if kind is types.FunctionType and value.__code__ is _DISPATCHER and value.__module__ == "__main__":
        return functools.singledispatch, (value.__wrapped__,), dict(value.registry), None, None, _register_all
    home = value.__self__ if kind is types.BuiltinFunctionType else None
    if type(home) is types.ModuleType and getattr(home, value.__name__, value) is not value:
        REPLACED_BUILTINS[home.__name__, value.__name__] = value
        return _replaced_builtin, (home.__name__, value.__name__)
    if isinstance(value, (logging.Logger, logging.Handler)):
        return _reduce_logging(value)
    return _reduce_the_process_own(value)


def _name_as_a_module(value: Any) -> str | None:
    """Of what stands in for one, as `torch.backends.cudnn` does. cloudpickle knows only plain modules."""
    if (kind := type(value)) is not types.ModuleType and issubclass(kind, types.ModuleType):
        return next((name for name, module in list(sys.modules.items()) if module is value), None)
    home = getattr(kind, "__module__", None)
    return home if type(home) is str and value is not None and sys.modules.get(home) is value else None


def _reduce_logging(value: Any) -> Any:
    if isinstance(value, logging.Logger):
        state = {name: getattr(value, name) for name in ("level", "handlers", "propagate")}
        return logging.getLogger, (value.name,), state | {"_cache": {}}
    state = {"level": value.level, "formatter": value.formatter}
    if type(value) is logging.FileHandler:
        return logging.FileHandler, (value.baseFilename, "a", value.encoding), state
    if type(value) is logging.StreamHandler:
        return logging.StreamHandler, (value.stream,), state
    return None


def _reduce_the_process_own(value: Any) -> Any:
    """What the next process has one of too, and what it cannot have."""
    if value is os.environ:
        return _attribute("os", "environ")
    for name in ("stdout", "stderr"):
        if value is getattr(sys, name):
            return _attribute("sys", name)
    if isinstance(value, io.IOBase) and not isinstance(value, (io.StringIO, io.BytesIO)):
        raise TypeError("it holds an open file")
    if isinstance(value, threading.Thread):
        raise TypeError("it holds a thread")
    if is_a(value, "subprocess", "Popen") and value.returncode is None:
        raise TypeError("it holds a process")
    if is_a(value, "tempfile", "TemporaryDirectory"):
        raise TypeError("it holds a temporary folder")
    if is_a(value, "ipywidgets", "Widget"):
        raise TypeError("it holds a widget")
    if is_a(value, "IPython.core.interactiveshell", "InteractiveShell"):
        return operator.methodcaller("get_ipython"), (sys.modules["IPython"],)
    return None
