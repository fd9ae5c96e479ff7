"""What an admitted request is stored as: one job, or a sweep."""

import json
import os
from typing import NamedTuple

from jupyter_deque.controller.jobs.admission.control import begin_of
from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.controller.jobs.admission.inputs import inputs_of
from jupyter_deque.controller.jobs.admission.parameters import swept_values
from jupyter_deque.controller.jobs.admission.search import asha_of, space_of
from jupyter_deque.model.base import Json
from jupyter_deque.model.job import Choice, JobRecord, set_id_of
from jupyter_deque.model.job_set import SWEEP_FIELDS, Demand, JobSet, Points, SetRequest, Unmade, job_at, name_at
from jupyter_deque.model.placeholders import fill
from jupyter_deque.model.provenance import Given
from jupyter_deque.model.space import Axis
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.sweep import points

IDS_PER_WORKER = 8
"""An executor reserves so many, since another job replaces a worker that has gone idle or reached its limit."""


class Admitted(NamedTuple):
    pattern: JobRecord
    """The job, or each of the sweep's, before its id and its point are filled in."""
    points: Points | None
    space: dict[str, Axis] | None = None

    @property
    def size(self) -> int:
        return len(self.points.values) if self.points else 1

    def first_job(self) -> JobRecord:
        return job_at(self.pattern, self.pattern.id, json.loads(self.points.values[0]) if self.points else {})

    def job_set(self) -> JobSet:
        first_id, choices = self.pattern.id, self.pattern.choices
        pattern = self.pattern.but(choices=[choice.but(spec=choice.spec.but(sweep={})) for choice in choices])
        sampler, asha = pattern.spec.sampler or "random", asha_of(pattern.spec, self.size)
        job_set = JobSet(
            id=first_id,
            kind="search" if asha or sampler != "random" else "sweep",
            user=pattern.user,
            name=fill(pattern.name, self.pattern.spec.parameters | dict.fromkeys(self.pattern.spec.sweep, "*")),
            size=self.size,
            unmade=Unmade(
                pattern=pattern.but(awaits_point=sampler != "random"), ranges=[(first_id, first_id + self.size)]
            ),
            sampler=sampler,
            asha=asha,
        )
        if pattern.spec.kind != "worker":
            return job_set
        return job_set.but(kind="executor", size=IDS_PER_WORKER * (pattern.spec.max_running or 1), demand=Demand())

    def request(self) -> SetRequest:
        own = self.pattern.spec.model_dump(mode="json", include=set(SWEEP_FIELDS), exclude_defaults=True)
        return SetRequest(pattern=self.pattern.but(request=self.pattern.request | own), space=self.space or {})


def points_of(draft: Draft, spec: Spec) -> list[Json]:
    """The swept parameters of each job. Without a sweep there is one job, which has none."""
    if not spec.sweep:
        return [{}]
    spec_chars = len(spec.model_dump_json(exclude={"sweep"}, exclude_unset=True))
    key = spec.model_dump_json(include=set(SWEEP_FIELDS)), spec_chars
    return draft.aside.compute(key, points, spec.sweep, spec.samples, spec.seed, spec_chars)


def admitted(draft: Draft, choices: list[Choice], request: Json, now: float) -> Admitted:
    spec, first_id = choices[0].spec, draft.known.jobs.table.next_id()
    needs = {*spec.after, *spec.after_any}
    # A rerun is of one job, is not held, and looks anew at what that job waited for.
    not_for_reruns = (*SWEEP_FIELDS, "begin", "hold", "after", "after_any")
    pattern = JobRecord(
        id=first_id,
        name=str(spec.name),
        user=draft.caller.name,
        queue=spec.queue,
        template=choices[0].template,
        submitted_at=now,
        commit=draft.origin.commit,
        held=spec.hold,
        waits_for=sorted(ref for ref in needs if isinstance(ref, int)),
        waits_for_sets=sorted(set_id_of(ref) for ref in needs if isinstance(ref, str)),
        sweep=first_id if spec.sweep or spec.kind == "worker" else None,
        request={key: value for key, value in request.items() if key not in not_for_reruns},
        choices=choices,
        mount_roots=draft.mount_roots,
        sets_time_limit=draft.sets_time_limit,
        origin_key="",
        given_at_submission=_given(draft, choices),
        variables_folder=_variables_folder(choices),
        warnings=draft.warnings,
    )
    if spec.kind == "worker":
        return Admitted(pattern, Points([pattern.name], ["{}"]))
    if begin := begin_of(draft, spec, now):
        pattern = pattern.with_specs(begin=begin.isoformat(timespec="seconds")).but(warnings=draft.warnings)
        pattern = pattern.but(retry_at=begin.timestamp()) if begin.timestamp() > now + 0.001 else pattern
    if not spec.sweep:
        return Admitted(pattern, None)
    encoded = draft.aside.compute(key := spec.model_dump_json(), _encoded, draft, spec, points_of(draft, spec))
    return Admitted(pattern, encoded, draft.aside.compute(key, space_of, draft, spec) if spec.sampler else None)


def _given(draft: Draft, choices: list[Choice]) -> Given:
    origin = draft.origin
    packed = origin.packed.key if origin.packed and not origin.packed.fallback else None
    dirty = False if origin.packed and origin.packed.git else origin.dirty
    inputs = inputs_of(draft, [choice.spec for choice in choices])
    return Given(dirty=dirty, code=origin.code.key if origin.code else packed, inputs=inputs)


def _encoded(draft: Draft, spec: Spec, points: list[Json]) -> Points:
    values = swept_values(draft, spec, points)
    return Points([name_at(spec, point) for point in values], [json.dumps(point) for point in values])


def _variables_folder(choices: list[Choice]) -> str:
    """Random, since the jobs of several controllers, with the same ids, may share a named output folder."""
    is_shared = any(choice.spec.output and choice.spec.kind in ("kernel", "cell") for choice in choices)
    return f".deque-{os.urandom(8).hex()}" if is_shared else ""
