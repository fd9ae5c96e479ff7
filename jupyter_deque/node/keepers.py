"""The controller's end of the process that forks keepers."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.node.keeper.forker import GET_READY, IN_SCOPE

_PACKAGE_PARENT = str(Path(__file__).resolve().parents[2])


def small_python(module: str, function: str) -> list[str]:
    """A command that calls one of our functions that needs only the standard library."""
    code = f"import sys; sys.path.append(sys.argv.pop(1)); from {module} import {function}; {function}()"
    return [sys.executable, "-X", "utf8", "-I", "-S", "-c", code, _PACKAGE_PARENT]


class Keepers:
    def __init__(self, log: Path) -> None:
        self._log = log
        self._forker: subprocess.Popen[bytes] | None = None

    def open(self, scope_command: Callable[[], list[str]] = list) -> None:
        self._scope_command = scope_command
        self._forker = self._start_forker()

    def _start_forker(self) -> subprocess.Popen[bytes]:
        scope, forker = self._scope_command(), small_python("jupyter_deque.node.keeper.forker", "serve")
        detached: dict[str, Any] = {"bufsize": 0, "cwd": "/", "start_new_session": True, "stdin": subprocess.PIPE}
        # Keepers outlive us, so they must not hold our output open: whoever reads it would wait for them.
        with ExitStack() as opened:
            log: IO[bytes] | None = opened.enter_context(self._log.open("ab"))
            if scope and os.geteuid():
                # A user's systemd stops, with its scopes, once their last session is empty. This stays in ours
                # for as long as any keeper lives.
                log = subprocess.Popen(["cat"], stdout=log, stderr=log, **detached).stdin
                assert log
                opened.enter_context(log)
            return subprocess.Popen(
                [*scope, *forker, IN_SCOPE] if scope else forker, stdout=log, stderr=log, **detached
            )

    def start(self, folder: TaskFolder) -> None:
        """Asks for a keeper. The folder tells whether one came."""
        self._send(os.fsencode(folder.path) + b"\n")

    def get_ready(self) -> None:
        """Says that a keeper may be asked for in a moment."""
        self._send(GET_READY)

    def _send(self, line: bytes) -> None:
        if not self._forker or self._forker.poll() is not None:
            self.close()
            self._forker = self._start_forker()
        assert self._forker.stdin
        try:
            self._forker.stdin.write(line)
        except BrokenPipeError:
            return

    def close(self) -> None:
        if self._forker and self._forker.stdin:
            self._forker.stdin.close()
            self._forker.wait()
