"""Which account is at the other end of a TCP connection from this host."""

import socket
from contextlib import suppress

from jupyter_deque.payload import tcp


def account_at(connection: socket.socket) -> int | None:
    """None for another host, for an end that has been closed, and where the system can't tell."""
    with suppress(OSError):
        theirs = tcp.connected(tcp.endpoint(*connection.getpeername()[:2]), tcp.endpoint(*connection.getsockname()[:2]))
        if theirs and theirs.inode:  # a closed one shows uid 0
            return theirs.uid
    return None


def is_from(connection: socket.socket, uids: set[int]) -> bool:
    """Only Linux can tell, so elsewhere it is true of every connection."""
    return not tcp.can_tell() or account_at(connection) in uids
