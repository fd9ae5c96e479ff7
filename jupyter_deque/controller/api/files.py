"""Routes for a job's log and outputs. Neither passes through the database or sits whole in memory."""

import asyncio
import io
import socket
import time
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote

from pydantic import Field
from tornado.iostream import StreamClosedError

from jupyter_deque.backends.file_client import rest_of
from jupyter_deque.content.streams import send_rows
from jupyter_deque.content.tree import DIGEST
from jupyter_deque.controller.api.routing import Call, Stream, route
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.auth.reading import may_read
from jupyter_deque.controller.catalog.snapshots import Snapshots
from jupyter_deque.controller.jobs.outputs import Outputs, writes_into_project
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.reconcile.late_files import LateFiles
from jupyter_deque.controller.store.events import Events, wait_for_news
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.base import Label, Model, Text
from jupyter_deque.model.errors import Conflict, Forbidden, Invalid
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.text import count
from jupyter_deque.node.job_folder import read_part, size_of
from jupyter_deque.node.outputs import holds_variables
from jupyter_deque.protocol.api import Missing, OutputFile, OutputParts, Upload
from jupyter_deque.transport.background import in_thread

CHUNK_BYTES = 256 * 1024
LAST_LINES_BYTES = 8 * 2**20
FOLLOW_EVERY_S = 0.1
FOLLOW_CELL_EVERY_S = 0.02  # its notebook learns of its end from the log
PAUSE_PER_FOLLOWED_JOB_S = 0.004  # where this makes more, so that looking takes a bounded share of the time

Bytes = Annotated[int, Field(ge=0, lt=2**62)]


class LogRange(Model):
    offset: Annotated[int, Field(gt=-(2**62), lt=2**62)] = 0
    """In bytes. A negative one counts from the end."""
    lines: Annotated[int, Field(ge=0)] | None = None
    """Start no earlier than this many lines from the end, which are looked for in the last 8 MiB."""
    limit: Annotated[int, Field(ge=0)] | None = None
    """The most bytes to send."""
    follow: bool = False
    """Keep sending until the job has ended."""
    rank: Annotated[int, Field(ge=0)] | None = None
    """Of a gang, only this rank's, without marks."""


class Offset(Model):
    offset: Bytes = 0


class Paths(Model):
    paths: list[Text] = []
    """Percent-encoded, since a file's name need not be UTF-8. With none, all is listed."""


class Files(Model):
    files: list[tuple[Label, Bytes, Bytes, Text]] = []
    """For each its digest, the offset to go on from, its size, and its place in the tree, percent-encoded."""


