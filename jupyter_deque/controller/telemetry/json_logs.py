"""Copies what jobs print into one file of JSON lines, for a log shipper. After a crash a few lines may come twice."""

import asyncio
import json
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.controller.store.job_search import JobSearch, Wanted
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.base import Json, format_time
from jupyter_deque.model.job import JobRecord, set_ref
from jupyter_deque.model.node import Node
from jupyter_deque.node.job_folder import read_part
from jupyter_deque.node.logs import rotating
from jupyter_deque.protocol.api import Event
from jupyter_deque.transport.background import in_thread

EVERY_S = 1.0
TURN_BYTES = 2**20
log = logging.getLogger(__name__)


class JsonLogs:
    def __init__(
        self,
        folder: str,
        jobs: JobRepository,
        search: JobSearch,
        folders: JobFolders,
        nodes: Mapping[str, Node],
        events: Events,
    ) -> None:
        self._repository, self._search, self._folders, self._nodes = jobs, search, folders, nodes
        self._file = rotating(folder, "jobs.jsonl")
        self._jobs = set(jobs.active.running)
        events.listen(self._on_event)

    def _on_event(self, event: Event) -> None:
        if event.kind == "job" and event.job and event.state != event.previous_state:
            self._jobs.add(event.job)
            log.info("Job %s is %s.", event.job, event.state)

    async def run(self) -> None:
        ended = await self._search.last_ended(Wanted(), 100)
        self._jobs.update(found.id for found in ended)
        while True:
            jobs = list(filter(None, map(self._repository.find, self._jobs)))
            self._jobs = {job.id for job in jobs if job.attempt}
            behind = await in_thread(partial(self._copy_all, jobs)) if jobs else []
            self._jobs.update(behind)
            await asyncio.sleep(0 if behind else EVERY_S)

    def _copy_all(self, jobs: list[JobRecord]) -> list[int]:
        return [job.id for job in jobs if self._copy(job)]

    def _facts(self, job: JobRecord) -> Json:
        facts: Json = {"@timestamp": format_time(time.time()), "job.id": job.id, "job.name": job.name}
        facts["user.name"] = job.user
        if job.attempts and (node := self._nodes.get(job.attempts[-1].tasks[0].node)):
            facts["pool.name"] = node.pool
        if job.spec.kind == "service" and job.sweep:
            facts |= {"service.id": set_ref(job.sweep), "service.name": job.name}
        return facts

    def _copy(self, job: JobRecord) -> bool:
        """Whether there is more."""
        folder = self._folders.of(job.id)
        note, offset = folder.path / "json-offset", 0
        with suppress(OSError, ValueError):
            offset = int(note.read_text())
        data = read_part(folder.log, offset, TURN_BYTES)
        is_full = len(data) == TURN_BYTES
        if job.attempt or is_full:  # the last line may not be whole yet
            data = data[: data.rfind(b"\n") + 1] or (data if is_full else b"")
        facts, lines = self._facts(job), []
        for line in data.removesuffix(b"\n").split(b"\n") if data else ():
            lines.append(json.dumps(facts | {"log.offset": offset, "message": line.decode(errors="replace")}))
            offset += len(line) + 1
        if lines:
            self._file.emit(logging.makeLogRecord({"msg": "\n".join(lines)}))
            with suppress(OSError):
                note.write_text(str(offset - (not data.endswith(b"\n"))))
        return is_full
