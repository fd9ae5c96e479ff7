"""Proof that two processes see one folder. The same path is none, since everyone has /home/jovyan."""

from __future__ import annotations

import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jupyter_deque.model.base import Json

NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse.sshfs", "fuse.gluster")


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def _export(device: int) -> str | None:
    if os.major(device):  # a disk of this host's
        return None
    for line in _read("/proc/self/mountinfo").splitlines():
        mount, _, about = line.partition(" - ")
        if mount.split()[2] == f"0:{os.minor(device)}" and about.startswith(NETWORK_FILE_SYSTEMS):
            return about.split()[1]
    return None


def folder_id_of(folder: str) -> Json | None:
    """A `model.probe.FolderId`, or None where there is no such folder."""
    try:
        status = os.stat(folder)
    except (OSError, ValueError):
        return None
    if not stat.S_ISDIR(status.st_mode):
        return None
    boot = _read("/proc/sys/kernel/random/boot_id").strip() or os.uname().nodename
    device, export = status.st_dev, _export(status.st_dev)
    return {"boot": boot, "device": device, "inode": status.st_ino, "changed_ns": status.st_ctime_ns, "export": export}


def is_same(one: Json, other: Json) -> bool:
    if one["inode"] != other["inode"]:
        return False
    if (one["boot"], one["device"]) == (other["boot"], other["device"]):
        return True
    if one["export"] and one["export"] == other["export"]:
        return True
    # A file server and its client share the time of the last change. So do clones of one disk, hence the export.
    return bool(one["export"] or other["export"]) and one["changed_ns"] == other["changed_ns"]
