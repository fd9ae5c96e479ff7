"""Borrows the sockets of a process's family. None is kept, or it would stay open after its process has closed it."""

from __future__ import annotations

import ctypes
import errno
import os
import socket

from ..processes import descriptors_of

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438  # on all architectures but Alpha and MIPS
_libc = ctypes.CDLL(None, use_errno=True)


class Gone(Exception):
    """No process of the family has that socket any more."""


class Copies:
    def __init__(self, leader: int) -> None:
        self._leader = leader
        self._holders: dict[int, tuple[int, int]] = {}

    def find(self, inodes: set[int]) -> set[int]:
        """Those that the family holds."""
        if inodes:
            self._holders = {}
            try:
                for pid, number, inode in descriptors_of(self._leader):
                    self._holders[inode] = pid, number
            except PermissionError:
                if inodes - self._holders.keys():
                    raise
        return inodes & self._holders.keys()

    def of(self, inode: int) -> socket.socket:
        try:
            return self._copy(inode)
        except Gone:  # a server's other workers may still have it
            self.find({inode})
            return self._copy(inode)

    def _copy(self, inode: int) -> socket.socket:
        if inode not in self._holders:
            raise Gone
        pid, number = self._holders[inode]
        process = _call(_PIDFD_OPEN, pid, 0)
        try:
            copy = _call(_PIDFD_GETFD, process, number, 0)
        finally:
            os.close(process)
        if os.fstat(copy).st_ino != inode:
            os.close(copy)
            raise Gone
        return socket.socket(fileno=copy)


def _call(*arguments: int) -> int:
    if (answer := int(_libc.syscall(*arguments))) >= 0:
        return answer
    if (code := ctypes.get_errno()) in (errno.EBADF, errno.ESRCH):
        raise Gone
    raise OSError(code, os.strerror(code))
