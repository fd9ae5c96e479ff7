"""Finds the earlier jobs and attempts whose files a task starts with, and where those are."""

import asyncio
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

from jupyter_deque.backends.file_client import open_own_file_server
from jupyter_deque.backends.folders import Folder
from jupyter_deque.backends.registry import Backends
from jupyter_deque.backends.stager import RETRY_S
from jupyter_deque.backends.staging import Predecessor
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.formats.paths import is_beneath
from jupyter_deque.launch.context import output_on, root_of, runs_in_copy
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.job import JobRecord, Ref, Task, set_id_of, set_ref
from jupyter_deque.model.origin import Origin
from jupyter_deque.model.probe import Binding
from jupyter_deque.node.job_files import JobFiles

NODE_PATIENCE_S = 30
MAX_FOLLOWED = 1000


def since_submission(jobs: JobRepository, job: JobRecord) -> dict[Ref, JobRecord]:
    """The jobs that it comes after, as far back as they may have changed its source. A sweep's first stands for all."""
    found, pending = dict[Ref, JobRecord](), list(job.needs)
    for ref in pending:  # it grows meanwhile
        if ref not in found and len(found) < MAX_FOLLOWED and (other := jobs.first_of(ref)):
            found[ref] = other
            pending += other.needs if (other.ended_at or job.submitted_at) >= job.submitted_at else []
    return found


def ran_in_copy(jobs: JobRepository, job: JobRecord) -> bool:
    return job.has_run and runs_in_copy(jobs.origins.get(job.origin_key), job.last_binding)


