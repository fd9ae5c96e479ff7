"""Parameters on their way to a job. Clients mark what was typed as text, and `model.values` reads it."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TYPED = "$typed"
"""The only key of a value that is still text, as someone typed it."""
LITERAL = "$literal"
"""The same for an exact value that JSON can't hold, as Python writes it. No default changes how it is read."""


def typed(text: str) -> dict[str, str]:
    return {TYPED: text}


def is_typed(value: object) -> bool:
    return isinstance(value, dict) and value.keys() in ({TYPED}, {LITERAL})


def as_typed(value: Any) -> Any:
    return str(value.get(TYPED, value.get(LITERAL))) if is_typed(value) else value


def as_json(value: object) -> object:
    """The value itself, or its literal where JSON would change it: a tuple, a set, a number as a key, infinity."""
    if _fits_json(value):
        return value
    try:
        return {LITERAL: literal_of(value)}
    except TypeError:  # it holds something else, such as a path, which the client converts or refuses
        return value


def _fits_json(value: object) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _fits_json(item) for key, item in value.items())
    if isinstance(value, list):
        return all(map(_fits_json, value))
    if isinstance(value, float):
        return abs(value) < float("inf")
    return not isinstance(value, tuple | set)


def literal_of(value: object) -> str:
    """Python source that gives this value, and runs nothing else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal_of(key)}: {literal_of(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal_of, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(literal_of, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, set):
        return "{" + ", ".join(sorted(map(literal_of, value))) + "}" if value else "set()"
    if isinstance(value, float):
        return repr(float(value)) if _fits_json(value) else f"float('{float(value)}')"
    if value is None or type(value) in (bool, int, str):
        return repr(value)
    raise TypeError(f"a {type(value).__name__} has no literal")
