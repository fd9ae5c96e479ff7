"""Forks a keeper for each task folder named on stdin. A fork takes a twentieth of the time of a new Python.

Even so, forking a keeper and its child is half of a task's start. So when a task ends, they are forked for the next
one while the controller still decides which that is.
"""

import os
import resource
import select
import signal
import sys
import time

from jupyter_deque.node.keeper import processes
from jupyter_deque.node.keeper.cgroups import Cgroup, enter_scope
from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.node.keeper.handle import Handle
from jupyter_deque.node.keeper.keeper import SHUTDOWN_SIGNAL, keep
from jupyter_deque.node.keeper.spawn import Spawner

OPEN_FILES = "DEQUE_OPEN_FILES"
"""The limit on open files before the controller raised its own. Programs that use `select` fail with more."""
IN_SCOPE = "in-scope"
"""The argument that says that systemd has delegated our cgroup to us."""
GET_READY = b"\n"
"""In place of a folder's line: one may be about to come."""
READY_FOR_S = 0.5  # a job's process seems older than it is by up to this


def serve() -> None:
    """Ends with the controller, which holds the other end of stdin. The keepers go on."""
    if limit := os.environ.get(OPEN_FILES):
        resource.setrlimit(resource.RLIMIT_NOFILE, (int(limit), resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    _allow_locked_memory()
    processes.set_oom_score(os.getpid(), processes.OOM_DEQUE)
    scope = enter_scope() if IN_SCOPE in sys.argv else None
    signal.signal(SHUTDOWN_SIGNAL, lambda *_: os._exit(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # nobody waits for them
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    requests = _Requests()
    while line := requests.next():
        told, tell = os.pipe()
        if os.fork() == 0:
            os.close(tell)
            _become_keeper(told, scope)
        # The reading end stays open meanwhile, so this can't fail. If the keeper has died, the controller asks again.
        os.write(tell, requests.next_folder() if line == GET_READY else line)
        os.close(tell)
        os.close(told)


def _allow_locked_memory() -> None:
    """InfiniBand pins memory, and jobs pass through no PAM that would allow it. This needs root."""
    try:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    except ValueError:
        return


class _Requests:
    """The lines of stdin. A file's own buffer would hide them from `select`."""

    def __init__(self) -> None:
        self._unread = b""

    def next(self) -> bytes:
        while b"\n" not in self._unread and (data := os.read(0, 65536)):
            self._unread += data
        line, end, self._unread = self._unread.partition(b"\n")
        return line + end if end else b""

    def next_folder(self) -> bytes:
        """Empty if none comes in time."""
        give_up_at = time.monotonic() + READY_FOR_S
        while self._unread or select.select([0], [], [], max(give_up_at - time.monotonic(), 0))[0]:
            if (line := self.next()) != GET_READY:
                return line
        return b""


def _become_keeper(told: int, scope: Cgroup | None) -> None:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        processes.become_keeper(adopt_orphans=True)  # before Linux 4.11, this holds only for later children
        spawner = Spawner(Handle(scope))
        spawner.fork_ahead()
        if line := os.read(told, 65536):
            keep(TaskFolder(os.fsdecode(line.removesuffix(b"\n"))), spawner)
        spawner.handle.close()
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(0)
