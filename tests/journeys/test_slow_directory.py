"""A directory service that hangs, as SSSD does on a cold cache, under a real controller."""

import fcntl
import subprocess
from contextlib import ExitStack

import pytest

from tests.support import need, wait_for
from tests.support.lab import member, public_deque

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("shared")]

# In libc's place, so that a call that holds the GIL would stop the whole controller here too.
LIBRARY = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* If the test has made a file for this call and group, leave a byte in it and wait for its lock. */
static void hang(const char *call, gid_t gid) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s-%u", getenv("HANG_FOLDER"), call, gid);
    int file = open(path, O_WRONLY | O_CLOEXEC);
    if (file < 0) return;
    if (write(file, "!", 1) == 1) flock(file, LOCK_SH);
    close(file);
}

int getgrouplist(const char *user, gid_t gid, gid_t *groups, int *count) {
    hang("getgrouplist", gid);
    return ((__typeof__(&getgrouplist))dlsym(RTLD_NEXT, "getgrouplist"))(user, gid, groups, count);
}

int getgrgid_r(gid_t gid, struct group *group, char *buffer, size_t size, struct group **found) {
    hang("getgrgid_r", gid);
    return ((__typeof__(&getgrgid_r))dlsym(RTLD_NEXT, "getgrgid_r"))(gid, group, buffer, size, found);
}
"""


@pytest.fixture(scope="module")
def people():
    with public_deque() as admin, ExitStack() as stack:
        library = admin.work / "hang.so"
        source = admin.write("hang.c", LIBRARY)
        subprocess.run([need("gcc"), "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        plain = admin.env
        admin.env = plain | {"LD_PRELOAD": str(library), "HANG_FOLDER": str(admin.work)}
        admin.serve("--shared", "--gpu-ids", "none")
        admin.env = plain
        yield admin, stack.enter_context(member(admin)), stack.enter_context(member(admin))


@pytest.mark.parametrize(("call", "by_token"), [("getgrouplist", False), ("getgrgid_r", False), ("getgrgid_r", True)])
def test_while_one_users_groups_are_looked_up_another_is_answered(people, call, by_token):
    admin, slow, other = people
    variables = {"DEQUE_TOKEN": admin("token", "create", "--user", slow.name).strip()} if by_token else {}
    gate = admin.work / f"{call}-{slow.gid}"
    with gate.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiting = slow.start("list", "--json", env=variables)
        wait_for(lambda: gate.stat().st_size, "the look-up to begin")
        assert other.json("list") == []
        assert waiting.poll() is None
    gate.unlink()
    assert waiting.communicate(timeout=60) == ("[]\n", "")
