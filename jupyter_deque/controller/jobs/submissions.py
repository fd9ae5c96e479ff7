"""The one way in for every job: merge, admit, store, wake the loop."""

from __future__ import annotations

import asyncio
import hashlib
import json
import os
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.jobs.admission.admit import admit
from jupyter_deque.controller.jobs.admission.draft import Draft, Looking, Looks
from jupyter_deque.controller.jobs.admission.layers import expand_job_file, merge_layers, merge_over, stripped
from jupyter_deque.controller.jobs.admission.reach import Unanswered
from jupyter_deque.controller.jobs.admission.records import records
from jupyter_deque.controller.jobs.admission.reruns import asks_for_new_copy, completed
from jupyter_deque.controller.store.database import Receipt
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, DequeError, FilesNeeded, Forbidden, TooLarge
from jupyter_deque.model.job import JobRecord, Resumption
from jupyter_deque.model.origin import Origin, Rerun, Submission
from jupyter_deque.model.raw_spec import add_to, text_at
from jupyter_deque.model.spec import merge
from jupyter_deque.model.sweep import check_not_fixed
from jupyter_deque.model.text import count
from jupyter_deque.submit.gather import gather
from jupyter_deque.submit.shell import Shell

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

MAX_ACTIVE_JOBS = 200_000
NODES_PATIENCE_S = 3.0


async def submit(
    core: Core, caller: Caller, submission: Submission, key: str | None, again: JobRecord | None = None
) -> list[JobRecord]:
    """With `again`, the submission changes that job. A repeated `key` gives the first answer."""
    give_up_at = time.monotonic() + NODES_PATIENCE_S
    asked: set[tuple[str, int]] = set()
    looks = Looks(core, caller.name)
    await core.disk.look()
    while True:
        try:
            return _submit(core, caller, submission, key, again, asked, looks)
        except Looking as waiting:
            await asyncio.wait([waiting.look])
        except Unanswered as waiting:
            await asyncio.wait(waiting.coming, timeout=max(give_up_at - time.monotonic(), 0))


def _submit(
    core: Core,
    caller: Caller,
    submission: Submission,
    key: str | None,
    again: JobRecord | None,
    asked: set[tuple[str, int]],
    looks: Looks,
) -> list[JobRecord]:
    digest = _digest(json.dumps([submission.spec(), again and again.id], sort_keys=True))
    if key and (receipt := core.store.receipt(caller.name, key)):
        if receipt.digest != digest:
            raise Conflict("This Idempotency-Key was used for another request. Use a new key for a new job.")
        return [core.ledger.get(job_id) for job_id in receipt.jobs]
    try:
        _check_room(core, caller, again)
        draft, jobs = _prepare(core, caller, submission, again, looks, asked=asked)
    except DequeError as error:
        if again and isinstance(error, FilesNeeded):
            error.details["folder"] = core.store.origin(again.origin_key).folder
        raise
    origin_text, packed = json.dumps(draft.origin.model_dump()), draft.origin.packed
    origin_key = _digest(origin_text)
    jobs = [job.but(origin_key=origin_key) for job in jobs]

    def store_the_rest() -> None:
        core.store.put_origin(jobs[0].origin_key, origin_text, packed.key if packed else None, draft.origin.attachment)
        if again and not jobs[0].sweep and (old := core.ledger.find(again.id)) and old.ended:
            core.store.put_job(old.but(rerun_as=jobs[0].id))
        if key:
            core.store.put_receipt(caller.name, key, Receipt(digest, [job.id for job in jobs]))

    core.loop.take_in(jobs, store_the_rest)
    return [core.ledger.get(job.id) for job in jobs]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _check_room(core: Core, caller: Caller, again: JobRecord | None) -> None:
    if again and again.user != caller.name:  # it would run their code and variables with the caller's rights
        raise Forbidden(f"Job {again.id} is {again.user}'s, and only they can run it again.")
    core.disk.require_space(caller.name)


async def preview(core: Core, caller: Caller, submission: Submission) -> list[JobRecord]:
    """The jobs that `submit` would store."""
    looks = Looks(core, caller.name)
    while True:
        try:
            return _prepare(core, caller, submission, None, looks, is_preview=True)[1]
        except Looking as waiting:
            await asyncio.wait([waiting.look])


