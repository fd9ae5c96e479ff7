"""A template's or a job's YAML, in Deque's dialect or Determined's."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from jupyter_deque.formats.determined import Translation
from jupyter_deque.formats.yaml_file import fold, read_yaml
from jupyter_deque.model.base import FieldPath, nested_model
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.spec import Spec

S = TypeVar("S", bound=Spec)


def read_spec_file(kind: type[S], text: str, name: str) -> tuple[S, list[str]]:
    """The spec, and a warning for each key that can't be honoured."""
    file = read_yaml(text, name, is_typed=lambda path: path[0] in ("parameters", "sweep", "hyperparameters"))
    data = _tidy(file.data, kind, (), file.locate)
    if "template" in data and "templates" not in data:
        data["templates"] = data.pop("template")
    translation = Translation(data, file.locate)

    def locate(path: FieldPath) -> str:
        return file.locate(translation.moved.get(path[:2]) or translation.moved.get(path[:1]) or path)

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
