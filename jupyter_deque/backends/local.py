"""The controller's own host."""

from __future__ import annotations

from collections.abc import Mapping

from jupyter_deque.machine import inventory
from jupyter_deque.machine.machine import Machine
from jupyter_deque.model.node import Node
from jupyter_deque.wire.tasks import Layout, Order, Place, Report


class LocalBackend:
    def __init__(self, machine: Machine, *, offered: bool) -> None:
        """A host that isn't `offered` gets no new tasks, but those that it has are seen to their end."""
        self._offered = offered
        self._machine = machine

    async def start(self) -> None:
        await self._machine.start()

    def close(self) -> None:
        self._machine.close()

    def nodes(self) -> list[Node]:
        return [self._machine.node()] if self._offered else []

    def layout(self, place: Place, attempt: int) -> Layout:
        return self._machine.writer.layout(place, attempt)

    def has_built(self, build: str) -> bool:
        ready = self._machine.writer.folder(Place("builds", build)).ready
        if ready.exists():
            ready.touch()  # it is in use, and so not due for removal
        return ready.exists()

    def check_images(self) -> None:
        self._machine.containers.engine()

    async def tidy(self) -> None:
        await self._machine.tidy()

    def open_terminal(self, task: str, name: str) -> bool:
        return self._machine.open_terminal(task, name)

    def sync(self, orders: Mapping[str, Order]) -> None:
        self._machine.sync(orders)

    def reports(self) -> Mapping[str, Report]:
        return self._machine.reports

    def warnings(self) -> list[str]:
        warnings = []
        if error := self._machine.gpus.error:
            warnings.append(f"NVIDIA's driver library reports trouble: {error}. Check it with nvidia-smi.")
        if inventory.in_container():
            warnings.append("The controller runs in a container, so its jobs end when that container does.")
        return warnings
