"""A snapshot links to some of the original's files. This readies a path there for being written."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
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
