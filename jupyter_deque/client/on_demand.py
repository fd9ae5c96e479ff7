"""Starts the personal controller. Any number of clients may try at once."""

import _socket
import fcntl
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from jupyter_deque.model.credentials import without_credentials
from jupyter_deque.model.errors import Unreachable
from jupyter_deque.transport.home import EXIT_HOME_TAKEN

START_TIMEOUT_S = 60
MAX_LOG_BYTES = 2**20


def start_controller(home: str, dial: Callable[[], _socket.socket | None]) -> _socket.socket:
    """The home's own lock is what makes a race safe. This one only spares the losers a Python each."""
    try:
        os.makedirs(home, 0o700, exist_ok=True)
        if os.stat(home).st_uid != os.geteuid():
            raise Unreachable(f"{home} is another user's, and no controller answers there. Unset DEQUE_HOME.")
        with open(os.path.join(home, "start.lock"), "a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            return dial() or _start(Path(home), dial)
    except OSError as error:
        raise Unreachable(f"Cannot start a controller in {home}: {error.strerror}. Set DEQUE_HOME elsewhere.") from None


def _start(home: Path, dial: Callable[[], _socket.socket | None]) -> _socket.socket:
    log = home / "controller.log"
    if log.exists() and log.stat().st_size > MAX_LOG_BYTES:
        log.replace(home / "controller.log.old")
    give_up_at = time.monotonic() + START_TIMEOUT_S
    while time.monotonic() < give_up_at:
        with log.open("ab") as output:
            log_start = output.tell()
            process = subprocess.Popen(
                [sys.executable, "-X", "utf8", "-P", "-m", "jupyter_deque.cli.controller"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
                env=without_credentials(os.environ) | {"DEQUE_HOME": str(home)},
                start_new_session=True,
            )
        threading.Thread(target=process.wait, daemon=True).start()  # a long-lived client leaves no zombie
        while process.returncode is None and time.monotonic() < give_up_at:
            if connection := dial():
                return connection
            time.sleep(0.01)
        if process.returncode not in (None, EXIT_HOME_TAKEN):  # one that has the home is starting or stopping
            said = log.read_bytes()[log_start:].decode(errors="replace").strip().rpartition("\n")[2]
            raise Unreachable(f"The controller did not start. {said.removeprefix('error: ')} (Its log is {log}.)")
    raise Unreachable(f"No controller answered in {home} within {START_TIMEOUT_S} s. See {log}.")
