"""The connections that the gateway has open to an app, as its host sees them pass."""

from __future__ import annotations

import socket
from typing import Any


class Connections:
    def __init__(self) -> None:
        self.open: set[socket.socket] = set()
        """Those whose client is still there."""
        self.writes = self.answers = 0
        """How often something has gone to the app, and come from it."""

    def new(self, family: int) -> socket.socket:
        self.open.add(connection := _Counted(family))
        connection.counts = self
        return connection


class _Counted(socket.socket):
    counts: Connections

    def send(self, *args: Any) -> int:
        self.counts.writes += 1
        return super().send(*args)

    def recv(self, *args: Any) -> bytes:
        data = super().recv(*args)
        self.counts.answers += bool(data)
        return data

    def shutdown(self, how: int) -> None:
        self.counts.open.discard(self)
        super().shutdown(how)

    def close(self) -> None:
        self.counts.open.discard(self)
        super().close()
