"""What logind does to a user's processes and shared memory when they log out."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from jupyter_deque.model.health import Finding

DROP_IN = Path("/etc/systemd/logind.conf.d/deque.conf")
KEEP_IPC = """\
# Deque's jobs run outside any session, and their shared memory must outlast their owner's log-out.
[Login]
RemoveIPC=no
"""


def _run(*words: str) -> str | None:
    """None if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(words, capture_output=True, text=True, check=True, timeout=20).stdout.strip()
    return None


def _is_set(name: str) -> bool:
    login = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
    return _run("busctl", "get-property", *login, name) == "b true"


def reload() -> None:
    """A restart could end desktop sessions."""
    _run("systemctl", "kill", "--signal=HUP", "systemd-logind")


def linger() -> str:
    if _run("loginctl", "--no-ask-password", "enable-linger", str(os.geteuid())) is not None:
        return "This account's services now go on while it is logged out."
    return f"warning: This ends when the account logs out, until an admin runs: loginctl enable-linger {os.geteuid()}"


def examine() -> Finding:
    uid = os.geteuid()
    if uid == 0 and _is_set("RemoveIPC"):
        message = (
            "A log-out deletes the shared memory of that user's running jobs. "
            "Run `deque setup` here again, or set RemoveIPC=no in logind.conf."
        )
    elif uid and _is_set("KillUserProcesses") and _run("loginctl", "show-user", str(uid), "-P", "Linger") != "yes":
        message = "This host ends all your processes when you log out, jobs too. Run: loginctl enable-linger"
    else:
        return Finding(check="log-outs", level="ok", message="Jobs outlast them.")
    return Finding(check="log-outs", level="warning", message=message)
