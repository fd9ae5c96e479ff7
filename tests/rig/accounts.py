"""Throw-away Unix accounts."""

import contextlib
import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from tests.support import alive, need, wait_for


def as_user(name):
    """The `subprocess` settings that run a command as this account; with None, as the caller."""
    return {"user": name, "group": pwd.getpwnam(name).pw_gid, "extra_groups": []} if name else {}


def _end_processes(name):
    """Those of the account, and those under its subordinate ids, which its containers use."""
    uids = {pwd.getpwnam(name).pw_uid}
    for owner, first, count in (line.split(":") for line in Path("/etc/subuid").read_text().split()):
        if owner == name:
            uids.update(range(int(first), int(first) + int(count)))

    def all_gone():
        left = [p for p in psutil.process_iter(["uids"]) if p.info["uids"].real in uids and alive(p.pid)]
        for process in left:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return not left

    wait_for(all_gone, f"the processes of {name} to end")


def _edit_accounts(*command):
    """The account files take one writer at a time, and another test may be at them."""
    results = []

    def done():
        results.append(subprocess.run(command, capture_output=True, text=True))
        return results[-1].returncode == 0

    wait_for(done, lambda: results[-1], timeout=30)


@contextlib.contextmanager
def account():
    """Yields the `pwd` entry of a new account with a home. Its processes and its home go with it."""
    if os.geteuid() != 0:
        pytest.skip("needs root")
    useradd, userdel = need("/usr/sbin/useradd"), need("/usr/sbin/userdel")
    name = f"deque-{uuid.uuid4().hex[:8]}"
    # Far above real accounts, and random, so that no process or file of an earlier owner of the id is met.
    uid = 40000 + uuid.uuid4().int % 20000
    taken = {entry.pw_uid for entry in pwd.getpwall()} | {p.info["uids"].real for p in psutil.process_iter(["uids"])}
    while uid in taken:
        uid += 1
    with contextlib.ExitStack() as stack:
        home = tempfile.mkdtemp(prefix="deque-home-", dir="/tmp")
        stack.callback(shutil.rmtree, home)
        _edit_accounts(useradd, "-M", "-U", "-l", "-u", str(uid), "-d", home, "-s", "/bin/bash", name)
        stack.callback(_edit_accounts, userdel, name)
        stack.callback(_end_processes, name)
        entry = pwd.getpwnam(name)
        os.chown(home, entry.pw_uid, entry.pw_gid)
        yield entry
