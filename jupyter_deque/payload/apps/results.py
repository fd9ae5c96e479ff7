"""What a function returns, as valid JSON. Libraries are known by what their objects can do, and never imported."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import math
import pathlib
import uuid
from collections.abc import Mapping, Sequence, Set
from typing import Any


def as_json(value: object) -> bytes:
    try:
        text = json.dumps(value, allow_nan=False, default=_simpler)
    except (TypeError, ValueError):  # a NaN, or a key that is no text. Going through it all is slow, so it comes second
        return json.dumps(_plain(value), allow_nan=False).encode()
    if "{" in text:
        json.loads(text, object_pairs_hook=_as_dict, parse_float=str)
    return text.encode()


def _as_dict(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise TypeError('As text a dict has a key twice, such as 1 and "1", so JSON would lose a value. Rename one.')
    return found


def _plain(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, dict):
        return _as_dict([(_key(key), _plain(item)) for key, item in value.items()])
    return [_plain(item) for item in value] if isinstance(value, (list, tuple)) else _plain(_simpler(value))


def _key(key: object) -> str:
    return plain if isinstance(plain := _plain(key), str) else json.dumps(plain)


def _simpler(value: Any) -> object:
    kind = type(value)
    if kind.__module__.startswith("pandas") and (kind.__name__ in ("NAType", "NaTType") or hasattr(value, "iloc")):
        return _of_pandas(value)
    if kind.__module__.startswith("pandas") and kind.__name__ in ("Interval", "Period"):
        return str(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, (decimal.Decimal, uuid.UUID, pathlib.PurePath)):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if kind.__module__ == "numpy" and value.dtype.kind == "M":  # `tolist` would give nanoseconds
        return value.astype("datetime64[us]").tolist()
    for method in ("tolist", "model_dump", "to_dicts", "to_list", "numpy"):
        if hasattr(value, method) and type(simpler := getattr(value, method)()) is not kind:
            return simpler
    if isinstance(value, (Sequence, Set)) and not isinstance(value, (bytes, bytearray)):
        return list(value)
    raise TypeError(f"JSON has nothing for a {kind.__name__}. Return numbers, text, lists or dicts; bytes as base64.")


def _of_pandas(value: Any) -> object:
    if not hasattr(value, "iloc"):
        return None
    is_numbered = value.index.names == [None] and list(value.index) == list(range(len(value)))
    if value.ndim == 1 and is_numbered:
        return value.tolist()
    if value.ndim == 2 and not is_numbered:
        value = _with_index_as_columns(value)
    if not (value.index if value.ndim == 1 else value.columns).is_unique:
        raise TypeError(f"This {type(value).__name__} has a label twice, so JSON would lose a value. Rename one.")
    return value.to_dict() if value.ndim == 1 else value.to_dict("records")


def _with_index_as_columns(frame: Any) -> Any:
    """But for the levels that it has as columns already, as after `set_index(drop=False)`."""
    levels = [
        number
        for number, name in enumerate(frame.index.names)
        if name not in frame or frame[name].to_numpy().tolist() != frame.index.get_level_values(number).tolist()
    ]
    return frame.reset_index(levels, allow_duplicates=True) if levels else frame
