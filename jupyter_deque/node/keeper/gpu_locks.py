"""A host-wide lock per detected GPU, so that two controllers on one host can't share one."""

import fcntl
import os

from jupyter_deque.node.keeper.folder import lock_soon, try_lock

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


class Locks:
    def __init__(self) -> None:
        self._held: dict[str, int] = {}

    def hold(self, paths: list[str]) -> bool:
        """These and no others. False, and none, if someone else has one of them."""
        for path in self._held.keys() - set(paths):
            os.close(self._held.pop(path))
        for path in paths:
            if path not in self._held:
                self._held[path] = open_lock(path)
                if not lock_soon(self._held[path]):
                    self.hold([])
                    return False
        return True


def is_locked(path: str) -> bool:
    try:
        descriptor = os.open(path, _FLAGS)
    except OSError:
        return False
    free = try_lock(descriptor, fcntl.LOCK_SH)
    os.close(descriptor)
    return not free
