"""Users' accounts on the head. Their homes outlast it, so a new head takes each uid from its home's owner."""

import grp
import os
import pwd
import shutil
import subprocess
from pathlib import Path

from jupyter_deque.model.cloud import SHARED_FOLDER
from jupyter_deque.model.errors import Conflict

HOMES = Path(SHARED_FOLDER, "home")
UIDS = range(20_000, 60_000)
"""Above those that a cloud's image gives out."""


def provide(name: str) -> None:
    uids, home = {one.pw_name: one.pw_uid for one in pwd.getpwall()}, HOMES / name
    gids = {one.gr_name: one.gr_gid for one in grp.getgrall()}
    if any(ids[name] not in UIDS for ids in (uids, gids) if name in ids):
        raise Conflict(f'The machine has a user or group "{name}" already. Take it back with: --remove-user {name}')
    if not home.exists():
        taken = [uid for uid in (*uids.values(), *(other.stat().st_uid for other in HOMES.iterdir())) if uid in UIDS]
        _make_home(home, uids.get(name) or max(taken, default=UIDS[0] - 1) + 1)
    if name not in uids:
        uid = str(home.stat().st_uid)
        subprocess.run(["groupadd", "--force", "--gid", uid, name], check=True)
        flags = ["--uid", uid, "--gid", name, "--no-create-home", "--home-dir", str(home), "--shell", "/bin/bash"]
        subprocess.run(["useradd", *flags, name], check=True)


def _make_home(home: Path, uid: int) -> None:
    shutil.rmtree(draft := HOMES / ".new", ignore_errors=True)
    shutil.copytree("/etc/skel", draft)
    for path in (draft, *draft.rglob("*")):
        os.chown(path, uid, uid)
    draft.chmod(0o700)
    draft.rename(home)
