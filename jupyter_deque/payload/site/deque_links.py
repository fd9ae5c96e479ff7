"""A job's copy of its folder links to some of the original's files. This readies a path there for being written."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .deque_submitted import beneath
else:
    from deque_submitted import beneath


def detach(path: str, view: str, *, is_replaced: bool) -> None:
    """Makes a file that a snapshot only links to the job's own, so that writing it leaves the original alone."""
    parts = path.split("/")
    for count in range(2, len(parts) + 1):
        try:
            if not stat.S_ISLNK(os.lstat(link := "/".join(parts[:count])).st_mode):
                continue
        except OSError:
            return
        if beneath(target := os.readlink(link), view) is None:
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


def lead_home(path: str, mirror: str) -> None:
    """A new file in a mirror that other jobs may add to as well becomes a link to the one that they all share."""
    home = beneath(path, mirror)
    if home and not os.path.lexists(path) and os.path.isdir(os.path.dirname(path)):
        try:
            os.makedirs(os.path.dirname(home), exist_ok=True)
            os.symlink(home, path)
        except OSError:
            pass  # it comes home at the end


def remove_at_home(path: str, mirror: str, is_state: Callable[[str], bool]) -> None:
    """Removing a mirror's link, or a service's copy of its own file, must remove the file that it stands for."""
    if not (home := beneath(path, mirror)) or not os.path.isfile(home) or not os.path.isfile(path):
        return
    if os.readlink(path) == home if os.path.islink(path) else is_state(home) and _holds_the_same(path, home):
        os.unlink(home)


def _holds_the_same(path: str, other: str) -> bool:
    from filecmp import cmp

    return cmp(path, other, shallow=False)
