"""An exact rerun: the old job's code, environment, image and kind of GPU, or a refusal that says what has drifted."""

from jupyter_deque.controller.jobs.admission.datasets import pins_of
from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.controller.jobs.admission.inputs import settle_inputs
from jupyter_deque.controller.jobs.provenance import provenance_of, why_no_code
from jupyter_deque.model.base import Json
from jupyter_deque.model.datasets import Pin
from jupyter_deque.model.errors import Conflict, refuse
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.origin import Origin, Rerun
from jupyter_deque.model.provenance import Provenance
from jupyter_deque.model.text import listing

MAY_CHANGE = ("name", "description", "queue", "time_limit", "begin", "hold", "output", "retries", "notify", "notify_to")
_OF_THE_INPUTS = ("inputs", "input_copies", "inputs_are_too_large", "existing", "drift")


def origin_for(old: Origin, new: Origin | None) -> Origin:
    """Of what the client has found now, only the state of the inputs and of the packages counts."""
    if new is None:
        return old.but(inputs=None, input_copies=None, drift=[])
    return old.but(folder_ids=old.folder_ids | new.folder_ids, **{name: getattr(new, name) for name in _OF_THE_INPUTS})


def prepare(draft: Draft, old: JobRecord, rerun: Rerun, changes: Json) -> tuple[JobRecord, Json]:
    """The old job under the one template that it ran with, and `changes` with what holds it to its GPUs."""
    others = [name for name in changes if name not in MAY_CHANGE]
    if others := others + [name for name in ("resume", "without") if getattr(rerun, name)]:
        message = (
            f"An exact rerun can't change {listing(others)}. Drop --exact, or change only: {', '.join(MAY_CHANGE)}."
        )
        raise refuse(others[0], message)
    known, record = draft.known, provenance_of(draft.known.jobs.records, old)
    if not record.code:
        raise Conflict(f"{why_no_code(old)}, so it cannot be repeated exactly. Rerun it without --exact.")
    pins = pins_of(draft, settle_inputs(draft, old.spec).inputs, [])
    if found := _drift(draft, old, record, pins):
        raise Conflict(
            f"Job {old.id} cannot be repeated exactly: {'; '.join(found)}. "
            f"Put that back, or get its code with: deque checkout {old.id} DIR",
            drift=found,
        )
    origin = draft.origin.but(expected=known.jobs.records.get(old.id)[1] or draft.origin.expected, drift=[])
    if origin.inputs is None:  # only its node can compare them
        origin = origin.but(
            inputs=[one for one in record.inputs.values() if not one.dataset], inputs_are_too_large=True
        )
    if not origin.packed or (origin.packed.fallback and not known.snapshots.has(old.user, origin.packed.key)):
        origin = origin.but(packed=None, unpackable="Only the source of the first job's folder is kept.")
    draft.origin = origin
    _warn_of_doubts(draft, old, record)
    models = {gpu.model for gpu in record.gpus}
    held = {"resources": {"gpu_model": models.pop()}} if len(models) == 1 and None not in models else {}
    return old.but(choices=[old.choice]), changes | held


def _drift(draft: Draft, old: JobRecord, record: Provenance, pins: list[Pin]) -> list[str]:
    known, origin = draft.known, draft.origin
    found = list(origin.drift)
    keys = [origin.code and origin.code.key, origin.packed and not origin.packed.fallback and origin.packed.key]
    if not all(known.snapshots.has(old.user, key) for key in keys if key):
        found.append("its code is no longer stored")
    now = {one.path: one.fingerprint for one in origin.inputs or ()}
    pinned = {pin.name: pin.fingerprint for pin in pins}
    for name, before in record.inputs.items():
        if not before.fingerprint:
            found.append(f"the input {name} has no fingerprint")
        elif (pinned.get(name) or now.get(before.path, before.fingerprint)) != before.fingerprint:
            found.append(f"the input {name} has changed")
    there = {gpu.model for node in known.nodes.possible_for(old.user) for gpu in node.gpus}
    found += [f"no node has its GPU, {model}" for model in sorted({g.model or "" for g in record.gpus} - there - {""})]
    if old.resumes and not known.jobs.find(old.resumes.job):
        found.append(f"job {old.resumes.job}, whose output it started with, has been deleted")
    return found


def _warn_of_doubts(draft: Draft, old: JobRecord, record: Provenance) -> None:
    drivers = {node.driver for node in draft.known.nodes.possible_for(old.user) if node.driver}
    for driver in sorted({gpu.driver for gpu in record.gpus if gpu.driver} - drivers):
        draft.warn(f"Job {old.id} had the driver {driver}, which no node has now. Results may differ slightly.")
    if edited := record.changed_while_running:
        draft.warn(f"While job {old.id} ran, {listing(edited, 5)} changed. This one runs the code as it was submitted.")
    for name in (name for name, one in record.inputs.items() if one.method == "partial"):
        draft.warn(f"The input {name} has too many files for all of them to be compared.")


def as_before(new: JobRecord, old: JobRecord, record: Provenance) -> JobRecord:
    """A named environment is built from the text that it had then."""
    given = new.given_at_submission.but(
        repeats=old.id,
        image_digest=record.image_digest or old.given_at_submission.image_digest,
    )
    choices = [new.choice.but(recipes=old.choice.recipes)]
    return new.but(given_at_submission=given, choices=choices, resumes=old.resumes)
