"""Jupyter's wire format. Both relays use this in place of jupyter_client, whose import would delay each kernel."""

from __future__ import annotations

import hmac
import json
import os
import time
from typing import Any

DELIMITER = b"<IDS|MSG>"
CHANNELS = ("shell", "control", "stdin", "iopub")
PROTOCOL_VERSION = "5.3"
Json = dict[str, Any]


class Frames:
    """A message as it travels. Its parts are parsed only on demand."""

    def __init__(self, parts: list[bytes]) -> None:
        self.parts, self._start = parts, parts.index(DELIMITER)
        self.header: Json = json.loads(parts[self._start + 2])
        self.kind: str = self.header["msg_type"]

    @classmethod
    def new(
        cls, kind: str, content: Json, session: str, parent: Frames | None = None, *, reply: bool = False
    ) -> Frames:
        now = time.time()
        date = f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(now))}.{int(now % 1 * 1e6):06}Z"
        header = {"msg_id": os.urandom(16).hex(), "msg_type": kind, "session": session, "date": date}
        header |= {"username": "", "version": PROTOCOL_VERSION}
        route = parent.parts[: parent._start] if parent and reply else []
        bodies: tuple[Json, ...] = (header, parent.header if parent else {}, {}, content)
        return cls([*route, DELIMITER, b"", *(json.dumps(body).encode() for body in bodies)])

    @property
    def parent(self) -> Json:
        return dict(json.loads(self.parts[self._start + 3]))

    @property
    def content(self) -> Json:
        return dict(json.loads(self.parts[self._start + 5]))

    def with_content(self, content: Json) -> Frames:
        place = self._start + 5
        return Frames([*self.parts[:place], json.dumps(content).encode(), *self.parts[place + 1 :]])

    def followed_by(self, kind: str, content: Json) -> Frames:
        """Another message, with this one's parent."""
        header = self.header | {"msg_type": kind, "msg_id": os.urandom(16).hex()}
        bodies: tuple[Json, ...] = (header, self.parent, {}, content)
        return Frames([*self.parts[: self._start + 2], *(json.dumps(body).encode() for body in bodies)])

    def _signature(self, key: bytes, digest: str) -> bytes:
        signed = b"".join(self.parts[self._start + 2 : self._start + 6])
        return hmac.new(key, signed, digest).hexdigest().encode() if key else b""

    def is_signed(self, key: bytes, digest: str = "sha256") -> bool:
        return not key or hmac.compare_digest(self.parts[self._start + 1], self._signature(key, digest))

    def signed(self, key: bytes, digest: str = "sha256") -> list[bytes]:
        return [*self.parts[: self._start + 1], self._signature(key, digest), *self.parts[self._start + 2 :]]
