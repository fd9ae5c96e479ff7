"""Keeps a job's Python to the code that was submitted.

A job that runs in its owner's folder may spend seconds on `import torch` before it reads its own modules and
settings, and its owner may be editing those already. So `import` and `open` ask `deque_submitted` what to read.

A job that runs in a copy imports from that copy, though an editable install or PYTHONPATH names the original.
"""

from __future__ import annotations

import atexit
import builtins
import io
import json
import os
import shlex
import sys
import time
from importlib.machinery import PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import CodeType, FrameType, ModuleType
    from typing import Any

    from .deque_built_in import BuiltIn
    from .deque_links import detach
    from .deque_mirror import InMirror
    from .deque_submitted import STARTED, Submitted, in_real_folder, plain_open, read, say
else:
    from deque_built_in import BuiltIn
    from deque_links import detach
    from deque_submitted import STARTED, Submitted, in_real_folder, plain_open, read, say

_RUNS = frozenset({"subprocess.Popen", "os.exec", "os.posix_spawn"})
_EVENTS = _RUNS | {"open", "os.rename", "os.remove", "os.mkdir", "shutil.rmtree", "sqlite3.connect", "cpython.run_file"}


class _Listener:
    """Of Python's audit events, which come just before the deed."""

    def __init__(self, submitted: Submitted, view: str) -> None:
        self._submitted = submitted
        self._view = view
        self.mirror: InMirror | None = None
        self.on_replacing: Callable[[str], None] = lambda _: None

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & (os.O_WRONLY | os.O_RDWR) and not isinstance(arguments[0], int):
                self._before_opening(os.fsdecode(arguments[0]), arguments[2])
        elif event in _RUNS:
            self._before_running(event, arguments, sys._getframe(1).f_back)
        elif event == "cpython.run_file":
            self._run_main(arguments[0])
        elif event == "sqlite3.connect":
            if isinstance(name := arguments[0], (str, os.PathLike)) and name and ":" not in os.fspath(name):
                self._before_opening(os.fsdecode(name), os.O_APPEND | os.O_CREAT)
        elif event == "shutil.rmtree":
            if arguments[1:] in ((), (None,)):
                self._before_removing_tree(in_real_folder(os.fsdecode(arguments[0]).rstrip("/")))
        elif arguments[-1] == -1:  # else its path starts from a folder that we don't know
            for path in map(os.fsdecode, arguments[: 2 if event == "os.rename" else 1]):
                self._submitted.note_write(path, is_appended=False, is_replaced=True)
            if event == "os.rename":
                self._submitted.note_folder_gone(os.fsdecode(arguments[0]))
                self.on_replacing(path)
            if event == "os.remove" and self.mirror:
                self.mirror.before_removing(in_real_folder(path))

    def _before_removing_tree(self, folder: str) -> None:
        self._submitted.note_folder_gone(folder)
        if self.mirror:
            self.mirror.before_removing_tree(folder)

    def _before_running(self, event: str, arguments: tuple[Any, ...], caller: FrameType | None) -> None:
        is_by_popen = caller is not None and caller.f_globals.get("__name__") == "subprocess"
        if _is_importing() or (is_by_popen and event != "subprocess.Popen"):
            return
        noted = self._submitted.note_command(_as_line(arguments))
        if noted and caller and hasattr(process := caller.f_locals.get("self"), "_handle_exitstatus"):
            _when_reaped(process, lambda: self._submitted.note_end(noted))

    def _before_opening(self, path: str, flags: int) -> None:
        is_appended, is_replaced = bool(flags & os.O_APPEND), bool(flags & os.O_TRUNC)
        if is_replaced:
            self.on_replacing(path)
        if self._view:
            detach(os.path.abspath(path), self._view, is_replaced=is_replaced)
        if self.mirror:
            self.mirror.before_opening(in_real_folder(path), flags)
        self._submitted.note_write(path, is_appended=is_appended, is_replaced=is_replaced)

    def _run_main(self, path: str) -> None:
        """Python itself opens the script, in a way that we can't redirect."""
        if (stored := self._submitted.instead_of(path)) and (source := read(stored)) is not None:
            script = vars(sys.modules["__main__"])
            script["__file__"] = path
            exec(compile(source, path, "exec", dont_inherit=True), script)
            sys.exit()


