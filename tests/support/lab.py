"""A shared controller, run as root, and real accounts that use it."""

import contextlib
import copy
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.rig import images
from tests.rig.accounts import account, as_user
from tests.support import Deque, need


@contextlib.contextmanager
def public_deque(user=None, **variables):
    """A `Deque` whose folders and program other accounts can reach, as they can't pytest's."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    need("/usr/bin/python3")
    folder = Path(tempfile.mkdtemp(prefix="deque-lab-", dir="/tmp"))
    deque = Deque(folder, **variables)
    try:
        folder.chmod(0o755)
        deque.command = [images.public_python(folder / "venv"), "-m", "jupyter_deque"]
        if user:
            deque.account = as_user(user)
            for path in (folder, deque.work):
                shutil.chown(path, user)
        yield deque
    finally:
        try:
            deque.close()
        finally:
            shutil.rmtree(folder)


@contextlib.contextmanager
def member(admin):
    """The same controller, as a new account with its own folder sees it."""
    with account() as entry:
        deque = copy.copy(admin)
        deque.name, deque.uid, deque.gid = entry.pw_name, entry.pw_uid, entry.pw_gid
        deque.work, deque.account = Path(entry.pw_dir), as_user(entry.pw_name)
        url = admin.api("GET", "status")["url"]
        deque.env = admin.env | {"DEQUE_URL": url, "HOME": entry.pw_dir, "PATH": "/usr/bin:/bin"}
        yield deque
