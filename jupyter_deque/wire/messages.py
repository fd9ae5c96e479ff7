"""What the API answers with, beyond jobs and templates."""

from __future__ import annotations

from typing import Literal

from jupyter_deque.model.base import Duration, Model, Time
from jupyter_deque.model.job import State
from jupyter_deque.model.node import Gpu
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.template import Template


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
    kind: Literal["job", "job_deleted", "progress", "nodes", "reset"]
    """`reset`: events were missed, so read everything again."""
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


class TemplateUse(Template):
    free: int
    """How many such jobs could start now."""


class OutputFile(Model):
    path: str
    """Relative to the job's output folder."""
    size_bytes: int
    modified_at: Time


class Extension(Model):
    duration: Duration