@dataclass
class FileRoutes:
    jobs: JobRepository
    events: Events
    folders: JobFolders
    outputs: Outputs
    late_files: LateFiles
    snapshots: Snapshots
    directory: Directory

    def _logs(self, call: Call, rank: int | None) -> list[Path]:
        """The files that make up the log, in order."""
        folder = self.folders.of(job_id := int(call.path["id"]))
        job = None if rank is None else self.jobs.find(job_id)
        if job and rank and rank >= (nodes := job.spec.distributed.nodes):
            raise Invalid(f"Job {job.id} has {count(nodes, 'node')}, so its last rank is {nodes - 1}.")
        logs = [folder.log]
        if job and job.spec.distributed.nodes > 1:
            logs = [folder.task_log(attempt.number, rank or 0) for attempt in job.attempts]
        # Only once the others have stopped growing, or offsets into the whole would shift.
        return logs if job_id in self.jobs.active else logs + folder.late_logs(rank)

    @route("GET", "jobs/{id}/logs", media_type="text/plain; charset=utf-8")
    async def read_log(self, call: Call, query: LogRange) -> Stream:
        """Read a job's log. Deque-Log-Offset says where the answer starts, and Deque-Log-Size how long the log is."""
        job = call.readable_job(self.jobs)
        job_id, every_s = job.id, FOLLOW_CELL_EVERY_S if job.spec.kind == "cell" else FOLLOW_EVERY_S
        size = sum(map(size_of, self._logs(call, query.rank)))
        start = max(size + query.offset, 0) if query.offset < 0 else query.offset
        if query.lines is not None:
            look = partial(start_of_last_lines, self._logs(call, query.rank), size, query.lines)
            start = max(start, await in_thread(look))
        end = min(2**63 if query.follow else size, 2**63 if query.limit is None else start + query.limit)

        async def chunks() -> AsyncGenerator[bytes, None]:
            offset = start
            with self.events.subscribe(job_id) as news:
                while offset < end:
                    if not may_read(call.caller, job, self.jobs.shares):
                        raise StreamClosedError  # taken back, and the client sees that it was cut short
                    if data := _read(self._logs(call, query.rank), offset, min(CHUNK_BYTES, end - offset)):
                        offset += len(data)
                        yield data
                    elif query.follow and job_id in self.jobs.active:
                        await wait_for_news(news, max(every_s, self.events.followed * PAUSE_PER_FOLLOWED_JOB_S))
                    else:
                        return

        return Stream(chunks(), {"Deque-Log-Offset": str(start), "Deque-Log-Size": str(size)})

    async def _job(self, call: Call, *names: str) -> JobRecord:
        """If the caller may read it, and these files of its output."""
        await self.directory.learn_files_owner(call.readable_job(self.jobs).user)
        job = call.readable_job(self.jobs)
        if call.caller.may_manage(job.user):
            return job
        if writes_into_project(job):
            raise Forbidden(f"Job {job.id} wrote into its owner's project folder, which is not shared with it.")
        if any(map(holds_variables, names)):
            raise Forbidden(f"That file has the variables of job {job.id}, which are not shared with it.")
        return job

    @route("GET", "jobs/{id}/outputs")
    async def list_outputs(self, call: Call) -> list[OutputFile]:
        """List the files in a job's output folder."""
        job = await self._job(call)
        if call.caller.may_manage(job.user):
            return await self.outputs.files(job)
        files = await self.outputs.files(job, is_reader=True)
        return [file async for file in paced(files) if not holds_variables(file.path)]

    @route("GET", "jobs/{id}/outputs/{path}", media_type="application/octet-stream")
    async def read_output(self, call: Call, query: Offset) -> Stream:
        """Read a file in a job's output folder."""
        job = await self._job(call, name := call.path["path"])
        size, chunks = await self.outputs.read(job, name, query.offset, is_reader=not call.caller.may_manage(job.user))
        return Stream(chunks, {"Content-Length": str(size)})

    @route("GET", "jobs/{id}/parts")
    async def list_output_parts(self, call: Call) -> OutputParts:
        """List the folders that make up a job's output. With the next two routes, Deque's own clients fetch it."""
        job = await self._job(call)
        self.late_files.try_again()
        parts, missing = self.outputs.parts(job), self.outputs.out_of_reach(job)
        return OutputParts(parts=list(parts), submitted_at=job.submitted_at, now=time.time(), missing=missing)

    @route("POST", "jobs/{id}/parts/{name}/tree", media_type="application/octet-stream")
    async def read_tree(self, call: Call, body: Paths) -> Stream:
        """List a part's files, links and folders, with their digests and modes."""
        part = self.outputs.part(job := await self._job(call), call.path["name"])
        ask = partial(self.outputs.request, part, files=part.folder.files, has_ended=part.has_ended)
        if call.caller.may_manage(job.user):
            channel, _ = await ask("list_folder")
        else:
            channel, _ = await ask("list_shared_folder", **self.outputs.for_reader(job, part))
        return Stream(_answer_to(channel, ([_unquoted(path)] for path in body.paths)))

    @route("POST", "jobs/{id}/parts/{name}/files", media_type="application/octet-stream")
    async def read_files(self, call: Call, body: Files) -> Stream:
        """Read many of a part's files, in one stream."""
        wants = [(digest, start, size, _unquoted(place)) async for digest, start, size, place in paced(body.files)]
        part = self.outputs.part(job := await self._job(call, *(want[-1] for want in wants)), call.path["name"])
        ask = partial(self.outputs.request, part, files=part.folder.files)
        if call.caller.may_manage(job.user):
            channel, _ = await ask("read_files")
        else:
            channel, _ = await ask("read_shared_files", has_ended=part.has_ended, **self.outputs.for_reader(job, part))
        return Stream(_answer_to(channel, wants))

    @route("POST", "snapshots", upload_type="application/x-tar")
    async def upload_snapshot(self, call: Call) -> Upload:
        """Upload one file: a tar archive of a job's code."""
        assert call.upload
        return Upload(key=await self.snapshots.add_file(call.caller.name, call.upload))

    @route("POST", "snapshots/{name}", upload_type="application/octet-stream")
    async def add_to_snapshot(self, call: Call) -> Missing:
        """Upload files of the tree with this digest, and learn which it lacks. Deque's own clients do, for `source`."""
        return await self._add_to_tree(call, is_code=True)

    @route("POST", "payloads/{name}", upload_type="application/octet-stream")
    async def add_to_payload(self, call: Call) -> Missing:
        """The same for a `%%deque` cell with its variables, which may have any size."""
        return await self._add_to_tree(call, is_code=False)

    async def _add_to_tree(self, call: Call, *, is_code: bool) -> Missing:
        assert call.upload
        if not DIGEST.fullmatch(key := call.path["name"]):
            raise Invalid("A snapshot's name is the SHA-256 of its tree, in 64 hexadecimal digits.")
        return Missing(missing=await self.snapshots.add_to_tree(call.caller.name, key, call.upload, is_code=is_code))

    @route("DELETE", "jobs/{id}/payload", status=204)
    async def drop_payload(self, call: Call) -> None:
        """Delete the variables that were sent with a cell that has run. What it sent back stays."""
        job = call.own_job(self.jobs)
        if not job.ended and not job.suspension:
            raise Conflict(f"Job {job.id} is {job.state}, and may still need its variables.")
        if (key := self.jobs.origins.get(job.origin_key).attachment) and not job.rerun_as:
            await self.snapshots.drop(job.user, key)


def _read(logs: list[Path], offset: int, limit: int) -> bytes:
    for log in logs[:-1]:
        if offset < (size := size_of(log)):
            return read_part(log, offset, limit)
        offset -= size
    return read_part(logs[-1], offset, limit) if logs else b""


def start_of_last_lines(logs: list[Path], size: int, lines: int) -> int:
    """A progress bar's frames are one line."""
    if not lines:
        return size
    earliest, end = max(size - LAST_LINES_BYTES, 0), size - 1  # a newline at the very end starts no line
    while end > earliest:
        start, block = max(end - CHUNK_BYTES, earliest), b""
        while data := _read(logs, start + len(block), end - start - len(block)):  # it stops at each file's end
            block += data
        if (found := block.count(b"\n")) >= lines:
            return start + len(block.rsplit(b"\n", lines)[0]) + 1
        end, lines = start, lines - found
    return earliest


def _unquoted(name: str) -> str:
    return unquote(name, errors="surrogateescape")


async def _answer_to(channel: socket.socket, rows: Iterable[Sequence[object]]) -> AsyncGenerator[bytes, None]:
    """Such an answer has an end of its own, so the client sees if it was cut short."""
    send_rows(question := io.BytesIO(), rows)
    with channel, suppress(OSError):
        await asyncio.get_running_loop().sock_sendall(channel, question.getvalue())
        async with aclosing(rest_of(channel)) as chunks:
            async for chunk in chunks:
                yield chunk
