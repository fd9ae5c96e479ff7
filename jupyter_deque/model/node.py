"""What a node offers. An unknown figure is None, never 0."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal

from jupyter_deque.model.base import Cpus, Json, Label, Model, Name, Time
from jupyter_deque.model.resources import PositiveSize

DEFAULT_POOL = "default"
_WORD = re.compile(r"[a-z\d]+")


def _parts(text: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", text.lower())


@lru_cache(1024)  # the scheduler asks of each card, at each pass
def _is_model(model: str, words: str) -> bool:
    own, starts = _parts(model), [_parts(model[word.start() :]) for word in _WORD.finditer(model)]
    in_a_row = any(own[start : start + len(_parts(words))] == _parts(words) for start in range(len(own)))
    wanted = map(_parts, _WORD.findall(words))
    return in_a_row or (bool(own) and all(any(rest[: len(word)] == word for rest in starts) for word in wanted))


class Process(Model):
    pid: int
    user: str | None = None


class Gpu(Model):
    id: str
    """What is booked: the UUID of a detected GPU, or the id of a declared one."""
    index: str
    """What goes in CUDA_VISIBLE_DEVICES: a number, or a UUID on a host with MIG slices."""
    model: str | None = None
    memory_bytes: int | None = None
    memory_used_bytes: int | None = None
    utilization_percent: int | None = None
    pretend: bool = False
    """Declared, with no device behind it."""
    metered: bool = True
    """False where nothing tells its use, as on Kubernetes without Prometheus."""
    checkpoints: bool = False
    """The self-test has moved a CUDA process off it and back."""
    trouble: Literal["outside", "lost"] | None = None
    """Why it is not handed out: something outside this controller uses it, or it no longer answers or computes."""
    outside_processes: list[Process] = []
    """On a GPU that a job holds, those of other users."""

    def is_model(self, words: str) -> bool:
        """Whole words count, so that "a10" is not an A100. Others may lie between, as in V100-SXM2-32GB."""
        return _is_model((self.model or "").lower(), words.lower())


class Enforcement(Model):
    """What a node holds its jobs to, beyond their time limits."""

    cgroups: bool = False
    fence: bool = False
    """A plain process can open no GPU but its own."""
    summary: str = ""


class NodeMode(Model):
    """What an admin has said that the node itself must act on."""

    fence: bool = True
    drained: bool = False


class Node(Model):
    name: str
    pool: str = DEFAULT_POOL
    state: Literal["online", "offline", "drained"] = "online"
    cpus: float
    memory_bytes: int
    gpus: list[Gpu] = []
    driver: str | None = None
    """The version of its GPUs' driver."""
    units: dict[str, list[str]] = {}
    """The ids of each custom resource's units."""
    provider: str | None = None
    region: str | None = None
    labels: dict[str, str] = {}
    taints: dict[str, str] = {}
    outside_cpus: float = 0
    """What other people's pods have asked for."""
    outside_memory_bytes: int = 0
    outside_units: dict[str, int] = {}
    enforcement: Enforcement = Enforcement()
    takes_pods: bool = False
    planned: bool = False
    """It doesn't exist yet: its pool could grow by it."""
    owner: str | None = None
    """The only user whose jobs it takes."""
    rented: bool = False
    """It costs money, so it takes only jobs that name its pool or its provider."""
    price: float | None = None
    """For an hour."""
    ends_at: Time | None = None
    """When its provider takes it back. It takes only jobs that are sure to end before."""
    lifetime_s: float | None = None
    """For one that is planned, how long it will last."""
    is_ending: bool = False
    """Its provider has given notice, so it takes no more jobs."""

    def is_for(self, user: str | None) -> bool:
        return self.owner is None or self.owner == user

    def lasts(self, seconds: float, now: float) -> bool:
        return now + seconds <= self.ends_at if self.ends_at else not self.lifetime_s or seconds <= self.lifetime_s

    def at_rest(self) -> Node:
        """Without the figures that change from second to second."""
        still: Json = {"memory_used_bytes": None, "utilization_percent": None, "trouble": None, "outside_processes": []}
        gpus = [gpu.but(**still, metered=True) for gpu in self.gpus]
        return self.but(gpus=gpus, outside_cpus=0, outside_memory_bytes=0, outside_units={})


class NodeSettings(Model):
    """What an admin says of a node, in place of what it says itself. Null: as the node says."""

    pool: Name | None = None
    provider: Label | None = None
    region: Label | None = None
    labels: dict[Label, Label] | None = None
    taints: dict[Label, Label] | None = None
    cpus: Cpus | None = None
    memory: PositiveSize | None = None
    gpu_ids: list[Label] | None = None
    """Offer only these of its GPUs, by number or UUID."""
    gpu_model: Label | None = None
    gpu_memory: PositiveSize | None = None
    fence: Literal["on", "off"] | None = None
    """`off`: its jobs can open each other's GPUs."""

    def over(self, node: Node) -> Node:
        own = {name: getattr(self, name) for name in ("pool", "provider", "region", "labels", "taints", "cpus")}
        card = {name: value for name, value in (("model", self.gpu_model), ("memory_bytes", self.gpu_memory)) if value}
        gpus = [
            gpu.but(**card) if card else gpu
            for gpu in node.gpus
            if self.gpu_ids is None or {gpu.id, gpu.index} & set(self.gpu_ids)
        ]
        changes = {name: value for name, value in own.items() if value is not None}
        return node.but(**changes, gpus=gpus, memory_bytes=self.memory or node.memory_bytes)


class Paths(Model):
    """Where Deque's own folders and programs are on a node."""

    home: str
    runtime: str
    programs: dict[str, str | None]
    """By the names of `Layout`. A pod, which has one job, fixes that job's folders here too."""

    @property
    def datasets(self) -> str:
        return f"{self.home}/datasets"


class NodeRecord(Model):
    """What is kept of a node while it is away."""

    name: str
    settings: NodeSettings = NodeSettings()
    drained: bool = False
    added_by: str | None = None
    added_at: Time | None = None
    agent_id: str | None = None
    detected: Node | None = None
    paths: Paths | None = None
    removed: bool = False
    """Kept so that its agent, if it was away, learns of it."""
    elastic_pool: str | None = None
    """The pool that added it, and may remove it."""
    shape: int = 0
    machine: str | None = None
    """Its provider's id for it."""
    revivals: int = 0
    """How often its machine has been started again, to hand over its files."""
    leaving: bool = False
    ends_at: Time | None = None
