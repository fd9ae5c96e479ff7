"""An environment that is described by the submitter's own files, and not defined in Deque."""

import hashlib
import os
from typing import Annotated, Literal

from pydantic import Field

from jupyter_deque.model.base import Model

NO_ENVIRONMENT = "none"
"""As an environment's name, this keeps the submitter's Python, whatever a script or a notebook's folder has."""
Path = Annotated[str, Field(pattern="^/")]


class OwnEnvironment(Model):
    kind: Literal["venv", "project", "script"]
    """A virtual environment is used as it is. The others are built."""
    path: Path
    files: dict[Path, str] = {}
    """The text of each file that a build goes by: pyproject.toml, uv.lock and their like."""
    fingerprints: dict[str, str] = {}
    """Of what else changes a build: local packages that are copied in, and uv's variables."""
    requirements: list[str] | None = None
    """What pip installs where there is no uv. None if only uv can tell."""
    requires_python: str = ""
    tools: list[str] = []
    """Those that a virtual environment has, of ipykernel, IPython, JupyterLab and the servers of apps."""

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path) if self.kind == "script" else self.path

    @property
    def editable_folders(self) -> list[str]:
        return sorted(os.path.dirname(path) for path in self.files if path.endswith("/pyproject.toml"))

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
