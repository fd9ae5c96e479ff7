"""The TCP sockets of our network. The numbers are those of <linux/inet_diag.h> and <linux/tcp.h>."""

from __future__ import annotations

import fcntl
import functools
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

ESTABLISHED, CONNECTING, LISTENING = 1 << 1, 1 << 2, 1 << 10
CONNECTED = ESTABLISHED | 1 << 4 | 1 << 5 | 1 << 8
"""Also those of which one side has finished sending."""

_NETLINK_SOCK_DIAG, _BY_FAMILY, _ONE, _ALL, _INFO = 4, 20, 1, 0x301, 2
_SIOCGIFADDR = 0x8915
_HEADER = struct.Struct("IHHII")
_REQUEST = struct.Struct("=BBBxI2s2s16s16s4xq")
_SOCKET = struct.Struct("B3x2s2s16s16s12x4xI4xII")
_ATTRIBUTE = struct.Struct("HH")
_BYTES_MOVED = struct.Struct("120xQQ")


class Endpoint(NamedTuple):
    address: str
    port: int


class Socket(NamedTuple):
    local: Endpoint
    remote: Endpoint
    uid: int
    inode: int
    """0 if no process has it: it is closed, or not accepted yet."""
    unread: int
    """Bytes, or for a listener connections."""
    moved_bytes: int


def interfaces() -> dict[str, str]:
    """Their names, by their first IPv4 addresses."""
    found = {}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in reversed(socket.if_nameindex()):
            with suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                found[socket.inet_ntoa(answer[20:24])] = name
    return found


@functools.lru_cache
def can_tell() -> bool:
    with suppress(OSError, AttributeError):
        return list(_ask(_ALL, socket.AF_INET, 0, Endpoint("", 0), Endpoint("", 0))) == []
    return False


def sockets(states: int, *, local_port: int = 0, remote_port: int = 0) -> list[Socket]:
    """None where the kernel won't say. Listeners are quick to list, and the rest take milliseconds."""
    found: list[Socket] = []
    for family in (socket.AF_INET, socket.AF_INET6) if can_tell() else ():
        found += map(_parse, _ask(_ALL, family, states, Endpoint("", local_port), Endpoint("", remote_port)))
    return found


def connected(local: Endpoint, remote: Endpoint) -> Socket | None:
    """It costs the same however many the host has."""
    family = socket.AF_INET6 if ":" in local.address else socket.AF_INET
    with suppress(FileNotFoundError):
        found = _parse(next(_ask(_ONE, family, 0, local, remote))) if can_tell() else None
        if found and found.remote == remote:  # the kernel gives a listener in want of it
            return found
    return None


def _ask(flags: int, family: int, states: int, *ends: Endpoint) -> Iterator[bytes]:
    ports = [end.port.to_bytes(2, "big") for end in ends]
    addresses = [socket.inet_pton(family, end.address) if end.address else b"" for end in ends]
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << (_INFO - 1), states, *ports, *addresses, -1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, flags, 1, 0) + request)
        while True:
            data, offset = kernel.recv(2**16), 0
            while offset < len(data):
                size, kind, *_ = _HEADER.unpack_from(data, offset)
                if kind != _BY_FAMILY:  # the end, or an error
                    if code := -struct.unpack_from("i", data, offset + _HEADER.size)[0]:
                        raise OSError(code, os.strerror(code))
                    return
                yield data[offset + _HEADER.size : offset + size]
                offset += _aligned(size)


def _aligned(size: int) -> int:
    return (size + 3) // 4 * 4


def endpoint(address: str, port: int) -> Endpoint:
    """An IPv6 socket's IPv4 address is given as that."""
    address = address.partition("%")[0]
    return Endpoint(address.removeprefix("::ffff:") if "." in address else address, port)


def _parse(message: bytes) -> Socket:
    family, local_port, remote_port, local, remote, unread, uid, inode = _SOCKET.unpack_from(message)
    offset, moved_bytes = _SOCKET.size, 0
    while offset < len(message):
        size, kind = _ATTRIBUTE.unpack_from(message, offset)
        if kind == _INFO and size >= _ATTRIBUTE.size + _BYTES_MOVED.size:
            moved_bytes = sum(_BYTES_MOVED.unpack_from(message, offset + _ATTRIBUTE.size))
        offset += _aligned(size)
    ours, theirs = (
        endpoint(socket.inet_ntop(family, packed[: 4 if family == socket.AF_INET else 16]), int.from_bytes(port, "big"))
        for packed, port in ((local, local_port), (remote, remote_port))
    )
    return Socket(ours, theirs, uid, inode, unread, moved_bytes)
