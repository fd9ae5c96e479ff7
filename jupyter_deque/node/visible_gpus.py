"""Whether a frozen task could go on with other GPUs, and telling it which."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress

from jupyter_deque.node.keeper import processes
from jupyter_deque.payload.own_gpus import FILE, entry_for


def has_touched_the_driver(pid: int) -> bool:
    """CUDA fixes a process's devices when it starts, and keeps their files open from then on."""
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except FileNotFoundError:
        return False
    except OSError:
        return True  # there is no telling
    for name in names:
        with suppress(OSError):
            if any(device in os.readlink(f"/proc/{pid}/fd/{name}") for device in ("/dev/nvidia", "/dev/dxg")):
                return True
    return False


def all_follow_the_file(pids: Collection[int], sockets: str) -> bool:
    """A kernel and its forks do, and what started the kernel doesn't matter. Others have a copy of the variable."""
    path = f"{sockets}/{FILE}".encode()
    unconcerned = set()
    for pid in pids:
        ancestor = pid if path in processes.read_file(f"/proc/{pid}/maps") else 0
        while ancestor in pids:
            unconcerned.add(ancestor)
            ancestor = processes.parent_of(ancestor)
    return bool(unconcerned) and all(pid in unconcerned or processes.state_of(pid) in (b"Z", b"") for pid in pids)


def tell(sockets: str, uid: int, visible: str) -> None:
    """The folder is its user's, so only their own plain file is written."""
    with suppress(OSError), open(os.open(f"{sockets}/{FILE}", os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK), "wb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode) and status.st_uid == uid and status.st_nlink == 1:
            file.write(entry_for(visible))
