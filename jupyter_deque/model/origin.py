"""What only the submitter's side knows: where a job was typed, and what its files held then."""

import os
import re
from typing import Annotated

from pydantic import ConfigDict, Field

from jupyter_deque.model.base import Count, Digest, Label, Model
from jupyter_deque.model.own_environment import OwnEnvironment
from jupyter_deque.model.probe import FolderId
from jupyter_deque.model.provenance import MAX_INPUTS, Input, Software
from jupyter_deque.model.recipe import Recipe
from jupyter_deque.model.source_files import MAX_NAMED_FILES, MAX_READERS, MAX_ROOTS, MAX_STEP_FILES, MAX_TRACKED
from jupyter_deque.model.spec import Spec


class Kernel(Model):
    argv: Annotated[list[str], Field(min_length=1)]
    env: dict[str, str] = {}
    language: str = "python"
    display_name: str = ""


class File(Model):
    path: str
    text: str
    runs_in_place: bool = True
    """False where the file's encoding or line ends would trip its interpreter: `text` runs instead."""


class Requirements(Model):
    text: str
    """With the files that it includes written in, and its paths absolute."""
    paths: dict[str, str] = {}
    """The fingerprint of each local path that it names."""


class Packed(Model):
    """A snapshot that the client has uploaded."""

    key: Digest
    root: str
    """The folder that it stands for. Paths beneath this one lead into the snapshot."""
    git: str | None = None
    """The URL@REF that it was fetched from."""
    has_links: bool = False
    """Whether it links back to what was left out."""
    tracked: Annotated[list[str], Field(max_length=MAX_TRACKED)] = []
    """Its JSON files that git tracks, which count as source."""
    fallback: bool = False
    """Nobody asked for it. It is for the nodes that don't see the folder."""
    notes: Annotated[list[Annotated[str, Field(max_length=5000)]], Field(max_length=10)] = []

    def relative(self, path: str) -> str | None:
        inside = os.path.relpath(path, self.root)
        return None if inside == ".." or inside.startswith("../") else inside


class Start(Model):
    """Where the search for a job's source begins."""

    work_dir: str
    file: str = ""
    python: str
    python_path: str = ""


class Code(Model):
    """A job's source and configuration, as they were at its submission."""

    key: Digest
    """Of their tree, which has no times. A file that is private, or that git ignores, has no rights for others."""
    roots: Annotated[list[Annotated[str, Field(pattern="^/")]], Field(min_length=1, max_length=MAX_ROOTS)]
    """The real paths of the tree's top folders: 0, 1 and so on. The first is the project."""
    start: Start
    files: Count = 0
    stamp: Label = ""
    """Of all the files' sizes, inodes and change times. Empty where those can't be trusted yet."""
    changed_ns: Label = "0"
    """The latest of those times."""
    note: Annotated[str, Field(max_length=5000)] = ""
    """What is left live, if that is not what one would expect."""
    held: Annotated[dict[str, Label], Field(max_length=MAX_NAMED_FILES)] = {}
    """The size and time of each file other than code that a service names. Those that fit are in the tree too."""
    listings: Annotated[dict[str, list[str]], Field(max_length=MAX_NAMED_FILES)] = {}
    """The names that matched each pattern of a service's, such as /work/checkpoints/*.pt."""
    counted: Annotated[list[tuple[str, str, Count]], Field(max_length=MAX_NAMED_FILES)] = []
    """A folder, a pattern and how many files match it, for those that a service names past the limit."""
    held_ns: Annotated[str, Field(pattern=r"^\d{1,20}$")] = "0"
    """When a service's files were looked at."""
    scheduled_at: float | None = None
    """When its schedule was set. Code that has come since is kept from a run."""

    @property
    def is_empty(self) -> bool:
        return not self.files and not self.held and not self.counted


class UsedFile(Model):
    digest: Label
    changed_at: float = 0
    may_write: bool = False
    """As far as the step's code tells."""
    only_read_by: Annotated[list[int], Field(max_length=MAX_READERS)] = []
    """The jobs whose Python read it before it changed, and was not seen to write it."""
    left_by: Annotated[list[int], Field(max_length=MAX_READERS)] = []
    """For a source file, the jobs that wrote it as it is now."""


