"""A job's history: one row for each call of `report`, which wrote it as a line of JSON."""

import math
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, TypeAdapter

MAX_METRICS = 100
MAX_NAME_CHARS = 100
MAX_HISTORY_BYTES = 2**30
"""Of one attempt."""
STEP = "step"
Row = dict[str, float]
"""A whole number stays an int. A value may be infinite, or not a number."""
LINE_START = b'{"metrics":'
_Number = Annotated[int, Field(gt=-(2**63), lt=2**63)] | float
_STRICT = ConfigDict(strict=True)
_LINES = TypeAdapter(list[dict[Literal["metrics"], dict[str, _Number]]], config=_STRICT)
_NUMBER = TypeAdapter[float](_Number, config=_STRICT)
_OBJECT = TypeAdapter(dict[str, Any])


def rows_in(data: bytes) -> list[Row]:
    """Of the whole lines. The job may have written anything there, and what is no metric is left out."""
    lines = [line for line in data.split(b"\n")[:-1] if b'"metrics"' in line]
    try:
        rows = [line["metrics"] for line in _LINES.validate_json(b"[" + b",".join(lines) + b"]")]
    except (ValueError, KeyError):
        rows = [row for line in lines if (row := _what_is_sound(line)) is not None]
    if bad := {name for name in set().union(*rows) if len(name) > MAX_NAME_CHARS or not name.isprintable()}:
        return [{name: value for name, value in row.items() if name not in bad} for row in rows]
    return rows


def _what_is_sound(line: bytes) -> Row | None:
    row = {}
    try:
        # A full disk or a kill may have cut the line before it short.
        for name, value in _OBJECT.validate_json(line[max(line.rfind(LINE_START), 0) :])["metrics"].items():
            with suppress(ValueError):
                row[name] = _NUMBER.validate_python(value)
    except (ValueError, KeyError, AttributeError):
        return None
    return row


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
