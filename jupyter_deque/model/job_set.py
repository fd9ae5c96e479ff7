"""A job set is one stored row that owns jobs. It reserves their ids, and makes each as its turn nears."""

import os
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Literal, NamedTuple, Self

from jupyter_deque.model.asha import Asha
from jupyter_deque.model.base import Count, Json, Model
from jupyter_deque.model.flow import StepRecord
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.parameters import as_typed
from jupyter_deque.model.placeholders import fill
from jupyter_deque.model.service import ServiceRecord
from jupyter_deque.model.space import Axis
from jupyter_deque.model.spec import OF_A_SWEEP, Spec

SWEEP_FIELDS = ("sweep", "seed", *OF_A_SWEEP)
MAX_NAME_CHARS = 200
SetKind = Literal["sweep", "search", "executor", "flow", "service", "spark"]


class Unmade(Model):
    """A set's jobs that have no row yet. They share one state, so one change holds, moves or cancels them all."""

    pattern: JobRecord
    """Each of them, but for its id and its point."""
    ranges: list[tuple[int, int]]
    """Of their ids: the first of each run, and the one after its last."""

    @property
    def count(self) -> int:
        return sum(stop - start for start, stop in self.ranges)

    def ids(self) -> Iterator[int]:
        return chain.from_iterable(range(start, stop) for start, stop in self.ranges)

    def has(self, job_id: int) -> bool:
        return any(start <= job_id < stop for start, stop in self.ranges)


class Demand(Model):
    """What an executor's caller has last said."""

    workers: Count = 1
    """How many it has asked for so far, with those that have ended."""
    done: Count = 0
    total: Count = 0
    """Of its calls."""


class JobSet(Model):
    id: int
    """That of its first job. A flow has one of its own, since its first step may be a sweep."""
    kind: SetKind = "sweep"
    """A search has a sampler that learns, or stops jobs early."""
    user: str
    name: str
    size: int
    """How many ids it has reserved."""
    unmade: Unmade | None = None
    cancelled: str | None = None
    """Why, once it has been."""
    sampler: Literal["random", "tpe"] = "random"
    asha: Asha | None = None
    steps: list[StepRecord] = []
    """A flow's, each after those that it needs."""
    warnings: list[str] = []
    demand: Demand | None = None
    """An executor's."""
    service: ServiceRecord | None = None
    """A service's, while it is up. Its replicas take new ids as they come, and it lasts while it has none."""

    @property
    def origin_key(self) -> str | None:
        """Of the jobs that it has yet to make."""
        if self.service:
            return self.service.current.pattern.origin_key
        return self.unmade.pattern.origin_key if self.unmade else None

    def bracket_of(self, job_id: int) -> int:
        assert self.asha
        return self.asha.bracket_of(job_id - self.id, self.size)

    def with_pattern(self, pattern: JobRecord) -> Self:
        return self.but(unmade=self.unmade and self.unmade.but(pattern=pattern))

    def without(self, job_ids: Collection[int]) -> Self:
        """Once these have rows of their own, or have been deleted."""
        if not self.unmade:
            return self
        ranges = []
        for start, stop in self.unmade.ranges:
            for job_id in sorted(job_id for job_id in job_ids if start <= job_id < stop):
                ranges.append((start, job_id))
                start = job_id + 1
            ranges.append((start, stop))
        ranges = [(start, stop) for start, stop in ranges if start < stop]
        if ranges == self.unmade.ranges:
            return self
        return self.but(unmade=self.unmade.but(ranges=ranges) if ranges else None)


class SetRequest(Model):
    """What a set was submitted as. It may be large, so it is stored apart, and read only when needed."""

    pattern: JobRecord
    """With its axes."""
    space: dict[str, Axis] = {}
    """For a sampler."""


class Points(NamedTuple):
    """What tells a set's jobs apart, in the order of their ids."""

    names: list[str]
    values: list[str]
    """Each job's own parameters, as JSON."""


class Submit(NamedTuple):
    """Make this job."""

    job: int


class Propose(NamedTuple):
    """Choose this job's point, and put it in line."""

    job: int
    at_random: bool = False
    """It keeps the one that was drawn at submission."""


class Stop(NamedTuple):
    job: int
    reason: str


class WakeAt(NamedTuple):
    time: float


Action = Submit | Propose | Stop | WakeAt


def name_at(spec: Spec, point: Json) -> str:
    return fill(str(spec.name), spec.parameters | point)[:MAX_NAME_CHARS]


def job_at(pattern: JobRecord, job_id: int, point: Json) -> JobRecord:
    """The job with this id and these parameters. One that is in no set has no point."""
    choices = []
    for choice in pattern.choices:
        parameters, output = choice.spec.parameters | point, choice.spec.output
        if output and pattern.sweep and fill(output, dict.fromkeys([*point, "id"], "")) == output:
            output = os.path.join(output, "{id}")  # or they would all write in one folder
        spec = choice.spec.but(
            name=name_at(choice.spec, point),
            output=output and fill(output, parameters | {"id": job_id}),
            parameters=parameters,
            **{name: Spec.model_fields[name].default for name in SWEEP_FIELDS},
        )
        choices.append(choice.but(spec=spec, output_pattern=output))
    request = pattern.request
    if point:
        request = request | {"parameters": request.get("parameters", {}) | point}
    return pattern.but(
        id=job_id,
        name=choices[0].spec.name,
        choices=choices,
        request=request,
        point={name: as_typed(value) for name, value in point.items()},
        warnings=pattern.warnings if job_id == pattern.id else [],
    )
