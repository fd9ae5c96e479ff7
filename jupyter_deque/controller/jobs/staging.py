"""What travels for a job's task, and whose files it starts with."""

from __future__ import annotations

import dataclasses
import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jupyter_deque.backends.names import LOCAL
from jupyter_deque.backends.staging import InPlace, Staging, Start
from jupyter_deque.controller.auth.identity import files_owner
from jupyter_deque.controller.jobs.predecessors import output_of
from jupyter_deque.launch.context import LaunchContext, output_on, root_of, runs_in_copy
from jupyter_deque.model.job import JobRecord, Task
from jupyter_deque.model.probe import Binding
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.protocol.tasks import Layout, Place

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


def staging_for(
    core: Core, user: str, binding: Binding, layout: Layout, log: Path, context: LaunchContext | None
) -> Staging:
    """With a `setting`, the task has yet to start, and takes its snapshot along."""
    origin = context.origin if context and binding.backend != LOCAL else None
    keys = (origin.packed.key if origin.packed else None, origin.attachment) if origin else ()
    return Staging(
        account=binding.account,
        owner=partial(files_owner, user, core.settings),
        reserve=core.disk.reserve,
        log=log,
        store=core.snapshots.of(user),
        store_there=f"{layout.content}/{user}",
        keys=tuple(filter(None, keys)),
    )


def staging_of(core: Core, job: JobRecord, number: int, task: Task, context: LaunchContext | None = None) -> Staging:
    home, binding = core.folder(job.id), job.binding_on(task.node)
    layout = context.layout if context else core.loop.layout(binding, task.node, Place("jobs", str(job.id)), number)
    log = home.task_log(number, task.rank) if job.attempts[number - 1].tasks[1:] else home.log
    named = output_on(binding, job)
    return dataclasses.replace(
        staging_for(core, job.user, binding, layout, log, context),
        files=JobFiles(named or layout.output, layout.source, layout.scratch),
        home=home,
        named_output=named,
        stays_there=named is not None or binding.backend == LOCAL,
        start=_start(core, job, task, context) if context else None,
    )


def _start(core: Core, job: JobRecord, task: Task, context: LaunchContext) -> Start | None:
    earlier = job if job.has_run else job.resumes and core.ledger.find(job.resumes.job)
    earlier = earlier if earlier and earlier.has_run else None
    if not earlier and not job.needs:
        return None
    origin, binding = core.store.origin(job.origin_key), context.binding
    in_copy, root, packed = runs_in_copy(origin, binding), root_of(origin, job), origin.packed
    earlier_origin = core.store.origin(earlier.origin_key) if earlier else origin
    was_in_copy = earlier and runs_in_copy(earlier_origin, earlier.last_binding)
    has_folder = in_copy or not binding.can.task_is_container  # or it runs in a folder of its image's
    main_file = [os.path.relpath(job.spec.file, root)] if job.spec.file else []
    return Start(
        earlier_output=output_of(core, earlier, task, binding) if earlier else None,
        earlier_work=core.folder(earlier.id) if earlier else None,
        earlier_in_place=_in_place(core, earlier) if earlier and not was_in_copy else None,
        has_new_code=bool(packed and (not earlier_origin.packed or earlier_origin.packed.key != packed.key)),
        predecessors=partial(core.predecessors.of, job, earlier, in_copy) if has_folder else None,
        root=root,
        in_place=not in_copy,
        sees_root=binding.sees and not binding.can.task_is_container,
        is_checkout=bool(packed and packed.git),
        is_a_home=root == origin.variables.get("HOME"),
        code=packed.key if packed else None,
        also_source=frozenset([*main_file, *(packed.tracked if packed else ())]),
    )


def _in_place(core: Core, job: JobRecord) -> InPlace:
    attempt, output = job.last_run, output_on(job.last_binding, job) or ""
    if job.spec.kind == "batch":  # a kernel must come back at once, and its folder may be a whole home
        with suppress(ConnectionError):  # its node has been removed
            output = output or core.loop.layout(job.last_binding, job.last_node, Place("jobs", str(job.id)), 0).output
    return InPlace(attempt.placed_at, attempt.ended_at or 0, output)
