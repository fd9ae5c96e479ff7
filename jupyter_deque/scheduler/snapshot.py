"""All that the scheduler knows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jupyter_deque.model.node import Node
from jupyter_deque.model.spec import Spec


class Need(NamedTuple):
    """What a job takes under one of its templates."""

    gpus: int = 0
    millicpus: int = 1000  # whole numbers, so that ten jobs of 0.1 CPU fit one core
    memory_bytes: int = 0
    gpu_memory_bytes: int | None = None
    gpu_model: str | None = None

    @classmethod
    def of(cls, spec: Spec) -> Need:
        resources = spec.resources
        return cls(
            gpus=resources.gpus,
            millicpus=round(resources.cpus * 1000),
            memory_bytes=resources.memory or 0,
            gpu_memory_bytes=resources.gpu_memory,
            gpu_model=resources.gpu_model,
        )


class Shape(NamedTuple):
    """Waiting jobs of one shape differ only in their turn: if the first can't start, none can."""

    needs: tuple[Need, ...]


class Waiting(NamedTuple):
    job: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Running:
    job: int
    node: str
    need: Need
    gpu_ids: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    nodes: Sequence[Node]
    running: Collection[Running]
    waiting: Mapping[Shape, Sequence[Waiting]]
    """Each shape's jobs, oldest first."""
