"""The fields of a job file or a template, from the spec's schema."""

import json
from collections.abc import Iterator

from jupyter_deque.client.options import OPTIONS
from jupyter_deque.model.template import TemplateFile
from scripts.reference.markdown import blocks, code, codes, prose, table
from scripts.reference.schemas import Schema, alternatives, choices, in_words, plain_name


def _fields(model: Schema, models: dict[str, Schema], prefix: str = "") -> Iterator[tuple[str, Schema]]:
    """Each dotted path, with its schema. A field that holds a model is described by it, and followed by its fields."""
    for name, field in model["properties"].items():
        is_list = field.get("type") == "array"
        held = alternatives(field["items"] if is_list else field)[0]
        inner = models.get(plain_name(held.get("$ref", "")), {})
        if "properties" not in inner:
            yield prefix + name, field
            continue
        description = f"{inner.get('description', '')} {field.get('description', '')}"
        yield prefix + name, {"type": "array" if is_list else "object", "description": description}
        yield from _fields(inner, models, f"{prefix}{name}[]." if is_list else f"{prefix}{name}.")


def _all_fields() -> Iterator[tuple[str, Schema]]:
    schema = TemplateFile.model_json_schema()
    return _fields(schema, schema["$defs"])


def _row(path: str, field: Schema) -> list[str]:
    options = [option for option in OPTIONS if option.field == path]
    flags = [next(flag for flag in option.flags if flag.startswith("--")) for option in options]
    default = "" if field.get("default") in (None, "", [], {}) else code(json.dumps(field["default"]).strip('"'))
    return [code(path), in_words(field), default, codes(flags), prose(field.get("description"))]


def page() -> str:
    rows = [_row(path, field) for path, field in _all_fields()]
    own = [name for name in TemplateFile.model_fields if name in TemplateFile.__annotations__]
    return blocks(
        "# Job fields",
        "A [job file, a template](../templates.md), the body of `POST jobs` and `Client.submit(spec=…)` share these. "
        f"A dot means a map within a map, and `[]` each item of a list. {codes(own)} are for a template's file alone.",
        table(["Field", "Type", "Default", "Option", "Meaning"], [row for row in rows if row[1] != "map" or row[4]]),
    )


def names() -> Iterator[tuple[str, list[str]]]:
    for path, field in _all_fields():
        parent, _, name = path.rpartition(".")
        yield f"job-file {parent}".strip(), [name, *(f"{name}={value}" for value in choices(field))]
