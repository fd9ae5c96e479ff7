"""Reads a spec or an origin that is still plain JSON. This is on the path of every `deque submit`."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jupyter_deque.model.base import Json


def add_to(origin: Json, more: Json) -> Json:
    """An origin with what a second look found."""
    maps = ("requirements", "environments", "marks", "resolved", "existing")
    return origin | more | {key: origin.get(key, {}) | more.get(key, {}) for key in maps}


def paths_with_dots(spec: Json) -> dict[tuple[str, ...], str]:
    """Those of a spec's paths that have `..` in them, by their field."""
    fields = (("file",), ("work_dir",), ("output",), ("environment", "requirements"))
    return {field: path for field in fields if (path := text_at(spec, *field)) and ".." in path.split("/")}


def is_job_file(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def is_path(environment: str) -> bool:
    """Whether an environment's name can only be a path. `a/b` may be OWNER/NAME, and `a` a name."""
    return environment.startswith((".", "/", "~"))


def value_at(spec: object, *keys: str) -> Any:
    """A field of a spec that has not been validated yet, or None."""
    for key in keys:
        spec = spec.get(key) if isinstance(spec, dict) else None
    return spec


def text_at(spec: object, *keys: str) -> str | None:
    value = value_at(spec, *keys)
    return value if isinstance(value, str) else None
