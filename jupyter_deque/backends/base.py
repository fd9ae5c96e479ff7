"""The contract of every backend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from jupyter_deque.model.node import Node
from jupyter_deque.wire.tasks import Layout, Order, Report


class Backend(Protocol):
    """Level-triggered, so that a restart, a reconnect and a normal step take one path.

    No method blocks. A backend calls the `on_change` that it was made with when there is news.
    """

    async def start(self) -> None:
        """Find the nodes, and the tasks that an earlier controller left."""

    def close(self) -> None:
        """Let go. Tasks keep running."""

    def nodes(self) -> list[Node]: ...

    def layout(self, job: int, attempt: int) -> Layout: ...

    def sync(self, orders: Mapping[str, Order]) -> None:
        """Make exactly these tasks exist. An order that was sent before starts nothing again."""

    def reports(self) -> Mapping[str, Report]:
        """The latest on each ordered task. A result stays until its order is withdrawn."""

    def warnings(self) -> list[str]: ...