def _prepare(
    core: Core, caller: Caller, submission: Submission, again: JobRecord | None, looks: Looks, **manner: Any
) -> tuple[Draft, list[JobRecord]]:
    new_draft: Callable[[Origin], Draft] = partial(Draft, core, caller, looks=looks, **manner)
    if again:
        return _draft(new_draft(_origin_again(core, again, submission)), submission, again)
    if submission.origin:
        return _draft(new_draft(submission.origin), submission, None)
    # A bare HTTP request. Only for the controller's own account can we stand in for the client.
    account, request = caller.account, submission.spec()
    home = account.home if account else "/nonexistent"
    folder = os.path.normpath(os.path.join(home, submission.work_dir or "."))
    submission = submission.but(work_dir=folder) if submission.work_dir else submission
    bare = {"has_folder": submission.work_dir is not None, "unpackable": f"No node has the folder {folder}."}
    if not account or not account.is_own:
        variables = {"HOME": home, "USER": caller.name, "LOGNAME": caller.name, "PATH": os.environ["PATH"]}
        return _draft(
            new_draft(Origin(folder=folder, python="python3", variables=variables, conda_environments={}).but(**bare)),
            submission,
            None,
        )
    origin = looks.at(submission.file or folder, _gather_in, folder, request | {"work_dir": "."}) | bare
    for _ in range(len(submission.templates) + 2):  # each template, a job file and its script may name more
        try:
            return _draft(new_draft(Origin.parse(origin)), submission, None)
        except FilesNeeded as need:
            if not text_at(need.spec, "source", "git"):
                origin = add_to(origin, looks.at(text_at(need.spec, "file") or folder, _gather_in, folder, need.spec))
    return _draft(new_draft(Origin.parse(origin)), submission, None)


def _gather_in(folder: str, spec: Json) -> Json:
    return gather(spec, Shell(folder))


def _origin_again(core: Core, again: JobRecord, submission: Submission) -> Origin:
    """It runs where the old job did, with the same Python and variables, but its files may be newer."""
    old, new = core.store.origin(again.origin_key), submission.origin
    if asks_for_new_copy(submission.spec()):
        old = old.but(packed=None)
    if new is None:
        if old.packed and old.packed.fallback and not core.snapshots.has(again.user, old.packed.key):
            old = old.but(unpackable="No copy of the folder is kept. `deque rerun` packs a new one.")
        return old.but(fingerprints={})
    if old.packed and old.packed.fallback and not new.unpackable:  # it ran as if in place, so it is packed anew
        old = old.but(packed=None)
    if old.packed and not new.packed:  # the same snapshot, and so the same commit
        new = new.but(commit=old.commit)
    conda_environments = old.conda_environments
    if new.conda_environments is not None:
        conda_environments = new.conda_environments | (old.conda_environments or {})
    return old.but(
        file=new.file or old.file,
        kernels=new.kernels | old.kernels,
        requirements=old.requirements | new.requirements,
        conda_environments=conda_environments,
        packed=new.packed or old.packed,
        folder_ids=old.folder_ids | new.folder_ids,
        resolved=(old.resolved or {}) | (new.resolved or {}),
        unpackable=new.unpackable if old.has_folder else old.unpackable,
        commit=new.commit,
        fingerprints=new.fingerprints,
    )


def _draft(draft: Draft, submission: Submission, again: JobRecord | None) -> tuple[Draft, list[JobRecord]]:
    core = draft.core
    if again and isinstance(submission, Rerun) and submission.without:
        again = stripped(again, submission.without)
    check_not_fixed(given := submission.spec())
    changes = expand_job_file(draft, given)
    changes = completed(draft, again, changes) if again else changes
    request = merge(again.request, changes) if again else changes
    layers = merge_over(draft, again, changes) if again and "templates" not in changes else merge_layers(draft, request)
    draft.warn(*filter(None, [core.disk.warning_for(draft.caller.name)]))
    jobs = records(draft, admit(draft, layers), request)
    if again and isinstance(submission, Rerun) and submission.resume:
        resumes = Resumption(job=_to_resume(core, again).id, variables_folder=again.variables_folder)
        jobs = [job.but(resumes=resumes) for job in jobs]
        if again.spec.kind == "kernel" and again.variables_folder:  # one kernel has one, through all its jobs
            jobs = [job.but(variables_folder=again.variables_folder) for job in jobs]
    if len(core.ledger.active) + len(jobs) > MAX_ACTIVE_JOBS:
        raise TooLarge(f"At most {MAX_ACTIVE_JOBS} jobs can wait or run. Submit more when some have ended.")
    has, most = core.ledger.active.count(user=draft.caller.name).total(), core.settings.max_jobs_per_user
    if has + len(jobs) > most:
        raise TooLarge(
            f"A user may have {count(most, 'job')} waiting or running. {draft.caller.name} has {has}, and this would "
            f"add {len(jobs)}. Submit it when some have ended, or ask an admin to raise max_jobs_per_user."
        )
    return draft, jobs


def _to_resume(core: Core, job: JobRecord) -> JobRecord:
    """One that never ran stands for the job that it was to resume."""
    if not job.ended:
        raise Conflict(f"Job {job.id} still writes its output. End it first with: deque cancel {job.id}")
    if not job.has_run:
        return core.ledger.get(job.resumes.job) if job.resumes else job
    if job.last_run.outcome != "lost" and (nodes := [task.node for task in job.last_run.tasks if task.files_left]):
        raise Conflict(
            f"Not all of job {job.id}'s files have come back from {nodes[0]}, so it can't be resumed yet. "
            f"See why with: deque show {job.id}"
        )
    return job
