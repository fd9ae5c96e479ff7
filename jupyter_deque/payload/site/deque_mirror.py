"""A job among copies has links to its owner's other files. What its Python does to a link is done to the file."""

from __future__ import annotations

import errno
import os
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

if TYPE_CHECKING or __package__:
    from .deque_submitted import Submitted, beneath, in_real_folder
else:
    from deque_submitted import Submitted, beneath, in_real_folder

_replace = os.replace


class InMirror:
    def __init__(self, top: str, submitted: Submitted, *, is_service: bool) -> None:
        """Replicas share their files as they run, so a service's new files are made at home too."""
        self._top, self._submitted, self._is_service = top, submitted, is_service

    def _home(self, path: str) -> str:
        return beneath(path, self._top) or path

    def _leads_home(self, path: str) -> bool:
        return os.path.islink(path) and os.readlink(path) == beneath(path, self._top)

    def _is_copy(self, path: str) -> bool:
        return not os.path.islink(path) and self._home(path) in self._submitted.files()

    def behind(self, name: Any) -> Any:
        """The file that it leads to, if it is one of our links."""
        if os.path.islink(name) and self._leads_home(path := _as_path(name)):
            return self._home(path)
        return name

    def lasting(self, target: Any, link: Any) -> Any:
        """For a new link outside the mirror, which outlasts it."""
        if beneath(os.fsdecode(target), self._top) and not beneath(_as_path(link), self._top):
            return self.behind(_as_path(target))
        return target

    def forget(self, name: Any) -> None:
        """Its link, now that the file has gone."""
        if self._leads_home(path := _as_path(name)):
            _unlink_here(path)

    def link_if_shared(self, name: Any) -> bool:
        """For a file that another replica has just made."""
        if self._is_service and (home := beneath(path := _as_path(name), self._top)) and not os.path.lexists(path):
            with suppress(OSError):
                if self._submitted.is_state(home) and os.path.lexists(home):
                    os.symlink(home, path)
                    return True
        return False

    def make_at_home(self, name: Any, make: Callable[[Any], Any]) -> Any:
        """Unless the mirror has a file of its own there, for `make` to fail on."""
        home = beneath(path := _as_path(name), self._top)
        if (
            not home
            or not os.path.isdir(os.path.dirname(path))
            or (os.path.lexists(path) and not self._leads_home(path))
        ):
            return make(name)
        os.makedirs(os.path.dirname(home), exist_ok=True)
        try:
            return make(home)
        finally:
            if os.path.lexists(home):
                with suppress(FileExistsError):
                    os.symlink(home, path)

    def make_if_shared(self, name: Any, make: Callable[[Any], Any]) -> Any:
        """What must be new, as a lock must, has to be so for all replicas."""
        is_shared = self._is_service and "__pycache__" not in os.fsdecode(name)
        return self.make_at_home(name, make) if is_shared else make(name)

    def before_opening(self, path: str, flags: int) -> None:
        """A new file that others may write as well becomes a link to the one that they all share."""
        if not (home := beneath(path, self._top)) or os.path.lexists(path) or flags & os.O_EXCL:
            return
        is_shared = self._is_service and (not os.path.lexists(home) or self._submitted.is_state(home))
        if flags & os.O_CREAT and (flags & os.O_APPEND or is_shared) and os.path.isdir(os.path.dirname(path)):
            with suppress(OSError):  # it comes home later
                os.makedirs(os.path.dirname(home), exist_ok=True)
                os.symlink(home, path)

    def before_removing(self, path: str) -> None:
        """A link, or a service's copy of its own file."""
        if not (home := beneath(path, self._top)) or not os.path.isfile(home) or not os.path.isfile(path):
            return
        if self._leads_home(path) if os.path.islink(path) else self._submitted.is_state(home) and _is_same(path, home):
            os.unlink(home)

    def before_removing_tree(self, folder: str) -> None:
        """`rmtree` refuses a link, so an empty folder takes its place."""
        from shutil import rmtree

        if not beneath(folder, self._top) or not os.path.isdir(folder):
            return
        for path in reversed(list(_within(folder))):
            if self._leads_home(path) and os.path.isdir(path) and not os.path.islink(self._home(path)):
                rmtree(self._home(path), ignore_errors=True)
                if not os.path.exists(path):
                    os.unlink(path)
                    os.mkdir(path)
            elif os.path.isdir(path):
                with suppress(OSError):
                    os.rmdir(self._home(path))
            else:
                self.before_removing(path)

    def rename(self, source: Any, target: Any) -> None:
        old, new = _as_path(source), _as_path(target)
        inside = [path for path in (old, new) if beneath(path, self._top) and os.path.isdir(os.path.dirname(path))]
        touched = [path for top in inside for path in _within(top)] if os.path.lexists(old) and old != new else []
        if not touched or not os.path.isdir(os.path.dirname(new)):
            return _replace(source, target)
        if any(map(self._is_copy, touched)):  # the source at home stays where it is
            links = [path for path in _within(old) if self._leads_home(path)]
            _replace(source, target)
            return self._follow({self._home(path): new + path[len(old) :] for path in links if path != old})
        if not self._is_service and not any(map(self._leads_home, touched)):
            try:
                return _replace(source, target)
            except OSError as error:
                if error.errno != errno.EXDEV:  # which it would not have met at home
                    raise
        if _is_any_open(touched):  # on another disk, what is still to be written would be lost
            return _replace(source, target)
        for path in inside:
            self._send_home(path)
        _replace(self._home(old), self._home(new))
        if old in inside:
            _unlink_here(old)
        if new in inside and not os.path.lexists(new):
            os.symlink(self._home(new), new)
        return None

    def _follow(self, moved_links: dict[str, str]) -> None:
        """Moves each file to where its link has gone, unless that would replace another."""
        from shutil import move

        for old, link in moved_links.items():
            if os.path.lexists(old) and (link == (new := self._home(link)) or not os.path.lexists(new)):
                _unlink_here(link)
                os.makedirs(os.path.dirname(new), exist_ok=True)
                move(old, new)
                if new != link:
                    os.symlink(new, link)

    def _send_home(self, path: str) -> None:
        """And leaves a link, so that a rename which then fails has changed nothing."""
        home = self._home(path)
        os.makedirs(os.path.dirname(home), exist_ok=True)
        if self._leads_home(path) or not os.path.lexists(path):
            return
        if os.path.isdir(path) and not os.path.islink(path):
            os.makedirs(home, exist_ok=True)
            for name in os.listdir(path):
                self._send_home(f"{path}/{name}")
                _unlink_here(f"{path}/{name}")
            os.rmdir(path)
        else:
            _put(path, home)
            _unlink_here(path)
        os.symlink(home, path)


