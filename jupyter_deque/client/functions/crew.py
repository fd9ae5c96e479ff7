"""A thread that asks for as many workers as the calls need, and lets go of those that they don't."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from jupyter_deque.client import submission
from jupyter_deque.client.code_upload import is_edited_since
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json, Outage
from jupyter_deque.client.functions.backlog import Backlog, Broken
from jupyter_deque.client.functions.session import Session
from jupyter_deque.client.functions.worker import Worker
from jupyter_deque.model.errors import DequeError, NotFound, Unreachable
from jupyter_deque.model.units import parse_duration
from jupyter_deque.submit.shell import Shell

LOOK_EVERY_S = 1.0
EXPLAIN_AFTER_S = 5.0


class Crew:
    """Its workers are one job set for as long as one of them is active. The next call then submits another.

    Each has the source and the data sets of the first, so that no result depends on how long its caller paused.
    """

    def __init__(
        self,
        connection: Connection,
        spec: Json,
        shell: Shell,
        backlog: Backlog,
        new_session: Callable[[int, int], Session],
    ) -> None:
        self.set_id: int | None = None
        self._connection, self.spec, self._shell = connection, spec, shell
        self._source: Json = {}
        self._backlog, self._new_session = backlog, new_session
        self._most: int = spec["max_running"]
        self._workers: list[Worker] = []
        self._is_at_rest = threading.Event()
        self._is_at_rest.set()
        self._outage = Outage()
        self._name = ""
        self._key = os.urandom(16).hex()
        self._idle_s = 0.0
        self._asked = self._done_before = 0
        self._told: Json = {}
        self._told_at = self._served_at = 0.0
        self._explained = ""
        self._failed_start: str | None = None
        self._has_served = False

    def attend(self, name: str) -> None:
        """Call it after each new call, with the backlog's lock."""
        self._name = name
        if self._is_at_rest.is_set():
            self._served_at = time.monotonic()
            threading.Thread(target=self._run, name="deque-executor", daemon=True).start()
            self._is_at_rest.clear()
        elif self._lacking() > 0:
            self._backlog.changed.set()

    def has_old_source(self) -> bool:
        return bool(self._source) and is_edited_since(self._source["code"], self._shell)

    def join(self) -> None:
        """Returns once no call and no worker is left."""
        self._backlog.changed.set()
        self._is_at_rest.wait()

    def _lacking(self) -> int:
        if self._failed_start or self._backlog.broken:  # more would fail as well
            return 0
        return min(self._most, len(self._backlog.unfinished)) - len(self._workers)

    def _run(self) -> None:
        backlog, outage = self._backlog, self._outage
        outage.over()
        while True:
            backlog.changed.clear()
            try:
                self._step()
                outage.over()
            except Unreachable as error:
                try:
                    outage.pause(error)
                except Unreachable:
                    self._break(error)
            except Exception as error:  # nothing may leave a future waiting
                self._break(error)
            with backlog.lock:
                if not self._workers and not backlog.has_waiting and not backlog.unfinished:
                    self._failed_start = None
                    self._is_at_rest.set()
                    return
            backlog.changed.wait(LOOK_EVERY_S)

    def _break(self, cause: Exception) -> None:
        error = Broken(str(cause))
        error.__cause__ = None if isinstance(cause, DequeError) else cause
        self._backlog.break_off(error)

    def _step(self) -> None:
        ended = [worker for worker in self._workers if worker.has_ended]
        self._workers = [worker for worker in self._workers if worker not in ended]
        for worker in ended:
            self._note_end(worker)
        self._dismiss_spare()
        if ended or (self._workers and time.monotonic() > self._told_at + LOOK_EVERY_S):
            self._tell(0)
        if self._failed_start and not self._workers and self._backlog.unfinished:
            if self._has_served:  # the others have left since, so it gets another chance
                self._failed_start = None
            else:
                raise DequeError(self._failed_start)
        if (lacking := self._lacking()) > 0:
            self._grow(lacking)
        self._explain()

    def _note_end(self, worker: Worker) -> None:
        self._has_served = self._has_served or worker.was_ready
        if not (job := worker.job):
            return
        if worker.is_dismissed and not job["attempts"]:
            with suppress(DequeError):  # it was never needed, and would only count as cancelled
                self._connection.open("DELETE", f"jobs/{worker.id}", start=False).close()
        elif not worker.is_dismissed and not worker.was_ready:
            why = f"Job {worker.id} ended before it could take a call. {job['reason']}"
            self._failed_start = f"{why} See: deque logs {worker.id}" if job["attempts"] else why

    def _dismiss_spare(self) -> None:
        """A ready worker also leaves by itself when idle, since this process may have been killed or frozen."""
        backlog, now = self._backlog, time.monotonic()
        has_waiting = backlog.has_waiting
        is_over = bool(backlog.broken) or (backlog.is_closed and not backlog.unfinished)
        for worker in (worker for worker in self._workers if not worker.is_dismissed):
            is_busy = bool((session := worker.session) and session.calls)
            if has_waiting or is_busy or worker.is_ready:
                worker.needed_at = now
            if is_over and worker.is_ready and not is_busy:
                worker.is_dismissed = True
                worker.wake()
            elif is_over or now > worker.needed_at + self._idle_s:
                with suppress(NotFound):
                    self._connection.open("DELETE", f"jobs/{worker.id}/worker", start=False).close()
                worker.is_dismissed = True

    def _tell(self, more: int) -> None:
        """Of its progress, and of the workers that it wants."""
        with self._backlog.lock:
            total, left = self._backlog.total - self._done_before, len(self._backlog.unfinished)
        demand = {"workers": self._asked + more, "done": total - left, "total": total}
        if more and not self._workers:  # this only asks whether it was cancelled. The new calls will be the next set's
            demand = self._told | {"workers": self._asked}
        if not self.set_id or (demand == self._told and not more):
            return
        start = not self._workers and self._outage.may_start  # otherwise their threads see to that
        try:
            answer = self._connection.open("PUT", f"sweeps/{self.set_id}/demand", demand, start=start).json()
        except NotFound:  # it has ended, and has been deleted
            return
        self._told, self._told_at = demand, time.monotonic()
        self._follow(self.set_id, answer["count"])
        if answer["cancelled"]:
            self._backlog.break_off(
                Broken(f"The executor's workers, s{self.set_id}, were stopped. {answer['cancelled']}")
            )

    def _follow(self, set_id: int, count: int) -> None:
        for job_id in range(set_id + self._asked, set_id + count):
            self._workers = [*self._workers, Worker(self._connection, job_id, self._backlog, self._new_session)]
            self._asked += 1

    def _grow(self, lacking: int) -> None:
        had = len(self._workers)
        try:
            self._tell(lacking)
            if len(self._workers) == had and not self._backlog.broken:  # the set has ended, or has used its ids
                self._submit()
        except DequeError as error:
            if not self._workers or isinstance(error, Unreachable):
                raise
            self._say(f"The executor gets no more workers for now. {error}")
        else:
            self._backlog.changed.set()

    def _submit(self) -> None:
        spec = {"name": self._name} | self.spec
        job = submission.submit(self._connection, spec, self._shell, self._key, source=self._source)[0]
        self.spec = self.spec | ({"inputs": inputs} if (inputs := job["spec"]["inputs"]) else {})
        self.set_id, self._asked, self._key = job["id"], 0, os.urandom(16).hex()
        self._idle_s = parse_duration(job["spec"]["idle_timeout"])
        self._has_served, self._told_at = False, 0
        with self._backlog.lock:
            self._done_before = self._backlog.total - len(self._backlog.unfinished)
        self._follow(job["id"], 1)
        for warning in job["warnings"]:
            self._say(f"warning: {warning}")

    def _explain(self) -> None:
        """Why nothing happens, if calls have waited a while with no worker."""
        now = time.monotonic()
        if not self._workers or not self._backlog.unfinished or any(worker.session for worker in self._workers):
            self._served_at = now
        elif now > self._served_at + EXPLAIN_AFTER_S:
            self._served_at = now
            with suppress(NotFound):
                job = self._connection.open("GET", f"jobs/{self._workers[0].id}", start=False).json()
                if job["reason"]:
                    self._say(f"The executor waits for job {job['id']}. {job['reason']}")

    def _say(self, sentence: str) -> None:
        if sentence != self._explained:
            self._explained = sentence
            self._backlog.context.copy().run(print, sentence, file=sys.stderr, flush=True)
