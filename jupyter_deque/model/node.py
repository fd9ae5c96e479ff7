"""What a node offers. An unknown figure is None, never 0."""

from __future__ import annotations

import re
from typing import Literal

from jupyter_deque.model.base import Model

DEFAULT_POOL = "default"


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
    trouble: Literal["outside", "lost"] | None = None
    """Why it is not handed out: something outside this controller uses it, or it stopped answering."""
    outside_processes: list[Process] = []

    def is_model(self, words: str) -> bool:
        """Whole words count, so that "a10" is not an A100 and "l4" is not an L40."""
        wanted, own = (re.findall(r"[a-z]+|\d+", text.lower()) for text in (words, self.model or ""))
        return any(own[start : start + len(wanted)] == wanted for start in range(len(own)))


class Node(Model):
    name: str
    pool: str = DEFAULT_POOL
    state: Literal["online", "offline", "drained"] = "online"
    cpus: float
    memory_bytes: int
    gpus: list[Gpu] = []
    units: dict[str, list[str]] = {}
    """The ids of each custom resource's units."""
    provider: str | None = None
    region: str | None = None
    labels: dict[str, str] = {}
    taints: dict[str, str] = {}
