"""The controller's end of the process that forks keepers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.node.keeper.forker import GET_READY

_PACKAGE_PARENT = str(Path(__file__).resolve().parents[2])


def small_python(module: str, function: str) -> list[str]:
    """A command that calls one of our functions that needs only the standard library."""
    code = f"import sys; sys.path.append(sys.argv.pop(1)); from {module} import {function}; {function}()"
    return [sys.executable, "-X", "utf8", "-I", "-S", "-c", code, _PACKAGE_PARENT]


def _scope_command() -> list[str]:
    """What starts a program in a systemd scope of its own, out of reach of our service's stop."""
    if not os.path.isdir("/run/systemd/system") or not shutil.which("systemd-run"):
        return []
    command = ["systemd-run", *(["--user"] if os.geteuid() else []), "--scope", "--quiet", "--collect"]
    try:
        subprocess.run([*command, "true"], check=True, capture_output=True, timeout=5)
    except (OSError, subprocess.SubprocessError):
        return []
    return command


class Keepers:
    def __init__(self, log: Path) -> None:
        self._log = log
        self._scope = _scope_command()
        self._forker = self._start_forker()

    def _start_forker(self) -> subprocess.Popen[bytes]:
        # Keepers outlive us, so they must not hold our output open: whoever reads it would wait for them.
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [*self._scope, *small_python("jupyter_deque.node.keeper.forker", "serve")],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd="/",
                start_new_session=True,
            )

    def start(self, folder: TaskFolder) -> None:
        """Asks for a keeper. The folder tells whether one came."""
        self._send(os.fsencode(folder.path) + b"\n")

    def get_ready(self) -> None:
        """Says that a keeper may be asked for in a moment."""
        self._send(GET_READY)

    def _send(self, line: bytes) -> None:
        if self._forker.poll() is not None:
            self.close()
            self._forker = self._start_forker()
        assert self._forker.stdin
        try:
            self._forker.stdin.write(line)
        except BrokenPipeError:
            return

    def close(self) -> None:
        assert self._forker.stdin
        self._forker.stdin.close()
        self._forker.wait()
