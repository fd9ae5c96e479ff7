"""A mount that never answers, as a network file system's does when its server is gone."""

import contextlib
import os
import subprocess

import pytest

from tests.support import need


def with_own_mounts(deque):
    """Starts its controller in a mount namespace of its own, so that a hung mount holds up nothing else."""
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        pytest.skip("needs root and /dev/fuse")
    command, deque.command = deque.command, [need("unshare"), "--mount", "--propagation=private", *deque.command]
    try:
        return deque.serve("--gpu-ids", "0,1", "--cpus", "8")
    finally:
        deque.command = command


@contextlib.contextmanager
def hung(folder, pid):
    """Within this, whoever shares that process's mounts waits on the folder: FUSE, with nobody to answer."""
    enter = [need("nsenter"), f"--target={pid}", "--mount"]
    assert os.readlink(f"/proc/{pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt")
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0,allow_other"
        mount = ["mount", "--internal-only", "--no-canonicalize", "-t", "fuse", "-o", options, "hung", folder]
        subprocess.run([*enter, *mount], pass_fds=[device.fileno()], check=True)
        try:
            yield
        finally:
            subprocess.run([*enter, "umount", "--internal-only", "--no-canonicalize", "--lazy", folder], check=True)
