"""A flow on its way in. Each step is admitted as any job is, and they are tied together once all have been."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.queues import Queues
from jupyter_deque.controller.jobs.admission.datasets import as_before, datasets_among
from jupyter_deque.controller.jobs.admission.draft import Draft, files_needed, until_ready
from jupyter_deque.controller.jobs.admission.inputs import inputs_of, settle_inputs
from jupyter_deque.controller.jobs.admission.layers import anchored, merge_layers
from jupyter_deque.controller.jobs.admission.parameters import named_by
from jupyter_deque.controller.jobs.admission.records import Admitted
from jupyter_deque.controller.jobs.admission.reruns import with_fresh_credentials
from jupyter_deque.controller.jobs.admission.step_files import changed_files, digests_of
from jupyter_deque.controller.jobs.admission.turns import Turns
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.formats.flow_file import FlowFile, read_flow_file
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict, DequeError, FilesNeeded, Invalid, refuse
from jupyter_deque.model.flow import FlowRequest, Step, StepRecord, digest_of
from jupyter_deque.model.job import JobRecord, Ref, flow_ref, id_of, set_id_of, set_ref
from jupyter_deque.model.job_set import SWEEP_FIELDS, JobSet
from jupyter_deque.model.origin import File, FlowRerun, Origin, Submission
from jupyter_deque.model.provenance import input_name
from jupyter_deque.model.raw_spec import is_job_file, text_at
from jupyter_deque.model.spec import Spec, merge
from jupyter_deque.model.sweep import check_not_fixed
from jupyter_deque.model.text import listing, suggest

_OF_ONE_STEP = ("command", "file", "args", *(name for name in SWEEP_FIELDS if name != "seed"))
_ADDED_UP = ("inputs", "secrets")
_NOT_FOR_RERUNS = ("hold", "begin")
Admit = Callable[[Draft, Submission, None], tuple[Draft, Admitted]]


class NewStep(NamedTuple):
    record: StepRecord
    origin: Origin
    admitted: Admitted | None
    """None for one that is reused."""


class NewFlow(NamedTuple):
    name: str
    request: FlowRequest
    steps: list[NewStep]
    warnings: list[str]
    turns: Turns | None
    """None if all its steps work in checkouts."""

    @property
    def in_place(self) -> bool:
        return any(step.record.works_in == "place" for step in self.steps)

    @property
    def size(self) -> int:
        return sum(step.admitted.size for step in self.steps if step.admitted)

    def as_of_now(
        self, jobs: JobRepository, queues: Queues, caller: Caller, settled: Callable[[JobRecord], JobRecord]
    ) -> "NewFlow":
        """Others were served between its steps' admissions, so what those rest on may have ended or gone."""
        steps = []
        for record, origin, new in self.steps:
            if new:
                queues.for_job(caller, new.pattern.queue)
                new = new if new.pattern.ended else new._replace(pattern=settled(new.pattern))
            elif not jobs.is_whole_success(record.ref):
                raise Conflict(f'Step "{record.name}" has just been deleted. Ask again, and it runs anew.')
            elif self.turns and (other := self.turns.taken_from(record.ref)):
                raise Conflict(
                    f'Step "{record.name}" can\'t be reused, since {flow_ref(other)} has had its folder. '
                    f"Add: --from {record.name}"
                )
            steps.append(NewStep(record, origin, new))
        return self._replace(steps=steps)

    def in_turn(self) -> "NewFlow":
        """Behind the runs of its file that have the folder first."""
        if not self.turns or not (ahead := self.turns.ahead(self.in_place)):
            return self
        refs = [ref for turn in ahead for ref in turn.refs]
        steps = [
            step._replace(admitted=new._replace(pattern=_awaiting(new.pattern, refs)))
            if (new := step.admitted) and not new.pattern.ended
            else step
            for step in self.steps
        ]
        warning = (
            f"It waits for {listing((flow_ref(turn.flow) for turn in ahead), 5)} to end, since runs of one flow share "
            "the files in its folder. If all have --snapshot, they run side by side."
        )
        return self._replace(steps=steps, warnings=[*self.warnings, warning])

    def numbered(self, flow_id: int, user: str) -> tuple[JobSet, list[tuple[Origin, Admitted]]]:
        """The flow takes one id, and its jobs those that follow. Only the steps that are to run are returned."""
        next_id, refs, steps = flow_id + 1, dict[str, Ref](), list[NewStep]()
        earlier: dict[str, list[Ref]] = {}
        for record, origin, new in self.steps:
            before = (ref for name in (*record.after, *record.after_any) for ref in (*earlier[name], refs[name]))
            earlier[record.name] = list(dict.fromkeys(before))
            if new:
                record = record.but(ref=set_ref(next_id) if new.points else next_id)
                new = new._replace(pattern=new.pattern.but(earlier_steps=earlier[record.name]))
                new, next_id = _tied(new, flow_id, next_id, record, refs), next_id + new.size
            refs[record.name] = record.ref
            steps.append(NewStep(record, origin, new))
        records = [step.record for step in steps]
        flow = JobSet(id=flow_id, kind="flow", user=user, name=self.name, size=1, steps=records, warnings=self.warnings)
        return flow, [(step.origin, step.admitted) for step in steps if step.admitted]