def _as_line(arguments: tuple[Any, ...]) -> str:
    words, variables = arguments[1], arguments[-1]
    words = [words] if isinstance(words, (str, bytes, os.PathLike)) else words
    line = shlex.join(map(os.fsdecode, words))
    is_guarded = variables is None or "DEQUE_CODE" in variables
    return line if is_guarded or "python" not in line else f"env -i {line}"


def _is_importing() -> bool:
    """Libraries start programs as they load, and those change no source."""
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    return frame is not None


def _when_reaped(process: Any, then: Callable[[], None]) -> None:
    """Whichever way a Popen learns of its end, it calls this method. A cycle would keep its pipes open."""
    import weakref

    handle = weakref.WeakMethod(process._handle_exitstatus)

    def handle_and_tell(*arguments: Any, **keywords: Any) -> None:
        then()
        if plain := handle():
            plain(*arguments, **keywords)

    process._handle_exitstatus = handle_and_tell


class _System(BuiltIn):
    def __init__(self, submitted: Submitted) -> None:
        super().__init__("os", os.system)
        self._submitted = submitted

    def __call__(self, command: Any) -> Any:
        noted = not _is_importing() and self._submitted.note_command(os.fsdecode(command))
        try:
            return self.__wrapped__(command)
        finally:
            if noted:
                self._submitted.note_end(noted)


class _Open(BuiltIn):
    def __init__(self, submitted: Submitted) -> None:
        super().__init__("io", plain_open)
        self._submitted = submitted
        self.checks: list[Callable[[str], object]] = []
        """Each is told of a path before it is read, and may refuse."""
        self.make_new: Callable[[Any, Callable[[Any], Any]], Any] | None = None

    def __call__(self, file: Any, mode: str = "r", *more: Any, **keywords: Any) -> Any:
        is_read = mode in ("r", "rb", "rt") and len(more) < 6 and not keywords.get("opener")
        is_path = isinstance(file, (str, bytes, os.PathLike))
        if is_read and is_path:
            for check in self.checks:
                check(os.fsdecode(file))
            if other := self._submitted.instead_of(os.fsdecode(file)):
                keywords["opener"] = lambda _, flags: os.open(other, flags)
        elif is_path and (make_new := self.make_new) and "x" in mode and len(more) < 6 and not keywords.get("opener"):
            keywords["opener"] = lambda name, flags: make_new(name, lambda where: os.open(where, flags, 0o666))
        try:
            return plain_open(file, mode, *more, **keywords)
        except BaseException as error:
            error.__traceback__ = None  # it is the caller's mistake, and should look like it
            raise


class _Stat(BuiltIn):
    """Agrees with `open` about a service's held files, since web servers send a file's size before the file."""

    def __init__(self, submitted: Submitted) -> None:
        super().__init__("os", os.stat)
        self._submitted = submitted

    def __call__(self, path: Any, **keywords: Any) -> os.stat_result:
        if isinstance(path, (str, bytes, os.PathLike)) and keywords.get("dir_fd") is None:
            path = self._submitted.held_copy(os.fsdecode(path)) or path
        status: os.stat_result = self.__wrapped__(path, **keywords)
        return status


class _InCopy:
    """Has the other finders look, and moves what they find to the copy."""

    def __init__(self, submitted: Submitted) -> None:
        self._submitted = submitted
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
        if spec and spec.has_location and (copy := self._submitted.copy_of(str(spec.origin))):
            from importlib.util import spec_from_file_location

            return spec_from_file_location(name, copy)
        return spec


class _Deleted:
    """Finds the modules that have been deleted since the submission, ahead of whatever has taken their place."""

    def __init__(self, paths: list[str]) -> None:
        self._paths = set(paths)
        self._names = {part for path in paths for part in path[: -len(".py")].split("/")[-2:]}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (last := name.rpartition(".")[2]) not in self._names:
            return None
        for folder in map(os.path.abspath, sys.path if path is None else path):
            for file in (f"{folder}/{last}/__init__.py", f"{folder}/{last}.py"):
                if in_real_folder(file) in self._paths:
                    from importlib.util import spec_from_file_location

                    return spec_from_file_location(name, file)
            if (spec := PathFinder.find_spec(name, [folder])) and spec.has_location:
                return None
        return None


