"""What travels for a job's task, and whose files it starts with."""

import dataclasses
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jupyter_deque.backends.data_delivery import DataDelivery
from jupyter_deque.backends.registry import Backends
from jupyter_deque.backends.staging import CellSaves, InPlace, Staging, Start, StepInputs
from jupyter_deque.controller.auth.identity import files_owner
from jupyter_deque.controller.catalog.snapshots import Snapshots
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.jobs.predecessors import Predecessors
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.job_folders import JobFolders, place_of
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.launch.context import LaunchContext, output_on, root_of, runs_in_copy
from jupyter_deque.launch.resuming import saves_folder
from jupyter_deque.model.job import Choice, JobRecord, Task
from jupyter_deque.model.probe import Binding
from jupyter_deque.node.data_cache import Cached
from jupyter_deque.node.job_files import JobFiles
from jupyter_deque.payload import saves
from jupyter_deque.protocol.tasks import Layout


@dataclass
class Stagings:
    settings: Controller
    jobs: JobRepository
    folders: JobFolders
    nodes: Nodes
    backends: Backends
    snapshots: Snapshots
    predecessors: Predecessors
    step_inputs: Callable[[JobRecord, Task, Binding], Awaitable[StepInputs]]
    disk: DiskWatch

    def for_code(
        self, user: str, binding: Binding, layout: Layout, log: Path, context: LaunchContext | None
    ) -> Staging:
        """With a `context`, the task has yet to start, and takes its snapshot along."""
        origin = context.origin if context and not binding.can.shares_home else None
        keys = (origin.packed.key if origin.packed else None, origin.attachment) if origin else ()
        code = origin.code.key if origin and origin.code and not origin.code.is_empty and binding.shares_files else None
        inputs = origin.input_copies if origin and binding.lacks_inputs else None
        return Staging(
            account=binding.account,
            owner=partial(files_owner, user, self.settings),
            reserve=self.disk.reserve,
            log=log,
            store=self.snapshots.of(user),
            store_there=f"{layout.content}/{user}",
            keys=tuple(filter(None, (*keys, code, inputs))),
        )

    def for_data(self, choice: Choice, cache: str) -> DataDelivery:
        versions = {
            Cached(pin.cached_as, pin.fingerprint, pin.size_bytes, pin.family): self.snapshots.of(pin.created_by)
            for pin in choice.copied_data
        }
        return DataDelivery(cache, versions)

    def for_task(self, job: JobRecord, number: int, task: Task, context: LaunchContext | None = None) -> Staging:
        home, binding = self.folders.of(job.id), job.bindings[task.node]
        layout = context.layout if context else self.backends.layout(binding, task.node, place_of(job.id), number)
        log = home.task_log(number, task.rank) if job.attempts[number - 1].tasks[1:] else home.log
        named, needs_data = output_on(binding, job), job.choice.copied_data and not binding.can.mounts_data
        return dataclasses.replace(
            self.for_code(job.user, binding, layout, log, context),
            files=JobFiles(named or layout.output, layout.source, layout.scratch),
            data=self.for_data(job.choice, layout.datasets) if context and needs_data else None,
            home=home,
            reports_there=None if task.rank or binding.can.shares_home else layout.reports,
            named_output=named,
            stays_there=named is not None or binding.can.shares_home,
            start=self._start(job, task, context) if context else None,
            saves=_cell_saves(job),
            may_lose_disk=job.spec.kind == "batch" and self._may_lose_disk(task, binding),
        )

    def _may_lose_disk(self, task: Task, binding: Binding) -> bool:
        if not binding.can.keeps_files:
            return not binding.can.mounts_data  # which a pod does from the claim that has its output too
        node = self.nodes.by_name.get(task.node)
        cloud = self.nodes.pool(node.pool).cloud if node and node.rented else None
        return bool(cloud and cloud.spot)

    def _start(self, job: JobRecord, task: Task, context: LaunchContext) -> Start | None:
        earlier = job if job.has_run else job.resumes and self.jobs.find(job.resumes.job)
        earlier = earlier if earlier and earlier.has_run else None
        if not earlier and not job.needs and not job.step_inputs:
            return None
        origin, binding = self.jobs.origins.get(job.origin_key), context.binding
        in_copy, root, packed = runs_in_copy(origin, binding), root_of(origin, job), origin.packed
        earlier_origin = self.jobs.origins.get(earlier.origin_key) if earlier else origin
        was_in_copy = earlier and runs_in_copy(earlier_origin, earlier.last_binding)
        has_folder = in_copy or binding.can.sees_submitters_folder  # or it runs in a folder of its image's
        main_file = [os.path.relpath(job.spec.file, root)] if job.spec.file else []
        return Start(
            earlier_output=self.predecessors.output_of(earlier, task, binding) if earlier else None,
            earlier_work=self.folders.of(earlier.id) if earlier else None,
            earlier_in_place=self._in_place(earlier) if earlier and not was_in_copy else None,
            has_new_code=bool(packed and (not earlier_origin.packed or earlier_origin.packed.key != packed.key)),
            predecessors=partial(self.predecessors.of, job, earlier, in_copy) if has_folder else None,
            step_inputs=partial(self.step_inputs, job, task, binding) if job.step_inputs else None,
            root=root,
            in_place=not in_copy,
            sees_root=binding.shares_files,
            is_checkout=bool(packed and packed.git),
            is_a_home=root == origin.variables.get("HOME"),
            code=packed.key if packed else None,
            main_file=main_file[0] if main_file else None,
            also_source=frozenset([*main_file, *(packed.tracked if packed else ())]),
        )

    def _in_place(self, job: JobRecord) -> InPlace:
        attempt, output = job.last_run, output_on(job.last_binding, job) or ""
        if job.spec.kind == "batch":  # a kernel must come back at once, and its folder may be a whole home
            with suppress(ConnectionError):  # its node has been removed
                output = output or self.backends.layout(job.last_binding, job.last_node, place_of(job.id), 0).output
        return InPlace(attempt.placed_at, attempt.ended_at or 0, output)


def _cell_saves(job: JobRecord) -> CellSaves | None:
    if not job.spec.saves_cells:
        return None
    return CellSaves(f"{saves_folder(job.id)}/{saves.FILE}", os.path.basename(str(job.spec.file)))
