"""A parameter that was typed as text is a value in a notebook, and stays as it was typed in a command."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TYPED = "$typed"
"""The only key of a value whose spelling matters, such as 007 or 1e-3, until the job's kind is known."""


def _value_of(text: str) -> object:
    """As papermill reads `-p`: True, False, None, a whole number, a finite number, or else text."""
    if text in (words := {"True": True, "False": False, "None": None}):
        return words[text]
    for kind in (int, float):
        try:
            if abs(number := kind(text)) < float("inf"):
                return number
        except ValueError:
            continue
    return text


def typed(text: str) -> object:
    return value if str(value := _value_of(text)) == text else {TYPED: text}


def as_typed(value: Any) -> Any:
    return str(value[TYPED]) if isinstance(value, dict) and value.keys() == {TYPED} else value


def as_value(value: Any) -> Any:
    return value if (text := as_typed(value)) is value else _value_of(text)
