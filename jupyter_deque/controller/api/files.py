"""Routes for a job's log and outputs. Neither passes through the database or sits whole in memory."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from jupyter_deque.controller.api.routing import Call, Routes, Stream
from jupyter_deque.controller.events import next_event
from jupyter_deque.controller.identity import account_of
from jupyter_deque.machine import outputs
from jupyter_deque.machine.accounts import Account
from jupyter_deque.model.base import Model
from jupyter_deque.wire.messages import OutputFile, Upload

CHUNK_BYTES = 256 * 1024
FOLLOW_EVERY_S = 0.1

routes = Routes()


class LogRange(Model):
    offset: Annotated[int, Field(gt=-(2**62), lt=2**62)] = 0
    """In bytes. A negative one counts from the end."""
    limit: Annotated[int, Field(ge=0)] | None = None
    """The most bytes to send."""
    follow: bool = False
    """Keep sending until the job has ended."""


@routes.add("GET", "jobs/{id}/logs", media_type="text/plain; charset=utf-8")
def read_log(call: Call, query: LogRange) -> Stream:
    """Read a job's log. Deque-Log-Offset says where the answer starts, and Deque-Log-Size how long the log is."""
    job_id = call.own_job().id
    folder = call.core.folder(job_id)
    size = folder.log_size()
    start = max(size + query.offset, 0) if query.offset < 0 else query.offset
    end = min(2**63 if query.follow else size, 2**63 if query.limit is None else start + query.limit)

    async def chunks() -> AsyncGenerator[bytes, None]:
        offset = start
        with call.core.events.subscribe(job_id) as events:
            while offset < end:
                if data := folder.read_log(offset, min(CHUNK_BYTES, end - offset)):
                    offset += len(data)
                    yield data
                elif query.follow and job_id in call.core.ledger.active:
                    await next_event(events, FOLLOW_EVERY_S)
                else:
                    return

    return Stream(chunks(), {"Deque-Log-Offset": str(start), "Deque-Log-Size": str(size)})


@routes.add("GET", "jobs/{id}/outputs")
async def list_outputs(call: Call) -> list[OutputFile]:
    """List the files in a job's output folder."""
    return await asyncio.to_thread(outputs.list_outputs, *_output_of(call))


@routes.add("GET", "jobs/{id}/outputs/{path}", media_type="application/octet-stream")
async def read_output(call: Call) -> Stream:
    """Read a file in a job's output folder."""
    file = await asyncio.to_thread(outputs.open_output, *_output_of(call), call.path["path"])
    size = os.fstat(file.fileno()).st_size
    return Stream(_chunks_of(file, size), {"Content-Length": str(size)})


@routes.add("POST", "snapshots", takes_snapshot=True)
async def upload_snapshot(call: Call) -> Upload:
    """Upload a tar archive of a job's code. Deque's own clients do, for `source`."""
    assert call.upload
    return Upload(key=await asyncio.to_thread(call.upload.keep))


def _output_of(call: Call) -> tuple[Account, Path]:
    job = call.own_job()
    return account_of(job.user), call.core.output_folder(job)


async def _chunks_of(file: BinaryIO, size: int) -> AsyncGenerator[bytes, None]:
    with file:
        while size and (data := await asyncio.to_thread(file.read, min(CHUNK_BYTES, size))):
            size -= len(data)
            yield data
