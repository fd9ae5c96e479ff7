"""A sweep's jobs, ranked by a metric."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.job import Job
from jupyter_deque.model.text import listing, suggest
from jupyter_deque.wire.messages import Sweep, SweepSummary

_LOWER_IS_BETTER = re.compile(
    r"loss|err|perplexity|ppl|latency|(^|[\W_])(r?mse|mae|wer|fid|time)($|[\W_])", re.IGNORECASE
)
_COUNTERS = ("step", "epoch", "iteration")


def ranked(summary: SweepSummary, jobs: Sequence[Job], by: str | None, goal: Literal["min", "max"] | None) -> Sweep:
    """Best first. Jobs that have not reported the metric come last, in their own order."""
    names = list(dict.fromkeys(name for job in jobs for name in job.metrics))
    if by and names and by not in names:
        raise Invalid(f'No job has reported "{by}".{suggest(by, names)} There are: {listing(names)}.')
    by = by or next((name for name in names if name.lower() not in _COUNTERS), None)
    goal = goal or ("min" if _LOWER_IS_BETTER.search(by or "") else "max")

    def rank(job: Job) -> tuple[bool, float]:
        value = job.metrics.get(by or "")
        return value is None, (value or 0) * (1 if goal == "min" else -1)

    return Sweep(**dict(summary), metric=by, goal=goal, jobs=sorted(jobs, key=rank))
