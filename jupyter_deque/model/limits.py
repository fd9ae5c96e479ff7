"""Bounds on outside data, checked before anything walks it."""

from __future__ import annotations

import math

from jupyter_deque.model.errors import Invalid, TooLarge

MAX_DEPTH = 32
MAX_VALUES = 100_000


def check_plain(data: object, name: str) -> None:
    """Refuse what is too deep or too many, and what JSON in UTF-8 can't carry."""
    pending, seen = [(data, 0)], 0
    while pending:
        value, depth = pending.pop()
        seen += 1
        if depth > MAX_DEPTH:
            raise TooLarge(f"{name} nests deeper than {MAX_DEPTH} levels. Flatten it.")
        if seen + len(pending) > MAX_VALUES:
            raise TooLarge(f"{name} has more than {MAX_VALUES} values. Move its data to a file that the job reads.")
        if isinstance(value, dict | list):
            items = [*value, *value.values()] if isinstance(value, dict) else value
            pending += [(item, depth + 1) for item in items[: MAX_VALUES + 1]]
        elif isinstance(value, float) and not math.isfinite(value):
            raise Invalid(f"{name} holds {value}, which JSON has no number for. Give it as text.")
        elif isinstance(value, str) and not value.isascii() and value != value.encode(errors="replace").decode():
            raise Invalid(f"{name} holds bytes that are not UTF-8, in {value[:60]!a}. Rename or retype that.")
