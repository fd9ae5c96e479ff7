"""This host's TCP sockets, with their counters. The numbers are those of <linux/inet_diag.h> and <linux/tcp.h>."""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST, _DUMP_REQUEST, _INFO = 4, 20, 1, 0x301, 2
_ESTABLISHED, _LISTEN = 1, 10
_HEADER = struct.Struct("IHHII")
_SOCKET = struct.Struct("4x2s46x4xI4x4xI")  # its port, what is unread, and its inode
_OWNER = struct.Struct("xB62xII")  # its state, its uid and its inode
_ATTRIBUTE = struct.Struct("HH")
_BYTES_MOVED = struct.Struct("120xQQ")


class TcpSocket(NamedTuple):
    inode: int
    port: int
    unread: int
    """Bytes, or for a listener connections."""
    moved_bytes: int


def tcp_sockets() -> list[TcpSocket]:
    """Those that listen or are connected. None where the kernel won't say."""
    found: list[TcpSocket] = []
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError, AttributeError, struct.error):
            found += map(_parse, _dump(family))
    return found


def owner_of(local: tuple[str, int], remote: tuple[str, int]) -> tuple[int, int] | None:
    """The uid and the inode of one connected socket. It costs the same however many the host has."""
    family = socket.AF_INET6 if ":" in local[0] else socket.AF_INET
    with suppress(OSError, AttributeError, struct.error):
        addresses = (socket.inet_pton(family, end[0]) for end in (local, remote))
        request = struct.pack("BB6x", family, socket.IPPROTO_TCP)
        request += struct.pack("!HH16s16s4xq", local[1], remote[1], *addresses, -1)  # with any cookie
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _REQUEST, 1, 0) + request)
            data = kernel.recv(2**12)
        if _HEADER.unpack_from(data)[1] == _BY_FAMILY:
            state, uid, inode = _OWNER.unpack_from(data, _HEADER.size)
            if state != _LISTEN:  # which the kernel gives in want of a connected one
                return uid, inode
    return None


def _dump(family: int) -> Iterator[bytes]:
    request = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INFO - 1), 1 << _ESTABLISHED | 1 << _LISTEN)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST, 1, 0) + request)
        while True:
            data, offset = kernel.recv(2**16), 0
            while offset < len(data):
                size, kind, *_ = _HEADER.unpack_from(data, offset)
                if kind != _BY_FAMILY:  # the end, or an error
                    return
                yield data[offset + _HEADER.size : offset + size]
                offset += _aligned(size)


def _aligned(size: int) -> int:
    return (size + 3) // 4 * 4


def _parse(message: bytes) -> TcpSocket:
    port, unread, inode = _SOCKET.unpack_from(message)
    offset, moved_bytes = _SOCKET.size, 0
    while offset < len(message):
        size, kind = _ATTRIBUTE.unpack_from(message, offset)
        if kind == _INFO:
            moved_bytes = sum(_BYTES_MOVED.unpack_from(message, offset + _ATTRIBUTE.size))
        offset += _aligned(size)
    return TcpSocket(inode, int.from_bytes(port), unread, moved_bytes)
