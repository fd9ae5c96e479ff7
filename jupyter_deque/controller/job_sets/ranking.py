"""A sweep's jobs, ranked by a metric."""

import math
import re
from collections.abc import Sequence

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.job import ACTIVE_STATES, Job
from jupyter_deque.model.metric_names import COST, ERROR, MERIT, Goal, has_word, usual_goal, words_of
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import listing, suggest
from jupyter_deque.protocol.api import Sweep, SweepSummary

_DATA_SETS = (r"val|valid|validation|eval|dev", r"test")
"""Results on these say most of a trial, in this order."""
_SETTING = re.compile(
    r"(\w+_)?(lr|learning_rate|momentum|weight_decay|dropout|seed|batch|batch_size|loss_scale|grad_norm)(_\d+)?"
    r"|((global|train|current|num|total)_)?(step|epoch|iter|iteration)s?"
)


def ranked(summary: SweepSummary, jobs: Sequence[Job], by: str | None, goal: Goal | None) -> Sweep:
    """Best first. What a job reported counts in full only once it has succeeded."""
    names, own = list(dict.fromkeys(name for job in jobs for name in job.metrics)), jobs[0].spec if jobs else Spec()
    if by and names and by not in (*names, own.metric):
        raise Invalid(f'No job has reported "{by}".{suggest(by, names)} There are: {listing(names)}.')
    by = by or own.metric or min((name for name in names if _is_result(name, jobs)), key=_preference, default=None)
    goal = goal or (own.metric_goal if by == own.metric else usual_goal(by or ""))
    by_best = by is not None and (by, goal) == (own.metric, own.metric_goal)
    sweep = Sweep(**dict(summary), metric=by, goal=goal, by_best=by_best, jobs=[])

    def rank(job: Job) -> tuple[int, float]:
        value = value_of(job, sweep)
        return _tier(job, has_value=value is not None), (value or 0) * (1 if goal == "min" else -1)

    return sweep.but(jobs=sorted(jobs, key=rank))


def value_of(job: Job, sweep: Sweep) -> float | None:
    """What it is ranked by."""
    return (job.score.best if job.score else None) if sweep.by_best else job.metrics.get(sweep.metric or "")


def _tier(job: Job, *, has_value: bool) -> int:
    if job.state == "succeeded":
        return 0 if has_value else 2
    if not has_value:
        return 4
    return 1 if job.state in ACTIVE_STATES else 3


def _is_result(name: str, jobs: Sequence[Job]) -> bool:
    """Not a counter or a setting, nor a parameter that the jobs only report back."""
    if _SETTING.fullmatch("_".join(words_of(name))):
        return False
    return not all(_echoes(job, name) for job in jobs if name in job.metrics)


def _echoes(job: Job, name: str) -> bool:
    try:
        return math.isclose(float(str(job.spec.parameters.get(name))), job.metrics[name] or 0, rel_tol=1e-6)
    except ValueError:
        return False


def _preference(name: str) -> tuple[bool, int, bool]:
    """Lowest first. Of equals, the one that was reported first wins."""
    data_set = next((index for index, words in enumerate(_DATA_SETS) if has_word(name, words)), len(_DATA_SETS))
    return not has_word(name, f"{ERROR}|{MERIT}"), data_set, has_word(name, f"train|training|{COST}")