def _keep_to_version(submitted: Submitted, order: dict[str, Any], opener: _Open) -> None:
    if TYPE_CHECKING:
        from .deque_listings import hide_later_files
        from .deque_version import Version
    else:
        from deque_listings import hide_later_files
        from deque_version import Version

    version = Version(submitted, order)
    opener.checks.append(version.before_reading)
    if order["held"]:
        os.stat = _Stat(submitted)
    if order["listings"] or order["counted"]:
        hide_later_files(submitted.listings(), submitted.is_state, version.is_later)


def _keep_steps_apart(submitted: Submitted, step: dict[str, Any], opener: _Open, listener: _Listener) -> None:
    if TYPE_CHECKING:
        from .deque_patching import after_import
        from .deque_writers import Writers
    else:
        from deque_patching import after_import
        from deque_writers import Writers

    writers = Writers(step)

    def before_reading(path: str) -> None:
        if writers.may_be_noted(path):
            real = os.path.realpath(path)
            if why_not := writers.before_reading(real, is_source=submitted.is_as_submitted(real)):
                say(why_not)
                raise RuntimeError(why_not)  # code that passes over a missing file must not pass over this

    def patch_torch(serialization: Any) -> None:
        """`torch.save` opens its file in C++."""
        if writer := getattr(serialization, "_open_zipfile_writer_file", None):
            plain = writer.__init__

            def __init__(self: Any, name: Any, *more: Any, **keywords: Any) -> None:
                listener.on_replacing(os.fsdecode(name))
                plain(self, name, *more, **keywords)

            writer.__init__ = __init__

    opener.checks.append(before_reading)
    listener.on_replacing = lambda path: writers.before_writing(submitted.at_home(os.path.realpath(path)))
    after_import(["torch.serialization"], patch_torch)


def _follow_links(submitted: Submitted, opener: _Open, listener: _Listener, *, is_service: bool) -> None:
    if TYPE_CHECKING:
        from .deque_hidden_links import hide_links
        from .deque_mirror import InMirror
    else:
        from deque_hidden_links import hide_links
        from deque_mirror import InMirror

    listener.mirror = mirror = InMirror(submitted.mirror, submitted, is_service=is_service)
    hide_links(mirror)
    if is_service:
        opener.checks.append(mirror.link_if_shared)
        opener.make_new = mirror.make_if_shared


def install() -> None:
    order = json.loads(os.environ["DEQUE_CODE"])
    submitted = Submitted(order)
    cached_code, listener = SourceFileLoader.get_code, _Listener(submitted, order["view"])
    if STARTED not in os.environ:
        os.environ[STARTED] = str(time.time_ns())
        atexit.register(submitted.note_exit)

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if (other := submitted.instead_of(loader.path)) and (source := read(other)) is not None:
            return loader.source_to_code(source, loader.path)
        return cached_code(loader, name)

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            listener.hear(event, arguments)

    # With this name, Python leaves the frame out of tracebacks and of warnings' places, as it does its own.
    get_code.__code__ = get_code.__code__.replace(co_filename="<frozen importlib._bootstrap_external>")
    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
    builtins.open = io.open = opener = _Open(submitted)
    os.system = _System(submitted)
    sys.addaudithook(listen)
    if deleted := [path for path in order.get("served", ()) if not os.path.exists(path)]:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Deleted(deleted))
    if order["is_service"]:
        _keep_to_version(submitted, order, opener)
    if submitted.mirror:  # after that, so that its functions are the ones that the job calls
        _follow_links(submitted, opener, listener, is_service=order["is_service"])
    if order["step"]:
        _keep_steps_apart(submitted, order["step"], opener, listener)
    if submitted.moved:
        sys.path[:] = [submitted.copy_of(entry.rstrip("/")) or entry for entry in sys.path]
        sys.meta_path.insert(0, _InCopy(submitted))
