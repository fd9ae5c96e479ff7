"""A sweep's points: a grid, or seeded random samples."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Mapping
from itertools import product
from typing import Any

from jupyter_deque.model.errors import Invalid, TooLarge
from jupyter_deque.model.parameters import typed

MAX_SWEEP_JOBS = 10_000
ARRAY_INDEX = "SLURM_ARRAY_TASK_ID"
"""The parameter that `#SBATCH --array` sweeps over, and the variable that its script reads."""
_DISTRIBUTION = re.compile(r"(\w+)\((.*)\)")


def points(axes: Mapping[str, Any], samples: int | None, seed: int) -> list[dict[str, Any]]:
    """An axis is a list, `A,B,C`, a range `1..8`, or `uniform(A,B)`, `loguniform(A,B)` or `randint(A,B)`."""
    drawn = {name: match for name, axis in axes.items() if (match := _DISTRIBUTION.fullmatch(str(axis).strip()))}
    listed = {name: _values(name, axis) for name, axis in axes.items() if name not in drawn}
    size = math.prod(map(len, listed.values()))
    if drawn and not samples:
        raise Invalid(f"{next(iter(drawn))} is drawn at random, so say how many jobs to make: --samples N.")
    if (number := samples if drawn and samples else min(samples or size, size)) > MAX_SWEEP_JOBS:
        raise TooLarge(f"This sweep has {number} jobs, and the most is {MAX_SWEEP_JOBS}. Use --samples N, or split it.")
    if not drawn and number == size:
        return [dict(zip(listed, values, strict=True)) for values in product(*listed.values())]
    rng, chosen = random.Random(seed), dict[object, dict[str, Any]]()
    while len(chosen) < number:  # of a grid, no point is taken twice
        picks = {name: rng.randrange(len(values)) for name, values in listed.items()}
        point = {name: _draw(name, drawn[name], rng) if name in drawn else listed[name][picks[name]] for name in axes}
        chosen[len(chosen) if drawn else tuple(picks.values())] = point
    return list(chosen.values())


def _values(name: str, axis: Any) -> list[Any]:
    if isinstance(axis, str) and (ends := re.fullmatch(r"(-?\d{1,15})\.\.(-?\d{1,15})", axis.strip())):
        if int(ends[2]) - int(ends[1]) >= 100 * MAX_SWEEP_JOBS:
            raise TooLarge(f"{name}={axis} is too long a range. Use randint({ends[1]},{ends[2]}) with --samples N.")
        axis = list(range(int(ends[1]), int(ends[2]) + 1))
    elif isinstance(axis, str) and re.fullmatch(r"-?[\d.]*\d\.\.-?\d[\d.]*", axis.strip()):
        raise Invalid(
            f"{name}={axis} is not a range of whole numbers. List the values, or use uniform(A,B) with --samples."
        )
    elif isinstance(axis, str):
        axis = [typed(word.strip()) for word in axis.split(",") if word.strip()]
    if axis == []:
        raise Invalid(f"The sweep has no values for {name}. Write it like {name}=1,2,3.")
    return axis if isinstance(axis, list) else [axis]


def _draw(name: str, distribution: re.Match[str], rng: random.Random) -> float:
    kind = distribution[1].lower()
    try:
        low, high = map(float, distribution[2].split(","))
        if low <= high and math.isfinite(high - low):
            if kind == "randint":
                return rng.randint(math.ceil(low), math.floor(high))
            if kind in ("uniform", "loguniform"):
                value = (
                    rng.uniform(low, high)
                    if kind == "uniform"
                    else math.exp(rng.uniform(math.log(low), math.log(high)))
                )
                return min(max(float(f"{value:.6g}"), low), high)
    except ValueError:
        pass
    raise Invalid(
        f"{name}={distribution[0][:80]} cannot be drawn from. Write uniform(LOW,HIGH), randint(LOW,HIGH), "
        "or loguniform(LOW,HIGH) with LOW above 0."
    )
