"""Routes for what a job has reported."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from pydantic_core import to_json

from jupyter_deque.controller.api.routing import Call, Stream, route
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.telemetry.histories import Histories
from jupyter_deque.model.base import Label, Model
from jupyter_deque.model.curves import MAX_CURVE_POINTS, Curves
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import count


class OneAttempt(Model):
    attempt: Annotated[int, Field(ge=1)] | None = None
    """Only this attempt's. Unset: all, one after another."""


class Thinning(Model):
    points: Annotated[int, Field(ge=4, le=MAX_CURVE_POINTS)] = 600
    """The most for each metric."""
    x: Label | None = None
    """The metric that counts steps. Unset: the job's `step_metric`."""


@dataclass
class HistoryRoutes:
    jobs: JobRepository
    histories: Histories

    @route("GET", "jobs/{id}/history")
    def read_history(self, call: Call, query: OneAttempt) -> Stream:
        """Read all that a job has reported: an array, with an object for each call. What was not finite is null."""
        job = call.readable_job(self.jobs)
        if query.attempt and query.attempt > len(job.attempts):
            raise Invalid(f"Job {job.id} has had {count(len(job.attempts), 'attempt')}, so there is no such history.")

        async def chunks() -> AsyncGenerator[bytes, None]:
            yield b"["
            separator = b""
            for attempt in [query.attempt] if query.attempt else range(1, len(job.attempts) + 1):
                async for rows, _ in paced(self.histories.read(job, attempt)):
                    if rows:
                        yield separator + to_json(rows, inf_nan_mode="null")[1:-1]
                        separator = b","
            yield b"]"

        return Stream(chunks())

    @route("GET", "jobs/{id}/curves")
    async def show_curves(self, call: Call, query: Thinning) -> Curves:
        """Each metric that a job has reported, thinned for a chart. Its extremes and its ends are kept."""
        job = call.readable_job(self.jobs)
        return await self.histories.curves(job, query.x or job.spec.step_metric, query.points)
