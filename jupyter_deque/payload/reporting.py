"""How a job tells Deque about itself."""

from __future__ import annotations

import json
import os
import warnings
from contextlib import suppress
from numbers import Integral
from typing import SupportsFloat


def report(**metrics: SupportsFloat) -> None:
    """Report numbers, such as `report(step=4, loss=0.31)`. Each call is kept, as a row of the job's history.

    Outside a job this does nothing, so the same script runs anywhere.
    """
    numbers: dict[str, float] = {}
    for name, value in metrics.items():
        try:
            numbers[name] = int(value) if isinstance(value, Integral) else float(value)
        except (TypeError, ValueError):  # not worth ending a training run for
            warnings.warn(f"The metric {name} is not a number, so it is left out.", stacklevel=2)
    tell_deque(metrics=numbers)


def tell_deque(**entry: object) -> None:
    """A full disk must not end the job. One write keeps the line whole, whoever else reports."""
    if "failure" in entry:
        from .masking import masked  # a job that only reports need not load it

        entry["failure"] = masked(entry["failure"])
    with suppress(KeyError, OSError):
        file = os.open(os.environ["DEQUE_REPORTS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(file, json.dumps(entry).encode() + b"\n")
        finally:
            os.close(file)
