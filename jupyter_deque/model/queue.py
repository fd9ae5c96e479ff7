"""A queue is where jobs wait."""

from __future__ import annotations

from jupyter_deque.model.base import Label, Model, Name
from jupyter_deque.model.spec import DEFAULT_QUEUE


class Queue(Model):
    name: Name
    title: Label = ""


BUILT_IN_QUEUES = (Queue(name=DEFAULT_QUEUE, title="Jobs run in turn and are never stopped"),)
