"""The process in which an executor's calls run, one after the other. `function_worker` starts it."""

from __future__ import annotations

import importlib
import os
import pickle
import sys
import time
import types
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from . import calls
from .call_surroundings import WorkersSurroundings
from .module_changes import modules
from .module_places import WITHIN, is_place, module_of, read
from .pickling import add_sources
from .variables import summary

RETURNED, RAISED = b"v", b"e"
_NONE = object()


class _Main:
    """Stands for the caller's `__main__`, so that an initializer and the calls share their global variables."""

    def __init__(self) -> None:
        self._real = sys.modules["__main__"]  # which is still running
        self._variables = vars(module := types.ModuleType("__main__"))
        sys.modules["__main__"] = module
        self._given: dict[str, Any] = {}
        self._shared: dict[str, bytes] = {}
        """The fingerprints of those that came with the initializer, which may have filled them."""

    def load(self, data: bytes, *, is_initializer: bool = False) -> Any:
        """What was assigned here stays. So does what the initializer read, unless the caller has changed it."""
        loaded, variables = calls.unpack(data, with_globals=True)
        self._change_modules(variables)
        for name, value in variables.items():
            is_assigned = self._variables.get(name, _NONE) is not self._given.get(name, _NONE)
            if is_assigned and name in self._variables and name[:2] != "__":
                continue
            if is_initializer or name in self._shared:
                if self._shared.get(name) == (fingerprint := calls.fingerprint(value)):
                    continue
                self._shared[name] = fingerprint
            self._variables[name] = self._given[name] = value
        return loaded

    def _change_modules(self, variables: dict[str, Any]) -> None:
        """Only where the caller has made a change since, so that what the initializer set there stays."""
        places = {place: variables.pop(place) for place in list(filter(is_place, variables))}
        holders = {name: place for place in places for name in variables if variables[name] is places[place]}
        for place in list(places):
            if self._shared.get(place) == (fingerprint := calls.fingerprint(places[place])):
                del places[place]
            self._shared[place] = fingerprint
        if failed := modules.take(places, []):
            raise RuntimeError(summary("Set in the worker", [], failed))
        for name, place in holders.items():  # as after `from config import PARAMS`
            if place.endswith(WITHIN):
                importlib.import_module(module_of(place))
                variables[name] = read(place)


def _here(path: str, callers_folder: str) -> str:
    """The job may run in a copy of its caller's project."""
    moved = os.path.normpath(os.path.join(os.getcwd(), os.path.relpath(path, callers_folder)))
    return moved if os.path.exists(moved) else path


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # a call has closed or replaced it
            stream.flush()


def serve(supervisor: Connection, setup: dict[str, Any], initializer: bytes, callers_folder: str, sent: str) -> int:
    """`sent` is a folder with those of the caller's modules that this node may lack."""
    os.register_at_fork(after_in_child=supervisor.close)  # or a fork that outlives this process would hide its end
    sys.path[:0] = [_here(path, callers_folder) for path in setup["path"]]
    sys.path.append(sent)
    add_sources(setup["sources"])
    main, surroundings = _Main(), WorkersSurroundings()
    modules.start()

    def enter(packed: bytes) -> bytes:
        around, function = pickle.loads(packed)
        surroundings.before_loading(around)
        return bytes(function)

    try:
        if initializer:
            function, args = main.load(enter(initializer), is_initializer=True)
            surroundings.after_loading()
            function(*args)
    except BaseException as error:
        _flush()
        supervisor.send((RAISED, calls.pack_error(error), 0))
        return 1
    _flush()
    supervisor.send((RETURNED, b"", 0))

    whole, packed, function, last_number = b"", b"", None, None
    while message := supervisor.recv():
        began_at, (new, arguments) = time.monotonic(), message
        try:
            if new:
                whole, function = new, None
                importlib.invalidate_caches()
            if function is None:
                packed = enter(whole)
            args, keywords, number = main.load(arguments)
            if function is None or number != last_number:
                function, last_number = main.load(packed), number
            elif type(function) is not types.FunctionType or function.__closure__:  # the last call may have changed it
                function = calls.unpack(packed)[0]
            surroundings.after_loading()
            reply = RETURNED, _pack_result(function(*args, **keywords))
        except BaseException as error:
            reply = RAISED, calls.pack_error(error)
        args = keywords = None  # they may hold the GPU's memory
        _flush()
        supervisor.send((*reply, time.monotonic() - began_at))
    return 0


def _pack_result(value: Any) -> bytes:
    try:
        return calls.pack(value, is_result=True)
    except Exception as error:  # pickling runs the object's own code
        raise pickle.PicklingError(f"The call's result cannot come back: {error}. Return plain data.") from None
