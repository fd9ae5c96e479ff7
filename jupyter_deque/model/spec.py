"""The one schema of a job. A template, a job file and a request are each a part of it."""

from __future__ import annotations

import keyword
import os
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator, model_validator

from jupyter_deque.model.base import (
    Count,
    Duration,
    Json,
    Label,
    Model,
    Name,
    Reference,
    Text,
    comma_list,
    merge_maps,
    positive,
)
from jupyter_deque.model.control import JobIds, LimitWarning, Occasions, Recipients
from jupyter_deque.model.distributed import Distributed, Master, Tracking
from jupyter_deque.model.environment import MASK, Environment, Mounts, SecurityContext, Source
from jupyter_deque.model.resources import Placement, Resources

DEFAULT_QUEUE = "default"


def _parameter_name(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f'"{name}" cannot name a parameter. Use the name of a variable, such as epochs.')
    return name


ParameterName = Annotated[Label, AfterValidator(_parameter_name)]
Names = Annotated[list[Reference], Field(max_length=32), BeforeValidator(comma_list)]
PositiveDuration = Annotated[Duration, AfterValidator(positive)]


class Spec(Model):
    name: Label | None = None
    """Unset: the name of the file or the program."""
    description: Text | None = None
    queue: Name = DEFAULT_QUEUE
    templates: Names = []
    """Compute templates, tried in this order. Each is a NAME, or OWNER/NAME."""
    kind: Literal["batch", "cell", "kernel", "shell", "notebook"] = "batch"
    """All but `batch` bring their own program. The last three are interactive: culled when idle, never preempted."""
    kernel_id: Label | None = None
    """Jupyter's id for the kernel that this job is."""
    command: Text | list[Text] | None = None
    """A line for the shell, or a program and its arguments."""
    file: Text | None = None
    """A .py, .sh or .ipynb file to run, in place of a command; or a job's own .yaml."""
    args: list[Text] = []
    """Arguments for the file or the command."""
    parameters: dict[ParameterName, JsonValue] = {}
    """Values for a notebook's `parameters` cell, or for `{NAME}` in a command."""
    kernel: Label | None = None
    """A notebook's kernel. Unset: the one that the notebook names."""
    work_dir: Text | None = None
    """Where the job runs. Unset: where it was submitted, or a notebook's own folder."""
    output: Text | None = None
    """The folder to use as `$DEQUE_OUTPUT`; `{id}` in it is the job's id. Unset: one that Deque keeps."""
    source: Source = Source()
    resources: Resources = Resources()
    placement: Placement = Placement()
    distributed: Distributed = Distributed()
    tracking: Tracking = None
    """Tells the job where TensorBoard's events go, or gives it an MLflow run."""
    environment: Environment = Environment()
    bind_mounts: Mounts = []
    security_context: SecurityContext = SecurityContext()
    time_limit: PositiveDuration | None = None
    """Counts for each attempt, from its start. Unset: the controller's default."""
    idle_timeout: PositiveDuration | None = None
    """For interactive work; a batch job is never idle. Unset: the queue's, or 30m."""
    grace_period: Duration = Field(default_factory=lambda: 30.0)
    """The time between SIGTERM and SIGKILL. Unset: 30s."""
    warning: LimitWarning | None = None
    requeues: Annotated[Count, Field(le=1000)] = 0
    """How many times it goes back in the queue on reaching its time limit. For jobs that checkpoint."""
    retries: Annotated[Count, Field(le=1000)] = 0
    """How many more attempts it gets after one that failed or was lost."""
    hold: bool = False
    """It waits until it is released."""
    after: JobIds = []
    """It starts once these jobs have succeeded, and is cancelled if one doesn't. `s7` stands for a sweep's."""
    after_any: JobIds = []
    """It starts once these have ended, however they did."""
    notify: Occasions = []
    notify_to: Recipients = []
    """E-mail addresses and webhooks. Unset: where the controller sends this user's notices."""
    sweep: dict[ParameterName, JsonValue] = {}
    """One job for each combination. An axis is a list, `A,B`, `1..8`, or a distribution such as `uniform(0,1)`."""
    samples: Annotated[Count, Field(ge=1)] | None = None
    """Make this many jobs, at random points of the sweep."""
    seed: Annotated[int, Field(ge=0, lt=2**53)] = 0
    max_running: Annotated[Count, Field(ge=1)] | None = None
    """How many of a sweep's jobs may run at once."""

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

    @property
    def is_interactive(self) -> bool:
        return self.kind in ("kernel", "shell", "notebook")

    @property
    def total_gpus(self) -> int:
        return self.resources.gpus * self.distributed.nodes + self.distributed.master.gpus

    def resources_of(self, rank: int) -> Resources:
        own, master = self.resources, self.distributed.master
        if rank or master == Master():
            return own
        memory = own.memory and own.memory + (master.memory or 0)
        return own.but(gpus=own.gpus + master.gpus, cpus=own.cpus + (master.cpus or 0), memory=memory)

    def requested_millicpus(self, rank: int) -> int:
        """Of that rank's pod."""
        master = 0 if rank else self.distributed.master.cpus or 0
        return max(round((self.distributed.requested_cpus(self.resources.cpus) + master) * 1000), 1)

    def default_name(self) -> str:
        """Everyone sees a job's name, so it gives away no arguments."""
        words = self.command.split() if isinstance(self.command, str) else self.command or []
        words = [word.rstrip(";") for word in words if "=" not in word][:2] or [self.kind]
        script = self.file or next((word for word in words if word.endswith((".py", ".sh"))), None)
        return (os.path.splitext(os.path.basename(script))[0] if script else os.path.basename(words[0]))[:200]

    def admin_fields(self) -> list[str]:
        """The fields that are set here, and that only an admin may set."""
        values = {
            "security_context": any(dict(self.security_context).values()),
            "resources.devices": self.resources.devices,
            "environment.pull_secrets": self.environment.pull_secrets,
        }
        return [name for name, value in values.items() if value]


def merge(*parts: Json) -> Json:
    """Later parts win. Maps merge key by key, mounts by `container_path`, and other lists replace."""
    merged: Json = {}
    for part in parts:
        if part.get("command") or part.get("file"):  # these replace what ran before, with its arguments
            replaced = ("command", "file", "args") if merged.get("command") or merged.get("file") else ()
            merged = {key: value for key, value in merged.items() if key not in replaced}
        if fixed := merged.get("sweep", {}).keys() & part.get("parameters", {}).keys():  # one value replaces an axis
            axes = {name: axis for name, axis in merged["sweep"].items() if name not in fixed}
            merged = merged | {"sweep": axes} | ({} if axes else {"samples": None})
        mounts = {m["container_path"]: m for m in [*merged.get("bind_mounts", []), *part.get("bind_mounts", [])]}
        parameters = merged.get("parameters", {}) | part.get("parameters", {})  # each is one whole value
        whole = {"bind_mounts": list(mounts.values()), "parameters": parameters}
        merged = merge_maps(merged, part) | {key: value for key, value in whole.items() if value}
    return merged


def masked(spec: Json) -> Json:
    """`spec` without the values of its variables."""
    variables = spec.get("environment", {}).get("variables")
    return merge_maps(spec, {"environment": {"variables": dict.fromkeys(variables, MASK)}}) if variables else spec
