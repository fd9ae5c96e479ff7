"""Each task's private folder for sockets. It is under /tmp, since a socket's path must be short."""

import os
import socket
import stat
import sys
import tempfile
from pathlib import Path

from jupyter_deque.node.accounts import Account


def runtime_folder() -> Path:
    """Not XDG_RUNTIME_DIR, which goes at logout, nor the home, which may be long or on NFS."""
    folder = Path(f"/tmp/deque-{os.geteuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o022:
        folder = Path(tempfile.mkdtemp(prefix="deque-", dir="/tmp"))  # someone else made ours first
    folder.chmod(0o711)  # each thing in it has its own permissions
    return folder


def connect_to_job(account: Account, folder: str, target: str) -> socket.socket:
    """To a port on loopback, or to a socket in the job's folder."""
    connection = socket.socket(socket.AF_INET if target.isdigit() else socket.AF_UNIX)
    try:
        connection.settimeout(5)
        if target.isdigit():
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.connect(("127.0.0.1", int(target)))
        elif sys.platform == "linux":
            # A link to another's socket would let the user speak there with our credentials.
            file = os.open(f"{folder}/{target}", os.O_PATH | os.O_NOFOLLOW)
            try:
                status = os.fstat(file)
                if not stat.S_ISSOCK(status.st_mode) or status.st_uid != account.uid:
                    raise PermissionError
                connection.connect(f"/proc/self/fd/{file}")
            finally:
                os.close(file)
        else:
            connection.connect(f"{folder}/{target}")
    except BaseException:
        connection.close()
        raise
    connection.settimeout(None)
    return connection
