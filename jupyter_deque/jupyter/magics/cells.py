"""A cell as a job: its variables going in, its output as it comes, and its variables coming back."""

import json
import sys
import threading
import time
from contextlib import closing, suppress
from typing import Any

from IPython.display import DisplayHandle

from jupyter_deque.client import following, submission
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json
from jupyter_deque.client.handles import Job, python_shell
from jupyter_deque.jupyter.magics import collecting
from jupyter_deque.jupyter.magics.collecting import Results
from jupyter_deque.jupyter.magics.output import Output
from jupyter_deque.jupyter.magics.sending import Payload, random_states, warn_of_edits
from jupyter_deque.jupyter.magics.tables import job_line
from jupyter_deque.jupyter.magics.workers import Worker, Workers
from jupyter_deque.model.errors import Conflict, DequeError, Invalid, NotFound, Unreachable
from jupyter_deque.payload import cell_result

_interrupted: dict[tuple[str | None, int], dict[str, str | None]] = {}
"""By controller and job: the fingerprints of what its cell may have changed, as the notebook had that."""


def _results_of(connection: Connection, job: Json) -> Results:
    try:
        return collecting.fetch_results(connection, job)
    except NotFound:
        raise NotFound(f"Job {job['id']} saved no variables. {job['reason']}".strip()) from None
    finally:
        if job["spec"]["kind"] == "cell":
            with suppress(DequeError):  # then it goes within two hours of the job's end
                connection.open("DELETE", f"jobs/{job['id']}/payload", start=False).close()


def _failure_of(output: Output) -> str:
    job = output.job
    if output.has_ended or job["state"] == "succeeded":
        return ""
    how = "was cancelled" if job["state"] == "cancelled" else job["state"].replace("_", " ")
    return f"Job {job['id']} {how}. {job['reason']}"


def _show_all(output: Output) -> Output:
    for _ in output.show():
        continue
    return output


class CellJob(Job):
    """The handle of a cell that runs in the background, or of a parked kernel."""

    def __init__(self, connection: Connection, info: Json, shell: Any) -> None:
        super().__init__(connection, info)
        self._shell = shell

    def _ipython_display_(self) -> None:
        """One line, which follows the job until it ends."""
        handle: Any = DisplayHandle()
        handle.display(job_line(self.info()), raw=True)

        def follow() -> None:
            with suppress(DequeError):
                while not self._info["ended_at"]:
                    try:
                        self._info = self._connection.open("GET", f"jobs/{self.id}?wait=2s", start=False).json()
                    except Unreachable:  # for however long, and no line is a reason to start a controller
                        time.sleep(2)
                    else:
                        handle.update(job_line(self._info), raw=True)

        threading.Thread(target=follow, daemon=True).start()

    def collect(self, *, announce: bool = True, overwrite: bool = False, into: str | None = None) -> None:
        """Show its output, wait for its end, and take the variables that it changed into this notebook.

        One that you have changed meanwhile stays, unless `overwrite`. `into` names a new dict to put them all in.
        """
        if into is not None and not into.isidentifier():
            raise Invalid(f'"{into}" is no name for a variable. Give one such as: theirs')
        job, output, namespace = self.info(), None, self._shell.user_ns
        if job["spec"]["kind"] == "cell":
            output = _show_all(Output.of_last_cell(self._connection, job))
            job = self._info = output.job
        elif not job["ended_at"]:
            raise Conflict(f"Job {self.id} has not ended, so it has no variables to collect.")
        results = _results_of(self._connection, job)
        if into:
            namespace[into] = {}
            manifest: Json = results.manifest | {"random": {}, "options": {}, "environ": {}}
            collecting.take(namespace[into], self.id, results._replace(manifest=manifest), None, announce=announce)
        else:
            before = _interrupted.get((self._connection.url, self.id), results.manifest.get("before"))
            is_touched = None
            if before is not None and not overwrite:  # a parked kernel's has none, nor has one in format 1
                is_touched = collecting.differing_from(namespace, before, results)
            collecting.take(namespace, self.id, results, is_touched, announce=announce)
        if output and (failure := _failure_of(output)):
            unfinished = "The cell did not finish, so its variables were brought back as they stood then."
            if job["state"] != "cancelled" or (self._connection.url, self.id) not in _interrupted:
                raise DequeError(f"{failure}\n{unfinished}")
            print(f"You interrupted job {self.id}. {unfinished}", file=sys.stderr)


