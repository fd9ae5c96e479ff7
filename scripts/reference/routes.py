"""The HTTP API, from its OpenAPI description."""

import re
from collections.abc import Iterator

from jupyter_deque.controller.api.openapi import describe
from jupyter_deque.jupyter.extension import ROUTES as JUPYTER_ROUTES
from jupyter_deque.transport.home import API_PREFIX
from scripts.reference.markdown import blocks, code, codes, prose, table
from scripts.reference.schemas import Schema, choices, in_words, plain_name


def _operations() -> Iterator[tuple[str, Schema]]:
    for path, methods in describe()["paths"].items():
        for method, operation in methods.items():
            yield f"{method.upper()} {path.removeprefix(API_PREFIX)}", operation


def _objects() -> dict[str, dict[str, Schema]]:
    objects: dict[str, dict[str, Schema]] = {}
    for name, schema in sorted(describe()["components"]["schemas"].items()):
        if "properties" in schema:
            objects.setdefault(plain_name(name), {}).update(schema["properties"])
    return objects


def _content(part: Schema) -> list[str]:
    content = [(media.partition(";")[0], body) for media, body in part.get("content", {}).items()]
    return [in_words(body["schema"]) if media == "application/json" else code(media) for media, body in content]


def _parameters(operation: Schema) -> list[str]:
    return [f"?{p['name']}" if p["in"] == "query" else p["name"] for p in operation["parameters"] if p["in"] != "path"]


def _success(operation: Schema) -> tuple[str, Schema]:
    return next(iter(operation["responses"].items()))


def _row(route: str, operation: Schema) -> list[str]:
    status, answer = _success(operation)
    takes = [*_content(operation.get("requestBody", {})), *map(code, _parameters(operation))]
    return [code(route), ", ".join(takes), " ".join([status, *_content(answer)]), prose(operation["summary"])]


def page() -> str:
    return blocks(
        "# HTTP routes",
        f"All are under {code(API_PREFIX)}. [Python and HTTP](../api.md) covers tokens, errors and events, and "
        "[the server extension](../extension.md#routes) has some routes of its own.",
        table(["Route", "Takes", "Answers", "Does"], [_row(route, operation) for route, operation in _operations()]),
        "## Objects",
        "`GET openapi.json` gives each field's type and meaning. [Job fields](job-fields.md) explains those of Spec.",
        table(["Object", "Fields"], [(name, codes(fields)) for name, fields in _objects().items()]),
    )


def _shapes(part: Schema) -> list[str]:
    return [shape.replace(" ", "-").replace("`", "") for words in _content(part) for shape in words.split(" or ")]


def names() -> Iterator[tuple[str, list[str]]]:
    for route, operation in _operations():
        status, answer = _success(operation)
        takes = [f"takes={shape}" for shape in _shapes(operation.get("requestBody", {}))]
        answers = [f"answers={shape}" for shape in [status, *_shapes(answer)]]
        yield f"route {route}", [*_parameters(operation), *takes, *answers]
    for name, fields in _objects().items():
        values = [f"{field}={value}" for field, schema in fields.items() for value in choices(schema)]
        yield f"json {name}", [*fields, *values]
    # The words of each pattern, so that a change to what it accepts between them loses no name.
    words = [re.findall(r"(?<![\\\w])[a-z][a-z\d-]+", pattern) for pattern, _ in JUPYTER_ROUTES]
    yield "routes of the server extension", ["/".join(route) for route in words]
