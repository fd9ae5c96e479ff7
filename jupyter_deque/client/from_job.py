"""The controller, as a job with a token of its own reaches it. Its node may have no route there, so it is called."""

from __future__ import annotations

import atexit
import os
import select
import socket
import time
from contextlib import suppress

from jupyter_deque.client.connection import Connection
from jupyter_deque.formats.files import read_text
from jupyter_deque.model.credentials import JOB_TOKEN_FILE
from jupyter_deque.model.errors import Unreachable
from jupyter_deque.payload.reporting import tell_deque
from jupyter_deque.transport.home import API_PREFIX

ASK_AGAIN_AFTER_S = 3.0
PATIENCE_S = 120.0


class JobConnection(Connection):
    def __init__(self, patience_s: float = PATIENCE_S) -> None:
        self._patience_s = patience_s
        self._folder = os.environ["DEQUE_SOCKETS"]
        self.home, self.url = self._folder, None  # caches go with the task
        self._host, self._prefix = "deque", API_PREFIX
        self._token = read_text(os.environ[JOB_TOKEN_FILE])
        self._listener: socket.socket | None = None
        atexit.register(self.close)

    def close(self) -> None:
        if listener := self._listener:
            with listener, suppress(OSError):
                os.unlink(listener.getsockname())
        self._listener = None

    def _ask(self) -> socket.socket:
        name = f"call-{os.urandom(6).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"{self._folder}/{name}")
        self._listener.listen()
        tell_deque(call=name)
        return self._listener

    def _dial(self, start: bool, *, two_way: bool = False) -> socket.socket:
        give_up_at = time.monotonic() + self._patience_s
        while time.monotonic() < give_up_at:
            try:
                listener = self._listener or self._ask()
            except OSError as error:
                raise Unreachable(f"This job cannot make a socket in {self._folder}: {error}.") from None
            listener.settimeout(ASK_AGAIN_AFTER_S)
            with suppress(TimeoutError):
                connection = listener.accept()[0]
                if not _has_ended(connection):
                    return connection
                connection.close()  # the controller has restarted since it called
            self.close()
        raise Unreachable(f"The controller did not call this job back in {self._patience_s:g} s. Check that it runs.")


def _has_ended(connection: socket.socket) -> bool:
    watch = select.poll()
    watch.register(connection, select.POLLIN)
    return bool(watch.poll(0))


def connect() -> Connection:
    """As the job that this runs in, if that has a token, and otherwise as the user."""
    return JobConnection() if JOB_TOKEN_FILE in os.environ else Connection()
