"""The parts of a spec that say what a job runs in: its software, mounts, code and rights."""

from __future__ import annotations

import posixpath
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from jupyter_deque.model.base import Label, Model, Text, comma_list
from jupyter_deque.model.declaration import Control, Option, Secret
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.git_url import split_ref, without_login

MASK = "***"
USER = "{user}"


def _variable_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f'"{name}" cannot name a variable. Use letters, digits and "_", and start with a letter.')
    return name


def variable_map(given: object) -> object:
    """A list of `NAME=VALUE` is read as a map."""
    if not isinstance(given, list):
        return given
    if not all(isinstance(item, str) and "=" in item for item in given):
        raise ValueError("each item must be written NAME=VALUE.")
    return dict(item.split("=", 1) for item in given)


def unmasked(given: dict[str, str], before: dict[str, str]) -> dict[str, str]:
    """A variable that comes back masked from a listing keeps its value."""
    if missing := [name for name, value in given.items() if value == MASK and name not in before]:
        raise Invalid(f"The variable {missing[0]} is masked as {MASK}. Give its value, or remove it.")
    return {name: before[name] if value == MASK else value for name, value in given.items()}


def _image(name: str) -> str:
    if (name := name.strip()).endswith(".sif") and "://" not in name:
        if not re.fullmatch(r"/[\w.:/@-]{0,500}", name, re.ASCII):
            raise ValueError("Name an image's file by its absolute path on the node, in letters, digits and ./_-.")
    elif not re.fullmatch(r"[A-Za-z0-9][\w.:/@-]{0,500}", name, re.ASCII):
        raise ValueError(f'"{name[:100]}" is not the name of an image. Write it like python:3.12.')
    return name


Variables = Annotated[
    dict[Annotated[Label, AfterValidator(_variable_name)], Text], BeforeValidator(variable_map), Secret
]


def _object_name(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,198}[a-z0-9])?", name.replace(USER, "a")):
        raise ValueError(f'"{name[:80]}" is not a name in Kubernetes. Use small letters, digits, "." and "-".')
    return name


Image = Annotated[Text, AfterValidator(_image)]
ObjectName = Annotated[Label, AfterValidator(_object_name)]
PullSecrets = Annotated[list[ObjectName], Field(max_length=16), BeforeValidator(comma_list)]
Uid = Annotated[int, Field(ge=1, lt=2**31)]


class Environment(Model):
    image: Annotated[
        Image | None,
        Option("--image IMAGE"),
        Control("Image", "Runs it in a container, such as python:3.12.", place=130),
    ] = None
    """Run in a container of this image."""
    pull_secrets: PullSecrets = []
    """On Kubernetes, the Secrets with which to pull it. Only an admin may set these."""
    name: Annotated[
        Text | None,
        Option("--environment NAME|PATH", "one of `deque environment list`, a conda or virtual one, or a project"),
        Control("Environment", "A name, or a path such as ./.venv, or . for the project.", place=120),
    ] = None
    """One that was defined in Deque, a conda environment, or the path of a virtual environment or of a project.

    Unset: a script's `# /// script` block, or for a template's kernel the notebook's project. `none` turns that off.
    """
    requirements: Annotated[
        Text | list[Text] | None,
        Option("--requirements FILE", "pip requirements to add"),
        Control("Requirements file", "Its path, as “Copy Path” gives it.", place=140),
    ] = None
    """A pip requirements file, or its lines. They are added to the environment or image."""
    setup: Annotated[Text | None, Option("--setup LINES")] = None
    """Shell lines that run in the job's own shell, before its command."""
    variables: Annotated[
        Variables,
        Option(
            "-e --env --variables NAME[=VALUE]",
            "a variable to set; a name alone takes its value from here",
            "variables",
        ),
        Control("Variables", "One NAME=VALUE a line.", place=180),
    ] = {}
    """Set for the job. Their values are masked wherever a job is shown."""

    @field_validator("setup", mode="before")
    @classmethod
    def _lines(cls, setup: object) -> object:
        return "\n".join(setup) if isinstance(setup, list) and all(isinstance(s, str) for s in setup) else setup


