"""A template's or a job's YAML, in Deque's dialect or Determined's."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from jupyter_deque.formats.determined import Translation
from jupyter_deque.formats.yaml_file import fold, read_yaml
from jupyter_deque.model.base import FieldPath, Json, nested_model
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.spec import Spec

S = TypeVar("S", bound=Spec)
TYPED_FIELDS = ("parameters", "sweep", "hyperparameters")


def read_spec_file(kind: type[S], text: str, name: str) -> tuple[S, list[str]]:
    """The spec, and a warning for each key that can't be honoured."""
    file = read_yaml(text, name, is_typed=lambda path: path[0] in TYPED_FIELDS)
    return spec_in(kind, file.data, file.locate)


def spec_in(kind: type[S], written: Json, line_of: Callable[[FieldPath], str]) -> tuple[S, list[str]]:
    """The same, for one map of a file."""
    data = _tidy(written, kind, (), line_of)
    if "template" in data and "templates" not in data:
        data["templates"] = data.pop("template")
    translation = Translation(data, line_of)

    def locate(path: FieldPath) -> str:
        return line_of(translation.moved.get(path[:2]) or translation.moved.get(path[:1]) or path)

    data = {key: value for key, value in data.items() if value != {} or key not in kind.model_fields}
    return kind.parse(data, locate), translation.warnings


def _tidy(data: Any, model: type[BaseModel] | None, path: FieldPath, locate: Callable[[FieldPath], str]) -> Any:
    """Our own keys in one spelling, and those without a value left out. Users' keys stay as they are."""
    if path[-2:] == ("environment", "variables") and isinstance(data, dict):
        return {name: value or "" for name, value in data.items()}
    if model is None or not isinstance(data, dict | list):
        return data
    if isinstance(data, list):
        return [_tidy(item, model, (*path, index), locate) for index, item in enumerate(data)]
    tidy = {}
    for written, value in data.items():
        if (key := fold(written)) in tidy:
            raise Invalid(f'{locate((*path, key))}"{written}" is given twice. Keep one.')
        if value is not None:
            tidy[key] = _tidy(value, nested_model(model, key), (*path, key), locate)
    return tidy
