"""The jobs that an admitted request stands for: one, or a sweep's many."""

from __future__ import annotations

import os
import time

from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.controller.jobs.admission.parameters import swept_values
from jupyter_deque.model.base import Json
from jupyter_deque.model.job import Choice, JobRecord
from jupyter_deque.model.parameters import as_typed
from jupyter_deque.model.placeholders import fill
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.sweep import points

_SWEEP_FIELDS = ("sweep", "samples", "seed")


def points_of(spec: Spec) -> list[Json]:
    """The swept parameters of each job. Without a sweep there is one job, which has none."""
    if not spec.sweep:
        return [{}]
    return points(spec.sweep, spec.samples, spec.seed, len(spec.model_dump_json(exclude={"sweep"}, exclude_unset=True)))


def records(draft: Draft, choices: list[Choice], request: Json) -> list[JobRecord]:
    core, spec, now = draft.core, choices[0].spec, time.time()
    first_id = core.store.next_job_id()
    base = JobRecord(
        id=first_id,
        name="",
        user=draft.caller.name,
        queue=spec.queue,
        template=choices[0].template,
        submitted_at=now,
        commit=draft.origin.commit,
        held=spec.hold,
        waits_for=[int(job_id) for job_id in {*spec.after, *spec.after_any}],
        sweep=first_id if spec.sweep else None,
        sweep_name=spec.name if spec.sweep else None,
        # A rerun is of one job, is not held, and looks anew at what that job waited for.
        request={
            key: value for key, value in request.items() if key not in (*_SWEEP_FIELDS, "hold", "after", "after_any")
        },
        choices=choices,
        mount_roots=draft.mount_roots,
        sets_time_limit=draft.sets_time_limit,
        origin_key="",
        variables_folder=_variables_folder(choices),
    )
    for other in [core.ledger.get(job_id) for job_id in base.waits_for]:
        base = lifecycle.after(base, other, now) if other.ended and not base.ended else base
    swept = swept_values(draft, spec, points_of(spec))
    jobs = [_at_point(base.but(id=job_id), point) for job_id, point in enumerate(swept, first_id)]
    return [jobs[0].but(warnings=draft.warnings), *jobs[1:]]


def _variables_folder(choices: list[Choice]) -> str:
    """Random, since the jobs of several controllers, with the same ids, may share a named output folder."""
    is_shared = any(choice.spec.output and choice.spec.kind in ("kernel", "cell") for choice in choices)
    return f".deque-{os.urandom(8).hex()}" if is_shared else ""


def _at_point(job: JobRecord, point: Json) -> JobRecord:
    choices = []
    for choice in job.choices:
        spec = choice.spec
        parameters, output = spec.parameters | point, spec.output
        if output and job.sweep and fill(output, dict.fromkeys([*point, "id"], "")) == output:
            output = os.path.join(output, "{id}")  # or they would all write in one folder
        spec = spec.but(
            name=fill(str(spec.name), parameters)[:200],
            output=output and fill(output, parameters | {"id": job.id}),
            parameters=parameters,
            **{name: Spec.model_fields[name].default for name in _SWEEP_FIELDS},
        )
        choices.append(choice.but(spec=spec, output_pattern=output))
    request = job.request | ({"parameters": job.request.get("parameters", {}) | point} if point else {})
    shown = {name: as_typed(value) for name, value in point.items()}
    return job.but(name=choices[0].spec.name, choices=choices, request=request, point=shown)
