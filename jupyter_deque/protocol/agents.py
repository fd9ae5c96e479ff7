"""What an agent and the controller say to each other."""

from typing import Literal

from pydantic import ConfigDict

from jupyter_deque.model.base import Json, Label, Model, Name
from jupyter_deque.model.health import Finding
from jupyter_deque.model.node import Node, NodeMode, Paths
from jupyter_deque.model.probe import Probe, ProbeResult
from jupyter_deque.protocol.cloud import Upload
from jupyter_deque.protocol.tasks import Order, Report

PROTOCOL = 3


class Hello(Model):
    """With `Welcome`, the part that every version must understand, so that it can be told of a mismatch."""

    model_config = ConfigDict(extra="ignore")
    protocol: int
    version: Label
    name: Name
    agent_id: Label


class Welcome(Model):
    model_config = ConfigDict(extra="ignore")
    refusal: str | None = None
    removed: bool = False
    store_id: str = ""
    log_cap_bytes: int = 0
    start_deadline_s: float = 0
    retention_s: float = 0
    figures_every_s: float = 0
    """How long news of nothing but use may wait, so that many nodes don't drown the controller."""


class Examination(Model):
    """What to check beyond the node's own health."""

    thorough: bool = False
    users: list[str] = []
    folders: dict[str, Json | None] = {}
    """With the controller's folder id of each."""
    self_test: Literal["report", "run"] | None = None
    """Give the GPU self-test's whole report, and perhaps run it first."""


class Question(Model):
    number: int
    probe: Probe | None = None
    examine: Examination | None = None
    terminal: tuple[str, str] | None = None
    """A task, and a name for the socket."""


class Answer(Model):
    number: int
    probed: ProbeResult | None = None
    findings: list[Finding] = []
    done: bool = False


class Command(Model):
    """From the controller. What is null has not changed."""

    keys: list[str] | None = None
    """Every task that should exist."""
    orders: list[Order] = []
    """Those that are new or changed."""
    drop: list[str] = []
    """Ended tasks of which the controller has all, or wants nothing. Only then do their files go."""
    mode: NodeMode | None = None
    question: Question | None = None
    dial: str | None = None
    """Call back under this name, and run a file server on that channel."""
    upload: Upload | None = None
    removed: bool = False


class Update(Model):
    """From the agent. What is null has not changed, and the first has everything."""

    time: float
    node: Node | None = None
    paths: Paths | None = None
    addresses: tuple[str, str] | None = None
    """Its own, and the controller's as it sees that."""
    built: list[str] | None = None
    tasks: list[str] | None = None
    """Those that it has been given already."""
    held: dict[str, Report | None] | None = None
    """Jobs' tasks that have no order, and whose files it keeps. One without a report has yet to be set aside."""
    reports: dict[str, Report] = {}
    load: tuple[float, float] | None = None
    """CPU and memory use, in percent."""
    answer: Answer | None = None