def _tied(new: Admitted, flow_id: int, first_id: int, record: StepRecord, refs: dict[str, Ref]) -> Admitted:
    job, after, after_any = new.pattern, [refs[n] for n in record.after], [refs[n] for n in record.after_any]
    job = job.with_specs(after=[*job.spec.after, *after], after_any=[*job.spec.after_any, *after_any])
    job = job.but(
        id=first_id,
        sweep=job.sweep and first_id,
        flow=flow_id,
        step=record.name,
        step_inputs={name: refs[name] for name in (*record.after, *record.after_any)},
    )
    awaited = [ref for ref in job.step_inputs.values() if id_of(ref) > flow_id]
    return new._replace(pattern=_awaiting(job, awaited))


def _awaiting(job: JobRecord, refs: list[Ref]) -> JobRecord:
    return job.but(
        waits_for=sorted({*job.waits_for, *(ref for ref in refs if isinstance(ref, int))}),
        waits_for_sets=sorted({*job.waits_for_sets, *(set_id_of(ref) for ref in refs if isinstance(ref, str))}),
    )


def flow_in(draft: Draft, request: Json) -> FlowFile | None:
    """None unless the request names a flow's file."""
    file = draft.origin.job_file
    if not file or not is_job_file(request.get("file") or ""):
        return None
    name = os.path.relpath(file.path, draft.origin.folder)
    flow = draft.aside.compute(file.text, read_flow_file, file.text, name)
    if flow and request.get("kind") == "service":
        raise refuse("file", f"{name} is a flow, whose steps end. A service runs one command or file.")
    return flow


def submission_again(jobs: JobRepository, old: JobSet, changes: FlowRerun) -> FlowRerun:
    """With the flow's file as it is now, unless that is gone."""
    if (changes.resume or changes.run_from) and not jobs.flow_has_ended(old):
        ref = flow_ref(old.id)
        raise Conflict(f"Flow {ref} has not ended. Wait for it, or end it first with: deque cancel {ref}")
    if not changes.origin:
        raise files_needed({}, "its steps' files")
    request = jobs.set_table.flow_request(old.id)
    options = changes.spec() | {"file": request.file.path}
    origin = changes.origin.but(job_file=changes.origin.job_file or request.file)
    return FlowRerun.parse(options).but(origin=origin, resume=changes.resume, run_from=changes.run_from)


