"""What the API answers with, beyond jobs and templates."""

from __future__ import annotations

from typing import Literal

from jupyter_deque.model.access import People
from jupyter_deque.model.base import Duration, Label, Model, Name, Time
from jupyter_deque.model.job import Job, State
from jupyter_deque.model.node import Gpu
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.template import TemplateFacts


class Problem(Model):
    message: str
    code: str
    fields: dict[str, str] = {}
    """A message for each bad field, by its dotted path."""


class Status(Model):
    pid: int
    version: str
    host: str
    home: str
    url: str
    user: str
    """The caller."""
    admin: bool
    shared: bool
    started_at: Time
    jobs: dict[str, int]
    """How many jobs are in each active state."""
    last_event: int
    """Follow `events?after=` this number to miss nothing from here on."""
    warnings: list[str]


class Event(Model):
    """Something changed. An event with a `sequence` is stored and can be replayed."""

    sequence: int | None = None
    time: Time
    kind: Literal["job", "job_deleted", "progress", "nodes", "catalog", "reset"]
    """`catalog`: a template, environment, queue or pool. `reset`: events were missed, so read everything again."""
    job: int | None = None
    state: State | None = None
    previous_state: State | None = None


class GpuUse(Gpu):
    node: str
    state: Literal["free", "busy", "outside", "lost"]
    job: int | None = None
    user: str | None = None
    until: Time | None = None


class QueueUse(Queue):
    waiting: int
    running: int
    warnings: list[str] = []


class TemplateUse(TemplateFacts):
    free: int
    """How many such jobs could start now."""
    has_notebook: bool
    """Whether it carries a starter notebook."""
    editable: bool
    """Whether the caller may change it."""
    warnings: list[str] = []


class TemplateChange(Model):
    """Give `spec` or `text` to replace the whole spec. What isn't given stays as it is."""

    spec: Spec | None = None
    text: str | None = None
    """YAML, in Deque's dialect or Determined's."""
    file_name: Label = "the template"
    """What messages call `text`."""
    users: People | None = None
    groups: People | None = None
    notebook: str | None = None
    """A starter notebook's JSON. An empty text removes it."""


class Clone(Model):
    name: Name


class YamlText(Model):
    text: str


class EnvironmentChange(Model):
    text: str
    """A conda YAML, or pip's requirements."""
    file_name: Label = "the environment"


class EnvironmentUse(NamedEnvironment):
    warnings: list[str] = []


class PoolUse(Pool):
    nodes: list[str]


class Upload(Model):
    key: str


class OutputFile(Model):
    path: str
    """Relative to the job's output folder."""
    size_bytes: int
    modified_at: Time


class Terminal(Model):
    tunnel: str


class Move(Model):
    queue: Name


class SweepSummary(Model):
    id: int
    name: str
    user: str
    states: dict[str, int]
    """How many of its jobs are in each state. Those that are held count as `held`."""
    ended: bool


class Sweep(SweepSummary):
    metric: str | None
    goal: Literal["min", "max"]
    jobs: list[Job]
    """Best first."""


class Offer(Model):
    template: str | None
    free: int
    """How many such jobs fit in what is free now."""


class Preview(Model):
    """What would become of a job if it were submitted now. For a sweep, of its first job."""

    jobs: int
    starts_now: bool
    template: str | None
    queue: str
    reason: str
    place: int | None
    estimated_start: Time | None
    preempts: list[int]
    """The jobs that would be stopped for it."""
    offers: list[Offer]
    """For each of its templates."""
    spec: Spec
    warnings: list[str]


class Extension(Model):
    duration: Duration
