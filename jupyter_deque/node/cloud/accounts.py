"""A fresh machine has no users, so each gets an account when they first ask. None is root, or may become it."""

import grp
import hashlib
import os
import pwd
import re
import subprocess
import threading
from contextlib import suppress

from jupyter_deque.model.cloud import SHARED_FOLDER
from jupyter_deque.model.errors import Forbidden
from jupyter_deque.model.probe import Login
from jupyter_deque.node.accounts import FIRST_USER_UID, NOBODY_UID

GROUP = "deque-jobs"
"""Of all the accounts that were made here. sshd admits none of them."""
OWN_IDS = range(60_600, 61_100)
"""Neither useradd nor systemd gives these out, so no user has one on the controller."""
_ALIAS = "deque-"
_lock = threading.Lock()


def _run(program: str, *words: object) -> None:
    done = subprocess.run([f"/usr/sbin/{program}", *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise Forbidden(f"A new machine could not make the account: {done.stderr.strip()[-300:]}")


def account_name(user: str, taken: set[str]) -> str:
    """The user's own name, unless it is one of the image's, such as root or ubuntu, or no account can have it."""
    if re.fullmatch(r"[a-z_][a-z0-9_-]{0,31}", user) and user not in taken and not user.startswith(_ALIAS):
        return user
    return f"{_ALIAS}{re.sub('[^a-z0-9]', '', user.lower())[:12]}-{hashlib.sha256(user.encode()).hexdigest()[:12]}"


def _free_id() -> int:
    used = {entry.pw_uid for entry in pwd.getpwall()} | {entry.gr_gid for entry in grp.getgrall()}
    if not (free := set(OWN_IDS) - used):
        raise Forbidden(f"A cloud machine takes at most {len(OWN_IDS)} users.")
    return min(free)


def _claim_uid(uid: int, made: set[str]) -> int:
    """The image's own user makes way. With the same number, a job would have its right to sudo."""
    with suppress(KeyError):
        if (holder := pwd.getpwuid(uid).pw_name) in made:
            return _free_id()
        _run("usermod", "--uid", _free_id(), holder)
    return uid


def _claim_gid(gid: int, made: set[str]) -> int:
    """A group that the image has may give rights, as docker's does. Those of `users` and of one person give none."""
    try:
        name = grp.getgrgid(gid).gr_name
    except KeyError:
        return gid
    people = [one for one in pwd.getpwall() if one.pw_gid == gid and one.pw_uid >= FIRST_USER_UID]
    is_harmless = name == "users" or any(one.pw_name == name or one.pw_name in made for one in people)
    return gid if is_harmless else _free_id()


def made_here() -> set[str]:
    try:
        return set(grp.getgrnam(GROUP).gr_mem)
    except KeyError:
        return set()


def provide(user: str, login: Login | None) -> str:
    """The account's name. With `login`, it has the ids that the user's files have in the shared folder."""
    with _lock:
        if not (made := made_here()):
            _run("groupadd", "--force", "--system", GROUP)
        name = account_name(user, {entry.pw_name for entry in pwd.getpwall()} - made)
        if name in made:
            return name
        home = f"/home/{name}"
        if login and login.uid >= FIRST_USER_UID and login.uid != NOBODY_UID:
            uid, gid = _claim_uid(login.uid, made), _claim_gid(login.gid, made)
            home = login.home if login.home.startswith(f"{SHARED_FOLDER}/") else home
        else:
            uid = gid = _free_id()
        if gid not in (groups := {entry.gr_gid: entry.gr_name for entry in grp.getgrall()}):
            _run("groupadd", "--gid", gid, f"{_ALIAS}{gid}" if name in groups.values() else name)
        is_there = home.startswith(f"{SHARED_FOLDER}/") or os.path.exists(home)
        flags = ["--no-create-home" if is_there else "--create-home", "--home-dir", home, "--key", "HOME_MODE=0700"]
        _run("useradd", "--no-log-init", "--uid", uid, "--gid", gid, "--groups", GROUP, *flags, "-s", "/bin/bash", name)
        return name