@dataclass
class FlowAdmission:
    new_draft: Callable[[Origin], Draft]
    admit: Admit
    submission: Submission
    flow: FlowFile
    old: JobSet | None = None
    _steps: dict[str, NewStep] = field(default_factory=dict)
    _named: set[str] = field(default_factory=set)
    """The parameters that its steps take."""
    _inputs: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        assert self.submission.origin
        assert self.submission.origin.job_file
        self._origin: Origin = self.submission.origin
        self._file: File = self.submission.origin.job_file
        self._typed_in = self.new_draft(self._origin)
        self._jobs, self._folder = self._typed_in.known.jobs, os.path.dirname(self._file.path)
        self._typed = {key: value for key, value in self.submission.spec().items() if key != "file"}
        self._first = FlowRequest(file=self._file, options={})
        if self.old:
            self._first = self._jobs.set_table.flow_request(self.old.id)
        self._options, self._versions = (
            merge(self._first.options, self._typed),
            self._first.versions.model_copy(deep=True),
        )
        self._turns = Turns(self._jobs, self._typed_in.caller.name, self._file.path)
        self._warnings = list(self.flow.warnings)
        again = self.submission if isinstance(self.submission, FlowRerun) else None
        self._run_from = again.run_from if again else []
        self._resumes = bool(again and (again.resume or again.run_from))

    async def run(self) -> NewFlow:
        """Raises one FilesNeeded for all the steps, so that the client's rounds don't grow with their number."""
        self._check()
        self._typed = await until_ready(partial(anchored, self._typed_in, self._typed, self._origin.folder))
        self._options = merge(self._first.options, self._typed)
        if typed := self._typed.get("inputs"):
            self._options["inputs"] = self._choose(typed)
        elif "inputs" in self._typed:
            self._versions.chosen.clear()
        needs: Json = {}
        async for name, step in paced(self.flow.steps.items()):
            try:
                self._steps[name] = await until_ready(partial(self._step, name, step))
            except FilesNeeded as need:
                needs[name] = need.details
            except DequeError as error:
                if needs and not set(step.needs) <= self._steps.keys():
                    continue  # it may yet turn out to be reused
                fields = error.details.get("fields")
                named = {f"steps.{name}.{key}": why for key, why in fields.items()} if isinstance(fields, dict) else {}
                raise type(error)(f'Step "{name}": {error.message}', fields=named) from None
        if needs:
            asking = files_needed({}, "its steps' files")
            asking.details |= {"steps": needs, "folder": self._folder}
            raise asking
        return self._whole()

    def _check(self) -> None:
        for part in (self.flow.shared, self._options):
            for name in (name for name in _OF_ONE_STEP if part.get(name)):
                raise refuse(name, f"A whole flow can't have `{name}`. Give it to one of the steps, in the file.")
        for name in (name for name in self._run_from if name not in self.flow.steps):
            hint = suggest(name, self.flow.steps) or f" The steps are: {listing(self.flow.steps)}."
            raise refuse("run_from", f'The flow has no step "{name}".{hint}')

    def _choose(self, typed: list[str]) -> list[str]:
        """The inputs of every step. Naming a data set that the flow had already only changes its version."""
        had, moved, chosen = self._first.versions.pinned | self._first.versions.chosen, set(), dict[str, int]()
        for name, dataset, number in datasets_among(self._typed_in, typed):
            if chosen.setdefault(dataset.exact_name, number) != number:
                raise refuse("inputs", f"Two versions of {name} are given. Leave one out.")
            moved |= {f"{name}@{number}"} if dataset.exact_name in had else set()
        self._versions.chosen.update(chosen)
        added = [one for one in typed if one not in moved]
        names = set(map(input_name, added))
        return [*(one for one in self._first.options.get("inputs", []) if input_name(one) not in names), *added]

    def _whole(self) -> NewFlow:
        shared = merge(self.flow.shared, self._options)
        for name in sorted(shared.get("parameters", {}).keys() - self._named):
            problem = (
                f"No step takes the parameter {name}.{suggest(name, self._named)} A step takes one as {{{name}}} in "
                "its command or its arguments, or by a notebook's parameters cell."
            )
            if name in self._typed.get("parameters", {}):
                raise refuse("parameters", problem)
            self._warnings.append(problem)
        kept = self._first.versions.pinned | self._first.versions.chosen
        for name, dataset, number in datasets_among(
            self._typed_in, sorted(self._inputs - {*self._typed.get("inputs", [])})
        ):
            if kept.get(dataset.exact_name) == number < dataset.versions[-1].number:
                self._note(as_before(name, number))
        if self.old and not any(step.admitted for step in self._steps.values()):
            ref = flow_ref(self.old.id)
            raise Conflict(f"Each step of {ref} has succeeded, so nothing is left. Name one to run again: --from STEP")
        options = {key: value for key, value in self._options.items() if key not in _NOT_FOR_RERUNS}
        name = shared.get("name") or os.path.splitext(os.path.basename(self._file.path))[0][:200]
        request, steps = FlowRequest(file=self._file, options=options, versions=self._versions), [*self._steps.values()]
        turns = self._turns if any(step.record.works_in != "checkout" for step in steps) else None
        return NewFlow(name, request, steps, self._warnings, turns)

    def _step(self, name: str, step: Step) -> NewStep:
        check_not_fixed(step.spec)
        request = self._request(name, step, ())
        if not (origin := self._origin.steps.get(name)):
            need = files_needed(request, "its files")
            need.details["first"] = True
            raise need
        draft = self.new_draft(self._as_before(name, origin))
        wide = merge(self.flow.shared, self._options).get("parameters", {})
        draft.versions = self._versions
        specs = [Spec.parse(merged.spec) for merged in merge_layers(draft, request)]
        named = {one for spec in specs for one in named_by(draft, spec, wide)}
        self._named |= named
        request = self._request(name, step, sorted(named.intersection(wide)))
        specs = [settle_inputs(draft, spec) for spec in specs]
        self._inputs |= (inputs := {one for spec in specs for one in spec.inputs})
        source = specs[0].source  # admission holds its templates to one
        if origin.step_code is None and origin.inputs is not None:  # only Deque's own clients can tell
            need = files_needed(specs[0].given(), "its code")
            need.details["step_code"] = True
            raise need
        contents = [f"{one.path} {one.fingerprint}" for one in inputs_of(draft, specs)]
        contents += [one.text for one in origin.requirements.values()]
        record = StepRecord(
            name=name,
            after=step.after,
            after_any=step.after_any,
            ref=0,
            digest=digest_of(request, step, [*inputs, *contents]),
            code=digests_of(origin),
            works_in="checkout" if source.git else "snapshot" if source.snapshot else "place",
        )
        if earlier := self._to_reuse(record, step):
            return NewStep(record.but(ref=earlier.ref, reused=True, works_in=earlier.works_in), draft.origin, None)
        draft, new = self.admit(draft, Submission.parse(request), None)
        for path in (path for choice in new.pattern.choices for path in choice.spec.inputs):
            if (taken_name := input_name(path)) in step.needs:
                raise Invalid(f"An input and a step would both be $DEQUE_INPUTS/{taken_name}. Rename that step.")
        self._warnings += [f'Step "{name}": {warning}' for warning in new.pattern.warnings]
        return NewStep(record, draft.origin, new)

    def _request(self, name: str, step: Step, parameters: Sequence[str]) -> Json:
        """Later wins: what the steps share, the step's own, the options. Of the flow's parameters it gets these."""

        def for_step(part: Json) -> Json:
            given = part.get("parameters", {})
            part = {key: value for key, value in part.items() if key not in ("name", "description", "parameters")}
            part |= {"output": os.path.join(part["output"], name)} if text_at(part, "output") else {}
            return part | {"parameters": {key: given[key] for key in parameters if key in given}}

        parts = [for_step(self.flow.shared), step.spec, for_step(self._options)]
        added = {key: list(dict.fromkeys(one for part in parts for one in part.get(key, []))) for key in _ADDED_UP}
        request = merge({"name": name}, *parts, {key: items for key, items in added.items() if items})
        if request.get("kind", "batch") != "batch":
            raise refuse("kind", "Only a batch job can be a step. Remove `kind`.")
        if is_job_file(request.get("file") or ""):
            raise refuse("file", "A step can't name another YAML file. Write that file's fields in the step itself.")
        return request

    def _old_origin(self, steps: Sequence[StepRecord]) -> Origin | None:
        job = next(filter(None, (self._jobs.first_of(step.ref) for step in steps)), None)
        return self._jobs.origins.get(job.origin_key) if job else None

    def _as_before(self, name: str, origin: Origin) -> Origin:
        """A rerun has the Python and the variables of the first run, and its files as they are now."""
        old = self.old and self._old_origin(sorted(self.old.steps, key=lambda step: step.name != name))
        if not old:
            return origin
        kernels = origin.kernels | old.kernels
        again = origin.but(python=old.python, umask=old.umask, kernels=kernels)
        return with_fresh_credentials(again.but(variables=old.variables, forgotten=old.forgotten), origin)

    def _to_reuse(self, record: StepRecord, step: Step) -> StepRecord | None:
        name, old_steps = record.name, self.old.steps if self.old and self._resumes else []
        earlier = next((one for one in old_steps if one.name == name), None)
        if not earlier or name in self._run_from or not self._jobs.is_whole_success(earlier.ref):
            return None
        if not all(other in self._steps and self._steps[other].record.reused for other in step.needs):
            return None
        if earlier.digest != record.digest:
            self._note(
                f'Step "{name}" had succeeded, but its fields, parameters or inputs have changed, so it runs again.'
            )
            return None
        uses_folder = any(one.works_in != "checkout" for one in (record, *old_steps))
        if uses_folder and (other := self._turns.taken_from(earlier.ref)):
            self._note(
                f'Step "{name}" had succeeded, but {flow_ref(other)} has had the folder since, and may have replaced '
                "its files there. So it runs again."
            )
            return None
        if changed := changed_files(self._jobs, earlier, old_steps, self._origin.steps):
            self._note(f'Step "{name}" had succeeded, but runs again, since this has changed: {listing(changed, 5)}.')
            return None
        return earlier

    def _note(self, warning: str) -> None:
        self._warnings += [] if warning in self._warnings else [warning]
