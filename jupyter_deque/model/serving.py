"""The part of a spec that only a service has."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from jupyter_deque.model.base import Count, Duration, Label, Model, comma_list, lower_case, positive
from jupyter_deque.model.declaration import Control, Option
from jupyter_deque.model.share import MAX_READERS, Reader

MAX_REPLICAS = 100
AppKind = Literal["command", "function", "streamlit", "gradio", "dash", "voila"]


def _bounds(text: str) -> str:
    if not (match := re.fullmatch(r"\s*([0-9]{1,9})\s*(?:\.\.\s*([0-9]{1,9})\s*)?", text)):
        raise ValueError(f'"{text[:40]}" is neither a number nor a range. Write it like 2, or 0..4.')
    least, most = int(match[1]), int(match[2] or match[1])
    if not 1 <= most <= MAX_REPLICAS:
        raise ValueError(f"the most must be from 1 to {MAX_REPLICAS}. For one that sleeps when idle, write 0..1.")
    if least > most:
        raise ValueError(f"the least comes first. Write {most}..{least}.")
    return str(most) if least == most else f"{least}..{most}"


def _path(text: str) -> str:
    if not re.fullmatch(r"/[!-~]*", text):
        raise ValueError(f'"{text[:40]}" is not a path. Write it like /health.')
    return text


def _function_name(text: str) -> str:
    if not text.isidentifier():
        raise ValueError(f'"{text[:40]}" cannot name a function. Write it like model.py:predict.')
    return text


Bounds = Annotated[Label, AfterValidator(_bounds)]
Readers = Annotated[list[Reader], Field(max_length=MAX_READERS), BeforeValidator(comma_list)]
Concurrency = Annotated[Count, Field(ge=1, le=10_000)]


class Serving(Model):
    replicas: Annotated[
        Bounds,
        Option("--replicas N|MIN..MAX", "how many run; with a minimum of 0 it sleeps when idle (default: 0..1)"),
        Control("Replicas", "From 0, it sleeps when idle.", placeholder="0..1", place=10, folded=False),
    ] = "0..1"
    """A number, or MIN..MAX to follow the load."""
    allow: Annotated[
        Readers,
        Option("--allow USER|@GROUP,...", "who may open it, besides you"),
        Control("Allow", "Users, and groups as @NAME.", placeholder="Only you", place=20, folded=False),
    ] = []
    """Who may open it besides its owner: users, and groups as `@NAME`."""
    app: Annotated[
        AppKind | None,
        BeforeValidator(lower_case),
        Option("--app KIND", "streamlit, gradio, dash or command (default: by what its file imports)"),
        Control(
            "Run as",
            choices={"": "By its imports", "streamlit": "Streamlit", "gradio": "Gradio", "dash": "Dash"}
            | {"command": "A server on $PORT"},
            place=30,
        ),
    ] = None
    """How it is run. Unset: a notebook by Voila, a script by the framework that it imports, and else as a command."""
    function: Annotated[Label, AfterValidator(_function_name)] | None = None
    """A function of the file, to serve as a JSON endpoint."""
    concurrency: Annotated[
        Concurrency | None,
        Option("--concurrency N"),
        Control("Concurrency", "Requests at once for each replica.", placeholder="4", place=40),
    ] = None
    """With more requests at once than this for each replica, another starts. Unset: 4, and 2 for a function."""
    ready_path: Annotated[
        Annotated[Label, AfterValidator(_path)] | None,
        Option("--ready-path PATH"),
        Control("Ready path", "It must answer with a 2xx.", placeholder="Such as /health", place=50),
    ] = None
    """A replica is ready while this answers with a 2xx. Unset: once `/` gives any answer below 500."""
    ready_timeout: Annotated[
        Duration,
        AfterValidator(positive),
        Option("--ready-timeout DURATION"),
        Control("Ready timeout", placeholder="20m", place=60),
    ] = Field(default_factory=lambda: 1200.0)
    """A replica that takes longer to get ready has failed. Unset: 20m."""

    @property
    def least(self) -> int:
        return int(self.replicas.partition("..")[0])

    @property
    def most(self) -> int:
        return int(self.replicas.rpartition("..")[2])

    @property
    def requests_per_replica(self) -> int:
        return self.concurrency or (2 if self.function else 4)

    @property
    def is_sticky(self) -> bool:
        """Whether a visitor's state is in one replica's memory."""
        return self.app in ("streamlit", "gradio", "voila")
