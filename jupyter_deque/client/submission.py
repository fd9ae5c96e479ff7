"""Submitting, for the CLI, the Python API and the server extension alike."""

from __future__ import annotations

import os

from jupyter_deque.client.connection import segment
from jupyter_deque.model.errors import FilesNeeded
from jupyter_deque.wire.gather import gather

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_deque.client.connection import Connection
    from jupyter_deque.model.base import Json
    from jupyter_deque.wire.shell import Shell


def submit(connection: Connection, spec: Json, shell: Shell, key: str | None = None) -> Any:
    """The stored job. The key makes it safe to ask again if the controller dies before it answers."""
    key = key or os.urandom(16).hex()
    try:
        return connection.request("POST", "jobs", spec | {"origin": gather(spec, shell)}, key=key)
    except FilesNeeded as need:  # a template names them, which we couldn't know
        merged: Any = need.details["spec"]
        return connection.request("POST", "jobs", spec | {"origin": gather(merged, shell)}, key=key)


def rerun(connection: Connection, job_id: int | str, spec: Json, shell: Shell, key: str | None = None) -> Any:
    """A new job like the old one, changed by `spec`. Its file runs as it is now, if it is still there."""
    path = f"jobs/{segment(job_id)}"
    old = connection.request("GET", path)["spec"]
    # The job runs where the old one did, but these paths were typed here.
    spec = spec | {
        name: shell.resolve(spec[name]) for name in ("file", "work_dir", "output") if isinstance(spec.get(name), str)
    }
    files = {name: old[name] for name in ("file", "work_dir") if old[name] and os.path.exists(old[name])} | spec
    if old["file"] and "file" not in files and not spec.get("command") and not old["file"].lower().endswith(".ipynb"):
        files["file"] = old["file"]  # a script runs in place, so say now that it is gone
    body = spec | {"origin": gather(files, shell)}
    return connection.request("POST", f"{path}/rerun", body, key=key or os.urandom(16).hex())
