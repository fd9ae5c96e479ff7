"""What travels for a job's task, and whose files it starts with."""

from __future__ import annotations

import asyncio
import dataclasses
import os
import socket
import time
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from jupyter_deque.backends.cargo import Cargo, Predecessor, Start
from jupyter_deque.backends.courier import RETRY_S
from jupyter_deque.backends.desks import open_own_desk
from jupyter_deque.backends.folders import Folder
from jupyter_deque.controller.identity import files_owner
from jupyter_deque.launch.setting import Setting, output_on, root_of, runs_in_copy
from jupyter_deque.machine.job_files import JobFiles
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.job import JobRecord, Task
from jupyter_deque.model.origin import Origin
from jupyter_deque.model.visit import LOCAL, Stay
from jupyter_deque.wire.tasks import Layout, Place

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

NODE_PATIENCE_S = 30
CLOCK_SLACK_S = 1
JOBS_AT_A_TIME = 20


def cargo_for(core: Core, user: str, stay: Stay, layout: Layout, log: Path, setting: Setting | None) -> Cargo:
    """With a `setting`, the task has yet to start, and takes its snapshot along."""
    origin = setting.origin if setting and stay.backend != LOCAL else None
    keys = (origin.packed.key if origin.packed else None, origin.attachment) if origin else ()
    return Cargo(
        account=stay.account,
        owner=partial(files_owner, user, core.settings),
        reserve=core.disk.reserve,
        log=log,
        store=core.snapshots.of(user),
        store_there=f"{layout.content}/{user}",
        keys=tuple(filter(None, keys)),
    )


def cargo_of(core: Core, job: JobRecord, number: int, task: Task, setting: Setting | None = None) -> Cargo:
    home, stay = core.folder(job.id), job.stay_on(task.node)
    layout = setting.layout if setting else core.loop.layout(stay, task.node, Place("jobs", str(job.id)), number)
    log = home.task_log(number, task.rank) if job.attempts[number - 1].tasks[1:] else home.log
    named = output_on(stay, job)
    return dataclasses.replace(
        cargo_for(core, job.user, stay, layout, log, setting),
        files=JobFiles(named or layout.output, layout.source, layout.scratch),
        home=home,
        named_output=named,
        stays_there=named is not None or stay.backend == LOCAL,
        start=_start(core, job, task, setting) if setting else None,
    )


def _start(core: Core, job: JobRecord, task: Task, setting: Setting) -> Start | None:
    earlier = job if job.has_run else job.resumes and core.ledger.find(job.resumes.job)
    earlier = earlier if earlier and earlier.has_run else None
    if not earlier and not job.needs:
        return None
    origin, stay = core.store.origin(job.origin_key), setting.stay
    in_copy, root, packed = runs_in_copy(origin, stay), root_of(origin, job), origin.packed
    earlier_origin = core.store.origin(earlier.origin_key) if earlier else origin
    was_in_copy = earlier and runs_in_copy(earlier_origin, earlier.last_stay)
    has_folder = in_copy or not stay.is_pod  # or it runs in a folder of its image's
    main_file = [os.path.relpath(job.spec.file, root)] if job.spec.file else []
    return Start(
        earlier_output=_output_of(core, earlier, task, stay) if earlier else None,
        earlier_work=core.folder(earlier.id) if earlier and was_in_copy else None,
        has_new_code=bool(packed and (not earlier_origin.packed or earlier_origin.packed.key != packed.key)),
        predecessors=partial(_predecessors, core, job, earlier, in_copy) if has_folder else None,
        root=root,
        in_place=not in_copy,
        sees_root=stay.sees and not stay.is_pod,
        is_frozen=bool(packed and not packed.fallback),
        is_a_home=root == origin.variables.get("HOME"),
        code=packed.key if packed else None,
        also_source=frozenset([*main_file, *(packed.tracked if packed else ())]),
    )


def _output_of(core: Core, job: JobRecord, task: Task | None = None, stay: Stay | None = None) -> Folder:
    """Where its last attempt left it. A folder of the user's is read by `task`'s node, if that sees their files."""
    if named := output_on(job.last_stay, job):
        is_seen = task and stay and stay.sees and not stay.is_pod
        node, stay = (task.node, stay) if task and stay and is_seen else (job.last_node, job.last_stay)
        return Folder(partial(_open_desk, core, stay, node), stay.account, JobFiles(named))
    return Folder(open_own_desk, str(files_owner(job.user, core.settings).uid), core.folder(job.id).files)


async def _open_desk(core: Core, stay: Stay, node: str) -> socket.socket:
    """A task doesn't hold its GPUs for long while it waits for another node."""
    give_up_at = time.monotonic() + NODE_PATIENCE_S
    while True:
        try:
            return await core.backend(stay.backend).open_desk((node, ""))
        except ConnectionError as error:
            if time.monotonic() > give_up_at or node not in core.nodes.by_name:
                raise Conflict(f"it is on {node}, which does not answer ({error})") from None
        await asyncio.sleep(RETRY_S)


async def _ancestors(core: Core, job: JobRecord) -> list[JobRecord]:
    """Its owner's jobs that it came after, directly or through others. The earliest comes first."""
    found: dict[int, JobRecord | None] = {}
    pending = set(job.needs)
    while pending:
        other = core.ledger.find(job_id := pending.pop())
        found[job_id] = other if other and other.user == job.user else None
        pending |= set(other.needs) - found.keys() if other and found[job_id] else set()
        if len(found) % JOBS_AT_A_TIME == 0:
            await asyncio.sleep(0)
    return [other for _, other in sorted(found.items()) if other]


async def _predecessors(core: Core, job: JobRecord, earlier: JobRecord | None, in_copy: bool) -> list[Predecessor]:
    """Those whose files aren't where this job runs already. One that ran in place had its own brought there."""
    origin_of = lru_cache(100)(core.store.origin)
    root, chain = root_of(origin_of(job.origin_key), job), await _ancestors(core, job)
    if earlier and not (in_copy and runs_in_copy(origin_of(earlier.origin_key), earlier.last_stay)):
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
        if runs_in_copy(origin, other.last_stay):
            if in_copy or not (origin.packed and origin.packed.git):  # a repository is not the user's folder
                copies.append(_in_copy(core, other, origin, bit, before))
        elif not other.last_stay.is_pod and _overlap(root, str(other.spec.work_dir)):
            in_place.append((other, bit))
            brought_home |= before
        if index % JOBS_AT_A_TIME == JOBS_AT_A_TIME - 1:
            await asyncio.sleep(0)
    if not in_copy:
        return [one for one in copies if not one.bit & brought_home]
    pulled = [_in_place(core, job, root, in_place, brought_home)] if in_place else []
    return sorted([*copies, *pulled], key=lambda one: one.bit.bit_length())


def _in_copy(core: Core, job: JobRecord, origin: Origin, bit: int, follows: int) -> Predecessor:
    return Predecessor(
        job=job.id,
        bit=bit,
        follows=follows,
        root=root_of(origin, job),
        files=_output_of(core, job),
        home=core.folder(job.id),
        code=origin.packed.key if origin.packed else None,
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
        files=Folder(partial(_open_desk, core, last.last_stay, last.last_node), last.last_stay.account, JobFiles(root)),
        ran=(since - CLOCK_SLACK_S, until + CLOCK_SLACK_S),
        is_optional=until < job.submitted_at,
    )
