"""A sweep's points: a grid, or seeded random samples."""

import math
import random
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from jupyter_deque.model.errors import Invalid, TooLarge, refuse
from jupyter_deque.model.limits import MAX_VALUES
from jupyter_deque.model.parameters import as_typed, typed
from jupyter_deque.model.space import Axis, rounded
from jupyter_deque.model.values import value_of

MAX_SWEEP_JOBS = 10_000
MAX_SWEEP_AXES = 100
MAX_SWEEP_CHARS = 64 * 2**20
ARRAY_INDEX = "SLURM_ARRAY_TASK_ID"
"""The parameter that `#SBATCH --array` sweeps over, and the variable that its script reads."""
_DISTRIBUTION = re.compile(r"(\w+)\((.*)\)")
_TOKEN = re.compile(r"""(?<![^\s,:[({])(?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|['"])|[][(){},]""")


def points(axes: Mapping[str, Any], samples: int | None, seed: int, spec_chars: int = 0) -> list[dict[str, Any]]:
    """An axis is a list, `A,B,C`, a range `1..8`, or `uniform(A,B)`, `loguniform(A,B)` or `randint(A,B)`.

    Each job stores its point, and a copy of the rest of the spec, which is `spec_chars` long.
    """
    if len(axes) > MAX_SWEEP_AXES:
        raise TooLarge(f"This sweep has {len(axes)} axes, and the most is {MAX_SWEEP_AXES}. Fix some with -p.")
    if sum(axis.count(",") for axis in axes.values() if isinstance(axis, str)) > MAX_VALUES:
        raise TooLarge(f"This sweep lists more than {MAX_VALUES} values. Use a range or a distribution.")
    drawn = {name: found for name, axis in axes.items() if (found := _distribution(name, axis))}
    listed = {name: _values(name, axis) for name, axis in axes.items() if name not in drawn}
    size = math.prod(map(len, listed.values()))
    if drawn and not samples:
        raise Invalid(f"{next(iter(drawn))} is drawn at random, so say how many jobs to make: --samples N.")
    if (number := samples if drawn and samples else min(samples or size, size)) > MAX_SWEEP_JOBS:
        mend = "Take fewer samples" if samples else "Use --samples N"
        raise TooLarge(f"This sweep has {number} jobs, and the most is {MAX_SWEEP_JOBS}. {mend}, or split it.")
    job_chars = spec_chars + sum(len(name) + _longest(listed.get(name, [axis])) for name, axis in axes.items())
    if number * job_chars > MAX_SWEEP_CHARS:
        raise TooLarge(
            f"This sweep has {number} jobs with {job_chars} bytes of settings each, and the most in all is "
            f"{MAX_SWEEP_CHARS // 2**20} MiB. Move their data to a file that they read, or split it."
        )
    if not drawn and number == size:
        return [dict(zip(listed, values, strict=True)) for values in product(*listed.values())]
    rng, chosen = random.Random(seed), dict[object, dict[str, Any]]()
    while len(chosen) < number:  # of a grid, no point is taken twice
        picks = {name: rng.randrange(len(values)) for name, values in listed.items()}
        point = {name: _draw(drawn[name], rng) if name in drawn else listed[name][picks[name]] for name in axes}
        chosen[len(chosen) if drawn else tuple(picks.values())] = point
    return list(chosen.values())


def axes_of(axes: Mapping[str, Any]) -> dict[str, Axis]:
    def listed(values: Sequence[Any]) -> Axis:
        if isinstance(values, range):
            return Axis(kind="randint", low=values[0], high=values[-1])
        return Axis(kind="choice", choices=list(values))

    return {name: _distribution(name, axis) or listed(_values(name, axis)) for name, axis in axes.items()}


def check_not_fixed(request: Mapping[str, Any]) -> None:
    """Of one request, before any template or job file is merged in, since their values may be swept over."""
    if both := sorted(request.get("sweep", {}).keys() & request.get("parameters", {}).keys()):
        raise refuse("sweep", f"{both[0]} is both swept and given one value as a parameter. Remove one of the two.")


def _longest(values: Sequence[Any]) -> int:
    ends = [values[0], values[-1]] if isinstance(values, range) else values
    return max(len(str(as_typed(value))) for value in ends)


def _split(name: str, text: str) -> list[str]:
    """At the commas that are outside brackets and quotes. An apostrophe within a word is no quote."""
    words, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in ("'", '"'):
            depth = 1
            break
        if token[0] in ("[", "(", "{"):
            depth += 1
        elif token[0] in ("]", ")", "}"):
            depth = max(depth - 1, 0)
        elif token[0] == "," and not depth:
            words.append(text[start : token.start()])
            start = token.end()
    if depth:
        raise Invalid(f"In {name}={text[:80]}, a bracket or a quote is not closed. Write it like {name}=[1,2],[3].")
    return [word.strip() for word in [*words, text[start:]] if word.strip()]


def _values(name: str, axis: Any) -> Sequence[Any]:
    if isinstance(axis, str) and (ends := re.fullmatch(r"(-?\d{1,15})\.\.(-?\d{1,15})", axis.strip())):
        if int(ends[2]) - int(ends[1]) >= 100 * MAX_SWEEP_JOBS:
            raise TooLarge(f"{name}={axis} is too long a range. Use randint({ends[1]},{ends[2]}) with --samples N.")
        axis = range(int(ends[1]), int(ends[2]) + 1)
    elif isinstance(axis, str) and re.fullmatch(r"-?[\d.]{0,40}\d\.\.-?\d[\d.]{0,40}", axis.strip()):
        raise Invalid(
            f"{name}={axis} is not a range of whole numbers. List the values, or use uniform(A,B) with --samples."
        )
    elif isinstance(axis, str):
        axis = [value_of(typed(word)) if word[0] in "'\"" else typed(word) for word in _split(name, axis)]
    values = axis if isinstance(axis, list | range) else [axis]
    if not values:
        raise Invalid(f"The sweep has no values for {name}. Write it like {name}=1,2,3.")
    return values


def _draw(axis: Axis, rng: random.Random) -> float:
    low, high = axis.low, axis.high
    if axis.kind == "randint":
        return rng.randint(math.ceil(low), math.floor(high))
    is_even = axis.kind == "uniform"
    return rounded(
        rng.uniform(low, high) if is_even else math.exp(rng.uniform(math.log(low), math.log(high))), low, high
    )


def _distribution(name: str, axis: Any) -> Axis | None:
    if not (distribution := _DISTRIBUTION.fullmatch(str(axis).strip())):
        return None
    with suppress(ValueError):
        kind, (low, high) = distribution[1].lower(), map(float, distribution[2].split(","))
        if low <= high and math.isfinite(high - low):
            if kind == "uniform" or (kind == "loguniform" and low > 0):
                return Axis.model_validate({"kind": kind, "low": low, "high": high})
            if kind == "randint" and math.ceil(low) <= math.floor(high):
                return Axis(kind="randint", low=low, high=high)
    raise Invalid(
        f"{name}={distribution[0][:80]} cannot be drawn from. Write uniform(LOW,HIGH), randint(LOW,HIGH), "
        "or loguniform(LOW,HIGH) with LOW above 0."
    )
