"""What travels for a job's task, and whose files it starts with."""

from __future__ import annotations

import dataclasses
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jupyter_deque.backends.cargo import Cargo, InPlace, Start
from jupyter_deque.controller.identity import files_owner
from jupyter_deque.controller.predecessors import output_of
from jupyter_deque.launch.setting import Setting, output_on, root_of, runs_in_copy
from jupyter_deque.machine.job_files import JobFiles
from jupyter_deque.model.job import JobRecord, Task
from jupyter_deque.model.visit import LOCAL, Stay
from jupyter_deque.wire.tasks import Layout, Place

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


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
        earlier_output=output_of(core, earlier, task, stay) if earlier else None,
        earlier_work=core.folder(earlier.id) if earlier else None,
        earlier_in_place=_in_place(core, earlier) if earlier and not was_in_copy else None,
        has_new_code=bool(packed and (not earlier_origin.packed or earlier_origin.packed.key != packed.key)),
        predecessors=partial(core.predecessors.of, job, earlier, in_copy) if has_folder else None,
        root=root,
        in_place=not in_copy,
        sees_root=stay.sees and not stay.is_pod,
        is_checkout=bool(packed and packed.git),
        is_a_home=root == origin.variables.get("HOME"),
        code=packed.key if packed else None,
        also_source=frozenset([*main_file, *(packed.tracked if packed else ())]),
    )


def _in_place(core: Core, job: JobRecord) -> InPlace:
    attempt, output = job.last_run, output_on(job.last_stay, job) or ""
    if job.spec.kind == "batch":  # a kernel must come back at once, and its folder may be a whole home
        with suppress(ConnectionError):  # its node has been removed
            output = output or core.loop.layout(job.last_stay, job.last_node, Place("jobs", str(job.id)), 0).output
    return InPlace(attempt.placed_at, attempt.ended_at or 0, output)
