"""What differs between two jobs' records and settings. Pure functions."""

from collections import Counter
from collections.abc import Iterator

from jupyter_deque.model.base import Json
from jupyter_deque.model.job import Job
from jupyter_deque.model.provenance import Difference, Input, Provenance
from jupyter_deque.model.spec import SECRET_FIELDS, Spec

_NO_SETTINGS = {"name", "description", "parameters", "inputs", "begin", "hold", "kernel_id", "environment.image"}
"""These tell nothing of a result, or have a section of their own."""
_PRIVATE = {*(".".join(path) for path in SECRET_FIELDS), "notify_to", "distributed.conf"}


def differences(first: Job, second: Job) -> list[Difference]:
    """Of two jobs as the API shows them, with their records."""
    one, other = _sections(first), _sections(second)
    if not (one["python"]["version"] and other["python"]["version"]):
        del one["packages"]  # each of the other's would seem to be new
    return [
        Difference.model_validate({"section": section, "name": name, "first": own.get(name), "second": theirs})
        for section, own in one.items()
        for name in (sorted if section == "packages" else list)(own | other[section])
        if repr(own.get(name)) != repr(theirs := other[section].get(name))  # to a script, 1 is not 1.0 or True
    ]


def private_differences(first: Spec, second: Spec, *, with_names: bool) -> list[Difference]:
    """Of two specs that are not masked. No value is given away."""

    def row(section: str, name: str, own: object, theirs: object) -> Difference:
        sides = {
            "first": None if own is None else "set",
            "second": None if theirs is None else "set" if own is None else "another value",
        }
        return Difference.model_validate({"section": section, "name": name, **sides})

    one, other = first.environment.variables, second.environment.variables
    if not with_names:
        return [row("variables", "(some)", one, other)] if one != other else []
    pairs = [("variables", name, one.get(name), other.get(name)) for name in sorted(one | other)]
    pairs.append(("settings", "distributed.conf", first.distributed.conf or None, second.distributed.conf or None))
    return [row(section, name, own, theirs) for section, name, own, theirs in pairs if own != theirs]


def notes_on(job: Job) -> Iterator[str]:
    assert job.provenance
    if not job.provenance.code:
        yield f"Job {job.id} has no stored code, so the code is not compared."
    if not job.provenance.python:
        yield f"No Python has run in job {job.id}, so the packages are not compared."
    if edited := job.provenance.changed_while_running:
        yield f"While job {job.id} ran, this source was edited: {', '.join(edited)}."


def _input(one: Input) -> str:
    return f"{f'{one.dataset}@{one.version} ' if one.dataset else ''}{one.fingerprint or 'unknown'}"


def _sections(job: Job) -> dict[str, Json]:
    record = job.provenance
    assert record
    return {
        "code": {"commit": record.commit, "dirty": record.dirty, "digest": record.code},
        "parameters": record.parameters,
        "python": {"version": record.python},
        "packages": record.packages,
        "image": {"name": record.image, "digest": record.image_digest},
        "inputs": {name: _input(one) for name, one in record.inputs.items()},
        "gpus": _gpus(record),
        "settings": dict(_settings("", job.spec.model_dump(mode="json"))),
    }


def _gpus(record: Provenance) -> Json:
    """Which card of a kind it had makes no difference."""
    models = Counter(gpu.model or "GPU" for gpu in record.gpus)
    return {
        "model": ", ".join(f"{number} x {model}" for model, number in sorted(models.items())) or None,
        "driver": ", ".join(sorted({gpu.driver for gpu in record.gpus if gpu.driver})) or None,
    }


def _settings(prefix: str, fields: Json) -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if (path := prefix + name) in _NO_SETTINGS or path in _PRIVATE:
            continue
        yield from _settings(f"{path}.", value) if isinstance(value, dict) else [(path, value)]
