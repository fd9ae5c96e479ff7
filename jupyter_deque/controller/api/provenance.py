"""Routes for a job's code, and for what differs between two jobs."""

import dataclasses
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from jupyter_deque.content.disk import why
from jupyter_deque.content.tree import Tree
from jupyter_deque.controller.api.routing import Call, Stream, route
from jupyter_deque.controller.api.views.jobs import JobViews
from jupyter_deque.controller.catalog.snapshots import Snapshots
from jupyter_deque.controller.jobs import stored_code
from jupyter_deque.controller.jobs.differences import differences, notes_on, private_differences
from jupyter_deque.controller.jobs.provenance import provenance_of, why_no_code
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.base import Model
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.provenance import Diff
from jupyter_deque.transport.background import in_thread

T = TypeVar("T")
CHUNK_BYTES = 2**20


class Depth(Model):
    code: bool = True
    """Compare the files too. Without this, only their digests are, which is quicker."""


@dataclass
class ProvenanceRoutes:
    jobs: JobRepository
    snapshots: Snapshots
    views: JobViews

    async def _code(self, job: JobRecord, *, for_owner: bool) -> Tree:
        origin, store = self.jobs.origins.get(job.origin_key), self.snapshots.of(job.user)
        return await _reading(partial(stored_code.code_of, origin, store, for_owner=for_owner))

    @route("GET", "jobs/{id}/diff/{other}")
    async def diff_jobs(self, call: Call, query: Depth) -> Diff:
        """What differs between this job and the other. The values of variables are never given."""
        pair = [
            dataclasses.replace(call, path={"id": call.path[key]}).readable_job(self.jobs) for key in ("id", "other")
        ]
        view = self.views.for_caller(call.caller)
        first, second = (view.job(job).but(provenance=provenance_of(self.jobs.records, job)) for job in pair)
        notes = list(dict.fromkeys([*notes_on(first), *notes_on(second)]))
        rows, for_owner = differences(first, second), all(call.caller.may_manage(job.user) for job in pair)
        if first.user == second.user:  # or else a job of one's own could test a guess at another's secret
            rows += private_differences(pair[0].spec, pair[1].spec, with_names=for_owner)
        else:
            notes.append("These jobs have different owners, so their variables are not compared.")
        diff = Diff(first=first.id, second=second.id, differences=rows, notes=notes)
        if not query.code or not all(job.given_at_submission.code for job in pair):
            return diff
        trees = [await self._code(job, for_owner=for_owner) for job in pair]
        files, patch, left_out = await _reading(partial(stored_code.compare, *trees))
        return diff.but(files=files, patch=patch, notes=notes + left_out)

    @route("GET", "jobs/{id}/code", media_type="application/x-tar")
    async def read_code(self, call: Call) -> Stream:
        """Read a job's code as it was submitted, as a tar archive. Only its owner gets private and ignored files."""
        job = call.readable_job(self.jobs)
        if not job.given_at_submission.code:
            commit = f" Its folder was at the commit {job.commit}." if job.commit else ""
            raise Conflict(f"{why_no_code(job)}, so there is none to give back.{commit}")
        code = await self._code(job, for_owner=call.caller.may_manage(job.user))
        size, pieces = await in_thread(partial(stored_code.archive_of, code, job.submitted_at))

        async def chunks() -> AsyncGenerator[bytes, None]:
            while chunk := await _reading(partial(_next_chunk, pieces)):
                yield chunk

        return Stream(chunks(), {"Content-Length": str(size)})


def _next_chunk(pieces: Iterator[bytes]) -> bytes:
    chunk = bytearray()
    while len(chunk) < CHUNK_BYTES and (piece := next(pieces, None)) is not None:
        chunk += piece
    return bytes(chunk)


async def _reading(work: Callable[[], T]) -> T:
    try:
        return await in_thread(work)
    except (OSError, ValueError, IndexError) as error:
        reason = why(error) if isinstance(error, OSError | ValueError) else "it is damaged"
        raise Conflict(f"The stored code cannot be read: {reason}. Ask an admin to restore it from a backup.") from None
