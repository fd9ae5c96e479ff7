"""Named environments, and the recipes that a node builds before a job can start there."""

from __future__ import annotations

import hashlib
import re
from typing import Any, Literal

from jupyter_deque.model.access import Owned
from jupyter_deque.model.base import Model
from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.text import suggest
from jupyter_deque.model.yaml_file import MAX_YAML_CHARS, fold, read_yaml, write_yaml

_CONDA_KEYS = ("name", "prefix", "channels", "dependencies", "variables")


class NamedEnvironment(Owned):
    kind: Literal["conda", "requirements"]
    text: str
    owner: str
    """It is built with this user's rights, once for all who may use it."""


class Recipe(Model):
    """One thing to have ready. Each in a job's list builds on the one before."""

    kind: Literal["image", "conda", "requirements"]
    text: str
    """An image's name, a conda YAML, or pip's requirements."""
    owner: str = ""
    shared: bool = False
    base_python: str | None = None
    """The Python whose packages the requirements add to, where no earlier recipe gives one."""
    distinct: str = ""
    """What else makes this build differ from another of the same text."""

    def key(self, after: str = "") -> str:
        return hashlib.sha256(f"{after} {self.model_dump_json()}".encode()).hexdigest()[:20]


def clean_requirements(text: str, name: str) -> str:
    """One requirement a line, without comments, so that files that mean the same share a build."""
    if len(text) > MAX_YAML_CHARS:
        raise TooLarge(f"{name} is larger than {MAX_YAML_CHARS // 2**20} MiB. Shorten it.")
    text = re.sub(r"\\[ \t]*\n", " ", text.lstrip("\ufeff").replace("\r\n", "\n"))
    return "".join(f"{line}\n" for raw in text.split("\n") if (line := re.sub(r"(^|\s)#.*", "", raw).strip()))


def read_definition(text: str, name: str) -> tuple[Literal["conda", "requirements"], str, list[str]]:
    """The kind of an environment's file, its text in one spelling, and warnings."""
    looks_like_yaml = re.search(r"^\W?(dependencies|channels)[ \t]*:", text, re.IGNORECASE | re.MULTILINE)
    if not looks_like_yaml and not name.lower().endswith((".yaml", ".yml")):
        if not (clean := clean_requirements(text, name)):
            raise Invalid(f"{name} lists no packages. Write one on each line.")
        return "requirements", clean, []
    file = read_yaml(text, name)
    data = {fold(key): value for key, value in file.data.items() if value is not None}
    unknown = [
        f"{file.locate((key,))}{key} is not honoured.{suggest(key, _CONDA_KEYS)}"
        for key in data
        if key not in _CONDA_KEYS
    ]
    if not isinstance(data.get("dependencies"), list) or not data["dependencies"]:
        raise Invalid(
            " ".join([f"{name} has no list of dependencies. Add one, as in a conda environment.yml.", *unknown])
        )
    for key, kind, words in (("channels", list, "a list"), ("variables", dict, "a map")):
        if not isinstance(data.get(key, kind()), kind):
            raise Invalid(f"{file.locate((key,))}{key} must be {words}.")
    data["dependencies"] = [_dependency(item) for item in data["dependencies"] if item]
    return "conda", write_yaml({key: data[key] for key in _CONDA_KEYS[2:] if key in data}), unknown


def _dependency(item: Any) -> object:
    return {fold(key): value for key, value in item.items()} if isinstance(item, dict) else item


def conda_variables(text: str) -> dict[str, str]:
    variables = read_yaml(text, "environment.yml").data.get("variables", {})
    return {name: str(value or "") for name, value in variables.items() if name.isidentifier()}
