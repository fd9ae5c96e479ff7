"""Reads a virtual environment, a project or a script's metadata, as a `model.own_environment.OwnEnvironment`."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from jupyter_deque.formats.files import fingerprint, read_text
from jupyter_deque.formats.paths import absolute, check_portable
from jupyter_deque.formats.script_metadata import script_block, toml_of
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.raw_spec import text_at, value_at
from jupyter_deque.submit.requirements import fingerprint_of_package
from jupyter_deque.submit.shell import Shell

if TYPE_CHECKING:
    from jupyter_deque.model.base import Json

MAX_MEMBERS = 200
_TOOLS = {"ipykernel": "ipykernel", "ipython": "IPython", "jupyterlab": "jupyterlab"}
_TOOLS |= {server: server for server in ("streamlit", "gradio", "dash", "voila")}
_SETTINGS = ("uv.toml", ".python-version")
_ONLY_UV_KNOWS = ("sources", "index", "index-url", "extra-index-url", "workspace", "override-dependencies")
"""Pip would ignore these, and might install a stranger's package of the same name."""
_OF_A_RUN = ("UV_RUN_RECURSION_DEPTH", "UV_PROJECT_ENVIRONMENT")


def read_environment(name: str, shell: Shell, on_disk: Callable[[str], str] = str) -> Json | None:
    """None if `name` leads to neither a virtual environment nor a project."""
    typed = shell.resolve(name)
    there = path = on_disk(typed)
    if os.path.basename(path) in ("pyproject.toml", "uv.lock"):
        path = os.path.dirname(path)
    if re.search(r"/bin/(python[\d.]*|activate)$", path):
        path = os.path.dirname(os.path.dirname(path))
    if name == ".":  # as for uv, a project's subfolder is in that project
        path = next((f for f in _upward(path, shell) if _has(f, "pyproject.toml") or _has(f, ".venv")), path)
    if _has(path, "pyproject.toml"):
        found = _project(path, shell)
    elif venv := next((folder for folder in (path, f"{path}/.venv") if _has(folder, "pyvenv.cfg")), None):
        found = _venv(venv)
    else:
        return None
    return found if there == typed else _moved(found, there, typed)


def environment_around(folder: str, shell: Shell) -> Json | None:
    """That of a notebook's project. Its .venv comes first, so that what is added to it can be imported at once."""
    for above in _upward(folder, shell):
        if _has(above, ".venv/pyvenv.cfg") and os.path.exists(f"{above}/.venv/bin/python"):
            venv = _venv(f"{above}/.venv")
            return None if os.path.dirname(shell.python) == f"{venv['path']}/bin" else venv
        if _has(above, "uv.lock") and _has(above, "pyproject.toml"):
            return _project(above, shell)
    return None


def script_environment(path: str, text: str, shell: Shell, on_disk: Callable[[str], str] = str) -> Json | None:
    """None unless the script has metadata that lists its dependencies."""
    if not (block := script_block(text, path)):
        return None
    data = _toml(toml_of(block), f"The script block of {path}")
    if "dependencies" not in data:
        return None
    there = on_disk(path)
    folder = os.path.dirname(there)
    files = {there: "\n".join([*block, ""])} | _texts([f"{there}.lock"]) | _settings_above(folder, shell)
    found = {"kind": "script", "path": there, "requires_python": text_at(data, "requires-python") or ""}
    found = _with_sources(found, files, {folder: data}, _lines(data["dependencies"], path), shell)
    return found if there == path else _moved(found, there, path)


def _has(folder: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, name))


def _upward(folder: str, shell: Shell) -> Iterator[str]:
    """To the top of its repository, and short of the home. Above the folder itself, only the user's own count."""
    yield folder
    while not _has(folder, ".git") and (folder := os.path.dirname(folder)) not in ("/", shell.variables.get("HOME")):
        if not os.path.isdir(folder) or os.stat(folder).st_uid != os.getuid() or os.stat(folder).st_mode & 0o002:
            return
        yield folder


def _moved(found: Json, there: str, meant: str) -> Json:
    """What was read in a passing checkout, under the paths that its files stand for."""

    def move(path: str) -> str:
        return os.path.normpath(os.path.join(meant, os.path.relpath(path, there)))

    files = {move(path): text for path, text in found.get("files", {}).items()}
    return found | {"path": move(found["path"]), "files": files}


def _venv(path: str) -> Json:
    check_portable(path)
    if not os.path.exists(f"{path}/bin/python"):
        raise Invalid(f"The Python of the virtual environment {path} is gone. Create the environment again.")
    sites = glob.glob(f"{glob.escape(path)}/lib/*/site-packages")
    tools = [tool for tool, module in _TOOLS.items() if any(_has(site, module) for site in sites)]
    return {"kind": "venv", "path": path, "tools": tools, "fingerprints": {"": fingerprint(f"{path}/pyvenv.cfg")}}


