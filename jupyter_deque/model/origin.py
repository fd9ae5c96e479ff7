"""What only the submitter's side knows: where a job was typed, and what its files held then."""

from __future__ import annotations

from jupyter_deque.model.base import Json, Model
from jupyter_deque.model.spec import Spec


class Kernel(Model):
    argv: list[str]
    env: dict[str, str] = {}
    language: str = "python"


class File(Model):
    path: str
    text: str
    runs_in_place: bool = True
    """False where the file's encoding or line ends would trip its interpreter: `text` runs instead."""


class Origin(Model):
    """Stored privately, and never returned by the API."""

    folder: str
    python: str
    variables: dict[str, str] = {}
    umask: int = 0o022
    file: File | None = None
    kernels: dict[str, Kernel] = {}
    commit: str | None = None
    fingerprints: dict[str, str] = {}
    """Size and change time by path, to tell whether the code changed while the job waited."""


class Submission(Spec):
    """A spec, as `POST jobs` takes it."""

    origin: Origin | None = None
    """Deque's own clients fill this in. Without it, the job runs as if typed in `work_dir`."""

    def spec(self) -> Json:
        return self.model_dump(mode="json", exclude_unset=True, include=set(Spec.model_fields))


class Rerun(Submission):
    """The fields to change, as `POST jobs/{id}/rerun` takes them."""

    resume: bool = False
    """Start the new job with a copy of the old one's output."""
