"""`deque run`: a job that behaves like a program in this terminal."""

import codecs
import signal
import sys
from collections.abc import Callable, Iterable

from jupyter_deque.cli.output import Json, note
from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.submission import is_flow

EXIT_CODES = {"timed_out": 124, "cancelled": 130}


def run_attached(connection: Connection, submit: Callable[[], Json | list[Json]]) -> int:
    """A sweep's or a flow's logs come one after another, and the code is that of the first job that fails."""
    jobs: list[Json] = []
    flows: list[str] = []
    interrupts = 0

    def cancel() -> None:
        path = f"sweeps/{jobs[0]['sweep']}" if jobs[0]["sweep"] else f"jobs/{jobs[0]['id']}"
        note("\nCancelling. Press Ctrl-C again not to wait for the end.")
        connection.request("POST", f"{following.route_of(flows[0]) if flows else path}/cancel")

    def interrupt(*_: object) -> None:
        # The first never raises, so that a job that is just being submitted is cancelled too.
        nonlocal interrupts
        interrupts += 1
        if interrupts > 1:
            raise KeyboardInterrupt
        if jobs:
            cancel()

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        if isinstance(answer := submit(), dict) and is_flow(answer):
            flows.append(f"f{answer['id']}")
            answer = following.get_jobs(connection, flows[0])
        jobs = answer if isinstance(answer, list) else [answer]
        if interrupts:
            cancel()
        codes = [_attend(connection, job["id"]) for job in jobs]
    finally:
        signal.signal(signal.SIGINT, before)
    return 130 if interrupts and any(codes) else next(filter(None, codes), 0)


def _attend(connection: Connection, job_id: int) -> int:
    job = following.get_job(connection, job_id)
    if job["state"] == "pending":
        note(f"Job {job_id} waits. {job['reason']}")
    elif sys.stderr.isatty():
        note(f"Job {job_id} has started.")
    print_log(connection, job_id, follow=True)
    job = following.wait_for_end(connection, job_id, None)
    if job["state"] == "succeeded":
        return 0
    note(f"Job {job_id} {job['state'].replace('_', ' ')}. {job['reason']}")
    return int(job["exit_code"] or EXIT_CODES.get(job["state"], 1))


def print_log(
    connection: Connection, job_id: int | str, *, follow: bool, offset: int = 0, rank: int | None = None
) -> None:
    write_log(following.read_log(connection, job_id, offset=offset, follow=follow, rank=rank))


def write_log(chunks: Iterable[bytes]) -> None:
    if not hasattr(sys.stdout, "buffer"):  # a notebook's takes only text
        sys.stdout.writelines(codecs.iterdecode(chunks, "utf-8", "replace"))
        return
    for chunk in chunks:
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
