"""Users' accounts on the head. Their homes outlast it, so a new head takes each uid from its home's owner."""

import grp
import os
import pwd
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from jupyter_deque.model.cloud import SHARED_FOLDER
from jupyter_deque.model.errors import Conflict

HOMES = Path(SHARED_FOLDER, "home")
FIRST_UID = 20_000
"""Above those that a cloud's image gives out."""


def provide(name: str, homes: Path) -> None:
    with suppress(KeyError):
        if Path(pwd.getpwnam(name).pw_dir) != homes / name:
            raise Conflict(f'The machine has a user "{name}" already. Take that one back with: --remove-user {name}')
        return
    with suppress(KeyError):
        if grp.getgrnam(name).gr_gid < FIRST_UID:
            raise Conflict(f'The machine has a group "{name}" already. Take that user back with: --remove-user {name}')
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
