"""An R notebook's parameters: reading the defaults that it writes, and writing values as R."""

import math
import re

_ASSIGNMENT = re.compile(r"(?m)^[ \t]*+([A-Za-z][\w.]*+)[ \t]*+(?:<-|=(?!=))[ \t]*+(.++)")
_STRING = r""""(?:\\.|[^"\\])*+"|'(?:\\.|[^'\\])*+'"""
_WORDS = {"TRUE": "True", "FALSE": "False", "NULL": "None"}
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def defaults_in(source: str) -> dict[str, str]:
    """Of the lines `name <- value`. Each is spelled as Python would, since its type decides how typed text is read."""
    return {name: _as_python(value) for name, value in _ASSIGNMENT.findall(source)}


def _as_python(value: str) -> str:
    value = re.sub(rf"({_STRING})|#.*", r"\1", value[:1000]).strip().rstrip(";")
    value = re.sub(rf"({_STRING})|(?<=\d)L\b", r"\1", value)
    value = re.sub(rf"{_STRING}|\w+", lambda word: _WORDS.get(word[0], word[0]), value)
    return f"[{value[2:-1]}]" if value.startswith("c(") and value.endswith(")") else value


def r_name(name: str) -> str:
    """A dot is a letter like any other there. In backticks, it may be one of R's own words too."""
    return f"`{name}`"


def r_literal(value: object) -> str:
    """R source that gives this value, and runs nothing else. A list of one kind of scalar is a vector."""
    if isinstance(value, dict):
        values, names = ", ".join(map(r_literal, value.values())), r_literal([str(key) for key in value])
        return f"structure(list({values}), names = {names})" if value else "list()"
    if isinstance(value, list | tuple | set):
        kinds = {float if type(item) is int else type(item) for item in value}
        return f"{'c' if kinds in ({float}, {str}, {bool}) else 'list'}({', '.join(map(r_literal, value))})"
    if isinstance(value, str):
        return '"' + "".join(_ESCAPES.get(char, char) for char in value) + '"'
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    return "NULL" if value is None else repr(value).upper() if isinstance(value, bool) else repr(value)
