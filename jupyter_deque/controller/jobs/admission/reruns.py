"""What a rerun takes over from the job that it repeats, where copying the field would be wrong."""

import os

from jupyter_deque.controller.jobs.admission.draft import Draft, Known
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.base import Json
from jupyter_deque.model.credentials import split_credentials
from jupyter_deque.model.errors import Conflict, refuse
from jupyter_deque.model.job import END_STATES, Choice, JobRecord, Ref, set_id_of
from jupyter_deque.model.origin import Origin, Submission
from jupyter_deque.model.spec import with_secrets
from jupyter_deque.model.text import listing

MAX_WARNINGS = 10
_FAILED_STATES = set(END_STATES) - {"succeeded"}


def asks_for_new_copy(changes: Json) -> bool:
    """A rerun keeps the old job's snapshot or commit, unless it names its source again."""
    source = changes.get("source", {})
    return bool(source.get("snapshot") or source.get("git"))


def completed(draft: Draft, old: JobRecord, changes: Json) -> Json:
    """`changes`, with what follows from them and from what has happened since."""
    changes = with_secrets(changes, old.spec.model_dump(mode="json"))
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


def _predecessors(draft: Draft, old: JobRecord, field: str) -> list[Ref]:
    """One that did not succeed gives way to its own rerun."""
    jobs, needs_success = draft.known.jobs, field == "after"
    kept: list[Ref] = []
    warnings: list[str] = []
    for ref in getattr(old.spec, field):
        if isinstance(ref, int):
            ids, size, was_awaited = [ref], 1, ref in old.waits_for
        else:
            job_set = jobs.find_set(set_id_of(ref))
            ids, size = (jobs.ids_in(job_set), job_set.size) if job_set else ([], 1)
            was_awaited = set_id_of(ref) in old.waits_for_sets
        states = jobs.states(ids)
        if len(states) < size and needs_success and was_awaited:
            what = f"Job {ref}" if isinstance(ref, int) else f"A job of sweep {ref}"
            raise refuse(
                field,
                f"{what}, which job {old.id} needed, has been deleted, and had not succeeded by then. "
                "Name another with --after ID, or none with --after ''.",
            )
        if len(states) < size:
            warnings.append("A job that it waited for has been deleted, so it runs without that job and its files.")
        reruns = jobs.table.reruns([job_id for job_id in states if states[job_id] != "succeeded" or job_id == ref])
        latest = [_latest(jobs, job_id, warnings) if job_id in reruns else job_id for job_id in sorted(states)]
        kept += [ref] if states and latest == sorted(states) else latest
        failed = (job_id for job_id, state in sorted(jobs.states(latest).items()) if state in _FAILED_STATES)
        if needs_success and (job_id := next(failed, None)):
            warnings.append(
                f"It is cancelled, since it needs job {job_id}, which did not succeed. First mend that job and run "
                f"`deque rerun {job_id}`, or do without it: deque rerun {old.id} --after ''"
            )
    draft.warn(*list(dict.fromkeys(warnings))[:MAX_WARNINGS])
    return kept


def _latest(jobs: JobRepository, job_id: int, warnings: list[str]) -> int:
    job = jobs.get(job_id)
    while job.state != "succeeded" and job.rerun_as and (later := jobs.find(job.rerun_as)):
        job = later
    if job.id != job_id:
        warnings.append(f"It comes after job {job.id}, the rerun of job {job_id}.")
    if job.state == "succeeded" and job.rerun_as:
        warnings.append(f"It comes after job {job.id}, as before. For that job's rerun, give --after {job.rerun_as}.")
    return job.id


def step_inputs(jobs: JobRepository, old: JobRecord, needs: list[Ref]) -> dict[str, Ref]:
    """A flow's step keeps its inputs. Where it now comes after a step's rerun, that is the one."""

    def now(ref: Ref) -> Ref:
        job = jobs.find(ref) if isinstance(ref, int) else None
        while job and job.id not in needs and job.rerun_as:
            job = jobs.find(job.rerun_as)
        return job.id if job and job.id in needs else ref

    return {name: now(ref) for name, ref in old.step_inputs.items()}


def origin_again(known: Known, again: JobRecord, submission: Submission) -> Origin:
    """It runs where the old job did, with the same Python and variables, but its files may be newer."""
    old, new = known.jobs.origins.get(again.origin_key), submission.origin
    if asks_for_new_copy(submission.spec()):
        old = old.but(packed=None)
    old = old.but(inputs=None, input_copies=None, inputs_are_too_large=False, expected=None)
    if new is None:
        if old.packed and old.packed.fallback and not known.snapshots.has(again.user, old.packed.key):
            old = old.but(unpackable="No copy of the folder is kept. `deque rerun` packs a new one.")
        return old.but(fingerprints={}, code=old.code if old.packed and not old.packed.fallback else None)
    if old.packed and old.packed.fallback and not new.unpackable:  # it ran as if in place, so it is packed anew
        old = old.but(packed=None)
    if old.packed and not new.packed:  # the same snapshot, and so the same commit
        new = new.but(commit=old.commit, dirty=old.dirty, code=old.code)
    conda_environments = old.conda_environments
    if new.conda_environments is not None:
        conda_environments = new.conda_environments | (old.conda_environments or {})
    return old.but(
        file=new.file or old.file,
        kernels=new.kernels | old.kernels,
        requirements=old.requirements | new.requirements,
        conda_environments=conda_environments,
        inputs=new.inputs,
        input_copies=new.input_copies,
        existing=new.existing,
        inputs_are_too_large=new.inputs_are_too_large,
        environments=old.environments | new.environments,
        implied_environment=(new if new.file else old).implied_environment,
        packed=new.packed or old.packed,
        folder_ids=old.folder_ids | new.folder_ids,
        resolved=(old.resolved or {}) | (new.resolved or {}),
        unpackable=new.unpackable if old.has_folder else old.unpackable,
        commit=new.commit,
        dirty=new.dirty,
        code=new.code,
        fingerprints=new.fingerprints,
        time_zone=new.time_zone,
        utc_offset_s=new.utc_offset_s,
    )


def with_fresh_credentials(origin: Origin, new: Origin | None) -> Origin:
    """The old job's may have been rotated, so a rerun has those of the place where it is typed."""
    variables, old = split_credentials(origin.variables)
    fresh = split_credentials(new.variables)[1] if new else {}
    return origin.but(variables=variables | fresh, forgotten=sorted({*origin.forgotten, *old} - fresh.keys()))


def warn_of_credentials(draft: Draft, choices: list[Choice]) -> None:
    given = {name for choice in choices for name in (*choice.secrets, *choice.spec.environment.variables)}
    if names := [name for name in draft.origin.forgotten if name not in given]:
        draft.warn(
            f"It runs without {listing(names)}, which the first job had from its shell: credentials are not kept "
            f"for a rerun. Export them here, or use --secret {names[0]}."
        )


def to_resume(jobs: JobRepository, job: JobRecord) -> JobRecord:
    """One that never ran stands for the job that it was to resume."""
    if not job.ended:
        raise Conflict(f"Job {job.id} still writes its output. End it first with: deque cancel {job.id}")
    if not job.has_run:
        return jobs.get(job.resumes.job) if job.resumes else job
    if job.last_run.outcome != "lost" and (nodes := [task.node for task in job.last_run.tasks if task.files_left]):
        raise Conflict(
            f"Not all of job {job.id}'s files have come back from {nodes[0]}, so it can't be resumed yet. "
            f"See why with: deque show {job.id}"
        )
    return job
