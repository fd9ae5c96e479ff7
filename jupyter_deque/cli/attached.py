"""`deque run`: a job that behaves like a program in this terminal."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable

from jupyter_deque.cli.output import Json, note
from jupyter_deque.client import following
from jupyter_deque.client.connection import Connection

EXIT_CODES = {"timed_out": 124, "cancelled": 130}


def run_attached(connection: Connection, submit: Callable[[], Json]) -> int:
    job: Json = {}
    interrupts = 0

    def cancel() -> None:
        note(f"\nCancelling job {job['id']}. Press Ctrl-C again not to wait for its end.")
        connection.request("POST", f"jobs/{job['id']}/cancel")

    def interrupt(*_: object) -> None:
        # The first never raises, so that a job that is just being submitted is cancelled too.
        nonlocal interrupts
        interrupts += 1
        if interrupts > 1:
            raise KeyboardInterrupt
        if job:
            cancel()

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        job = submit()
        if interrupts:
            cancel()
        elif job["state"] == "pending":
            note(f"Job {job['id']} waits. {job['reason']}")
        elif sys.stderr.isatty():
            note(f"Job {job['id']} has started.")
        print_log(connection, job["id"], follow=True)
        job = following.wait_for_end(connection, job["id"], None)
    finally:
        signal.signal(signal.SIGINT, before)
    if job["state"] == "succeeded":
        return 0
    note(f"Job {job['id']} {job['state'].replace('_', ' ')}. {job['reason']}")
    return 130 if interrupts else job["exit_code"] or EXIT_CODES.get(job["state"], 1)


def print_log(connection: Connection, job_id: int | str, *, follow: bool, offset: int = 0) -> None:
    for chunk in following.read_log(connection, job_id, offset=offset, follow=follow):
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
