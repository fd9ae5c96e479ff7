"""A sweep's jobs, ranked by a metric."""

import math
import re
from collections.abc import Sequence
from typing import Literal

from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.job import ACTIVE_STATES, Job
from jupyter_deque.model.text import listing, suggest
from jupyter_deque.protocol.api import Sweep, SweepSummary

# These are matched against each word of a metric's name.
_ERROR = r"\w*loss(es)?|errs?|\w*errors?|perplexity|ppl|r?mse|mae|mape|wer|cer|fid|nll"
_MERIT = r"acc\d*|accuracy|f1|\w*auc|auroc|score|reward|precision|recall|m?iou|dice|m?ap\d*|bleu|rouge\w*|r2|psnr|ssim"
_COST = r"latency|time|seconds|duration"
_DATA_SETS = (r"val|valid|validation|eval|dev", r"test")
"""Results on these say most of a trial, in this order."""
_SETTING = re.compile(
    r"(\w+_)?(lr|learning_rate|momentum|weight_decay|dropout|seed|batch|batch_size|loss_scale|grad_norm)(_\d+)?"
    r"|((global|train|current|num|total)_)?(step|epoch|iter|iteration)s?"
)


def ranked(summary: SweepSummary, jobs: Sequence[Job], by: str | None, goal: Literal["min", "max"] | None) -> Sweep:
    """Best first. What a job reported counts in full only once it has succeeded."""
    names = list(dict.fromkeys(name for job in jobs for name in job.metrics))
    if by and names and by not in names:
        raise Invalid(f'No job has reported "{by}".{suggest(by, names)} There are: {listing(names)}.')
    by = by or min((name for name in names if _is_result(name, jobs)), key=_preference, default=None)
    goal = goal or ("min" if _has_word(by or "", f"{_ERROR}|{_COST}") else "max")

    def rank(job: Job) -> tuple[int, float]:
        value = job.metrics.get(by or "")
        return _tier(job, has_value=value is not None), (value or 0) * (1 if goal == "min" else -1)

    return Sweep(**dict(summary), metric=by, goal=goal, jobs=sorted(jobs, key=rank))


def _tier(job: Job, *, has_value: bool) -> int:
    if job.state == "succeeded":
        return 0 if has_value else 2
    if not has_value:
        return 4
    return 1 if job.state in ACTIVE_STATES else 3


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-zA-Z\d])", " ", name.replace("IoU", "Iou")).lower())


def _has_word(name: str, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


def _is_result(name: str, jobs: Sequence[Job]) -> bool:
    """Not a counter or a setting, nor a parameter that the jobs only report back."""
    if _SETTING.fullmatch("_".join(_words(name))):
        return False
    return not all(_echoes(job, name) for job in jobs if name in job.metrics)


def _echoes(job: Job, name: str) -> bool:
    try:
        return math.isclose(float(str(job.spec.parameters.get(name))), job.metrics[name] or 0, rel_tol=1e-6)
    except ValueError:
        return False


def _preference(name: str) -> tuple[bool, int, bool]:
    """Lowest first. Of equals, the one that was reported first wins."""
    data_set = next((index for index, words in enumerate(_DATA_SETS) if _has_word(name, words)), len(_DATA_SETS))
    return not _has_word(name, f"{_ERROR}|{_MERIT}"), data_set, _has_word(name, f"train|training|{_COST}")
