"""The place where a job is typed: a folder, a Python and variables."""

import os
import sys
from collections.abc import Mapping

from jupyter_deque.formats.paths import absolute
from jupyter_deque.model.credentials import without_credentials
from jupyter_deque.model.raw_spec import text_at
from jupyter_deque.model.source_files import TAR_FOLLOWS_LINKS


class Shell:
    """By default, this process's own.

    Given a `python`, that one runs .py files and is first on PATH. Otherwise PATH decides, as when typing.
    """

    def __init__(
        self, folder: str | None = None, python: str | None = None, variables: Mapping[str, str] | None = None
    ) -> None:
        self.folder = _at_home(absolute(folder or os.curdir))
        self.variables = without_credentials(_outside_mirror(os.environ if variables is None else variables))
        self.scripts: dict[str, str] = {}
        """Texts that run in place of the files of these paths, which need not exist."""
        path = self.variables.get("PATH", os.defpath).split(os.pathsep)
        if python and os.path.dirname(python) not in ("", path[0]):
            self.variables["PATH"] = os.pathsep.join([os.path.dirname(python), *path])
        candidates = (os.path.join(folder, name) for folder in path for name in ("python", "python3"))
        found = (self.resolve(file) for file in candidates if os.access(file, os.X_OK) and os.path.isfile(file))
        self.python = python or next(found, sys.executable)

    def python_path_for(self, spec: object) -> str:
        return text_at(spec, "environment", "variables", "PYTHONPATH") or self.variables.get("PYTHONPATH", "")

    def resolve(self, path: str) -> str:
        return absolute(os.path.expanduser(path), self.folder)


def _outside_mirror(variables: Mapping[str, str]) -> Mapping[str, str]:
    """Without what a job gets for the sake of its mirror's links."""
    if not (tools := variables.get("DEQUE_CODE_TOOLS")):
        return variables
    return {
        **variables,
        "PATH": variables.get("PATH", os.defpath).replace(f"{tools}:", ""),
        "TAR_OPTIONS": variables.get("TAR_OPTIONS", "").removesuffix(TAR_FOLLOWS_LINKS),
    }


def _at_home(folder: str) -> str:
    """A job that runs in a mirror of its folder may submit the next, which outlasts that mirror."""
    mirror = os.environ.get("DEQUE_CODE_MIRROR")
    return folder[len(mirror) :] if mirror and folder.startswith(f"{mirror}/") else folder
