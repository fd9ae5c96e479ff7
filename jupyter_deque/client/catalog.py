"""Defining templates and environments from files, for the CLI and the Python API alike."""

import json
import os

from jupyter_deque.client.connection import Connection, query, segment
from jupyter_deque.client.following import Json
from jupyter_deque.formats.files import notebook_text, read_text
from jupyter_deque.formats.paths import absolute
from jupyter_deque.model.errors import FilesNeeded, Invalid
from jupyter_deque.model.text import printable


def set_template(
    connection: Connection,
    name: str,
    file: str | None,
    notebook: str | None,
    revision: str | None = None,
    **fields: object,
) -> Json:
    """`fields` are those of `TemplateChange`. One that is None stays as it is."""
    change = {key: value for key, value in fields.items() if value is not None}
    if file:
        change |= {"text": read_text(absolute(file)), "file_name": printable(file)[-200:]}
    if notebook is not None:
        change["notebook"] = notebook and notebook_text(absolute(notebook))
    path = f"templates/{segment(name)}{query(revision=revision)}"
    try:
        return dict(connection.request("PUT", path, change))
    except FilesNeeded as need:
        starter = os.path.join(os.path.dirname(absolute(file or ".")), str(need.details["notebook"]))
        return dict(connection.request("PUT", path, change | {"notebook": notebook_text(starter)}))


def set_environment(
    connection: Connection, name: str, file: str | None, revision: str | None = None, **people: object
) -> Json:
    """What is None stays as it is."""
    change = {key: value for key, value in people.items() if value is not None}
    warnings: list[str] = []
    if file:
        from jupyter_deque.client.environment_file import read_environment_file  # pydantic is slow to import

        text, warnings = read_environment_file(file)
        change |= {"text": text, "file_name": printable(file)[-200:]}
    saved = dict(connection.request("PUT", f"environments/{segment(name)}{query(revision=revision)}", change))
    return saved | {"warnings": [*warnings, *saved["warnings"]]}


def set_secret(connection: Connection, name: str, value: str, group: str | None) -> Json:
    reference = f"@{group.removeprefix('@')}/{name}" if group else name
    return dict(connection.request("PUT", f"secrets/{segment(reference)}", {"value": value}))


def new_notebook(connection: Connection, template: str, path: str | None) -> str:
    content = connection.request("GET", f"templates/{segment(template)}/notebook")
    name = template.rpartition("/")[2]
    path = path or name
    if os.path.isdir(path) and path != name:
        path = os.path.join(path, name)
    path += "" if path.lower().endswith(".ipynb") else ".ipynb"
    try:
        with open(absolute(path), "x", encoding="utf-8") as file:
            file.write(json.dumps(content, indent=1) + "\n")
    except OSError as error:
        raise Invalid(f"Cannot create {path}: {error.strerror}. Give another path.") from None
    return path
