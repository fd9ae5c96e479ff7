"""Keeps a job's Python to the code that was submitted.

A job that runs in its owner's folder may spend seconds on `import torch` before it reads its own modules and
settings, and its owner may be editing those already. So a file that someone else changes is read as it was submitted.
The job's own changes count, and so must those of any program that it starts. Such a program can't be told from its
owner, so changes after the first has started are read as they are, and only marked in the job's record.

A job that runs in a copy imports from that copy, though an editable install or PYTHONPATH names the original.
"""

from __future__ import annotations

import builtins
import io
import json
import os
import sys
import time
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import CodeType, FrameType, ModuleType
    from typing import Any

_SPAWNS = frozenset({"subprocess.Popen", "os.system", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn"})
_EVENTS = _SPAWNS | {"open", "os.rename", "os.remove", "cpython.run_file"}
_WRITES = os.O_WRONLY | os.O_RDWR
_plain_open = io.open


def _beneath(path: str, folder: str) -> str | None:
    return path[len(folder) :] if f"{path}/".startswith(f"{folder}/") else None


class Guard:
    def __init__(self, order: dict[str, Any], *, is_first: bool) -> None:
        self._order = order
        self.moved: dict[str, str] = order["moved"]
        self._changed_ns = int(order["changed_ns"])
        self._files: dict[str, str] | None = None
        self._own: set[str] = set()
        self._served: set[str] = set()
        self._spawned_ns: float = float("inf")
        if not is_first:  # an earlier program of the job's may have made these changes
            self._own = {path for path in self._submitted() if not self.copy_of(path) and self._stored(path)}

    def _submitted(self) -> dict[str, str]:
        """The stored file for each path."""
        if self._files is None:
            self._files, store, roots = {}, self._order["store"], self._order["roots"]
            try:
                with _plain_open(f"{store}/{self._order['key']}", "rb") as tree:
                    rows = json.loads(b"[%s]" % b",".join(tree))
            except OSError:
                return self._files
            for row in rows:
                if row and row[1] == "file":
                    number, _, name = row[0].partition("/")
                    self._files[f"{roots[int(number)]}/{name}"] = f"{store}/{row[5]}"
        return self._files

    def copy_of(self, path: str) -> str | None:
        """Where a file or a folder is in the job's copy, unless that is only a link back."""
        if not self.moved or "/site-packages" in path:
            return None
        real = _in_real_folder(path)
        if any(_beneath(real, copy) is not None for copy in map(os.path.realpath, self.moved.values())):
            return None
        for root in sorted(self.moved, reverse=True):
            if (inside := _beneath(real, root)) is not None and os.path.exists(copy := self.moved[root] + inside):
                return None if os.path.exists(path) and os.path.samefile(copy, path) else copy
        return None

    def instead_of(self, path: str) -> str | None:
        """The file to read for this one, if another has changed it."""
        if not (stored := self._stored(path)):
            return None
        real = _in_real_folder(path)
        if copy := self.copy_of(real):
            return copy
        if real not in self._served:
            self._served.add(real)
            os.write(2, os.fsencode(f"[deque] {real} has changed. The job reads it as it was submitted.\n"))
        return stored

    def _stored(self, path: str) -> str | None:
        try:
            changed_ns = os.stat(path).st_ctime_ns
        except FileNotFoundError:
            changed_ns = time.time_ns()
        except (OSError, ValueError):
            return None
        if changed_ns <= self._changed_ns:
            return None
        real = _in_real_folder(path)
        if not (stored := self._submitted().get(real)) or real in self._own:
            return None
        if changed_ns >= self._spawned_ns and real not in self._served and not self.copy_of(real):
            return None
        return stored if _read(stored) not in (None, _read(real)) else None

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _SPAWNS:
            if self._spawned_ns == float("inf") and not _is_importing():
                self._spawned_ns = time.time_ns() - 20 * 10**6  # files' times lag by a tick
        elif event == "cpython.run_file":
            self._run_main(arguments[0])
        elif event != "open" or arguments[2] & _WRITES:
            is_replaced = event != "open" or bool(arguments[2] & os.O_TRUNC)
            for path in arguments[: 2 if event == "os.rename" else 1]:
                if not isinstance(path, int):
                    self._before_writing(os.fsdecode(path), is_opened=event == "open", is_replaced=is_replaced)

    def _before_writing(self, path: str, *, is_opened: bool, is_replaced: bool) -> None:
        if is_opened and self._order["view"]:
            _detach(os.path.abspath(path), self._order["view"], is_replaced=is_replaced)
        if (real := _in_real_folder(path)) in self._submitted():
            if real in self._served and real not in self._own and is_replaced:
                _keep_twice(real)  # the job has never seen what it is about to replace
            self._own.add(real)

    def _run_main(self, path: str) -> None:
        """Python itself opens the script, in a way that we can't redirect."""
        if (stored := self.instead_of(path)) and (source := _read(stored)) is not None:
            script = vars(sys.modules["__main__"])
            script["__file__"] = path
            exec(compile(source, path, "exec", dont_inherit=True), script)
            sys.exit()


def _in_real_folder(path: str) -> str:
    folder, name = os.path.split(path)
    try:
        return os.path.join(os.path.realpath(folder), name)
    except OSError:  # the working folder has been deleted
        return path


def _read(path: str) -> bytes | None:
    try:
        with _plain_open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def _is_importing() -> bool:
    """Libraries start programs as they load, and those change no source."""
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _keep_twice(path: str) -> None:
    import hashlib

    if (data := _read(path)) is not None:
        stem, suffix = os.path.splitext(path)
        with _plain_open(second_name := f"{stem}.{hashlib.sha256(data).hexdigest()[:8]}{suffix}", "wb") as file:
            os.chmod(second_name, os.stat(path).st_mode)
            file.write(data)
        os.write(2, os.fsencode(f"[deque] The job writes {path} too. The other is kept as {second_name}.\n"))


def _detach(path: str, view: str, *, is_replaced: bool) -> None:
    """Makes a file that a snapshot only links to the job's own, so that writing it leaves the original alone."""
    import stat

    parts = path.split("/")
    for count in range(2, len(parts) + 1):
        try:
            if not stat.S_ISLNK(os.lstat(link := "/".join(parts[:count])).st_mode):
                continue
        except OSError:
            return
        if _beneath(target := os.readlink(link), view) is None:
            continue
        draft = f"{link}.{os.urandom(6).hex()}"
        if os.path.isdir(target):
            os.mkdir(draft)
            for name in os.listdir(target):
                os.symlink(f"{target}/{name}", f"{draft}/{name}")
            os.unlink(link)
        elif is_replaced or not os.path.exists(target):
            os.unlink(link)
            return
        else:
            __import__("shutil").copy2(target, draft)
        os.rename(draft, link)


class _Open:
    """Like the built-in function, it doesn't become a method where a class holds it."""

    __wrapped__ = staticmethod(_plain_open)
    __doc__ = _plain_open.__doc__

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self.__name__ = self.__qualname__ = "open"
        self.__module__ = "io"

    def __reduce__(self) -> str:
        return "open"

    def __call__(self, file: Any, mode: str = "r", *more: Any, **keywords: Any) -> Any:
        is_read = mode in ("r", "rb", "rt") and len(more) < 6 and not keywords.get("opener")
        is_path = isinstance(file, (str, bytes, os.PathLike))
        if is_read and is_path and (other := self._guard.instead_of(os.fsdecode(file))):
            keywords["opener"] = lambda _, flags: os.open(other, flags)
        try:
            return _plain_open(file, mode, *more, **keywords)
        except BaseException as error:
            error.__traceback__ = None  # it is the caller's mistake, and should look like it
            raise


class _InCopy:
    """Has the other finders look, and moves what they find to the copy."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._asked: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self._asked:
            return None
        self._asked.add(name)
        try:
            finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._asked.discard(name)
        if spec and spec.has_location and (copy := self._guard.copy_of(str(spec.origin))):
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, copy)
        return spec


def install() -> None:
    guard = Guard(json.loads(os.environ["DEQUE_CODE"]), is_first=bool(os.environ.pop("DEQUE_CODE_FIRST", "")))
    cached_code, hear = SourceFileLoader.get_code, guard.hear

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if (other := guard.instead_of(loader.path)) and (source := _read(other)) is not None:
            return loader.source_to_code(source, loader.path)
        return cached_code(loader, name)

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            hear(event, arguments)

    # With this name, Python leaves the frame out of tracebacks and of warnings' places, as it does its own.
    get_code.__code__ = get_code.__code__.replace(co_filename="<frozen importlib._bootstrap_external>")
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    builtins.open = io.open = _Open(guard)
    sys.addaudithook(listen)
    if guard.moved:
        sys.path[:] = [guard.copy_of(entry.rstrip("/")) or entry for entry in sys.path]
        sys.meta_path.insert(0, _InCopy(guard))
