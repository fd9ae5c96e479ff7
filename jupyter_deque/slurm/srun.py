"""srun outside a job. It submits one whose only step is the command, and shows its log."""

from __future__ import annotations

import os
import signal
import sys

from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import printable
from jupyter_deque.payload.slurm.options import SBATCH, SRUN
from jupyter_deque.slurm.arguments import leave_if_asked
from jupyter_deque.slurm.submitting import Json, exit_code, shell_here, submit_job

_OF_THE_STEP = {"error", "input", "open-mode", "output", "wait", *(SRUN.takes.keys() - SBATCH.takes.keys())}
_MENDS = {
    "pty": "For a terminal, use: deque shell",
    "jobid": "To enter a job, use: deque exec ID",
    "immediate": "To see whether it would start now, use: sbatch --test-only",
    "test-only": "Use: sbatch --test-only",
}


def _spec(words: list[str]) -> Json:
    found, command = SRUN.parse(words)
    leave_if_asked("srun", SRUN, given := dict(found))
    if refused := sorted(given.keys() & _MENDS.keys()):
        raise Invalid(f"--{refused[0]} is not supported outside a job. {_MENDS[refused[0]]}")
    if not command:
        raise Invalid("No command given to execute. Write it after the options.")
    step = [f"--{name}={value}" if value else f"--{name}" for name, value in found if name in _OF_THE_STEP]
    options = {"job-name": os.path.basename(command[0]), "output": "/dev/null", "no-requeue": ""}
    options |= {name: value for name, value in found if name not in _OF_THE_STEP}
    return {"command": ["srun", *step, "--", *command], "slurm": {"options": options}}


def main(words: list[str]) -> int:
    spec, connection = _spec(words), Connection()
    job: Json = {}
    stops = []

    def stop(number: int, _: object) -> None:
        """The first never raises, so that a job that is just being submitted is cancelled too."""
        stops.append(number)
        if stops[1:]:
            raise KeyboardInterrupt
        if job:
            connection.request("POST", f"jobs/{job['id']}/cancel")

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    job = submit_job("srun", connection, spec, shell_here())
    if job["state"] == "pending" and "quiet" not in spec["slurm"]["options"]:
        print(f"srun: job {job['id']} queued and waiting for resources", file=sys.stderr)
    try:
        for chunk in () if stops else following.read_log(connection, job["id"], follow=True):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    finally:  # nobody is left to read what it says. To a job that has ended this does nothing
        connection.request("POST", f"jobs/{job['id']}/cancel")
    job = following.wait_for_end(connection, job["id"], None)
    if job["state"] != "succeeded":
        print(f"srun: error: job {job['id']}: {printable(job['reason'])}", file=sys.stderr)
    return 128 + stops[0] if stops else exit_code(job)
