"""An environment's file: a conda YAML, or pip's requirements."""

import re
from collections.abc import Callable
from typing import Any, Literal

from jupyter_deque.formats.packages import check_conda_package, check_pip_line, has_packages
from jupyter_deque.formats.yaml_file import MAX_YAML_CHARS, MAX_YAML_VALUES, fold, read_yaml, write_yaml
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.text import suggest

_CONDA_KEYS = ("name", "prefix", "channels", "dependencies", "variables")


def clean_requirements(text: str, name: str) -> str:
    """One requirement a line, without comments, so that files that mean the same share a build."""
    if len(text) > MAX_YAML_CHARS:
        raise TooLarge(f"{name} is larger than {MAX_YAML_CHARS // 2**20} MiB. Shorten it.")
    text = re.sub(r"\\[ \t]*\n", " ", text.lstrip("\ufeff").replace("\r\n", "\n"))
    return "".join(f"{line}\n" for raw in text.split("\n") if (line := re.sub(r"(^|\s)#.*", "", raw).strip()))


def is_conda_file(text: str, name: str) -> bool:
    has_keys = re.search(r"^\W?(dependencies|channels)[ \t]*:", text, re.IGNORECASE | re.MULTILINE)
    return bool(has_keys) or name.lower().endswith((".yaml", ".yml"))


def read_definition(text: str, name: str) -> tuple[Literal["conda", "requirements"], str, list[str]]:
    """The kind of an environment's file, its text in one spelling, and warnings."""
    if is_conda_file(text, name):
        data, warnings = read_conda_file(text, name)
        return "conda", write_yaml(data), warnings
    lines = (clean := clean_requirements(text, name)).splitlines()
    if len(lines) > MAX_YAML_VALUES:
        raise TooLarge(f"{name} has more than {MAX_YAML_VALUES} lines. Shorten it.")
    for line in lines:
        check_pip_line(line, f"{name}: ")
    if not has_packages(lines):
        raise Invalid(f"{name} lists no packages. Write one on each line.")
    return "requirements", clean, []


def read_conda_file(
    text: str, name: str, resolve: Callable[[list[str]], list[str]] = lambda lines: lines
) -> tuple[Json, list[str]]:
    """What a build needs of it, and warnings. `resolve` makes the paths in its pip list absolute."""
    file = read_yaml(text, name)
    data = {fold(key): value for key, value in file.data.items() if value is not None}
    unknown = [
        f"{file.locate((key,))}{key} is not honoured.{suggest(key, _CONDA_KEYS)}"
        for key in data
        if key not in _CONDA_KEYS
    ]
    listed = data["dependencies"] if isinstance(data.get("dependencies"), list) else []
    found = (_dependency(item, file.locate(("dependencies", at)), resolve) for at, item in enumerate(listed) if item)
    data["dependencies"] = list(filter(None, found))
    if not data["dependencies"]:
        raise Invalid(
            " ".join([f"{name} has no list of dependencies. Add one, as in a conda environment.yml.", *unknown])
        )
    if not _is_texts(data.get("channels", [])):
        raise Invalid(f"{file.locate(('channels',))}channels must be a list of names or URLs.")
    variables = data.get("variables", {})
    if not isinstance(variables, dict) or not _is_texts([value or "" for value in variables.values()]):
        raise Invalid(f"{file.locate(('variables',))}variables must be a map of names to texts.")
    return {key: data[key] for key in _CONDA_KEYS[2:] if key in data}, unknown


def _is_texts(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, str) for item in items)


def _dependency(item: Any, where: str, resolve: Callable[[list[str]], list[str]]) -> object:
    if not isinstance(item, dict) or [fold(key) for key in item] != ["pip"]:
        check_conda_package(item, where)
        return item
    (given,) = item.values()
    given = list(filter(None, given)) if isinstance(given, list) else given or []
    if not _is_texts(given):
        raise Invalid(f"{where}pip must have a list of requirements, with one `- NAME` on each line.")
    for line in (lines := resolve(given)):
        check_pip_line(line, where)
    return {"pip": lines} if lines else None


def conda_variables(text: str) -> dict[str, str]:
    variables = read_yaml(text, "environment.yml").data.get("variables", {})
    return {name: str(value or "") for name, value in variables.items() if name.isidentifier()}
