"""Reading a job's output wherever it is: on the controller, or still on a node."""

from __future__ import annotations

import asyncio
import os
import socket
import threading
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from tornado.iostream import StreamClosedError

from jupyter_deque.backends.desks import request
from jupyter_deque.controller.identity import files_owner
from jupyter_deque.launch.setting import output_on
from jupyter_deque.machine import outputs
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, NotFound
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.visit import LOCAL
from jupyter_deque.wire.background import in_thread
from jupyter_deque.wire.messages import OutputFile
from jupyter_deque.wire.streams import CHUNK_BYTES
from jupyter_deque.wire.tasks import Place

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


class Outputs:
    def __init__(self, core: Core) -> None:
        self._core = core

    def folder(self, job: JobRecord) -> Path:
        stay = job.stay_on(job.attempts[-1].tasks[0].node) if job.attempts else None
        return Path((output_on(stay, job) if stay else job.spec.output) or self._core.folder(job.id).output)

    def _ranks_afar(self, job: JobRecord) -> list[int]:
        """Those whose node has a newer output than the controller, or the only one."""
        if (report := self._core.loop.reports.get(job.id)) and report.output_is_back:
            return []
        tasks = job.attempts[-1].tasks if job.attempts and job.attempts[-1].started_at else []
        stays = {task.rank: job.stay_on(task.node) for task in tasks}
        return [r for r, stay in stays.items() if stay.backend != LOCAL and (job.attempt or output_on(stay, job))]

    async def _ask(self, job: JobRecord, rank: int, do: str, **fields: object) -> tuple[socket.socket, Json]:
        core, task = self._core, self._core.loop.task_id(job, rank)
        stay = job.stay_on(task[0])
        path = output_on(stay, job) or core.loop.layout(stay, task[0], Place("jobs", str(job.id)), 0).output
        desk = await core.backend(stay.backend).open_desk(task)
        return desk, await request(desk, do, path=path, user=stay.account, **fields)

    async def files(self, job: JobRecord) -> list[OutputFile]:
        found: list[Json] = []
        for rank in (ranks := self._ranks_afar(job)):
            try:
                desk, answer = await self._ask(job, rank, "list_outputs")
                desk.close()
                found += answer["files"]
            except ConnectionError as error:
                if job.attempts[-1].tasks[rank].released:  # its pod has handed it over, and gone
                    ranks = ranks[1:]
                    continue
                if (job := self._core.ledger.get(job.id)).attempt:
                    raise Conflict(f"Its output is on a node that does not answer: {error}. Try again later.") from None
        if not found or len(ranks) < len(job.attempts[-1].tasks):
            owner = files_owner(job.user, self._core.settings)
            found += await in_thread(partial(outputs.list_outputs, owner, self.folder(job)))
        newest = {file.path: file for file in sorted(map(OutputFile.parse, found), key=lambda file: file.modified_at)}
        return [newest[path] for path in sorted(newest)]

    async def read(self, job: JobRecord, name: str, offset: int) -> tuple[int, AsyncGenerator[bytes, None]]:
        """A file's bytes from there on, and how many."""
        for rank in self._ranks_afar(job):
            with suppress(ConnectionError, NotFound):
                desk, answer = await self._ask(job, rank, "read_output", name=name, offset=offset)
                return int(answer["size"]), _from_desk(desk, int(answer["size"]))
        owner = files_owner(job.user, self._core.settings)
        file = await in_thread(partial(outputs.open_output, owner, self.folder(job), name))
        size = await in_thread(lambda: max(os.fstat(file.fileno()).st_size - file.seek(offset), 0))
        return size, _from_file(file, size)


async def _from_file(file: BinaryIO, size: int) -> AsyncGenerator[bytes, None]:
    """An output folder may lie on a mount that hangs, where even closing a file waits."""
    try:
        while size and (data := await in_thread(partial(file.read, min(CHUNK_BYTES, size)))):
            size -= len(data)
            yield data
    finally:
        threading.Thread(target=file.close, daemon=True).start()


async def _from_desk(desk: socket.socket, size: int) -> AsyncGenerator[bytes, None]:
    with desk, suppress(OSError):
        while size and (data := await asyncio.get_running_loop().sock_recv(desk, min(CHUNK_BYTES, size))):
            size -= len(data)
            yield data
    if size:
        raise StreamClosedError  # the client sees that it was cut short
