"""The contract of every backend."""

import socket
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

from jupyter_deque.backends.file_client import OpenFileServer
from jupyter_deque.backends.staging import Staging
from jupyter_deque.model.health import Finding
from jupyter_deque.model.node import Node, NodeMode, Paths
from jupyter_deque.model.probe import Capabilities, Probe, ProbeResult
from jupyter_deque.model.resources import Placement
from jupyter_deque.protocol.agents import Examination
from jupyter_deque.protocol.api import NodeKind
from jupyter_deque.protocol.tasks import Order, PodRequest, Report

TaskId = tuple[str, str]
"""A node, and an order's key."""


@dataclass(frozen=True, kw_only=True)
class Assignment:
    order: Order
    backend: str
    staging: Staging | None = None
    pod: PodRequest | None = None
    ends_by: float = float("inf")
    """When its keeper will have ended it, whatever else happens."""

    @cached_property
    def id(self) -> TaskId:
        return self.order.node, self.order.key


class Listener(Protocol):
    def nodes_changed(self) -> None: ...

    def tasks_changed(self, *tasks: TaskId) -> None: ...


class Cache(Protocol):
    """Where data sets are kept for one node or several. Nodes that share one give equal objects."""

    @property
    def name(self) -> str: ...

    @property
    def note(self) -> str:
        """Why it takes long to open, in sentences."""

    def opened(self, placement: Placement) -> AbstractAsyncContextManager[OpenFileServer]:
        """For a job with that placement. It may take resources until it is closed."""


@dataclass(frozen=True)
class _NodesCache:
    backend: "Backend"
    name: str
    note: str = ""

    def opened(self, placement: Placement) -> AbstractAsyncContextManager[OpenFileServer]:
        return nullcontext(partial(self.backend.open_file_server, (self.name, "")))


class Backend(ABC):
    """Level-triggered, so that a restart, a reconnect and a normal step take one path.

    No method blocks. A backend tells its listener when there is news. What goes to a node that doesn't answer
    raises ConnectionError.
    """

    name: str
    """As jobs' records have it."""
    kind: NodeKind
    """How its nodes are shown."""
    can: Capabilities
    pool: str | None = None
    """The one pool that it serves, if it is a cluster. That then names, labels and checks its own nodes."""

    @abstractmethod
    def close(self) -> None:
        """Let go. Tasks keep running."""

    @abstractmethod
    def nodes(self) -> list[Node]:
        """A node that has not changed is the same object as before."""

    @abstractmethod
    def paths(self, node: str) -> Paths: ...

    @abstractmethod
    def has_built(self, node: str, build: str) -> bool: ...

    def cache_of(self, node: str) -> Cache | None:
        """None where each task gets its own copy of its data sets."""
        return _NodesCache(self, node)

    @abstractmethod
    def probe(self, node: str, probe: Probe) -> ProbeResult | Awaitable[ProbeResult]: ...

    @abstractmethod
    async def examine(self, node: str, what: Examination) -> list[Finding]: ...

    async def examine_pool(self) -> list[Finding]:
        """What is its pool's own, apart from the nodes."""
        return []

    def set_mode(self, node: str, mode: NodeMode) -> None:
        """For now, and for whenever it comes back. A cluster's nodes have none."""
        return

    def why_not_removable(self, node: str) -> str | None:
        """What to do instead."""
        return None

    def warnings(self) -> list[str]:
        return []

    async def tidy(self, older_than_s: float) -> None:
        """Remove its own leftovers."""
        return

    def load(self, node: str) -> tuple[float, float] | None:
        """CPU and memory use, in percent."""
        return None

    @abstractmethod
    async def open_file_server(self, task: TaskId) -> socket.socket:
        """A connection on which a file server near the task waits for one request."""

    @abstractmethod
    async def open_terminal(self, task: TaskId, name: str) -> bool:
        """Start a terminal among the task's own processes, on a socket of this name. False if it has ended."""

    @abstractmethod
    def sync(self, assignments: Mapping[TaskId, Assignment]) -> None:
        """Make exactly these tasks exist. An order that was sent before starts nothing again."""

    @abstractmethod
    def reports(self) -> Mapping[TaskId, Report]:
        """The latest on each ordered task. A result stays until its order is withdrawn."""
