"""The job behind a kernel. Talking to the controller can take long, so threads do it and post their news."""

import os
import queue
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from jupyter_deque.client import following, submission
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.tunnel import open_tunnel_patiently
from jupyter_deque.model.errors import Conflict, DequeError
from jupyter_deque.submit.shell import Shell


class Allocation:
    """`news` gets ("tunnel", socket), ("waiting", job) and ("over", sentence). `alarm` is readable when it has any."""

    def __init__(self, template: str, connection_file: str) -> None:
        self._template, self._connection = template, Connection()
        self._kernel_id = os.path.basename(connection_file).removeprefix("kernel-").removesuffix(".json")
        self._handover = f"{connection_file}.deque"
        self._submitting = threading.Lock()
        self.news: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self.alarm, self._ring = socket.socketpair()
        self.job_id: int | None = None
        self.resumes: int | None = None
        """The last job that ran, whose output may hold parked variables."""
        self.is_wanted = self.has_failed = False
        try:
            with open(self._handover) as file:  # a restart keeps its job, and one that had none takes none
                self.job_id = int(file.read() or 0) or None
            os.unlink(self._handover)
        except OSError:
            self.want()
        if self.job_id and not self.is_wanted:
            self.want()

    def want(self) -> None:
        """Get a job, if there is none, and a tunnel to it."""
        self.is_wanted = True
        self._submitting.acquire()
        threading.Thread(target=self._reach, daemon=True).start()

    def _post(self, kind: str, value: object) -> None:
        self.news.put((kind, value))
        self._ring.send(b"!")

    def _reach(self) -> None:
        reached = threading.Event()
        try:
            try:
                job_id = self.job_id = self.job_id or self._submit()
            finally:
                self._submitting.release()
            threading.Thread(target=self._report_waiting, args=[job_id, reached], daemon=True).start()
            self._post("tunnel", open_tunnel_patiently(self._connection, job_id, "kernel"))
        except DequeError as error:
            self._post("over", self._note_end() if isinstance(error, Conflict) and self.job_id else str(error))
        finally:
            reached.set()

    def _submit(self) -> int:
        shell = Shell(python=sys.executable)
        if self.resumes:
            with suppress(DequeError):  # it may have been deleted
                return int(submission.rerun(self._connection, self.resumes, {"resume": True}, shell)["id"])
        notebook = os.path.splitext(os.path.basename(os.environ.get("JPY_SESSION_NAME", "")))[0]
        spec = {"kind": "kernel", "templates": [self._template], "name": notebook[:200] or "kernel"}
        return int(submission.submit(self._connection, spec | {"kernel_id": self._kernel_id}, shell)["id"])

    def _report_waiting(self, job_id: int, reached: threading.Event) -> None:
        while not reached.wait(0.3):
            with suppress(DequeError):
                if (job := self._connection.open("GET", f"jobs/{job_id}", start=False).json())["state"] == "pending":
                    self._post("waiting", job)
                    time.sleep(0.7)

    def _note_end(self) -> str:
        job_id, self.job_id = self.job_id, None
        try:
            job = following.get_job(self._connection, str(job_id))
        except DequeError as error:
            return str(error)
        self.has_failed = job["state"] == "failed"
        if job["started_at"]:
            self.resumes = job["id"]
        return f"Job {job_id} has ended. {job['reason']}".strip()

    def hand_over(self) -> None:
        with self._submitting, open(self._handover, "w") as file:
            file.write(str(self.job_id or ""))

    def cancel(self) -> None:
        """If this can't reach the controller, it ends the job itself when its client has gone."""
        if self._submitting.acquire(timeout=2) and self.job_id:
            with suppress(DequeError):
                self._connection.open("POST", f"jobs/{self.job_id}/cancel", start=False, timeout_s=2).close()
