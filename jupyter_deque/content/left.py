"""Copies of the source files that jobs have written in their owner's folder, for the jobs that come after them.

They lie in the project's __pycache__, where every node finds them. Each file has a folder there, with a copy for each
writer, whose time is that of the write. A link that leads nowhere stands for a file that was deleted.
"""

import filecmp
import glob
import hashlib
import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from jupyter_deque.payload.site.deque_writers import KEPT_FOR_S, MAX_TIDIED

_FOLDERS = "__pycache__/left-by-deque-"
GUESS = ".guess"
"""Follows the name of a writer that nothing saw write."""


def _folder_name(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


def _writer(copy: str) -> str:
    return os.path.basename(copy).removesuffix(GUESS)


def leave(root: str, queue: str, writers: Collection[str], path: str, content: str) -> None:
    """`content` is the file that has what `path` got. `queue` keeps apart the ids of other controllers and users."""
    with suppress(OSError):  # a full disk must not fail the job
        os.makedirs(top := f"{root}/{_FOLDERS}{queue}", 0o700, exist_ok=True)
        Path(top, ".gitignore").write_text("*\n")
        os.makedirs(folder := f"{top}/{_folder_name(path)}", exist_ok=True)
        for writer in writers:
            draft = f"{folder}/.{os.urandom(6).hex()}"
            if os.path.exists(content):
                shutil.copyfile(content, draft)
                os.utime(draft, ns=(os.stat(content).st_ctime_ns,) * 2)
            else:
                os.symlink("gone", draft)
            os.replace(draft, f"{folder}/{writer}")


def tidy(root: str, queue: str) -> None:
    for copy in islice(glob.iglob(f"{glob.escape(f'{root}/{_FOLDERS}{queue}')}/*/*"), MAX_TIDIED):
        with suppress(OSError):
            if os.lstat(copy).st_mtime < time.time() - KEPT_FOR_S:
                os.unlink(copy)
                os.rmdir(os.path.dirname(copy))


def _copies(path: str, queues: str) -> Iterator[tuple[str, os.stat_result]]:
    """The writer's project may begin at any folder above the file, even one where other users can write."""
    for parent in Path(path).parents:
        for copy in glob.glob(f"{glob.escape(f'{parent}/{_FOLDERS}')}{queues}/{_folder_name(path)}/*"):
            with suppress(OSError):
                if os.stat(os.path.dirname(copy)).st_uid in (os.geteuid(), os.stat(parent).st_uid):
                    yield copy, os.lstat(copy)


def last_copy(path: str, queue: str, writers: Collection[str], since_ns: int) -> str | None:
    """What the last of these writers left after that time."""
    found = [(status.st_mtime_ns, copy) for copy, status in _copies(path, glob.escape(queue))]
    found = [(at_ns, copy) for at_ns, copy in found if at_ns > since_ns and _writer(copy) in writers]
    return max(found)[1] if found else None


def left_by(path: str) -> list[int]:
    """The jobs that left the file as it is now."""
    jobs = []
    for copy, _ in _copies(path, "*"):
        with suppress(OSError, ValueError):
            jobs += [int(_writer(copy))] if filecmp.cmp(copy, path, shallow=False) else []
    return sorted(jobs)
