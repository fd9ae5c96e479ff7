"""A host-wide lock per detected GPU, so that two controllers on one host can't share one."""

import fcntl
import os

from jupyter_deque.node.keeper.folder import try_lock

_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def lock_path(folder: str, gpu_id: str) -> str:
    return os.path.join(folder, f"deque-{gpu_id.replace('/', '-')}.lock")


def open_lock(path: str) -> int:
    umask = os.umask(0)  # not a later chmod, since a kill before that would shut other users out of the GPU
    try:
        return os.open(path, _FLAGS | os.O_CREAT | os.O_EXCL, 0o444)
    except FileExistsError:  # perhaps another user's, which Linux won't open with O_CREAT in /tmp
        return os.open(path, _FLAGS)
    finally:
        os.umask(umask)


def is_locked(path: str) -> bool:
    try:
        descriptor = os.open(path, _FLAGS)
    except OSError:
        return False
    free = try_lock(descriptor, fcntl.LOCK_SH)
    os.close(descriptor)
    return not free
