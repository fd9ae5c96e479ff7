"""Taking a home: its lock first, then its socket."""

import fcntl
import hashlib
import json
import os
import socket
import time
from pathlib import Path

from jupyter_deque.model.errors import Conflict, Invalid
from jupyter_deque.node.folders import make_passable, rewrite
from jupyter_deque.node.sockets import runtime_folder
from jupyter_deque.transport.home import NOTE, read_note

MAX_SOCKET_PATH_BYTES = 103  # macOS has the shortest limit
LOCK_PATIENCE_S = 0.5  # a controller that was just killed may hold the lock a moment longer


class HomeTaken(Conflict):
    pass


class Home:
    """Holds the lock for as long as this process lives."""

    def __init__(self, path: Path, *, shared: bool, runs_others: bool = False, is_agent: bool = False) -> None:
        self.path = path
        self._shared = shared
        self._is_agent = is_agent
        self.socket_path = Path()
        try:
            path.mkdir(0o700, parents=True, exist_ok=True)
            if shared or runs_others:  # jobs reach their own folders through it
                path.chmod(path.stat().st_mode | 0o011)
            self._lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise Invalid(f"Cannot use {path} as Deque's home: {error.strerror}. Set DEQUE_HOME elsewhere.") from None
        give_up_at = time.monotonic() + LOCK_PATIENCE_S
        while True:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                if time.monotonic() > give_up_at:
                    raise self._taken() from None
                time.sleep(0.02)

    def _taken(self) -> Conflict:
        note = read_note(str(self.path))
        if note.get("host", socket.gethostname()) != socket.gethostname():
            return Conflict(
                f"The controller of {self.path} runs on {note['host']}. Use Deque on that host, "
                "or set DEQUE_HOME to a folder on this host's own disk."
            )
        pid = f" (pid {note['pid']})" if note else ""
        if self._is_agent:
            return HomeTaken(f"Deque already runs in {self.path}{pid}. Give each agent a DEQUE_HOME of its own.")
        return HomeTaken(f"A controller already runs in {self.path}{pid}. Use it, or end it with: deque stop")

    def listen(self, path: str) -> socket.socket:
        """Bind the socket, and leave the note that sends clients to it."""
        self.socket_path = Path(path).absolute() if path else self._default_socket()
        if len(os.fsencode(self.socket_path)) > MAX_SOCKET_PATH_BYTES:
            raise Invalid(f"{self.socket_path} is too long for a socket. Use at most {MAX_SOCKET_PATH_BYTES} bytes.")
        listener = socket.socket(socket.AF_UNIX)
        try:
            if not self.socket_path.parent.exists():  # as under /run, after a boot
                make_passable(self.socket_path.parent)
            self._clear_socket_path()
            listener.bind(str(self.socket_path))
            self.socket_path.chmod(0o666 if self._shared else 0o600)
        except OSError as error:
            raise Invalid(f"Cannot listen on {self.socket_path}: {error.strerror}. Choose another path.") from None
        listener.listen(socket.SOMAXCONN)
        listener.setblocking(False)
        note = {"host": socket.gethostname(), "pid": str(os.getpid()), "socket": str(self.socket_path)}
        rewrite(self.path / NOTE, json.dumps(note))
        return listener

    def leave(self) -> None:
        (self.path / NOTE).unlink(missing_ok=True)
        self.socket_path.unlink(missing_ok=True)

    def _default_socket(self) -> Path:
        return runtime_folder() / f"{hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]}.sock"

    def _clear_socket_path(self) -> None:
        if not self.socket_path.is_socket():
            return
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(self.socket_path)) == 0:
                raise Conflict(f"Another program listens on {self.socket_path}. Choose another --socket.")
        self.socket_path.unlink()
