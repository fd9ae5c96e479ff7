"""What sbatch and srun share: a job of Slurm's, through the one way in."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import get_job
from jupyter_deque.client.submission import submit
from jupyter_deque.model.credentials import JOB_TOKEN_FILE
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.text import printable
from jupyter_deque.submit.shell import Shell

Json = dict[str, Any]
_IN_SLURMS_WORDS = {
    r"--memory (\d+)MiB": r"--mem=\1M",
    r"Use --cpus \S+\.": "Ask for fewer tasks, or lower --cpus-per-task.",
    r"--gpu-model or --gpu-memory": "the type in --gres or --gpus",
    r"--work-dir": "--chdir",
}


def _surroundings(connection: Connection) -> Json:
    """What the job that submits has, and a job of a Slurm cluster could take for granted."""
    # A copy of the code goes with its job, so the next gets one of its own.
    spec: Json = {"source": {"snapshot": True} if "DEQUE_IN_COPY" in os.environ else {"live": True}}
    if "DEQUE_IMAGE_PYTHON" not in os.environ:
        return spec
    own = get_job(connection, os.environ["DEQUE_JOB_ID"])["spec"]
    environment = {name: value for name, value in own["environment"].items() if value}
    names = [name for name in environment.get("variables", ()) if name in os.environ and not name.startswith("SLURM_")]
    environment["variables"] = {name: os.environ[name] for name in names}  # the API shows no values
    pool = own["placement"]["pool"]
    if not pool and "image" not in environment:  # the image is its pool's
        pools = {node["name"]: node["pool"] for node in connection.request("GET", "nodes")}
        pool = pools.get(os.environ["DEQUE_NODE"])
    mounts = [{name: value for name, value in mount.items() if value} for mount in own["bind_mounts"]]
    return spec | {"environment": environment, "bind_mounts": mounts} | ({"placement": {"pool": pool}} if pool else {})


def shell_here() -> Shell:
    """Without the commands of the job that this runs in, which end with it."""
    shell = Shell()
    if token := os.environ.get(JOB_TOKEN_FILE):
        own = f"{os.path.dirname(token)}/bin"
        shell.variables["PATH"] = ":".join(one for one in os.get_exec_path() if one != own)
    return shell


def submit_job(command: str, connection: Connection, spec: Json, shell: Shell, *, preview: bool = False) -> Json:
    """The job, or the first of an array."""
    try:
        answer = submit(connection, _surroundings(connection) | spec, shell, preview=preview)
    except DequeError as error:
        message = error.message
        for ours, theirs in _IN_SLURMS_WORDS.items():
            message = re.sub(ours, theirs, message)
        raise type(error)(message) from None
    first: Json = answer[0] if isinstance(answer, list) else answer
    for warning in first["warnings"]:
        print(f"{command}: warning: {printable(warning)}", file=sys.stderr)
    return first


def exit_code(job: Json) -> int:
    return 0 if job["state"] == "succeeded" else int(job["exit_code"] or 1)