def _as_path(name: Any) -> str:
    return in_real_folder(os.fsdecode(name).rstrip("/") or "/")


def _within(path: str) -> Iterator[str]:
    """Itself first. No link is followed."""
    if os.path.lexists(path):
        yield path
    for folder, folders, files in () if os.path.islink(path) else os.walk(path):
        yield from (f"{folder}/{name}" for name in (*folders, *files))


def _unlink_here(path: str) -> None:
    """By its folder's descriptor, which the guard passes over."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        with suppress(FileNotFoundError):
            os.unlink(os.path.basename(path), dir_fd=folder)
    finally:
        os.close(folder)


def _put(path: str, home: str) -> None:
    from shutil import copy2

    try:
        _replace(path, home)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        draft = f"{os.path.dirname(home)}/.deque-incoming-{os.urandom(6).hex()}"
        _replace(copy2(path, draft, follow_symlinks=False), home)


def _is_any_open(paths: list[str]) -> bool:
    """In this process."""
    links = (f"/proc/self/fd/{name}" for name in (os.listdir("/proc/self/fd") if os.path.isdir("/proc/self") else ()))
    return not set(map(os.path.realpath, links)).isdisjoint(paths)


def _is_same(path: str, other: str) -> bool:
    from filecmp import cmp

    return cmp(path, other, shallow=False)
