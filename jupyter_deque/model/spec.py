"""The one schema of a job. A template, a job file and a request are each a part of it."""

from __future__ import annotations

import keyword
import os
import shlex
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from jupyter_deque.model.base import (
    Count,
    Cpus,
    Duration,
    Json,
    Label,
    Model,
    Name,
    Size,
    Text,
    comma_list,
    merge_maps,
    positive,
)

MASK = "***"
DEFAULT_QUEUE = "default"


def _variable_name(name: str) -> str:
    if not name or "=" in name or any(char.isspace() for char in name):
        raise ValueError(f'"{name}" cannot name a variable. Use letters, digits and "_".')
    return name


def _parameter_name(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f'"{name}" cannot name a parameter. Use the name of a variable, such as epochs.')
    return name


Variables = dict[Annotated[Label, AfterValidator(_variable_name)], Text]
ParameterName = Annotated[Label, AfterValidator(_parameter_name)]
Names = Annotated[list[Name], Field(max_length=32), BeforeValidator(comma_list)]


class Resources(Model):
    gpus: Count = 0
    """Whole GPUs, or MIG slices, that the job has to itself."""
    cpus: Cpus = 1
    """CPU cores, such as 4 or 0.5."""
    memory: Annotated[Size, AfterValidator(positive)] | None = None
    """Reserved for the job, which is stopped if it uses more. Unset: neither reserved nor limited."""
    gpu_memory: Size | None = None
    """The least memory that each GPU must have."""
    gpu_model: Label | None = None
    """Words of the GPU's model name, such as a100."""


class Environment(Model):
    variables: Variables = {}
    """Set for the job. Their values are masked wherever a job is shown."""


class Spec(Model):
    name: Label | None = None
    """Unset: the name of the file or the command."""
    description: Text | None = None
    queue: Name = DEFAULT_QUEUE
    templates: Names = []
    """Compute templates, tried in this order."""
    command: Text | list[Text] | None = None
    """A line for the shell, or a program and its arguments."""
    file: Text | None = None
    """A .py, .sh or .ipynb file to run, in place of a command."""
    args: list[Text] = []
    """Arguments for the file or the command."""
    parameters: dict[ParameterName, JsonValue] = {}
    """Values for a notebook's `parameters` cell."""
    kernel: Label | None = None
    """A notebook's kernel. Unset: the one that the notebook names."""
    work_dir: Text | None = None
    """Where the job runs. Unset: where it was submitted, or a notebook's own folder."""
    output: Text | None = None
    """The folder to use as `$DEQUE_OUTPUT`; `{id}` in it is the job's id. Unset: one that Deque keeps."""
    resources: Resources = Resources()
    environment: Environment = Environment()
    time_limit: Annotated[Duration, AfterValidator(positive)] | None = None
    """Counts for each attempt, from its start. Unset: the controller's default."""
    grace_period: Duration = Field(default="30s", validate_default=True)
    """The time between SIGTERM and SIGKILL."""

    @field_validator("command", mode="before")
    @classmethod
    def _command_is_words(cls, command: object) -> object:
        if isinstance(command, dict):
            raise ValueError("this must be a line of text or a list of words. In YAML, put it in quotes.")
        if command == [] or (isinstance(command, str) and not command.strip()):
            raise ValueError("this is empty. Give a command to run.")
        return command

    @model_validator(mode="after")
    def _runs_one_thing(self) -> Self:
        if self.command and self.file:
            raise ValueError("a job runs a command or a file, not both. Remove one of the two.")
        return self

    @property
    def is_notebook(self) -> bool:
        return bool(self.file and self.file.lower().endswith(".ipynb"))

    def default_name(self) -> str:
        if self.file:
            return os.path.splitext(os.path.basename(self.file))[0][:200]
        line = self.command if isinstance(self.command, str) else shlex.join(self.command or [])
        return " ".join(line.split())[:40]


def merge(*parts: Json) -> Json:
    """Later parts win. Maps merge key by key, and lists replace."""
    merged: Json = {}
    for part in parts:
        if part.get("command") or part.get("file"):  # these replace what ran before, with its arguments
            replaced = ("command", "file", "args") if merged.get("command") or merged.get("file") else ()
            merged = {key: value for key, value in merged.items() if key not in replaced}
        parameters = merged.get("parameters", {}) | part.get("parameters", {})  # each is one whole value
        merged = merge_maps(merged, part) | ({"parameters": parameters} if parameters else {})
    return merged


def masked(spec: Json) -> Json:
    """`spec` without the values of its variables."""
    variables = spec.get("environment", {}).get("variables")
    return merge_maps(spec, {"environment": {"variables": dict.fromkeys(variables, MASK)}}) if variables else spec
