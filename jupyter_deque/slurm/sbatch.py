"""sbatch."""

from __future__ import annotations

import os
import shutil
import sys
from datetime import datetime

from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.from_job import connect
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.text import decode, printable
from jupyter_deque.payload.slurm.options import SBATCH, sbatch_line, script_options
from jupyter_deque.slurm.arguments import leave_if_asked
from jupyter_deque.slurm.notation import moment
from jupyter_deque.slurm.submitting import Json, exit_code, shell_here, submit_job

MAX_SCRIPT_BYTES = 4 * 2**20  # Slurm's own default


def _read(path: str | None) -> str:
    """It may be a pipe, so it is read once."""
    try:
        with open(sys.stdin.fileno() if path is None else path, "rb", closefd=path is not None) as file:
            data = file.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        raise Invalid(f"Unable to open file {path}: {error.strerror}.") from None
    if len(data) > MAX_SCRIPT_BYTES:
        raise TooLarge(f"A batch script has at most {MAX_SCRIPT_BYTES // 2**20} MiB. Move its data to a file.")
    if not (text := decode(data, path or "The script")).startswith("#!"):
        raise Invalid("This does not look like a batch script. Its first line must start with #!, as in #!/bin/sh.")
    return text


def _wait(connection: Connection, job: Json) -> int:
    """For an array, the highest code."""
    if not job["sweep"]:
        return exit_code(following.wait_for_end(connection, job["id"], None))
    following.wait_for_set(connection, f"s{job['sweep']}", None)
    return max(map(exit_code, following.get_jobs(connection, f"s{job['sweep']}")))


def _print_preview(preview: Json) -> None:
    start = preview["estimated_start"] and datetime.fromisoformat(preview["estimated_start"].replace("Z", "+00:00"))
    when = f"at {moment(start.timestamp())}" if start else "at an unknown time"
    print(
        f"sbatch: Job to start {when} in partition {preview['queue']}. {printable(preview['reason'])}", file=sys.stderr
    )


def main(words: list[str]) -> int:
    options, rest = sbatch_line(words, os.environ)
    leave_if_asked("sbatch", SBATCH, options)
    shell, connection, text = shell_here(), connect(), ""
    spec: Json
    if "wrap" in options:
        if rest:
            raise Invalid("Script arguments are not permitted with --wrap. Put the whole line in quotes.")
        spec = {"command": options.pop("wrap")}
    else:
        name = rest[0] if rest and os.path.lexists(rest[0]) else rest and (shutil.which(rest[0]) or rest[0])
        text = _read(name or None)
        # As in Slurm, its text is kept: submitit and Dask remove the file at once.
        path = shell.resolve(name if name and os.path.isfile(name) and not name.startswith("/dev/") else "sbatch")
        shell.scripts[path] = text
        spec = {"file": path, "args": rest[1:]}
    is_test = options.pop("test-only", None) is not None
    job = submit_job("sbatch", connection, spec | {"slurm": {"options": options}}, shell, preview=is_test)
    if is_test:
        _print_preview(job)
        return 0
    given = script_options(text) | options
    if "parsable" in given or "quiet" not in given:
        print(job["id"] if "parsable" in given else f"Submitted batch job {job['id']}", flush=True)
    return _wait(connection, job) if "wait" in given else 0
