"""The contract of every backend."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from jupyter_deque.model.node import Node
from jupyter_deque.wire.tasks import Layout, Order, Place, Report


class Backend(Protocol):
    """Level-triggered, so that a restart, a reconnect and a normal step take one path.

    No method blocks. A backend calls the `on_change` that it was made with when there is news.
    """

    async def start(self) -> None:
        """Find the nodes, and the tasks that an earlier controller left."""

    def close(self) -> None:
        """Let go. Tasks keep running."""

    def nodes(self) -> list[Node]: ...

    def layout(self, place: Place, attempt: int) -> Layout: ...

    def has_built(self, build: str) -> bool: ...

    def check_images(self) -> None:
        """Raises a refusal if jobs with an image can't run here."""

    async def tidy(self) -> None:
        """Remove what ended tasks left behind."""

    def open_terminal(self, task: str, name: str) -> bool:
        """Start a terminal among the task's own processes, on a socket of this name. False if it has ended."""

    def sync(self, orders: Mapping[str, Order]) -> None:
        """Make exactly these tasks exist. An order that was sent before starts nothing again."""

    def reports(self) -> Mapping[str, Report]:
        """The latest on each ordered task. A result stays until its order is withdrawn."""

    def warnings(self) -> list[str]: ...
