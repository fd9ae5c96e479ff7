"""Reading a job's output wherever it is: on the controller, or still on its nodes."""

import socket
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from os.path import normpath
from pathlib import Path
from typing import NamedTuple

from tornado.iostream import StreamClosedError

from jupyter_deque.backends.file_client import open_own_file_server, request, rest_of
from jupyter_deque.backends.folders import Folder
from jupyter_deque.backends.registry import Backends
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.store.job_folders import JobFolders, place_of
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.formats.paths import is_beneath
from jupyter_deque.launch.context import output_on
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, NotFound
from jupyter_deque.model.job import JobRecord, Task
from jupyter_deque.node.authorship import Authorship
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.protocol.api import OutputFile
from jupyter_deque.protocol.tasks import Report, held_place, task_key


class Part(NamedTuple):
    """One of the folders that make up an output."""

    folder: Folder
    has_ended: bool
    """Nothing writes there any longer."""


def writes_into_project(job: JobRecord) -> bool:
    """As with `--output .`, its output then holds its owner's private and ignored files, which no reader may get."""
    output, folders = job.spec.output, filter(None, (job.spec.work_dir, job.spec.file))
    return bool(output) and any(is_beneath(normpath(path), normpath(str(output))) for path in folders)


@dataclass
class Outputs:
    jobs: JobRepository
    folders: JobFolders
    nodes: Nodes
    backends: Backends
    reports: Mapping[int, Report]
    directory: Directory

    def folder(self, job: JobRecord) -> Path:
        binding = job.bindings[job.attempts[-1].tasks[0].node] if job.attempts else None
        return Path((output_on(binding, job) if binding else job.spec.output) or self.folders.of(job.id).output)

    def parts(self, job: JobRecord) -> dict[str, Part]:
        """By name. Where two have a file, the first has the newer."""
        home, has_ended = self.folders.of(job.id), not job.attempt
        tasks = job.last_run.tasks if job.has_run else []
        parts = {f"rank-{task.rank}": part for task in tasks if (part := self._on_node(job, task))}
        is_all_afar = tasks and len(parts) == len(tasks)
        owner, named = str(self.directory.files_owner(job.user).uid), self.folder(job)
        if named != home.output and not (is_all_afar and output_on(job.last_binding, job)):
            parts["named"] = Part(
                Folder(open_own_file_server, owner, home.files._replace(output=str(named))), has_ended
            )
        if not (is_all_afar and job.attempt and job.attempt.started_at):  # else they have all that is here, and more
            parts["kept"] = Part(Folder(open_own_file_server, owner, home.files), has_ended)
        return parts

    def for_reader(self, job: JobRecord, part: Part) -> Json:
        """What a request to its file server must add, for one with whom the job is shared."""
        if not (named := job.spec.output):
            return {}
        if normpath(part.folder.files.output) == normpath(named):
            return {"only": self.jobs.output_uses.authorship(job.id, named)}
        # A copy, which began as all of that folder if an earlier attempt or job wrote there.
        may_be_mixed = job.resumes or any(output_on(binding, job) for binding in job.bindings.values())
        return {"only": Authorship([], [])} if may_be_mixed else {}

    def _on_node(self, job: JobRecord, task: Task) -> Part | None:
        attempt, binding = job.last_run, job.bindings[task.node]
        named, node, place = output_on(binding, job), task.booked_on or task.node, place_of(job.id)
        is_online = node in self.nodes.by_name and self.nodes.by_name[node].state != "offline"
        try:
            backend = self.backends.get(binding.backend)
            layout = self.backends.layout(binding, node, place, attempt.number)
        except ConnectionError:
            return None  # it has been removed
        if not attempt.outcome:
            report = self.reports.get(job.id)
            is_gone = not binding.can.keeps_files and (task.released or (report and report.output_is_back))
            if binding.can.shares_home or is_gone:
                return None
            is_leaving = not binding.can.keeps_files and report and report.log_bytes and report.note
            has_ended = task.released or bool(is_leaving)
            files = JobFiles(named or layout.output, layout.source, layout.scratch)
        elif task.files_left and binding.can.keeps_files and is_online:
            has_ended, files = True, self.held_files(job, attempt.number, task)
            files = files._replace(output=named or files.output)
        elif named and not binding.can.shares_home and is_online:
            has_ended, files = True, JobFiles(named)
        else:
            return None
        task_id = node, task_key(place, attempt.number, task.rank)
        return Part(Folder(partial(backend.open_file_server, task_id), binding.account, files), has_ended)

    def held_files(self, job: JobRecord, number: int, task: Task) -> JobFiles:
        """Where a node has an ended task's. The controller's own host leaves them where they were."""
        binding, place = job.bindings[task.node], place_of(job.id)
        before = self.backends.layout(binding, task.node, place, number)
        if binding.can.shares_home:
            return JobFiles(before.output, before.source, before.scratch)
        now = self.backends.layout(binding, task.node, held_place(place, number, task.rank), number)
        return JobFiles(now.output, now.source, now.scratch, {now.output: before.output, now.source: before.source})

    def out_of_reach(self, job: JobRecord) -> list[str]:
        """A sentence for each node that has files of its last attempt, and can't be asked for them."""
        sentences, parts = [], self.parts(job)
        for task in job.last_run.tasks if job.has_run else ():
            if task.files_left and f"rank-{task.rank}" not in parts and job.bindings[task.node].can.keeps_files:
                state = "does not answer" if task.node in self.nodes.by_name else "has been removed"
                sentences.append(
                    f"What job {job.id} last wrote is on {task.node}, which {state}. "
                    "It comes back once that node's agent has joined again."
                )
        return sentences

    def part(self, job: JobRecord, name: str) -> Part:
        if part := self.parts(job).get(name):
            return part
        raise NotFound(f"The output of job {job.id} has no such part any longer. List its parts again.")

    async def request(self, part: Part, do: str, **fields: object) -> tuple[socket.socket, Json]:
        try:
            channel = await part.folder.open_file_server()
            return channel, await request(channel, do, user=part.folder.account, **fields)
        except ConnectionError as error:
            raise Conflict(f"Its output is on a node that does not answer: {error}. Try again later.") from None

    async def files(self, job: JobRecord, *, is_reader: bool = False) -> list[OutputFile]:
        parts, found = self.parts(job), list[Json]()
        try:
            for part in parts.values():
                only = self.for_reader(job, part) if is_reader else {}
                channel, answer = await self.request(part, "list_outputs", path=part.folder.files.output, **only)
                channel.close()
                found += answer["files"]
        except Conflict:
            if self.parts(self.jobs.get(job.id)).keys() == parts.keys():
                raise
        if self.parts(job := self.jobs.get(job.id)).keys() != parts.keys():  # it has moved meanwhile
            return await self.files(job, is_reader=is_reader)
        newest = {file.path: file for file in sorted(map(OutputFile.parse, found), key=lambda file: file.modified_at)}
        return [newest[path] for path in sorted(newest)]

    async def read(
        self, job: JobRecord, name: str, offset: int, *, is_reader: bool = False
    ) -> tuple[int, AsyncGenerator[bytes, None]]:
        """A file's bytes from there on, and how many."""
        parts, refusals = self.parts(job), list[Conflict | NotFound]()
        for part in parts.values():
            only = self.for_reader(job, part) if is_reader else {}
            try:
                channel, answer = await self.request(
                    part, "read_output", path=part.folder.files.output, name=name, offset=offset, **only
                )
                return int(answer["size"]), _exactly(channel, int(answer["size"]))
            except (Conflict, NotFound) as error:
                refusals.append(error)
        if self.parts(job := self.jobs.get(job.id)).keys() != parts.keys():
            return await self.read(job, name, offset, is_reader=is_reader)
        raise refusals[0]


async def _exactly(channel: socket.socket, size: int) -> AsyncGenerator[bytes, None]:
    with suppress(OSError):
        async with aclosing(rest_of(channel)) as chunks:
            async for data in chunks:
                yield data[:size]
                if (size := size - len(data)) <= 0:
                    return
    if size:
        raise StreamClosedError  # the client sees that it was cut short
