"""Bounds on outside data, checked before anything walks it."""

import math

from jupyter_deque.model.errors import Invalid, TooLarge

MAX_DEPTH = 32
MAX_VALUES = 100_000
MAX_CHARS = 4 * 2**20
_MOVE = "Move its data to a file that the job reads."


def check_json_values(text: str, name: str, most: int = MAX_VALUES) -> None:
    """Before it is parsed, since a value of three bytes can take thirty times that in memory."""

    def separators(part: str) -> int:  # each value but the first follows one of these
        return sum(map(part.count, ",:[{"))

    if separators(text) > most:  # some may be inside strings
        pieces = text.replace("\\\\", "").replace('\\"', "").split('"', 2 * most)
        if len(pieces) > 2 * most or separators("".join(pieces[::2])) > most:
            raise TooLarge(f"{name} has more than {most} values. {_MOVE}")


def too_deep(name: str, most: int = MAX_DEPTH) -> TooLarge:
    return TooLarge(f"{name} nests deeper than {most} levels. Flatten it.")


def check_plain(
    data: object, name: str, most_chars: float = MAX_CHARS, most_values: int = MAX_VALUES, most_depth: int = MAX_DEPTH
) -> None:
    """Refuse what is too deep, too many or too long, and what JSON in UTF-8 can't carry."""
    pending = [(data, 0)]
    seen = chars = 0
    while pending:
        value, depth = pending.pop()
        seen += 1
        if depth >= most_depth and isinstance(value, dict | list):
            raise too_deep(name, most_depth)
        if seen + len(pending) > most_values:
            raise TooLarge(f"{name} has more than {most_values} values. {_MOVE}")
        if isinstance(value, str) and (chars := chars + len(value)) > most_chars:
            raise TooLarge(f"{name} holds more than {most_chars // 2**20:g} MiB of text. {_MOVE}")
        if isinstance(value, dict | list):
            items = [*value, *value.values()] if isinstance(value, dict) else value
            pending += [(item, depth + 1) for item in items[: most_values + 1]]
        elif isinstance(value, float) and not math.isfinite(value):
            raise Invalid(f"{name} holds {value}, which JSON has no number for. Give it as text.")
        elif isinstance(value, str) and not value.isascii() and value != value.encode(errors="replace").decode():
            raise Invalid(f"{name} holds bytes that are not UTF-8, in {value[:60]!a}. Rename or retype that.")
