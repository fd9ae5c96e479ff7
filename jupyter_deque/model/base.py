"""The base of every model, its field types, and validation errors in plain words."""

import re
import typing
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    PlainSerializer,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import CoreSchema, ErrorDetails

from jupyter_deque.model import units
from jupyter_deque.model.declaration import Secret
from jupyter_deque.model.descriptions import descriptions
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.text import listing, suggest

Json = dict[str, Any]
FieldPath = tuple[str | int, ...]
MAX_TEXT_CHARS = 100_000  # Linux refuses one argument or variable above 128 KiB
MAX_PROBLEMS = 10


class Model(BaseModel):
    """Immutable, so that a change exists only once it has been stored."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        json_schema_serialization_defaults_required=True,
    )

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        schema = handler(core_schema)
        properties = handler.resolve_ref_schema(schema).get("properties", {})
        for name, text in descriptions(cls).items():
            if field := cls.model_fields.get(name):
                properties.get(field.alias or name, {}).setdefault("description", text)
        return schema

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def given(self) -> Json:
        """Only the fields that were set."""
        return self.model_dump(mode="json", exclude_unset=True)

    @classmethod
    def parse(cls, data: object, locate: Callable[[FieldPath], str] = lambda path: "") -> Self:
        """Validate outside input and report all bad fields together. `locate` adds file and line."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            fields: dict[str, str] = {}
            lines = []
            for problem in error.errors()[:MAX_PROBLEMS]:
                steps = [str(step) for step in problem["loc"] if not re.search(r"\[|^(int|str)$", str(step))]
                name = ".".join(steps)[:200]
                if name not in fields:
                    fields[name] = _in_words(cls, problem)
                    lines.append(locate(problem["loc"]) + (f"{name}: " if name else "") + fields[name])
            raise Invalid("\n".join(lines), fields=fields) from None


def nested_model(model: type[BaseModel], field: str) -> type[BaseModel] | None:
    """The model that `field` holds, alone or in a list."""
    pending: list[Any] = [model.model_fields[field].annotation] if field in model.model_fields else []
    while pending:
        kind = pending.pop()
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            return kind
        pending.extend(typing.get_args(kind))
    return None


def secret_fields(model: type[BaseModel]) -> list[tuple[str, ...]]:
    """The path of each field that is declared `Secret`."""
    paths: list[tuple[str, ...]] = []
    for name, field in model.model_fields.items():
        if Secret in field.metadata:
            paths.append((name,))
        elif (inner := nested_model(model, name)) and inner is not model:
            paths += [(name, *path) for path in secret_fields(inner)]
    return paths


def _field_names(model: type[BaseModel]) -> list[str]:
    names = list(model.model_fields)
    for name in model.model_fields:
        if inner := nested_model(model, name):
            names += [f"{name}.{field}" for field in inner.model_fields]
    return names


def _in_words(model: type[BaseModel], problem: ErrorDetails) -> str:
    if problem["type"] == "value_error":
        return str(problem["ctx"]["error"])
    if problem["type"] == "extra_forbidden":
        *parents, name = map(str, problem["loc"])
        for parent in parents:
            model = nested_model(model, parent) or model
        misplaced = [known for known in _field_names(model) if known.endswith((f".{name}", f".{name}s"))]
        is_misplaced = misplaced and f"{name}s" not in model.model_fields
        hint = f' Did you mean "{misplaced[0]}"?' if is_misplaced else suggest(name, model.model_fields)
        return f"there is no such field.{hint or f' The fields are: {listing(model.model_fields, 40)}.'}"
    if problem["type"] in ("model_type", "dict_type"):
        return "this must be a map of names to values."
    if problem["type"] == "missing":
        return "this field is required."
    if problem["type"] == "list_type":
        return "this must be a list."
    if problem["type"] == "string_too_long":
        return f"this has more than {problem['ctx']['max_length']} characters. Shorten it."
    message = (
        problem["msg"]
        .replace("Input should", "this must")
        .replace("less than or equal to", "at most")
        .split(", unable to")[0]
        .replace("valid integer", "whole number")
    )
    is_secret = any(path[-1] in problem["loc"] for path in secret_fields(model))
    value = None if is_secret else problem["input"]
    shown = f", not {value!r}" if isinstance(value, str | int | float) and len(str(value)) < 60 else ""
    return f"{message[0].lower()}{message[1:]}{shown}."


def _text(value: object) -> object:
    if isinstance(value, bool | int | float):
        return str(value)
    if isinstance(value, str) and "\0" in value:
        raise ValueError("this holds a NUL character. Remove it.")
    return value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("this must be a number, not true or false.")
    return value


def _name(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", value):
        raise ValueError(f'"{value[:80]}" is not a name. Use up to 63 letters, digits, ".", "_" and "-".')
    return value


def _reference(value: str) -> str:
    owner, is_exact, name = value.rpartition("/")
    if is_exact and not (owner.isprintable() and re.fullmatch(r"[^/,]{1,100}", owner)):
        raise ValueError(f'"{value[:80]}" is not a name. Write NAME, or OWNER/NAME.')
    _name(name)
    return value


def comma_list(value: object) -> object:
    """Wherever a list is due, `a,b` and a lone value are read as lists too."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int) else value


def lower_case(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


def positive(value: float) -> float:
    if value <= 0:
        raise ValueError("this must be more than 0.")
    return value


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _parse_time(value: object) -> object:
    return datetime.fromisoformat(value).timestamp() if isinstance(value, str) else value


Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS), BeforeValidator(_text)]
Label = Annotated[str, Field(max_length=200), BeforeValidator(_text)]
Name = Annotated[str, BeforeValidator(_text), AfterValidator(_name)]
Reference = Annotated[str, BeforeValidator(_text), AfterValidator(_reference)]  # NAME or OWNER/NAME
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Count = Annotated[int, Field(ge=0, le=1_000_000), BeforeValidator(_not_boolean)]
Cpus = Annotated[float, BeforeValidator(units.parse_cpus)]
# In Python these three are numbers: seconds, bytes, and seconds since 1970. In JSON they are text.
Duration = Annotated[
    float,
    BeforeValidator(units.parse_duration),
    PlainSerializer(units.format_duration, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["90s", "1h30m"]}),
]
Size = Annotated[
    int,
    BeforeValidator(units.parse_size),
    PlainSerializer(units.format_size, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["512MiB", "16GB"]}),
]
Time = Annotated[
    float,
    BeforeValidator(_parse_time),
    PlainSerializer(format_time, return_type=str),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]


def merge_maps(weak: Mapping[str, Any], strong: Mapping[str, Any]) -> Json:
    merged = dict(weak)
    for key, value in strong.items():
        both_maps = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merge_maps(merged[key], value) if both_maps else value
    return merged
