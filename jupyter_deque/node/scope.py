"""Whether systemd gives the keepers a scope, out of reach of our service's stop, and what they can do there."""

import hashlib
import json
import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_deque.node.keeper.keeper import SHUTDOWN_SIGNAL
from jupyter_deque.node.keepers import small_python

PATIENCE_S = 120
_PROPERTIES = (
    "Delegate=yes",  # which also keeps one job's death for memory from stopping the scope
    "TasksMax=infinity",  # each task has a limit of its own
    f"KillSignal={SHUTDOWN_SIGNAL.name}",
    # At a shutdown, no new job starts once the scope stops, and jobs can still save their work.
    "Before=deque.service deque-agent.service",
    "After=network.target remote-fs.target",
)


@dataclass(frozen=True, kw_only=True)
class Scope:
    name: str = ""
    """Empty if there is none."""
    why_no_cgroups: str = ""
    controllers: list[str] = field(default_factory=list)
    why_no_fence: str = "that needs a cgroup"

    def command(self) -> list[str]:
        """Runs the words after it in a new one."""
        return _command(self.name) if self.name else []


def has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system") and shutil.which("systemctl") is not None


def _command(name: str) -> list[str]:
    own = ["--scope", "--quiet", "--collect", f"--unit={name}-{os.urandom(4).hex()}", "--description=Deque's jobs"]
    manager = "--user" if os.geteuid() else "--system"
    return ["systemd-run", manager, *own, *(f"--property={line}" for line in _PROPERTIES)]


def find_scope(home: Path) -> Scope:
    """Blocks."""
    if not has_systemd():
        return Scope(why_no_cgroups="systemd does not run here")
    trial = small_python("jupyter_deque.node.keeper.cgroups", "print_abilities")
    try:
        command = [*_command(f"deque-trial-{os.getpid()}"), *trial]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=PATIENCE_S)
    except (OSError, subprocess.TimeoutExpired):
        return Scope(why_no_cgroups="systemd-run gave no answer")
    if done.returncode:
        said = done.stderr.strip().rpartition("\n")[2]
        return Scope(why_no_cgroups=f"systemd delegates none to this account ({said[:200]})")
    name = f"deque-{hashlib.sha256(os.fsencode(home)).hexdigest()[:8]}"
    abilities = json.loads(done.stdout)
    return Scope(name=name, **abilities) if abilities else Scope(name=name, why_no_cgroups="this host has cgroup v1")
