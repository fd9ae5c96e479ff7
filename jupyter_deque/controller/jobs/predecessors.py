"""Finds the earlier jobs and attempts whose files a task starts with, and where those are."""

from __future__ import annotations

import asyncio
import os
import socket
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from jupyter_deque.backends.file_client import open_own_file_server
from jupyter_deque.backends.folders import Folder
from jupyter_deque.backends.stager import RETRY_S
from jupyter_deque.backends.staging import Predecessor
from jupyter_deque.controller.auth.identity import files_owner
from jupyter_deque.launch.context import output_on, root_of, runs_in_copy
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.job import JobRecord, Task
from jupyter_deque.model.origin import Origin
from jupyter_deque.model.probe import Binding
from jupyter_deque.node.job_files import JobFiles

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

NODE_PATIENCE_S = 30
JOBS_AT_A_TIME = 20


class Predecessors:
    """A sweep's jobs share one search, since each may come after thousands."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._last: tuple[object, asyncio.Task[list[Predecessor]]] | None = None

    async def of(self, job: JobRecord, earlier: JobRecord | None, in_copy: bool) -> list[Predecessor]:
        """`earlier` is the job itself, for its last attempt, or the one that it resumes."""
        if earlier or not job.sweep:
            return await _predecessors(self._core, job, earlier, in_copy)
        if not self._last or self._last[0] != (job.sweep, in_copy):
            self._last = (job.sweep, in_copy), asyncio.create_task(_predecessors(self._core, job, None, in_copy))
        return await asyncio.shield(self._last[1])


def output_of(core: Core, job: JobRecord, task: Task | None = None, binding: Binding | None = None) -> Folder:
    """Where its last attempt left it. A folder of the user's is read by `task`'s node, if that sees their files."""
    if named := output_on(job.last_binding, job):
        is_seen = task and binding and binding.sees and not binding.can.task_is_container
        node, binding = (task.node, binding) if task and binding and is_seen else (job.last_node, job.last_binding)
        return Folder(partial(_open_file_server, core, binding, node), binding.account, JobFiles(named))
    return Folder(open_own_file_server, str(files_owner(job.user, core.settings).uid), core.folder(job.id).files)


async def _open_file_server(core: Core, binding: Binding, node: str) -> socket.socket:
    """A task doesn't hold its GPUs for long while it waits for another node."""
    give_up_at = time.monotonic() + NODE_PATIENCE_S
    while True:
        try:
            return await core.backend(binding.backend).open_file_server((node, ""))
        except ConnectionError as error:
            if time.monotonic() > give_up_at or node not in core.nodes.by_name:
                raise Conflict(f"it is on {node}, which does not answer ({error})") from None
        await asyncio.sleep(RETRY_S)


async def _ancestors(core: Core, job: JobRecord, is_enough: Callable[[JobRecord], bool]) -> list[JobRecord]:
    """Its owner's jobs that it came after, directly or through others. The earliest comes first."""
    found: dict[int, JobRecord | None] = {}
    pending = set(job.needs)
    while pending:
        other = core.ledger.find(job_id := pending.pop())
        found[job_id] = other if other and other.user == job.user else None
        if other and found[job_id] and not is_enough(other):
            pending.update(earlier_id for earlier_id in other.needs if earlier_id not in found)
        if len(found) % JOBS_AT_A_TIME == 0:
            await asyncio.sleep(0)
    return [other for _, other in sorted(found.items()) if other]


async def _predecessors(core: Core, job: JobRecord, earlier: JobRecord | None, in_copy: bool) -> list[Predecessor]:
    """Those whose files aren't where this job runs already. One that ran in place had its own brought there."""
    origin_of = lru_cache(100)(core.store.origin)

    def is_home_already(other: JobRecord) -> bool:
        return not in_copy and other.has_run and not runs_in_copy(origin_of(other.origin_key), other.last_binding)

    root, chain = root_of(origin_of(job.origin_key), job), await _ancestors(core, job, is_home_already)
    if earlier and not (in_copy and runs_in_copy(origin_of(earlier.origin_key), earlier.last_binding)):
        chain.append(earlier)
    follows: dict[int, int] = {}
    copies, in_place, brought_home = list[Predecessor](), list[tuple[JobRecord, int]](), 0
    for index, other in enumerate(chain):
        bit, before = 1 << index, (1 << index) - 1 if other is earlier else 0
        for job_id in other.needs:
            before |= follows.get(job_id, 0)
        follows[other.id], origin = before | bit, origin_of(other.origin_key)
        if not other.has_run:
            continue
        if runs_in_copy(origin, other.last_binding):
            belongs_here = in_copy or not (origin.packed and origin.packed.git)  # a repository is not the user's folder
            if belongs_here and core.folder(other.id).has_written():
                copies.append(_in_copy(core, other, origin, bit, before))
        elif not other.last_binding.can.task_is_container and _overlap(root, str(other.spec.work_dir)):
            in_place.append((other, bit))
            brought_home |= before
        if index % JOBS_AT_A_TIME == JOBS_AT_A_TIME - 1:
            await asyncio.sleep(0)
    copies = copies if in_copy else [one for one in copies if not one.bit & brought_home]
    # A job that runs in place has those files already, but they may disagree with the ones that are brought.
    pulled = [_in_place(core, job, root, in_place, brought_home)] if in_place and (in_copy or copies) else []
    return sorted([*copies, *pulled], key=lambda one: one.bit.bit_length())


def _in_copy(core: Core, job: JobRecord, origin: Origin, bit: int, follows: int) -> Predecessor:
    return Predecessor(
        job=job.id,
        bit=bit,
        follows=follows,
        root=root_of(origin, job),
        files=output_of(core, job),
        home=core.folder(job.id),
        code=origin.packed.key if origin.packed else None,
        ran=(job.last_run.placed_at, job.last_run.ended_at or 0),
    )


def _overlap(one: str, other: str) -> bool:
    return os.path.commonpath([one, other]) in (one, other)


def _in_place(core: Core, job: JobRecord, root: str, jobs: list[tuple[JobRecord, int]], follows: int) -> Predecessor:
    """All those that ran in the user's folder, as one: the folder has their files as they left them."""
    last, attempts = jobs[-1][0], [attempt for other, _ in jobs for attempt in other.attempts if attempt.started_at]
    since, until = min(one.placed_at for one in attempts), max(one.ended_at or 0 for one in attempts)
    return Predecessor(
        job=last.id,
        bit=sum(bit for _, bit in jobs),
        follows=follows,
        root=root,
        files=Folder(
            partial(_open_file_server, core, last.last_binding, last.last_node),
            last.last_binding.account,
            JobFiles(root),
        ),
        ran=(since, until),
        is_optional=until < job.submitted_at,
    )
