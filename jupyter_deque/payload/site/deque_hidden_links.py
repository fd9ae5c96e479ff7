"""Shows a job's Python each link of its mirror as the file that it leads to.

Otherwise `shutil.move` or `tarfile` would keep the link, and the job would then remove the only file.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .deque_built_in import BuiltIn
    from .deque_listings import Entries
    from .deque_mirror import InMirror
else:
    from deque_built_in import BuiltIn
    from deque_listings import Entries


def _may_see_links(frame: FrameType | None) -> bool:
    """The guard may."""
    while frame and frame.f_globals.get("__name__") in ("os", "posixpath", "genericpath"):
        frame = frame.f_back
    return bool(frame and str(frame.f_globals.get("__name__")).startswith("deque_"))


class _Redirected(BuiltIn):
    def __init__(self, plain: Any, instead: Callable[..., Any]) -> None:
        super().__init__("os", plain)
        self._instead = instead

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        is_by_path = arguments and isinstance(arguments[0], (str, bytes, os.PathLike))
        has_folder = any(name.endswith("dir_fd") and value is not None for name, value in keywords.items())
        if not is_by_path or has_folder or _may_see_links(sys._getframe(1)):
            return self.__wrapped__(*arguments, **keywords)
        return self._instead(self.__wrapped__, *arguments, **keywords)


class _EntryAtHome:
    """An `os.DirEntry` for a link."""

    def __init__(self, entry: Any) -> None:
        self._entry, self.name, self.path = entry, entry.name, entry.path

    def __fspath__(self) -> Any:
        return self.path

    def is_symlink(self) -> bool:
        return False

    def is_junction(self) -> bool:
        return False

    def is_dir(self, **_: object) -> Any:
        return self._entry.is_dir()

    def is_file(self, **_: object) -> Any:
        return self._entry.is_file()

    def stat(self, **_: object) -> Any:
        return self._entry.stat()

    def inode(self) -> Any:
        return self.stat().st_ino


def hide_links(mirror: InMirror) -> None:
    def look(plain: Any, path: Any, **keywords: Any) -> Any:
        return plain(mirror.behind(path), **keywords)

    def stat(plain: Any, path: Any, **keywords: Any) -> Any:
        try:
            return plain(path if keywords.get("follow_symlinks", True) else mirror.behind(path), **keywords)
        except FileNotFoundError:
            if not mirror.link_if_shared(path):
                raise
        return plain(path, **keywords)

    def shown(entry: Any) -> Any:
        return _EntryAtHome(entry) if entry.is_symlink() and mirror.behind(entry.path) != entry.path else entry

    def scandir(plain: Any, path: Any) -> Entries:
        return Entries(plain(path), shown)

    def rename(plain: Any, src: Any, dst: Any, **_: None) -> None:
        mirror.rename(src, dst)

    def link(plain: Any, src: Any, dst: Any, **keywords: Any) -> None:
        if (home := mirror.behind(src)) is src:
            return plain(src, dst, **keywords)  # type: ignore[no-any-return]
        return mirror.make_at_home(dst, lambda path: plain(home, path, **keywords))  # type: ignore[no-any-return]

    def symlink(plain: Any, src: Any, dst: Any, *more: Any, **keywords: Any) -> Any:
        return plain(mirror.lasting(src, dst), dst, *more, **keywords)

    def mkdir(plain: Any, path: Any, *more: Any, **keywords: Any) -> Any:
        return mirror.make_if_shared(path, lambda where: plain(where, *more, **keywords))

    def open_(plain: Any, path: Any, flags: int, *more: Any, **keywords: Any) -> Any:
        if flags & os.O_EXCL:
            return mirror.make_if_shared(path, lambda where: plain(where, flags, *more, **keywords))
        return plain(path, flags, *more, **keywords)

    def rmdir(plain: Any, path: Any, **_: None) -> None:
        plain(mirror.behind(path))
        mirror.forget(path)

    table: dict[str, Callable[..., Any]] = {
        "lstat": look,
        "readlink": look,
        "stat": stat,
        "scandir": scandir,
        "rename": rename,
        "replace": rename,
        "link": link,
        "symlink": symlink,
        "mkdir": mkdir,
        "open": open_,
        "rmdir": rmdir,
    }
    for name, instead in table.items():
        setattr(os, name, _Redirected(getattr(os, name), instead))
