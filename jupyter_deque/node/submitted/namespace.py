"""Mounts that only this process and its descendants see. They need no privileges, where the host allows them."""

import os
import re
import sys
from collections.abc import Callable

from jupyter_deque.node import libc

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE, _SHARED = 1, 32, 4096, 16384, 1 << 19, 1 << 20
_LOCKED = os.ST_NOSUID | 4 | 8
"""With nodev and noexec. A user can't take these from a mount, so a remount must repeat them."""


def try_mounts(mount_all: Callable[[], None]) -> bool:
    """Whether they are made. A child tries first, since there is no way back from a half-made namespace."""
    if sys.platform != "linux":
        return False
    if not (child := os.fork()):
        try:
            _enter()
            mount_all()
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        return False
    _enter()
    mount_all()
    return True


def _enter() -> None:
    uid, gid = os.geteuid(), os.getegid()
    libc.call("unshare", _NEW_MOUNTS | (_NEW_USERS if uid else 0))
    if uid:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    libc.mount("none", "/", _RECURSIVE | _SLAVE)  # the host's later mounts still come in, as an automounter's do


def share_later_mounts() -> None:
    """With the namespaces that descendants make of this one. The host still gets none."""
    libc.mount("none", "/", _RECURSIVE | _SHARED)


def bind(source: str, target: str, *, read_only: bool = False) -> None:
    libc.mount(source, target, _BIND | _RECURSIVE)
    if read_only:
        libc.mount("none", target, _REMOUNT | _BIND | _READ_ONLY | (os.statvfs(target).f_flag & _LOCKED))


def cover(folder: str) -> None:
    """With an empty one."""
    libc.mount("tmpfs", folder, 0, b"tmpfs")


def has_mounts_within(folder: str) -> bool:
    """An overlay would hide them."""
    with open("/proc/self/mountinfo", "rb") as mounts:
        points = [line.split()[4].replace(b"\\040", b" ") for line in mounts]
    return any(point.startswith(os.fsencode(os.path.join(os.path.realpath(folder), ""))) for point in points)


def try_overlay(layers: dict[str, str], target: str) -> bool:
    """Not every kernel or disk has them for users."""
    options = [f"{name}=" + re.sub(r"[,:\\]", r"\\\g<0>", path) for name, path in layers.items()]
    try:
        libc.mount("overlay", target, 0, b"overlay", os.fsencode(",".join([*options, "userxattr"])))
    except OSError:
        return False
    return True
