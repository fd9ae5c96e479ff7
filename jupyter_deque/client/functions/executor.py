"""The executor itself."""

from __future__ import annotations

import concurrent.futures
import itertools
import json
import linecache
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from types import TracebackType
from typing import Any, NamedTuple, TypeVar

from jupyter_deque.client import submission
from jupyter_deque.client.api import Client, spec_from
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json
from jupyter_deque.client.functions.backlog import Backlog, Broken
from jupyter_deque.client.functions.crew import Crew
from jupyter_deque.client.functions.module_state import ModuleState
from jupyter_deque.client.functions.session import Session
from jupyter_deque.client.handles import python_shell
from jupyter_deque.client.own_modules import OwnModules, own_path
from jupyter_deque.model.errors import Invalid
from jupyter_deque.payload import calls
from jupyter_deque.payload.module_changes import modules

T = TypeVar("T")
_numbers = itertools.count()
_at_work: weakref.WeakKeyDictionary[Crew, Backlog] = weakref.WeakKeyDictionary()


class _Packed(NamedTuple):
    name: str
    data: bytes
    number: int
    """Of its `submit` or `map`, each of which brings the global variables anew."""


class Executor(concurrent.futures.Executor):
    """A `concurrent.futures.Executor` whose calls run in up to `max_workers` jobs.

    The keywords are the options of `deque submit` for each of them, such as `gpus=1` and `templates=["gpu-1"]`.
    Each calls `initializer(*initargs)` once, and leaves after `idle_timeout` without a call: a minute by default.
    `client` names another controller than the usual one. A request that can never run raises DequeError here.
    """

    def __init__(
        self,
        max_workers: int = 1,
        *,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
        client: Client | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(max_workers, int) or max_workers < 1:
            raise ValueError("max_workers must be a whole number, and at least 1.")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a function.")
        spec = spec_from(None, **options)
        if "max_running" in spec:
            raise Invalid("An executor takes max_workers, in place of max_running.")
        spec |= {"kind": "worker", "max_running": max_workers}
        connection, shell = client._connection if client else Connection(), python_shell()
        self._state = ModuleState()
        packed = b""
        if initializer:
            packed = _pack((initializer, tuple(initargs)), "The initializer", self._state.read())
        submission.submit(connection, spec, shell, preview=True)
        self._connection, self._shell, self._initializer = connection, shell, packed
        self._lock, self._last, self._cell = threading.RLock(), b"", _cell_number()
        self._earlier: list[tuple[Crew, Backlog]] = []
        self._begin(spec)

    def _begin(self, spec: Json) -> None:
        self._backlog, self._modules, self._reloads = Backlog(), OwnModules(), modules.reloads
        initializer = self._initializer and self._surround(self._initializer)
        setup = (self._backlog, self._modules, _script(), initializer, self._shell.folder)
        self._crew = Crew(self._connection, spec, self._shell, self._backlog, partial(_new_session, *setup))
        _at_work[self._crew] = self._backlog

    def _begin_anew(self) -> None:
        """Later calls get new workers. The present ones finish theirs."""
        with self._lock:
            if not self._backlog.is_closed:
                self._earlier.append((self._crew, self._backlog))
                _close(self._crew, self._backlog, wait=False)
                self._begin(self._crew.spec)

    def _follow_edits(self) -> None:
        """A notebook's user edits and tries again. A script goes on with its first code, unless it reloads."""
        if self._reloads != modules.reloads:
            self._begin_anew()
        elif (cell := _cell_number()) != self._cell:
            self._cell = cell
            if not self._backlog.is_closed and (self._modules.have_changed() or self._crew.has_old_source()):
                print("Your source has changed, so the executor starts new workers.", file=sys.stderr)
                self._begin_anew()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Call `fn(*args, **kwargs)` in a worker. They are sent as they are now, with the variables that `fn` reads."""
        try:
            name, function, number = fn if isinstance(fn, _Packed) else self._pack_function(fn, quickly=True)
            arguments = _pack((args, kwargs, number), "An argument")
        except pickle.PicklingError as error:
            future: Future[T] = Future()
            future.set_exception(error)
            return future
        with self._lock:
            self._follow_edits()
            self._modules.update()
            self._last = self._last if function == self._last else function  # so that memory holds it once
            backlog, crew, function = self._backlog, self._crew, self._last
        with backlog.lock:
            future = backlog.add(function, arguments)
            crew.attend(name)
        return future

    def map(self, fn: Callable[..., T], *iterables: Iterable[Any], **settings: Any) -> Iterator[T]:
        """The results in order, as `concurrent.futures.Executor.map` gives them. Short calls need no `chunksize`."""
        packed: Any = self._pack_function(fn)
        return self._until_interrupted(super().map(packed, *iterables, **settings))

    def _pack_function(self, function: Callable[..., object], *, quickly: bool = False) -> _Packed:
        name = getattr(getattr(function, "func", function), "__name__", "")
        try:
            data = _pack(function, "The function", self._state.read(quickly=quickly))
        except pickle.PicklingError:
            data = _pack(function, "The function", self._state.retry())
        return _Packed(name[:100] if name.isidentifier() else "functions", self._surround(data), next(_numbers))

    def _surround(self, function: bytes) -> bytes:
        return pickle.dumps((self._state.surroundings.packed, function), 5)

    def _until_interrupted(self, results: Iterator[T]) -> Iterator[T]:
        """Nobody could get the other results, so they must not keep the GPUs."""
        try:
            yield from results
        except KeyboardInterrupt:
            _interrupt(self._backlog)
            self._begin_anew()
            raise

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """The workers leave once the calls are done. Interrupting the wait stops them at once."""
        crews = [(self._crew, self._backlog), *self._earlier]
        for _, backlog in crews if cancel_futures else ():
            backlog.cancel_waiting()
        for crew, backlog in crews:
            _close(crew, backlog, wait=wait)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):
            for _, backlog in [(self._crew, self._backlog), *self._earlier]:
                _interrupt(backlog)
        self.shutdown()


def _pack(value: object, what: str, places: dict[str, Any] | None = None) -> bytes:
    try:
        return calls.pack(value, places=places)
    except Exception as error:  # pickling runs the object's own code
        mend = "Make or load such a thing in the function, or in an initializer."
        raise pickle.PicklingError(f"{what} cannot go to a worker: {error}. {mend}") from None


def _cell_number() -> int | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return int(shell.execution_count) if shell else None


def _script() -> dict[str, str]:
    """Its text, for tracebacks, and to compile its functions anew where a job has another version of Python."""
    file = getattr(sys.modules["__main__"], "__file__", None)
    return {file: "".join(linecache.getlines(file))} if isinstance(file, str) else {}


def _new_session(
    backlog: Backlog,
    modules: OwnModules,
    sources: dict[str, str],
    initializer: bytes,
    folder: str,
    job_id: int,
    attempt: int,
) -> Session:
    path = [os.path.normpath(os.path.join(folder, entry)) for entry in own_path()]
    setup = json.dumps({"path": path, "sources": sources}).encode()
    return Session(job_id, attempt, backlog, modules, [setup, initializer])


def _interrupt(backlog: Backlog) -> None:
    backlog.cancel_waiting()
    backlog.break_off(Broken("The executor was interrupted, so its workers were stopped."))


def _close(crew: Crew, backlog: Backlog, *, wait: bool) -> None:
    with backlog.lock:
        backlog.is_closed = True
    backlog.changed.set()
    try:
        if wait:
            crew.join()
    except KeyboardInterrupt:
        _interrupt(backlog)
        crew.join()
        raise


def _close_all() -> None:
    """As with Python's own executors, a program ends only when its calls have."""
    is_a_kernel = "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
    for crew, backlog in list(_at_work.items()):
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) or is_a_kernel:
            _interrupt(backlog)  # a kernel that is shut down would be killed for waiting
        _close(crew, backlog, wait=True)


threading._register_atexit(_close_all)  # type: ignore[attr-defined]  # after this, no thread can be started
os.register_at_fork(after_in_child=_at_work.clear)
