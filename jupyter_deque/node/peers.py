"""Which account is at the other end of a TCP connection from this host."""

import ipaddress
import socket
from contextlib import suppress

from jupyter_deque.node.tcp import owner_of
from jupyter_deque.payload import tcp


def _endpoint(address: tuple[str, int]) -> tuple[str, int]:
    ip = ipaddress.ip_address(address[0].partition("%")[0])
    return str(getattr(ip, "ipv4_mapped", None) or ip), address[1]


def account_at(connection: socket.socket) -> int | None:
    """None for another host, for an end that has been closed, and where the system can't tell."""
    with suppress(OSError):
        theirs, ours = _endpoint(connection.getpeername()), _endpoint(connection.getsockname())
        owner = owner_of(theirs, ours)
        if not owner and (theirs[0] == ours[0] or ipaddress.ip_address(theirs[0]).is_loopback):
            # Not every kernel can be asked for one socket.
            found = (one for one in tcp.sockets() if tcp.endpoint(one.local) == theirs)
            owner = next(((one.uid, int(one.inode)) for one in found if tcp.endpoint(one.remote) == ours), None)
        if owner and owner[1]:  # a closed one has no inode, and shows uid 0
            return owner[0]
    return None


def is_from(connection: socket.socket, uids: set[int]) -> bool:
    """Only Linux can tell, so elsewhere it is true of every connection."""
    return not tcp.can_tell() or account_at(connection) in uids
