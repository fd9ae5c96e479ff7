"""All that the scheduler knows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jupyter_deque.model.node import Node
from jupyter_deque.model.resources import Toleration
from jupyter_deque.model.spec import Spec


class Where(NamedTuple):
    pool: str | None = None
    provider: str | None = None
    region: str | None = None
    labels: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()


class Need(NamedTuple):
    """What a job takes under one of its templates."""

    gpus: int = 0
    millicpus: int = 1000  # whole numbers, so that ten jobs of 0.1 CPU fit one core
    memory_bytes: int = 0
    gpu_memory_bytes: int | None = None
    gpu_model: str | None = None
    units: tuple[tuple[str, int], ...] = ()
    """How many of each custom resource."""
    where: Where = Where()
    build: str | None = None
    """What the node must have built."""

    @classmethod
    def of(cls, spec: Spec, build: str | None = None) -> Need:
        resources, placement = spec.resources, spec.placement
        labels, tolerations = tuple(sorted(placement.labels.items())), tuple(placement.tolerations)
        return cls(
            gpus=resources.gpus,
            millicpus=round(resources.cpus * 1000),
            memory_bytes=resources.memory or 0,
            gpu_memory_bytes=resources.gpu_memory,
            gpu_model=resources.gpu_model,
            units=tuple(sorted(resources.units().items())),
            where=Where(placement.pool, placement.provider, placement.region, labels, tolerations),
            build=build,
        )


class Booking(NamedTuple):
    """What a task holds."""

    node: str
    need: Need
    gpu_ids: tuple[str, ...] = ()
    units: tuple[tuple[str, str], ...] = ()
    """Each unit's resource and id."""


class Shape(NamedTuple):
    """Waiting jobs of one shape differ only in their turn: if the first can't start, none can."""

    needs: tuple[Need, ...]


class Waiting(NamedTuple):
    job: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Running:
    job: int
    booking: Booking


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    nodes: Sequence[Node]
    running: Collection[Running]
    waiting: Mapping[Shape, Sequence[Waiting]]
    """Each shape's jobs, oldest first."""
    built: Collection[tuple[str, str]] = ()
    """Each node with each build that it has."""
