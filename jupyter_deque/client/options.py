"""Reads a job's options, from the CLI's flags or the Python API's keywords."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping

from jupyter_deque.client.option_table import ROWS, SERVICE_ROWS
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.parameters import as_json, typed
from jupyter_deque.model.text import suggest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_deque.model.base import Json


def pairs(texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise Invalid(f'"{text}" has no value. Write it as NAME=VALUE.')
    return {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}


def variables(texts: list[str]) -> dict[str, str]:
    """A name alone takes this process's value, which so stays off the command line and out of a shell's history."""
    for name in (text.strip() for text in texts if "=" not in text):
        if name not in os.environ:
            raise Invalid(f"The variable {name[:100]} is not set here. Export it first, or write it as NAME=VALUE.")
    return pairs([text if "=" in text else f"{text}={os.environ[text.strip()]}" for text in texts])


def _parameters(texts: list[str]) -> Json:
    if bare := [text for text in texts if "=" not in text]:  # as in Slurm's -p PARTITION
        raise Invalid(f'-p "{bare[0]}" has no value. Write a parameter as NAME=VALUE, or choose a queue with --queue.')
    return {name: typed(text) for name, text in pairs(texts).items()}


def _axes(texts: list[str]) -> dict[str, str]:
    axes: dict[str, str] = {}
    for text in texts:
        ((name, axis),) = pairs([text]).items()
        if name in axes:
            raise Invalid(f"{name[:80]} is swept twice. Give all its values at once, with commas between.")
        axes[name] = axis
    return axes


def _json_parameters(texts: list[str]) -> Json:
    try:
        return {name: value for text in texts for name, value in json.loads(text).items()}
    except RecursionError:
        from jupyter_deque.model.limits import too_deep

        raise too_deep("--parameters") from None
    except (ValueError, AttributeError):
        raise Invalid("--parameters takes a JSON object, such as '{\"layers\": [64, 32]}'.") from None


def names(texts: list[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


READERS: dict[str, Callable[[list[str]], object]] = {
    "axes": _axes,
    "items": list,
    "json_parameters": _json_parameters,
    "lines": "\n".join,
    "names": names,
    "pairs": pairs,
    "parameters": _parameters,
    "variables": variables,
}


class Option:
    """Without a `value`, a switch. With `read`, it may be repeated, and `read` gets all its texts."""

    def __init__(self, field: str, flags: str, value: str, help: str, read: str) -> None:
        self.field = field
        self.flags = flags.split()
        self.value = value
        self.help = help
        self.read = READERS[read] if read else None
        self.keywords = [flag[2:].replace("-", "_") for flag in self.flags if flag.startswith("--")]


GROUPS = {title: [Option(*row) for row in rows] for title, rows in ROWS.items()}
OPTIONS = [option for group in GROUPS.values() for option in group]
SERVICE_OPTIONS = [Option(*row) for row in SERVICE_ROWS]


def put(spec: Json, field: str, value: object) -> None:
    """Set a dotted field. A map adds to the one that is there."""
    *parents, name = field.split(".")
    for parent in parents:
        spec = spec.setdefault(parent, {})
    spec[name] = spec[name] | value if isinstance(value, dict) and isinstance(spec.get(name), dict) else value


def spec_of(keywords: Mapping[str, Any]) -> Json:
    """A spec from keywords, each named as an option or as the spec's own field."""
    known = {keyword: option for option in OPTIONS for keyword in option.keywords}
    known = known | {o.field.rpartition(".")[2]: o for o in reversed(OPTIONS) if o.field != "environment.name"}
    spec: Json = {}
    for keyword, value in keywords.items():
        if keyword not in known:
            raise Invalid(f'There is no option "{keyword}".{suggest(keyword, known)} See: deque submit --help')
        option = known[keyword]
        texts = [value] if isinstance(value, str) else value
        if option.read and isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts):
            value = option.read(list(texts))
        elif option.field == "parameters" and isinstance(value, dict):
            value = {name: as_json(item) for name, item in value.items()}
        elif option.field == "sweep" and isinstance(value, dict):
            value = {name: _axis(axis) for name, axis in value.items()}
        if value is not None:
            put(spec, option.field, value)
    return spec


def _axis(axis: object) -> object:
    return [as_json(value) for value in axis] if isinstance(axis, list | tuple) else axis