class Mount(Model):
    """A lasting folder for a container. It may be written `HOST:CONTAINER[:ro]`, and `{user}` is replaced."""

    host_path: Text | None = None
    container_path: Text
    """A relative one is under the job's folder."""
    read_only: bool = False
    claim: ObjectName | None = None
    """A Kubernetes volume claim, in place of `host_path`. It may be written `claim:NAME[/SUB_PATH]:CONTAINER[:ro]`."""
    sub_path: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        if claim := re.fullmatch(r"claim:([^:/]+)(?:/([^:]+))?:([^:]+)(?::(ro|rw))?", given.strip(), re.IGNORECASE):
            place = {"container_path": claim[3], "read_only": (claim[4] or "").lower() == "ro"}
            return {"claim": claim[1], "sub_path": claim[2]} | place
        if not (match := re.fullmatch(r"([^:]+):([^:]+)(?::(ro|rw))?", given.strip(), re.IGNORECASE)):
            raise ValueError(f'"{given[:200]}" is not a mount. Write it like /data:/data or /data:/data:ro.')
        return {"host_path": match[1], "container_path": match[2], "read_only": (match[3] or "").lower() == "ro"}

    @field_validator("container_path")
    @classmethod
    def _is_a_place(cls, path: str) -> str:
        path = re.sub("^/+", "/", posixpath.normpath(path))
        if path in (".", "/") or path.startswith("..") or f"{path}/".startswith(("/deque/", "/proc/")):
            raise ValueError(f'nothing can be mounted at "{path}". Choose a folder such as /data.')
        return path

    @model_validator(mode="after")
    def _has_one_source(self) -> Mount:
        if bool(self.host_path) == bool(self.claim):
            raise ValueError("a mount needs a host_path or a claim, and not both.")
        return self


Mounts = Annotated[list[Mount], Field(max_length=64)]


class Source(Model):
    """Where the job's code comes from. Unset: its folder, with the source as it was submitted."""

    live: Annotated[
        bool, Option("--live"), Control("Live: run the code as it is when the job starts", place=189, half=False)
    ] = False
    """Run the code as it is at the start, and not as it was submitted."""
    snapshot: Annotated[
        bool, Option("--snapshot"), Control("Snapshot: run a copy of the folder as it is now", place=190, half=False)
    ] = False
    """Run a copy of the folder, made at submission."""
    git: Annotated[
        Text | None,
        Option("--git URL[@REF]", "run this repository, at the commit that REF is now"),
        Control("Repository", placeholder="https://…", place=20, folded=False),
    ] = None
    """A repository's URL, perhaps with `@REF`. It is fetched at submission."""
    ref: Annotated[Label | None, Control("Branch, tag or commit", placeholder="HEAD", place=30, folded=False)] = None
    """A branch, a tag or a commit of that repository."""

    @model_validator(mode="before")
    @classmethod
    def _split(cls, given: object) -> object:
        if isinstance(given, str) and given.lower() in ("snapshot", "live"):
            return {given.lower(): True}
        if isinstance(given, dict) and isinstance(given.get("git"), str):
            url, ref = split_ref(given["git"])
            return given | {"git": without_login(url), "ref": ref or given.get("ref")}
        return given

    @property
    def is_packed(self) -> bool:
        return self.snapshot or bool(self.git)


def _capability(name: str) -> str:
    if not re.fullmatch(r"[A-Z_]+", name := name.upper().removeprefix("CAP_")):
        raise ValueError(f'"{name}" is not a capability. Write it like IPC_LOCK.')
    return name


class SecurityContext(Model):
    """Only an admin may set this."""

    capabilities: Annotated[list[Annotated[Label, AfterValidator(_capability)]], BeforeValidator(comma_list)] = []
    """Linux capabilities to add to a container, such as IPC_LOCK."""
    run_as_user: Uid | None = None
    """On Kubernetes, in place of the pool's. On a machine, a job always runs as its submitter."""
    run_as_group: Uid | None = None
    fs_group: Uid | None = None

    @field_validator("capabilities", mode="before")
    @classmethod
    def _as_in_kubernetes(cls, given: object) -> object:
        return given["add"] if isinstance(given, dict) and given.keys() == {"add"} else given
