"""A thread that follows one worker job through its attempts, and through restarts of the controller."""

import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json, patiently
from jupyter_deque.client.functions.backlog import Backlog, Broken, WorkerDied, fail
from jupyter_deque.client.functions.session import Session
from jupyter_deque.client.tunnel import open_tunnel
from jupyter_deque.model.errors import Conflict, NotFound, TooFast, Unreachable

SILENCE_S = 5
"""After so long, the job is looked at. The tunnel to a node that has lost its network stays open."""


class Worker:
    def __init__(
        self, connection: Connection, job_id: int, backlog: Backlog, new_session: Callable[[int, int], Session]
    ) -> None:
        self.id = job_id
        self.job: Json | None = None
        """As it was last read."""
        self.session: Session | None = None
        self.was_ready = self.is_dismissed = self.has_ended = False
        self.needed_at = time.monotonic()
        self._connection, self._backlog, self._new_session = connection, backlog, new_session
        self._wakes, self._woken = socket.socketpair()
        self._wakes.setblocking(False)
        threading.Thread(target=self._run, name=f"deque-worker-{job_id}", daemon=True).start()

    @property
    def is_ready(self) -> bool:
        return bool((session := self.session) and session.is_ready and session.link.socket)

    def wake(self) -> None:
        with suppress(OSError):  # it has been woken enough, or has ended
            self._wakes.send(b".")

    def _run(self) -> None:
        try:
            self._follow()
        except BaseException as error:  # nothing may leave a future waiting
            broken = Broken(f"The executor lost job {self.id}. {error}")
            broken.__cause__ = error
            self._backlog.break_off(broken)
        finally:
            self._backlog.forget(self.wake)
            self._wakes.close()
            self._woken.close()
            if self.session:
                self.session.link.detach()
            self.has_ended = True
            self._backlog.changed.set()

    def _follow(self) -> None:
        while attempt := self._look():
            try:
                tunnel = open_tunnel(self._connection, self.id, "worker", start=False, attempt=attempt)
            except (Conflict, NotFound) as refusal:
                if refusal.details.get("is_cancelled") and self._look():  # on a silent node, its end may take days
                    self._end_session({"outcome": "cancelled", "reason": self.job and self.job["reason"]})
                    return
                continue
            except TooFast as refusal:
                time.sleep(refusal.retry_after_s)
                continue
            except Unreachable:
                time.sleep(0.1)  # the next look gives up, if it lasts
                continue
            self.session = self.session or self._new_session(self.id, attempt)
            self.session.link.attach(tunnel)
            self._serve(self.session)

    def _look(self) -> int | None:
        """The attempt that runs or comes next, or None once the job has ended."""
        try:
            self.job = job = patiently(self._connection, "GET", f"jobs/{self.id}")
        except NotFound:  # it has ended, and has been deleted
            self._end_session({"outcome": "cancelled", "reason": "It has been deleted."})
            return None
        ended = [attempt for attempt in job["attempts"] if attempt["outcome"]]
        if self.session and self.session.attempt <= len(ended):
            self._end_session(ended[self.session.attempt - 1])
        return None if job["ended_at"] else len(ended) + 1

    def _end_session(self, attempt: Json) -> None:
        if not (session := self.session):
            return
        self.session = None
        session.link.detach()
        self._backlog.forget(self.wake)
        calls, what = session.give_up(), f"Its last worker, job {self.id}, ended. {attempt['reason']}"
        if attempt["outcome"] in ("preempted", "requeued", "succeeded"):
            self._backlog.put_back(calls)
        elif attempt["outcome"] == "timed_out" and not session.finished:  # it had all the time that any worker has
            fail(calls, WorkerDied(f"This call did not finish in job {self.id}. {attempt['reason']}"))
        else:
            self._backlog.blame(calls, what)

    def _serve(self, session: Session) -> None:
        """Until the tunnel closes."""
        look_at, is_told = time.monotonic() + SILENCE_S, False
        while tunnel := session.link.socket:
            if self.is_dismissed and not is_told:
                session.link.send("leave")
                is_told = True
            elif not self.is_dismissed:
                session.feed(self.wake)
            poll = select.poll()
            poll.register(tunnel, select.POLLIN | (select.POLLOUT if session.link.has_output else 0))
            poll.register(self._woken, select.POLLIN)
            events = dict(poll.poll(SILENCE_S * 1000))
            if self._woken.fileno() in events:
                self._woken.recv(1000)
            if events.get(tunnel.fileno(), 0) & ~select.POLLOUT:
                session.receive()
                self.was_ready = self.was_ready or session.was_ready
                look_at = time.monotonic() + SILENCE_S
            session.link.flush()
            if time.monotonic() > look_at:
                if self._look() and self.job and self.job["state"] == "stopping":
                    session.link.detach()  # a new tunnel is refused if it is being cancelled
                look_at = time.monotonic() + SILENCE_S
