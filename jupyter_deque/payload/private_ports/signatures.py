"""TCP's own signatures (RFC 2385). A socket with a key drops every packet that its peer has not signed with it.

Packet filters would do too, but Linux now keeps those on TCP sockets to administrators.
"""

from __future__ import annotations

import socket
import struct

_TCP_MD5SIG_EXT, _HAS_PREFIX = 32, 1
_KEY = struct.Struct("H6x16s104xBBH4x80s")
"""<linux/tcp.h>'s tcp_md5sig, for all peers: a family, an IPv6 address or zeros, and a prefix of no bits."""
_ANY_PEER = {socket.AF_INET: [b""], socket.AF_INET6: [b"", bytes(10) + b"\xff\xff"]}


def sign(connection: socket.socket, key: bytes) -> None:
    for address in _ANY_PEER[connection.family]:
        setting = _KEY.pack(connection.family, address, _HAS_PREFIX, 0, len(key), key)
        connection.setsockopt(socket.IPPROTO_TCP, _TCP_MD5SIG_EXT, setting)
