"""Reading a job's output folder, whose contents the job controls, with its owner's rights and no more."""

import os
import re
import stat
from pathlib import Path
from typing import BinaryIO

from jupyter_deque.content.scan import INCOMING
from jupyter_deque.model.errors import NotFound, TooLarge
from jupyter_deque.node.accounts import Account, acting_as
from jupyter_deque.node.authorship import Authorship

MAX_OUTPUT_FILES = 200_000
# As payload/saves.py names them, with drafts and copies that were kept twice, and a notebook's saves between cells.
_VARIABLES = re.compile(r"(?:^|/)(?:variables\.(?:\w+\.)?(?:parked|pieces|note)|\.deque-(?:cells|incoming))", re.I)


def holds_variables(path: str) -> bool:
    """Whether it is part of saved variables, which no reader of a shared job gets."""
    return bool(_VARIABLES.search(path))


def list_outputs(account: Account, folder: Path, only: Authorship | None = None) -> list[dict[str, object]]:
    """Plain files, and links to plain files within the folder."""
    with acting_as(account):
        files = _list(folder)
        return [one for one in files if only.covers(os.path.realpath(f"{folder}/{one['path']}"))] if only else files


def open_output(account: Account, folder: Path, name: str, only: Authorship | None = None) -> BinaryIO:
    with acting_as(account):
        return _open(folder, name, only)


def _list(folder: Path) -> list[dict[str, object]]:
    root, files = folder.resolve(), list[dict[str, object]]()
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(INCOMING)]
        for path in (Path(parent, name) for name in names if not name.startswith(INCOMING)):
            try:
                status = path.stat()
                name = str(path.relative_to(root)).encode().decode()  # JSON has no way to carry other bytes
            except (OSError, UnicodeError):
                continue
            if stat.S_ISREG(status.st_mode) and (not path.is_symlink() or path.resolve().is_relative_to(root)):
                files.append({"path": name, "size_bytes": status.st_size, "modified_at": status.st_mtime})
        if len(files) > MAX_OUTPUT_FILES:
            raise TooLarge(f"{folder} has more than {MAX_OUTPUT_FILES} files. Copy it with: deque fetch")
    return sorted(files, key=lambda file: str(file["path"]))


def _open(folder: Path, name: str, only: Authorship | None) -> BinaryIO:
    try:
        path = (folder / name).resolve()
        if path.is_relative_to(folder.resolve()):
            # Without O_NONBLOCK, a FIFO in the file's place would hang us.
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
            if stat.S_ISREG(os.fstat(descriptor).st_mode) and (not only or only.covers(descriptor)):
                return open(descriptor, "rb")
            os.close(descriptor)
    except (OSError, ValueError, RuntimeError):
        pass
    raise NotFound(f'The job\'s output has no file "{name}". List its outputs to see what it has.')
