"""The one way in for every job: merge, admit, store, wake the loop."""

from __future__ import annotations

import hashlib
import json
import time
from typing import TYPE_CHECKING

from jupyter_deque.controller.admission import Draft, admit, refuse
from jupyter_deque.controller.identity import Caller
from jupyter_deque.controller.store import Receipt
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, NotFound, TooLarge
from jupyter_deque.model.job import JobRecord, Resumption
from jupyter_deque.model.origin import Origin, Rerun, Submission
from jupyter_deque.model.spec import merge
from jupyter_deque.model.text import listing
from jupyter_deque.model.units import format_duration
from jupyter_deque.wire.gather import gather
from jupyter_deque.wire.shell import Shell

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

MAX_ACTIVE_JOBS = 200_000


def submit(
    core: Core, caller: Caller, submission: Submission, key: str | None, again: JobRecord | None = None
) -> list[JobRecord]:
    """With `again`, the submission changes that job. A repeated `key` gives the first answer."""
    request = submission.spec()
    digest = _digest(json.dumps([request, again and again.id], sort_keys=True))
    if key and (receipt := core.store.receipt(caller.name, key)):
        if receipt.digest != digest:
            raise Conflict("This Idempotency-Key was used for another request. Use a new key for a new job.")
        return [core.ledger.get(job_id) for job_id in receipt.jobs]
    core.store.require_room()
    if len(core.ledger.active) >= MAX_ACTIVE_JOBS:
        raise TooLarge(f"{MAX_ACTIVE_JOBS} jobs wait or run already. Submit more when some have ended.")

    if again and "templates" not in request:  # the old specs hold, whatever became of their templates
        merged = {choice.template: merge(choice.spec.model_dump(mode="json"), request) for choice in again.choices}
        request = merge(again.request, request)
        merged = {name: spec | {"output": request.get("output")} for name, spec in merged.items()}
    else:
        request = merge(again.request, request) if again else request
        merged = _merge_with_templates(core, request)
    origin = _origin(core, caller, submission, next(iter(merged.values())), again)
    draft = admit(merged, origin, core.loop.nodes)
    origin_text = json.dumps(draft.origin.model_dump())
    jobs = [_record(core, caller, draft, request, _digest(origin_text))]
    if again and isinstance(submission, Rerun) and submission.resume:
        if not again.ended:
            raise Conflict(f"Job {again.id} still writes its output. End it first with: deque cancel {again.id}")
        resumes = Resumption(job=again.id, output=str(core.output_folder(again)))
        jobs = [job.but(resumes=resumes) for job in jobs]

    def store_the_rest() -> None:
        core.store.put_origin(jobs[0].origin_key, origin_text)
        if key:
            core.store.put_receipt(caller.name, key, Receipt(digest, [job.id for job in jobs]))

    core.ledger.commit(jobs, store_the_rest)
    core.loop.tick()
    return [core.ledger.get(job.id) for job in jobs]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _merge_with_templates(core: Core, request: Json) -> dict[str | None, Json]:
    defaults = {"time_limit": format_duration(core.settings.default_time_limit)}
    try:
        templates = [core.templates.get(name) for name in request.get("templates", [])]
    except NotFound as error:
        raise refuse("templates", error.message) from None
    parts: dict[str | None, Json] = {template.name: template.spec for template in templates} or {None: {}}
    # A template's description is of the template, not of its jobs.
    return {name: merge(defaults, part | {"description": None}, request) for name, part in parts.items()}


def _origin(core: Core, caller: Caller, submission: Submission, spec: Json, again: JobRecord | None) -> Origin:
    if again:
        # It runs where the old job did, with the same Python and variables, but its file may be newer.
        old, new = core.store.origin(again.origin_key), submission.origin
        if new and new.file:
            return new.but(
                folder=old.folder,
                python=old.python,
                variables=old.variables,
                kernels=new.kernels | old.kernels,
            )
        return old.but(commit=new.commit, fingerprints=new.fingerprints) if new else old.but(fingerprints={})
    if submission.origin:
        return submission.origin
    shell = Shell(caller.account.home)
    return Origin.parse(gather(spec | {"work_dir": "."}, Shell(shell.resolve(spec.get("work_dir") or "."))))


def _record(core: Core, caller: Caller, draft: Draft, request: Json, origin_key: str) -> JobRecord:
    first, job_id = draft.choices[0], core.store.next_job_id()
    if first.spec.queue not in (queues := [queue.name for queue in core.queues]):
        raise refuse("queue", f'There is no queue "{first.spec.queue}". There are: {listing(queues)}.')
    job = JobRecord(
        id=job_id,
        name=str(first.spec.name),
        user=caller.name,
        queue=first.spec.queue,
        template=first.template,
        submitted_at=time.time(),
        commit=draft.origin.commit,
        warnings=draft.warnings,
        request=request,
        choices=draft.choices,
        origin_key=origin_key,
    )
    return job.with_specs(output=first.spec.output.replace("{id}", str(job_id))) if first.spec.output else job
