"""The job behind a kernel. Talking to the controller can take long, so threads do it and post their news."""

import json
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

ASK_EVERY_S = 0.5


class Allocation:
    """`news` gets ("tunnel", socket), ("job", job), ("refused", why) and ("over", why). `alarm` is readable then.

    No job is asked for until a cell needs one, so opening a notebook or reloading its page takes no GPU.
    """

    def __init__(self, template: str, connection_file: str) -> None:
        self._template, self._connection = template, Connection()
        self._kernel_id = os.path.basename(connection_file).removeprefix("kernel-").removesuffix(".json")
        self._handover = f"{connection_file}.deque"
        self._submitting = threading.Lock()
        self.news: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self.alarm, self._ring = socket.socketpair()
        self.job_id: int | None = None
        self.submitted_at_ns = 0
        self.resumes: int | None = None
        """The last job that ran, whose output may hold parked variables."""
        self.is_wanted = False
        self.restarts_at_resume = False
        """Its job was suspended when the user restarted the kernel."""
        self.last_state = ""
        """How the last job ended."""
        self._needs_gpus = False
        self._need_changed = threading.Event()
        threading.Thread(target=self._press_on, daemon=True).start()
        with suppress(OSError, TypeError, ValueError), open(self._handover) as file:  # a restart keeps its job
            os.unlink(self._handover)
            self.job_id, self.restarts_at_resume, self.submitted_at_ns = json.load(file)
        if self.job_id:
            self.want()

    def want(self) -> None:
        """Get a job, if there is none, and a tunnel to it."""
        self.is_wanted, self.last_state = True, ""
        self._submitting.acquire()
        threading.Thread(target=self._reach, daemon=True).start()

    def _post(self, kind: str, value: object) -> None:
        self.news.put((kind, value))
        self._ring.send(b"!")

    def _reach(self) -> None:
        try:
            try:
                job_id = self.job_id = self.job_id or self._submit()
            finally:
                self._submitting.release()
            self._post("tunnel", open_tunnel_patiently(self._connection, job_id, "kernel"))
        except DequeError as error:
            self._post("over", self._note_end() if isinstance(error, Conflict) and self.job_id else str(error))

    def _submit(self) -> int:
        shell, self.submitted_at_ns = Shell(python=sys.executable), time.time_ns()
        if self.resumes:
            with suppress(DequeError):  # it may have been deleted
                return int(submission.rerun(self._connection, self.resumes, {"resume": True}, shell)["id"])
        notebook = os.path.splitext(os.path.basename(os.environ.get("JPY_SESSION_NAME", "")))[0]
        spec = {"kind": "kernel", "templates": [self._template], "name": notebook[:200] or "kernel"}
        return int(submission.submit(self._connection, spec | {"kernel_id": self._kernel_id}, shell)["id"])

    def need_gpus(self, needs: bool, *, ask_now: bool = False) -> None:
        """While it does, the controller is told so again and again, and its answers come as news."""
        if needs != self._needs_gpus or ask_now:
            self._needs_gpus = needs
            self._need_changed.set()

    def _press_on(self) -> None:
        is_in_line = False
        while True:
            self._need_changed.wait(ASK_EVERY_S if self._needs_gpus else None)
            self._need_changed.clear()
            with suppress(DequeError):
                if self.job_id and self._needs_gpus:
                    job = self._ask("POST", "resume")
                    is_in_line = job["state"] == "suspended"
                    self._post("job", job)
                elif self.job_id and is_in_line:
                    is_in_line = False
                    self._ask("DELETE", "resume")

    def _ask(self, method: str, action: str) -> Any:
        return self._connection.open(method, f"jobs/{self.job_id}/{action}", start=False).json()

    def act(self, action: str) -> None:
        """Suspends or cancels the job, without waiting for the answer."""

        def ask() -> None:
            try:
                self._ask("POST", action)
            except DequeError as error:
                self._post("refused", f"Not done: {error}")

        threading.Thread(target=ask, daemon=True).start()

    def _note_end(self) -> str:
        job_id, self.job_id = self.job_id, None
        try:
            job = following.get_job(self._connection, str(job_id))
        except DequeError as error:
            return str(error)
        self.last_state = job["state"]
        if job["started_at"] and not self.restarts_at_resume:
            self.resumes = job["id"]
        return f"Job {job_id} has ended. {job['reason']}".strip()

    def hand_over(self, *, is_suspended: bool) -> None:
        with self._submitting, open(self._handover, "w") as file:
            json.dump([self.job_id, is_suspended, self.submitted_at_ns], file)

    def cancel(self) -> None:
        """If this can't reach the controller, it ends the job itself when its client has gone."""
        if self._submitting.acquire(timeout=2) and self.job_id:
            with suppress(DequeError):
                self._connection.open("POST", f"jobs/{self.job_id}/cancel", start=False, timeout_s=2).close()