def _project(path: str, shell: Shell) -> Json:
    own = _read_toml(file := f"{path}/pyproject.toml")
    top, members = _workspace(path, shell)
    if "project" not in own and "build-system" not in own and not members and not _has(path, "setup.py"):
        raise Invalid(f"{file} has no [project] table, so it lists no dependencies. Add one, or use --requirements.")
    projects = {folder: _read_toml(f"{folder}/pyproject.toml") for folder in {top, *members} - {path}} | {path: own}
    files = _texts([f"{top}/uv.lock", *(f"{folder}/pyproject.toml" for folder in projects)])
    lines = [*_lines(value_at(own, "project", "dependencies"), file), *_group(own, "dev", file)]
    lines += _lines(value_at(own, "tool", "uv", "dev-dependencies"), file)
    if "build-system" in own or "project" not in own or value_at(own, "tool", "uv", "package"):
        lines.append("-e .")
    found = {"kind": "project", "path": path, "requires_python": text_at(own, "project", "requires-python") or ""}
    return _with_sources(found, files | _settings_above(path, shell), projects, lines, shell)


def _workspace(path: str, shell: Shell) -> tuple[str, list[str]]:
    """The top of the uv workspace that a project is in, or else the project, and that workspace's members."""
    for top in (folder for folder in _upward(path, shell) if _has(folder, "pyproject.toml")):
        file = f"{top}/pyproject.toml"
        patterns = _lines(value_at(_read_toml(file), "tool", "uv", "workspace", "members"), file)
        found = {absolute(name, top) for pattern in patterns for name in glob.glob(pattern, root_dir=top)}
        members = sorted(folder for folder in found if _has(folder, "pyproject.toml"))
        if len(members) > MAX_MEMBERS:
            raise Invalid(f"The workspace {top} has over {MAX_MEMBERS} members. Name its .venv as the environment.")
        if members and (top == path or path in members):
            return top, members
    return path, []


def _with_sources(found: Json, files: dict[str, str], tables: dict[str, Json], lines: list[str], shell: Shell) -> Json:
    """`tables` has the TOML of each project, or of the script, by its folder."""
    variables = sorted(item for item in shell.variables.items() if item[0][:3] == "UV_" and item[0] not in _OF_A_RUN)
    fingerprints = {"UV_": hashlib.sha256(ascii(variables).encode()).hexdigest()}
    for folder, table in tables.items():
        for source in _local_sources(table):
            local = absolute(source["path"], folder)
            if source.get("editable"):
                files |= _texts([f"{local}/pyproject.toml"])
            else:
                fingerprints[source["path"]] = fingerprint_of_package(local)
    for path in files:
        check_portable(path)
    settings = [uv for table in tables.values() if isinstance(uv := value_at(table, "tool", "uv"), dict)]
    settings += [_toml(text, path) for path, text in files.items() if path.endswith("/uv.toml")]
    needs_uv = any(key in table for table in settings for key in _ONLY_UV_KNOWS)
    options = [f"--find-links {link!r}" for table in settings for link in _lines(table.get("find-links"), "find-links")]
    options += ["--no-index" for table in settings if table.get("no-index")]
    return found | {"files": files, "fingerprints": fingerprints, "requirements": None if needs_uv else options + lines}


def _local_sources(table: Json) -> Iterator[Json]:
    sources = value_at(table, "tool", "uv", "sources")
    for given in sources.values() if isinstance(sources, dict) else ():
        yield from (one for one in (given if isinstance(given, list) else [given]) if text_at(one, "path"))


def _settings_above(folder: str, shell: Shell) -> dict[str, str]:
    return _texts([f"{above}/{name}" for above in _upward(folder, shell) for name in _SETTINGS])


def _texts(paths: list[str]) -> dict[str, str]:
    return {path: read_text(path) for path in sorted(paths) if os.path.isfile(path)}


def _group(project: Json, name: str, file: str) -> list[str]:
    """The requirements of a dependency group, with those of the groups that it includes."""
    lines, names = [], [name]
    for group in names:
        items = value_at(project, "dependency-groups", group)
        for item in items if isinstance(items, list) else ():
            if not (included := text_at(item, "include-group")):
                lines += _lines([item], file)
            elif included not in names:
                names.append(included)
    return lines


def _lines(items: Any, where: str) -> list[str]:
    if items is not None and not (isinstance(items, list) and all(isinstance(item, str) for item in items)):
        raise Invalid(f'{where} has {str(items)[:80]} where a list of texts belongs. Write it like ["numpy>=2"].')
    return list(items or [])


def _read_toml(path: str) -> Json:
    return _toml(read_text(path), path)


def _toml(text: str, name: str) -> Json:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Invalid(f"{name} is not valid TOML: {error}. Mend it.") from None