@dataclass
class Predecessors:
    jobs: JobRepository
    folders: JobFolders
    nodes: Nodes
    backends: Backends
    directory: Directory
    _last: tuple[object, asyncio.Task[list[Predecessor]]] | None = None
    """A sweep's jobs share one search, since each may come after thousands."""

    async def of(self, job: JobRecord, earlier: JobRecord | None, in_copy: bool) -> list[Predecessor]:
        """`earlier` is the job itself, for its last attempt, or the one that it resumes."""
        if earlier or not job.sweep:
            return await self._predecessors(job, earlier, in_copy)
        if not self._last or self._last[0] != (job.sweep, in_copy):
            self._last = (job.sweep, in_copy), asyncio.create_task(self._predecessors(job, None, in_copy))
        return await asyncio.shield(self._last[1])

    def output_of(self, job: JobRecord, task: Task | None = None, binding: Binding | None = None) -> Folder:
        """Where its last attempt left it. A folder of the user's is read by `task`'s node, if that sees their files."""
        if named := output_on(job.last_binding, job):
            if task and binding and binding.shares_files:
                return self._folder_on(task.node, binding, named)
            return self._folder_on(job.last_node, job.last_binding, named)
        return Folder(
            open_own_file_server, str(self.directory.files_owner(job.user).uid), self.folders.of(job.id).files
        )

    def _folder_on(self, node: str, binding: Binding, path: str) -> Folder:
        return Folder(partial(self._open_file_server, binding, node), binding.account, JobFiles(path))

    async def _open_file_server(self, binding: Binding, node: str) -> socket.socket:
        """A task doesn't hold its GPUs for long while it waits for another node."""
        give_up_at = time.monotonic() + NODE_PATIENCE_S
        while True:
            try:
                return await self.backends.get(binding.backend).open_file_server((node, ""))
            except ConnectionError as error:
                if time.monotonic() > give_up_at or node not in self.nodes.by_name:
                    raise Conflict(f"it is on {node}, which does not answer ({error})") from None
            await asyncio.sleep(RETRY_S)

    async def _ancestors(self, job: JobRecord, is_enough: Callable[[JobRecord], bool]) -> list[JobRecord]:
        """Its owner's jobs that it came after, directly or through others. The earliest comes first."""
        found: list[JobRecord] = []
        pending, seen = list(job.needs), set[Ref]()
        async for ref in paced(pending):  # it grows meanwhile
            if ref in seen:
                continue
            seen.add(ref)
            if isinstance(ref, str):
                pending += self._members(ref)
            elif (other := self.jobs.find(ref)) and other.user == job.user:
                found.append(other)
                pending += [] if is_enough(other) else [need for need in other.needs if need not in seen]
        return sorted(found, key=lambda other: other.id)

    def _members(self, ref: str) -> list[int]:
        """Of those that were never made, and so wrote nothing, one stands for all."""
        job_set = self.jobs.find_set(set_id_of(ref))
        unmade = [job_set.unmade.ranges[0][0]] if job_set and job_set.unmade else []
        return self.jobs.table.ids_in_set(set_id_of(ref)) + unmade

    async def _predecessors(self, job: JobRecord, earlier: JobRecord | None, in_copy: bool) -> list[Predecessor]:
        """Those whose files aren't where this job runs already. One that ran in place had its own brought there."""
        origin_of = lru_cache(100)(self.jobs.origins.get)

        def is_home_already(other: JobRecord) -> bool:
            return not in_copy and other.has_run and not runs_in_copy(origin_of(other.origin_key), other.last_binding)

        root, chain = root_of(origin_of(job.origin_key), job), await self._ancestors(job, is_home_already)
        if earlier and not (in_copy and runs_in_copy(origin_of(earlier.origin_key), earlier.last_binding)):
            chain.append(earlier)
        follows: dict[Ref, int] = {}
        copies, in_place, brought_home = list[Predecessor](), list[tuple[JobRecord, int]](), 0
        async for index, other in paced(enumerate(chain)):
            bit, before = 1 << index, (1 << index) - 1 if other is earlier else 0
            for ref in other.needs:
                before |= follows.get(ref, 0)
            follows[other.id], origin = before | bit, origin_of(other.origin_key)
            if other.sweep:
                follows[set_ref(other.sweep)] = follows.get(set_ref(other.sweep), 0) | before | bit
            if not other.has_run:
                continue
            if runs_in_copy(origin, other.last_binding):
                is_checkout = origin.packed and origin.packed.git  # a repository is not the user's folder
                if (in_copy or not is_checkout) and self.folders.of(other.id).has_written():
                    copies.append(self._in_copy(other, origin, bit, before))
            elif other.last_binding.can.sees_submitters_folder and _overlap(root, str(other.spec.work_dir)):
                in_place.append((other, bit))
                brought_home |= before
        copies = copies if in_copy else [one for one in copies if not one.bit & brought_home]
        # A job that runs in place has those files already, but they may disagree with the ones that are brought.
        pulled = [self._in_place(job, root, in_place, brought_home)] if in_place and (in_copy or copies) else []
        return sorted([*copies, *pulled], key=lambda one: one.bit.bit_length())

    def _in_copy(self, job: JobRecord, origin: Origin, bit: int, follows: int) -> Predecessor:
        return Predecessor(
            job=job.id,
            bit=bit,
            follows=follows,
            root=root_of(origin, job),
            files=self.output_of(job),
            home=self.folders.of(job.id),
            code=origin.packed.key if origin.packed else None,
            ran=(job.last_run.placed_at, job.last_run.ended_at or 0),
        )

    def _in_place(self, job: JobRecord, root: str, jobs: list[tuple[JobRecord, int]], follows: int) -> Predecessor:
        """All those that ran in the user's folder, as one: the folder has their files as they left them."""
        last, attempts = jobs[-1][0], [attempt for other, _ in jobs for attempt in other.attempts if attempt.started_at]
        since, until = min(one.placed_at for one in attempts), max(one.ended_at or 0 for one in attempts)
        return Predecessor(
            job=last.id,
            bit=sum(bit for _, bit in jobs),
            follows=follows,
            root=root,
            jobs=[other.id for other, _ in jobs],
            files=self._folder_on(last.last_node, last.last_binding, root),
            ran=(since, until),
            is_optional=until < job.submitted_at,
        )


def _overlap(one: str, other: str) -> bool:
    return is_beneath(one, other) or is_beneath(other, one)
