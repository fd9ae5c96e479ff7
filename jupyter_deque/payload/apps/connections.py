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
        self.dropped = 0
        """How many of them it has ended while its answer was due."""

    def new(self, family: int) -> socket.socket:
        self.open.add(connection := _Counted(family))
        connection.counts = self
        return connection


class _Counted(socket.socket):
    counts: Connections
    _is_answer_due = False

    def send(self, *args: Any) -> int:
        self.counts.writes += 1
        self._is_answer_due = True
        return super().send(*args)

    def recv(self, *args: Any) -> bytes:
        try:
            data = super().recv(*args)
        except ConnectionError:
            data = b""
        self.counts.answers += bool(data)
        self.counts.dropped += not data and self._is_answer_due and self in self.counts.open
        self._is_answer_due = False
        return data

    def shutdown(self, how: int) -> None:
        self.counts.open.discard(self)
        super().shutdown(how)

    def close(self) -> None:
        self.counts.open.discard(self)
        super().close()
