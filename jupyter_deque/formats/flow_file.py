"""A flow's YAML: `steps`, each with a job file's fields, and beside that the fields that they share."""

import re
from typing import Any, NamedTuple

from jupyter_deque.formats.spec_file import TYPED_FIELDS, spec_in
from jupyter_deque.formats.yaml_file import YamlFile, fold, read_yaml
from jupyter_deque.model.base import FieldPath, Json, comma_list
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.flow import MAX_STEPS, Step, in_order
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import suggest

_STEP_NAME = re.compile(r"\w[\w.-]{0,59}")
_AFTER_ELSEWHERE = ("needs", "depends_on", "depends", "dependencies", "requires")
_STEPS_ELSEWHERE = ("stages", "jobs", "tasks")
_EXAMPLE = "prepare: {file: prepare.py}"


class FlowFile(NamedTuple):
    shared: Json
    steps: dict[str, Step]
    """Each after those that it needs."""
    warnings: list[str]


def read_flow_file(text: str, name: str) -> FlowFile | None:
    """None for the file of one job."""
    file = read_yaml(text, name, is_typed=_is_typed)
    if not (keys := [key for key in file.data if fold(key) == "steps"]):
        for key in (key for key, value in file.data.items() if isinstance(value, dict | list) and _means_steps(key)):
            raise Invalid(f'{file.locate((key,))}there is no field "{key}". Did you mean "steps"?')
        return None
    where, written = file.locate(("steps",)), file.data[keys[0]]
    if keys[1:]:
        raise Invalid(f'{where}"steps" is given twice. Keep one.')
    if not written or not isinstance(written, dict):
        raise Invalid(f"{where}steps must be a map from each step's name to its fields, such as `{_EXAMPLE}`.")
    if len(written) > MAX_STEPS:
        raise TooLarge(f"{name} has {len(written)} steps, and the most is {MAX_STEPS}. Make alike ones a sweep.")
    shared, warnings = spec_in(Spec, {key: value for key, value in file.data.items() if key not in keys}, file.locate)
    steps = {step: _step(file, step, fields, warnings) for step, fields in written.items()}
    return FlowFile(shared.given(), {step: steps[step] for step in in_order(steps)}, warnings)


def _means_steps(key: str) -> bool:
    return fold(key) in _STEPS_ELSEWHERE or '"steps"' in suggest(fold(key), [*Spec.model_fields, "steps"])


def _is_typed(path: FieldPath) -> bool:
    inner = path[2:] if path[0] == "steps" else path
    return bool(inner) and inner[0] in TYPED_FIELDS


def _step(file: YamlFile, name: str, fields: Any, warnings: list[str]) -> Step:
    def locate(path: FieldPath) -> str:
        return file.locate(("steps", name, *path))

    if not _STEP_NAME.fullmatch(name):
        raise Invalid(
            f'{locate(())}"{name[:80]}" cannot name a step, since it also names a folder. '
            "Use up to 60 letters, digits, dots, dashes and underscores."
        )
    if not isinstance(fields, dict):
        raise Invalid(f'{locate(())}step "{name}" must be a map of a job\'s fields, such as `{_EXAMPLE}`.')
    own, links = Json(), dict[str, list[str]]()
    for key, value in fields.items():
        if (field := fold(key)) in _AFTER_ELSEWHERE:
            raise Invalid(f'{locate((key,))}there is no field "{key}". Did you mean "after"?')
        if field not in ("after", "after_any"):
            own[key] = value
            continue
        names = comma_list(value or [])
        if field in links:
            raise Invalid(f'{locate((key,))}"{key}" is given twice. Keep one.')
        if not isinstance(names, list) or not all(isinstance(other, str) for other in names):
            raise Invalid(f"{locate((key,))}{key} must list the names of steps, such as [prepare, train].")
        links[field] = list(dict.fromkeys(names))
    spec, found = spec_in(Spec, own, locate)
    warnings += found
    return Step(spec.given(), links.get("after", []), links.get("after_any", []), locate(tuple(links)[:1]))
