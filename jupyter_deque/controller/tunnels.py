"""Byte streams from a job's owner to a socket or a port of the job."""

from __future__ import annotations

import asyncio
import re
import socket
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from jupyter_deque.controller.events import next_event
from jupyter_deque.controller.identity import account_of
from jupyter_deque.machine.sockets import connect_to_job
from jupyter_deque.model.errors import Conflict, Invalid
from jupyter_deque.wire.tasks import Place

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

LISTEN_PATIENCE_S = 30


class Tunnels:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._open: Counter[int] = Counter()
        self._closed_at: dict[int, float] = {}

    def unattended_since(self, job_id: int) -> float | None:
        """None while a tunnel to the job is open, or waits for it to start."""
        return None if self._open[job_id] else self._closed_at.get(job_id, 0)

    @contextmanager
    def attending(self, job_id: int) -> Iterator[None]:
        self._open[job_id] += 1
        self._core.loop.wake()
        try:
            yield
        finally:
            self._open -= Counter([job_id])
            active = self._core.ledger.interactive
            self._closed_at = {
                job: at for job, at in (self._closed_at | {job_id: time.time()}).items() if job in active
            }
            self._core.loop.wake()

    async def connect(self, job_id: int, target: str) -> socket.socket:
        """`target` is a socket's name or a port. The socket of a kernel or a shell is waited for, however long."""
        if not re.fullmatch(r"[a-z][a-z0-9-]{0,30}|[1-9][0-9]{0,4}", target) or (
            target.isdigit() and int(target) > 65535
        ):
            raise Invalid(f'"{target[:40]}" is not a port from 1 to 65535.')
        core, give_up_at = self._core, time.monotonic() + LISTEN_PATIENCE_S
        with self.attending(job_id), core.events.subscribe(job_id) as events:
            while not (job := core.ledger.get(job_id)).ended:
                is_its_own = target == job.spec.kind
                if job.state == "running":
                    folder = core.loop.backend.layout(Place("jobs", str(job_id)), len(job.attempts)).sockets
                    with suppress(OSError):
                        return await connect_to_job(account_of(job.user), folder, target)
                    if target.isdigit() or (not is_its_own and time.monotonic() > give_up_at):
                        raise Conflict(
                            f"Nothing in job {job_id} listens on {target}. See why with: deque logs {job_id}"
                        )
                elif not is_its_own:
                    raise Conflict(f"Job {job_id} is {job.state}. Try again when it runs.")
                await next_event(events, 0.01 if job.state == "running" else 60)
        raise Conflict(f"Job {job_id} has ended. {job.reason}".strip())


async def relay(one: socket.socket, other: socket.socket) -> None:
    """Until both directions have ended. Either may end first."""
    loop = asyncio.get_running_loop()

    async def copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := await loop.sock_recv(source, 2**18):
                await loop.sock_sendall(sink, data)
                await asyncio.sleep(0)  # neither of those yields while data flows freely
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    with one, other:
        await asyncio.gather(copy(one, other), copy(other, one))
