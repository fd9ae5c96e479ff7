"""A job's record: what it was given, and what it found where it ran."""

import os
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from jupyter_deque.model.base import Count, Json, Label, Model, Text

MAX_INPUTS = 32
MAX_PACKAGES = 5000


class Input(Model):
    path: Text
    """Of a data set, the path or the URL that it was set from."""
    fingerprint: Label | None = None
    """Null if it could not be taken."""
    method: Literal["content", "times", "partial"] | None = None
    """What it is of: the content; the files' names, sizes and times; or those of the first 100,000 files."""
    files: Count | None = None
    size_bytes: Annotated[int, Field(ge=0)] | None = None
    stamp: Label = ""
    """Of the files' change times, by which a node can tell that it need not read them again."""
    dataset: Label | None = None
    """As OWNER/NAME, if it is one."""
    version: int | None = None
    changed: bool = False
    """A data set that stays in place was no longer as that version has it."""


def input_name(given: str) -> str:
    """Of a full path, or of a data set's NAME@VERSION."""
    return os.path.basename(given if given.startswith("/") else given.rpartition("@")[0])


def paths_among(inputs: list[str]) -> list[str]:
    """Admission leaves each input as a full path, or as a data set's NAME@VERSION."""
    return [given for given in inputs if given.startswith("/")]


class Software(Model):
    """What one of a job's Pythons says of itself as it starts."""

    python: Label
    executable: Text
    host: Label
    folders: Annotated[list[Text], Field(max_length=200)]
    """Those that it found packages in."""
    program: Text
    is_main: bool
    """It runs the job's own code, and not a tool or a launcher."""
    packages: Annotated[dict[Label, Annotated[str, Field(max_length=200)]], Field(max_length=MAX_PACKAGES)]


class UsedGpu(Model):
    node: str
    id: str
    model: str | None
    """Null for a pretend GPU, and where a cluster's labels don't say."""
    driver: str | None


class Given(Model):
    """The part of a record that is known at submission."""

    dirty: bool | None = None
    code: str | None = None
    inputs: list[Input] = []
    repeats: int | None = None
    image_digest: str | None = None
    """The one that an exact rerun must have."""


class Seen(Model):
    """The part that its latest attempt adds, but for its software."""

    attempt: int = 0
    image_digest: str | None = None
    gpus: list[UsedGpu] = []
    inputs: list[Input] = []
    """Those that had changed by its start."""
    changed_while_running: list[str] = []
    new_source: list[str] = []


class Provenance(Model):
    commit: str | None
    dirty: bool | None
    """Whether the folder had changes that the commit lacks. Null outside a repository."""
    code: str | None
    """The digest of its code as submitted. Null if it ran live."""
    changed_while_running: list[str]
    """Source files that were edited while it ran, and that a program other than Python may have read."""
    new_source: list[str]
    """Of a schedule's run, source files that are newer than the schedule, and that it could see."""
    parameters: Json
    python: str | None
    """The version of the Python that ran its code. Null until one has started."""
    executable: str | None
    host: str | None
    package_folders: list[str]
    packages: dict[str, str]
    """The version of each that this Python could import, by its name in lower case and with hyphens."""
    image: str | None
    image_digest: str | None
    inputs: dict[str, Input]
    """By name, as they were at its start."""
    gpus: list[UsedGpu]
    repeats: int | None
    """The job of which it is an exact rerun."""


class Difference(Model):
    section: Literal["code", "parameters", "python", "packages", "image", "inputs", "gpus", "settings", "variables"]
    name: str
    first: JsonValue
    """Null where that job has none."""
    second: JsonValue


class ChangedFile(Model):
    path: str
    change: Literal["added", "removed", "changed"]
    """From the first job to the second."""


class Diff(Model):
    first: int
    second: int
    differences: list[Difference]
    files: list[ChangedFile] = []
    patch: str = ""
    """A unified diff of those files. A notebook is shown as its cells' sources."""
    notes: list[str] = []
    """What could not be compared."""
