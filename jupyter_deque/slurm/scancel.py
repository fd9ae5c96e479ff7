"""scancel."""

from __future__ import annotations

import signal
import sys

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.from_job import connect
from jupyter_deque.client.tunnel import open_tunnel
from jupyter_deque.model.errors import Conflict, DequeError, Invalid
from jupyter_deque.model.text import printable
from jupyter_deque.slurm import finding
from jupyter_deque.slurm.arguments import Arguments
from jupyter_deque.slurm.jobs import SlurmJob

_FILTERS = {"me", "name", "jobname", "nodelist", "partition", "state", "user"}
_OPTIONS = "b|batch f|full jobname= me n|name= w|nodelist= p|partition= Q|quiet s|signal= t|state= u|user= v|verbose"


def _signal_named(text: str) -> int:
    try:
        return (
            signal.Signals(int(text)) if text.isdecimal() else signal.Signals[f"SIG{text.upper().removeprefix('SIG')}"]
        )
    except (KeyError, ValueError):
        raise Invalid(f"Unknown job signal: {text[:40]}. Write it like USR1 or 10.") from None


def _send(connection: Connection, job: SlurmJob, number: int, whom: str) -> None:
    if job.facts["state"] != "running" or not job.spec["slurm"]:
        raise Conflict(f"Only a batch script that runs can be sent a signal, and this job is {job.facts['state']}.")
    with open_tunnel(connection, job.number, "slurm-signals") as tunnel, tunnel.makefile("rb") as answer:
        tunnel.sendall(f"{number} {whom}\n".encode())
        if answer.readline(100) != b"ok\n":
            raise Conflict("It ended before the signal reached it.")


def main(words: list[str]) -> int:
    given, connection = Arguments("scancel", _OPTIONS, words, takes_words=True), connect()
    ids, has_filters = finding.ids_in(" ".join(given.words)), bool(given.keys() & _FILTERS)
    if not ids and (given.words or not has_filters):
        raise Invalid("No job identification provided. Give an id, --name, --user or --me.")
    number = _signal_named(given.get("signal", "KILL"))
    whom = "all" if "full" in given else "shell" if "batch" in given else "steps"
    paths: list[tuple[str, str | SlurmJob]] = []
    if number == signal.SIGKILL and not has_filters:  # a whole array in one go, so that none starts in another's place
        firsts = {one.number: finding.first_job(connection, one) for one in ids if one.indices is None}
        arrays = {array for array, first in firsts.items() if first and finding.is_array(first)}
        paths = [(str(array), f"sweeps/{array}/cancel") for array in sorted(arrays)]
        ids = [one for one in ids if one.number not in arrays]
    if given.words:
        jobs = finding.jobs_of_all(connection, ids)
    else:  # a name alone never reaches the jobs of others, even for an admin
        jobs = list(
            finding.newest(connection, finding.ACTIVE, None if "user" in given else finding.own_name(connection))
        )
    jobs = [job for job in filter(finding.filter_of(given, connection), jobs) if not job.has_ended]
    jobs.sort(key=lambda job: not job.is_pending)  # or they would start as the others end
    if number != signal.SIGKILL and len(jobs) > 1:
        jobs = [job for job in jobs if not job.is_pending]
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # its own job may be among them
    failed = False
    for name, what in [*paths, *((job.id, job) for job in jobs)]:
        try:
            if isinstance(what, SlurmJob) and number != signal.SIGKILL:
                _send(connection, what, number, whom)
            else:
                connection.request("POST", f"jobs/{what.number}/cancel" if isinstance(what, SlurmJob) else what)
            if "verbose" in given:
                print(
                    f"scancel: {'Terminating' if number == signal.SIGKILL else 'Signalling'} job {name}",
                    file=sys.stderr,
                )
        except DequeError as error:
            print(f"scancel: error: Kill job error on job id {name}: {printable(error.message)}", file=sys.stderr)
            failed = True
    return int(failed)
