"""A pool is a group of nodes, and what it adds to every job that runs on them."""

from __future__ import annotations

from jupyter_deque.model.base import Cpus, Label, Model, Name
from jupyter_deque.model.environment import Mounts, Variables
from jupyter_deque.model.resources import PositiveSize


class PoolSettings(Model):
    provider: Label | None = None
    """For its nodes that name none."""
    region: Label | None = None
    bind_mounts: Mounts = []
    """For each container. A job's own mount at the same place wins."""
    variables: Variables = {}
    """For each job. A job's own win."""
    cpus_per_gpu: Cpus | None = None
    """For GPU jobs that ask for no number of CPUs."""
    memory_per_gpu: PositiveSize | None = None


class Pool(PoolSettings):
    name: Name
