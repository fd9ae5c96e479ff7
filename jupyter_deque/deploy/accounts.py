"""Users' accounts on the head. Their homes outlast it, so the homes' names and owners are the list of users."""

import grp
import os
import pwd
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from jupyter_deque.deploy.options import USER_NAME
from jupyter_deque.model.cloud import SHARED_FOLDER
from jupyter_deque.model.errors import Conflict

HOMES = Path(SHARED_FOLDER, "home")
FIRST_UID = 20_000
"""Above those that a cloud's image gives out."""


def may_have(name: str, homes: Path) -> bool:
    """Nobody signs up as an account or a group that the system has."""
    if not re.fullmatch(USER_NAME, name):
        return False
    with suppress(KeyError):
        return Path(pwd.getpwnam(name).pw_dir) == homes / name
    with suppress(KeyError):
        return grp.getgrnam(name).gr_gid >= FIRST_UID and (homes / name).exists()
    return True


def provide(name: str, homes: Path) -> None:
    if not may_have(name, homes):
        raise Conflict(f'This machine has a user or group "{name}" already. Choose another name.')
    with suppress(KeyError):
        pwd.getpwnam(name)
        return
    if not (home := homes / name).exists():
        taken = [*(other.stat().st_uid for other in homes.iterdir()), *(one.pw_uid for one in pwd.getpwall())]
        uid = max([FIRST_UID - 1, *(uid for uid in taken if uid < 60_000)]) + 1
        shutil.rmtree(draft := homes / ".new", ignore_errors=True)
        shutil.copytree("/etc/skel", draft)
        for path in (draft, *draft.rglob("*")):
            os.chown(path, uid, uid)
        draft.chmod(0o700)
        draft.rename(home)
    number = str(home.stat().st_uid)
    subprocess.run(["groupadd", "--force", "--gid", number, name], check=True)
    flags = ["--uid", number, "--gid", name, "--no-create-home", "--home-dir", str(home), "--shell", "/bin/bash"]
    subprocess.run(["useradd", *flags, name], check=True)


def restore(homes: Path) -> None:
    """On a new head, so that schedules and services run before their owners have signed in."""
    for home in homes.iterdir():
        if home.stat().st_uid >= FIRST_UID and may_have(home.name, homes):
            provide(home.name, homes)