class Origin(Model):
    """Stored privately, and never returned by the API."""

    model_config = ConfigDict(serialize_by_alias=True)
    folder: Annotated[str, Field(pattern="^/")]
    python: str
    variables: dict[str, str] = {}
    forgotten: list[str] = []
    """The credentials that were among them, once no job may start with them."""
    umask: Annotated[int, Field(ge=0, le=0o777)] = 0o022
    time_zone: Label = ""
    utc_offset_s: Annotated[int, Field(gt=-86400, lt=86400)] = 0
    """For a zone that has no name, or one that the controller doesn't know."""
    job_file: File | None = None
    steps: dict[str, "Origin"] = {}
    """If that file is a flow's: the origin of each step, by its name."""
    file: File | None = None
    hydra_scripts: list[str] = []
    """The words of its command that name a script or a module with `@hydra.main`."""
    kernels: dict[str, Kernel] = {}
    requirements: dict[str, Requirements] = {}
    """By the path of the file."""
    conda_environments: dict[str, str] | None = None
    """The prefix of each, by name. None if the client has not looked."""
    environments: dict[str, OwnEnvironment | None] = {}
    """What is at each path that an environment's name may stand for."""
    implied_environment: OwnEnvironment | None = None
    """For a job that names none: its script's own, or that of the project around a template's kernel."""
    packed: Packed | None = None
    code: Code | None = None
    """None for a job that runs live, or from a repository."""
    step_code: Annotated[dict[str, UsedFile], Field(max_length=MAX_STEP_FILES)] | None = None
    """For a flow's step, the source that it uses and the other files that it names. None if no client has looked."""
    attachment: Digest | None = None
    """The key of an upload that holds a cell and its variables."""
    inputs: Annotated[list[Input], Field(max_length=32 * MAX_INPUTS)] | None = None
    """Those of all its templates. None if no client has looked."""
    input_copies: Digest | None = None
    """The key of their tree, for nodes that don't see them."""
    inputs_are_too_large: bool = False
    existing: dict[str, bool] = {}
    """Whether there is such a path, for each input that might also be a data set's name."""
    drift: Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=100)] = []
    """For an exact rerun, how the old job's Python and packages have changed."""
    expected: Software | None = None
    """What an exact rerun must find on its node."""
    resolved: dict[str, str] | None = None
    """Where each path with `..` in it leads, which links decide. None if no client has looked."""
    folder_ids: Annotated[dict[str, FolderId], Field(alias="marks")] = {}
    """By the path of each folder."""
    seen_by: Annotated[list[Label], Field(max_length=64)] = []
    """For a schedule's run, the nodes that saw its folder when it was set."""
    unpackable: Annotated[str, Field(max_length=5000)] | None = None
    """Why there is no snapshot for nodes that don't see the folder."""
    has_folder: bool = True
    """False for a bare HTTP request that names none. It has nothing to take along."""
    commit: Label | None = None
    dirty: bool | None = None
    """Whether the folder had changes that the commit lacks."""
    fingerprints: dict[str, str] = {}
    """Size and change time by path, to tell whether live code changed while the job waited."""

    def project_of(self, recipes: list[Recipe]) -> OwnEnvironment | None:
        """The project or the script that one of them builds."""
        paths = [recipe.text for recipe in recipes if recipe.kind == "project"]
        found = [*self.environments.values(), self.implied_environment]
        return next((own for own in found if own and own.path in paths), None)

    def resolve(self, path: str) -> str:
        home = self.variables.get("HOME", "~")
        return os.path.normpath(os.path.join(self.folder, re.sub(r"^~(?=/|$)", lambda _: home, path)))


class Submission(Spec):
    """A spec, as `POST jobs` takes it."""

    origin: Origin | None = None
    """Deque's own clients fill this in. Without it, the job runs as if typed in `work_dir`."""


class Rerun(Submission):
    """The fields to change, as `POST jobs/{id}/rerun` takes them."""

    resume: bool = False
    """Start the new job with a copy of the old one's output."""
    exact: bool = False
    """Repeat it with its code as submitted, or refuse and say what has drifted."""
    without: list[Label] = []
    """What the new job is not to have: parameters and variables by name, and mounts by `container_path`."""


class FlowRerun(Submission):
    """The fields to change in every step, as `POST flows/{id}/rerun` takes them."""

    resume: bool = False
    """Reuse the steps that have succeeded."""
    run_from: list[Label] = []
    """Reuse neither these steps nor those that come after them. It implies `resume`."""
