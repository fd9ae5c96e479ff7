"""What a rerun takes over from the job that it repeats, where copying the field would be wrong."""

from __future__ import annotations

import os

from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.model.base import Json, merge_maps
from jupyter_deque.model.environment import unmasked
from jupyter_deque.model.errors import refuse
from jupyter_deque.model.job import JobRecord


def asks_for_new_copy(changes: Json) -> bool:
    """A rerun keeps the old job's snapshot or commit, unless it names its source again."""
    source = changes.get("source", {})
    return bool(source.get("snapshot") or source.get("git"))


def completed(draft: Draft, old: JobRecord, changes: Json) -> Json:
    """`changes`, with what follows from them and from what has happened since."""
    if variables := changes.get("environment", {}).get("variables"):
        known = unmasked(variables, old.spec.environment.variables)
        changes = merge_maps(changes, {"environment": {"variables": known}})
    fields = [field for field in ("after", "after_any") if field not in changes]
    return {field: _predecessors(draft, old, field) for field in fields} | _place(draft, old, changes) | changes


def _place(draft: Draft, old: JobRecord, changes: Json) -> Json:
    spec, is_chosen = old.spec, bool(old.request.get("work_dir"))
    ran_beside_file = not spec.file or spec.work_dir == os.path.dirname(spec.file)
    file = changes.get("file") and draft.origin.resolve(changes["file"])
    if file and file != spec.file:
        kernel: Json = {} if old.request.get("kernel") and file.lower().endswith(".ipynb") else {"kernel": None}
        if changes.get("source", {}).get("git", spec.source.git):
            return kernel | ({} if is_chosen else {"work_dir": None})
        moves = ran_beside_file or (file.lower().endswith(".ipynb") and not is_chosen)
        return kernel | ({"work_dir": os.path.dirname(file)} if moves else {})
    if asks_for_new_copy(changes) and spec.is_notebook and ran_beside_file and not is_chosen:
        return {"work_dir": None}  # the copy is then of the folder where it was submitted, as the first was
    return {}


def _predecessors(draft: Draft, old: JobRecord, field: str) -> list[int]:
    """One that did not succeed gives way to its own rerun."""
    kept, needs_success = [], field == "after"
    for job_id in getattr(old.spec, field):
        if not (job := draft.core.ledger.find(job_id)):
            if needs_success and job_id in old.waits_for:
                raise refuse(
                    field,
                    f"Job {job_id}, which job {old.id} needed, has been deleted, and had not succeeded by then. "
                    "Name another with --after ID, or none with --after ''.",
                )
            draft.warn("A job that it waited for has been deleted, so it runs without that job and its files.")
            continue
        while job.state != "succeeded" and job.rerun_as and (later := draft.core.ledger.find(job.rerun_as)):
            job = later
        if job.id != job_id:
            draft.warn(f"It comes after job {job.id}, the rerun of job {job_id}.")
        if job.state == "succeeded" and job.rerun_as:
            draft.warn(f"It comes after job {job.id}, as before. For that job's rerun, give --after {job.rerun_as}.")
        elif needs_success and job.ended and job.state != "succeeded":
            draft.warn(
                f"It is cancelled, since it needs job {job.id}, which did not succeed. First mend that job and run "
                f"`deque rerun {job.id}`, or do without it: deque rerun {old.id} --after ''"
            )
        kept.append(job.id)
    return kept
