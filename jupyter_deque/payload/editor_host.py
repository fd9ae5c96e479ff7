"""Runs VS Code in a job, on its private socket `editor`, and tells Deque whether anything runs in it.

Whether anyone types or clicks is told by `editor_extension`. code-server's own heartbeat beats for any open tab.
"""

from __future__ import annotations

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import termios
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from .apps.health import status_of
from .children import exit_code, give_up, outlast_sigterm, start, stopping
from .processes import Process, family_of
from .reporting import tell_deque

LOOK_EVERY_S = 1
BUSY_CPUS, OVER_S = 0.2, 5
_EXTENSION = Path(__file__).with_name("editor_extension")


class CodeServer:
    def __init__(self) -> None:
        self._private = private = os.environ["DEQUE_SOCKETS"]
        self.socket = f"{private}/editor"
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable)])
        if not (program := shutil.which("code-server", path=path)):
            give_up(
                "There is no code-server on the job's PATH. Install it on the node or in the image, or use an "
                "environment that has conda-forge's package code-server."
            )
        data = os.path.join(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "code-server")
        self._extensions = f"{data}/extensions"
        try:
            os.makedirs(self._extensions, exist_ok=True)
        except OSError as error:
            give_up(f"VS Code can't keep its settings in {data}: {error.strerror}. Point XDG_DATA_HOME elsewhere.")
        if self._extensions.split() != [self._extensions]:  # conda's launcher splits its arguments at spaces
            os.symlink(self._extensions, f"{private}/extensions")
            self._extensions = f"{private}/extensions"
        # Only its owner reaches that socket, so it needs no password.
        settings = {"socket": self.socket, "auth": "none", "user-data-dir": data, "session-socket": f"{private}/ipc"}
        Path(config := f"{private}/code-server.yaml").write_text(json.dumps(settings))
        self._argv = [program, f"--config={config}", f"--extensions-dir={self._extensions}", "--disable-telemetry"]
        # A job that was submitted from another VS Code's terminal has the variables that would lead back to that.
        self._variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("VSCODE_", "CODE_SERVER_"))
        }
        beside_it = os.path.dirname(os.path.realpath(program))  # conda has its node there
        self._variables["PATH"] = os.pathsep.join([beside_it, path] if os.path.exists(f"{beside_it}/node") else [path])

    def install_extension(self) -> None:
        about = json.loads((_EXTENSION / "package.json").read_text())
        wanted = f"{about['publisher']}.{about['name']}", about["version"]
        with suppress(OSError, ValueError, KeyError, TypeError):
            installed = json.loads(Path(self._extensions, "extensions.json").read_text())
            if wanted in [(one["identifier"]["id"], one["version"]) for one in installed]:
                return
        with zipfile.ZipFile(package := f"{self._private}/activity.vsix", "w") as archive:
            for name in ("package.json", "extension.js"):
                archive.writestr(f"extension/{name}", (_EXTENSION / name).read_bytes())
        if start([*self._argv, "--force", f"--install-extension={package}"], env=self._variables).wait():
            print("[deque] Without that extension, typing is not seen, so this job may be taken for idle.", flush=True)

    def start(self) -> subprocess.Popen[bytes]:
        flags = ["--disable-update-check", "--disable-getting-started-override", "--ignore-last-opened"]
        folder = "." if os.access(".", os.W_OK) else os.path.expanduser("~")
        return start([*self._argv, *flags, "."], env=self._variables, cwd=folder, start_new_session=True)


def _is_a_command(process: Process) -> bool:
    """It is in a terminal's foreground. A prompt, an editor or `top` is too, but reads key by key."""
    if not process.terminal or process.group != process.foreground_group or process.group == process.session:
        return False
    try:
        terminal = os.open(f"/dev/pts/{os.minor(process.terminal)}", os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    except OSError:
        return True
    try:
        return bool(termios.tcgetattr(terminal)[3] & termios.ICANON)
    except termios.error:
        return False
    finally:
        os.close(terminal)


def _watch(server: subprocess.Popen[bytes]) -> None:
    """Work outside a terminal's foreground, such as a notebook's cell, is known by its use of the CPU."""
    was_busy, cpu_s, measured_at = False, 0.0, time.monotonic()
    while server.poll() is None:
        family, has_worked = family_of(server.pid), False
        if (passed_s := time.monotonic() - measured_at) >= OVER_S:
            before_s, cpu_s, measured_at = cpu_s, sum(process.cpu_s for process in family), time.monotonic()
            has_worked = cpu_s - before_s > BUSY_CPUS * passed_s
        if was_busy != (was_busy := any(map(_is_a_command, family))) or has_worked:
            tell_deque(busy=was_busy, active_at=time.time())
        time.sleep(0.05 if stopping else LOOK_EVERY_S)


def main() -> None:
    outlast_sigterm()
    tell_deque(busy=True)
    code_server = CodeServer()
    code_server.install_extension()
    server = code_server.start()
    while server.poll() is None and asyncio.run(status_of(code_server.socket, "/healthz")) != 200:
        time.sleep(0.05)
    tell_deque(ready=server.poll() is None, busy=False, active_at=time.time())
    _watch(server)
    if not stopping and (code := exit_code(server)) != 128 + signal.SIGTERM:
        give_up(f"code-server exited with code {code}.")
    sys.exit(128 + signal.SIGTERM)