def _submit(connection: Connection, spec: Json, payload: Payload) -> Json:
    key = payload.upload(connection)
    job = dict(submission.submit(connection, spec | {"kind": "cell"}, python_shell(), attachment=key))
    for warning in job["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    return job


def start_in_background(shell: Any, connection: Connection, spec: Json, cell: str) -> CellJob:
    warn_of_edits(shell)
    with closing(Payload(shell, cell, in_background=True)) as payload:
        job = _submit(connection, spec, payload)
    random_states.move_on()
    return CellJob(connection, job, shell)


class ForegroundCell:
    """It runs in a worker that an earlier one has left, if that is as good as a new job."""

    def __init__(self, shell: Any, connection: Connection, spec: Json, cell: str) -> None:
        self._shell = shell
        self._connection = connection
        self._spec = spec
        self._cell = cell
        self._latest: tuple[Worker, Payload] | None = None

    def run(self, workers: Workers) -> None:
        warn_of_edits(self._shell)
        try:
            self._run(workers)
        except KeyboardInterrupt:
            if not self._latest:
                raise
            raise DequeError(self._cancel(*self._latest)) from None

    def _run(self, workers: Workers) -> None:
        key = json.dumps([self._connection.variables(), self._spec], sort_keys=True)
        namespace, output = self._shell.user_ns, None
        is_touched = collecting.rebound_since(namespace, dict(namespace))
        if worker := workers.find(key):
            output = self._run_in(worker)
        if not worker or not output:
            worker, output = self._run_in_new_job()

        stays = output.has_ended and worker.suspend(output)
        job = worker.job if stays else following.wait_for_end(self._connection, output.job["id"], None)
        is_whole = False
        try:
            results = _results_of(self._connection, job)
            worker.note(results.manifest)
            self._latest = None
            is_whole = collecting.take(namespace, job["id"], results, is_touched, announce=False)
            is_whole = is_whole and results.skipped == results.manifest["skipped"]
            if (result := cell_result.load(results.manifest, results.fetch, namespace, results.skipped)) is not None:
                self._shell.displayhook.update_user_ns(result)  # the job has shown it
        finally:
            if stays and is_whole:
                workers.keep(key, worker)
            elif stays:  # so that no later cell replaces what can still be collected
                worker.dismiss()
        if stays and is_whole:
            worker.wait_until_suspended()
        if failure := _failure_of(output):
            raise DequeError(failure)

    def _run_in(self, worker: Worker) -> Output | None:
        worker.forget_all_but(set(self._shell.user_ns))
        with closing(Payload(self._shell, self._cell, worker.pieces)) as payload:
            self._latest = worker, payload
            output = worker.run(payload)
        if not output:
            worker.dismiss()
            self._latest = None
        return output

    def _run_in_new_job(self) -> tuple[Worker, Output]:
        with closing(Payload(self._shell, self._cell)) as payload:
            worker = Worker(self._connection, _submit(self._connection, self._spec, payload))
        self._latest = worker, payload
        worker.begin(payload)
        return worker, _show_all(Output(self._connection, worker.job))

    def _cancel(self, worker: Worker, payload: Payload) -> str:
        """Returns what to say."""
        job_id = worker.job["id"]
        has_begun = worker.has_sent
        with suppress(DequeError):
            self._connection.request("POST", f"jobs/{job_id}/cancel")
            has_begun = has_begun and bool(self._connection.request("GET", f"jobs/{job_id}")["attempts"])
        if not has_begun:
            return f"Interrupted before the cell began, so job {job_id} is cancelled."
        _interrupted[self._connection.url, job_id] = payload.fingerprints()
        return f"Interrupted, so job {job_id} is cancelled. To take what the cell had assigned: %deque collect {job_id}"
