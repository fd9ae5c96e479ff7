"""Defining templates and environments from files, for the CLI and the Python API alike."""

from __future__ import annotations

import json
import os
import re

from jupyter_deque.client.connection import Connection, query, segment
from jupyter_deque.client.following import Json
from jupyter_deque.model.errors import FilesNeeded, Invalid
from jupyter_deque.wire.gather import is_job_file, notebook_text, read_text
from jupyter_deque.wire.requirements import read_requirements
from jupyter_deque.wire.shell import Shell

_PIP_FILE = re.compile(r"""^( *- +)["']?(?:-r|--requirement) +([^\s"']+)["']? *(?:#.*)?$""", re.MULTILINE)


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
        change |= {"text": read_text(os.path.abspath(file)), "file_name": file[-200:]}
    if notebook is not None:
        change["notebook"] = notebook and notebook_text(os.path.abspath(notebook))
    path = f"templates/{segment(name)}{query(revision=revision)}"
    try:
        return dict(connection.request("PUT", path, change))
    except FilesNeeded as need:
        starter = os.path.join(os.path.dirname(os.path.abspath(file or ".")), str(need.details["notebook"]))
        return dict(connection.request("PUT", path, change | {"notebook": notebook_text(starter)}))


def set_environment(
    connection: Connection, name: str, file: str | None, revision: str | None = None, **people: object
) -> Json:
    """What is None stays as it is."""
    change = {key: value for key, value in people.items() if value is not None}
    if file:
        change |= {"text": _definition(file), "file_name": file[-200:]}
    return dict(connection.request("PUT", f"environments/{segment(name)}{query(revision=revision)}", change))


def _definition(file: str) -> str:
    path = os.path.abspath(file)
    text = read_text(path)
    if not is_job_file(path) and "dependencies:" not in text.lower():
        text = read_requirements(path, Shell())["text"]
    else:
        text = _PIP_FILE.sub(lambda match: _written_in(match, os.path.dirname(path)), text)
    return text


def _written_in(include: re.Match[str], folder: str) -> str:
    """A conda YAML's `-r FILE` as that file's lines, since the node has no such file."""
    path = os.path.normpath(os.path.join(folder, include[2].removeprefix("file:")))
    lines = read_requirements(path, Shell(folder))["text"].splitlines()
    return "\n".join(f"{include[1]}{json.dumps(line)}" for line in lines)


def new_notebook(connection: Connection, template: str, path: str | None) -> str:
    content = connection.request("GET", f"templates/{segment(template)}/notebook")
    name = template.rpartition("/")[2]
    path = path or name
    path = os.path.join(path, name) if os.path.isdir(path) and path != name else path
    path += "" if path.lower().endswith(".ipynb") else ".ipynb"
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(json.dumps(content, indent=1) + "\n")
    except OSError as error:
        raise Invalid(f"Cannot create {path}: {error.strerror}. Give another path.") from None
    return path
