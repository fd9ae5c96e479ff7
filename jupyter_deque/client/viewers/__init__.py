"""TensorBoard and MLflow's UI. Each runs beside the client, as its user, on a copy of the jobs' files.

So they work for every backend alike, outlast the jobs, and can show nothing that the user may not fetch.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from typing import NamedTuple

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import get_jobs
from jupyter_deque.model.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge

IDLE_S = 600.0
MAX_JOBS = 200
PACKAGES = {"tensorboard": "tensorboard", "mlflow": "'jupyter-deque[mlflow]'"}


class Viewer(NamedTuple):
    url: str
    """On loopback, with a secret in its path. For runs on a team's MLflow server, that server's."""
    process: subprocess.Popen[bytes] | None


def start_viewer(
    connection: Connection, tool: str, ids: Sequence[int | str], *, idle_s: float = IDLE_S, detached: bool = True
) -> Viewer:
    """`ids` may name sweeps, like `s7`. It ends after `idle_s` without a request, and unless `detached`, with us."""
    jobs = [job for word in ids for job in get_jobs(connection, str(word))]
    if not jobs:
        raise Invalid("There is no job to show. Give its id.")
    if len(jobs) > MAX_JOBS:
        raise TooLarge(f"That is {len(jobs)} jobs, and at most {MAX_JOBS} can be shown together. Name the best ones.")
    if job := next((job for job in jobs if not job["output"]), None):
        raise Forbidden(f"Job {job['id']} is {job['user']}'s. Ask them, or an admin.")
    if tool == "mlflow" and (urls := [job["tracking_url"] for job in jobs if job["tracking_url"]]):
        return Viewer(urls[0] if len(jobs) == 1 else urls[0].rpartition("/runs/")[0], None)
    sign = "tfevents" if tool == "tensorboard" else "mlruns/"
    outputs = (file for job in jobs for file in connection.request("GET", f"jobs/{job['id']}/outputs"))
    if all(job["ended_at"] for job in jobs) and not any(sign in file["path"] for file in outputs):
        raise NotFound(f"There is nothing for {tool} in the output. Run it with --tracking {tool}, and log something.")
    if not importlib.util.find_spec(tool):
        raise Invalid(f"{tool} is not installed beside Deque. Run: pip install {PACKAGES[tool]}")
    told = {"tool": tool, "jobs": {job["id"]: job["name"] for job in jobs}, "idle_s": idle_s, "detached": detached}
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            cwd="/",
            env=os.environ | connection.variables(),
            start_new_session=True,
        )
        assert process.stdin
        assert process.stdout
        process.stdin.write(json.dumps(told).encode() + b"\n")
        process.stdin.flush()
        with process.stdout:
            url = process.stdout.readline().decode().strip()
        threading.Thread(target=process.wait, daemon=True).start()  # a long-lived client leaves no zombie
        if not url:
            errors.seek(0)
            last_line = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise Conflict(f"{tool} did not start: {last_line[:500]}")
    return Viewer(url, process)
