"""The controller's own host."""

from __future__ import annotations

import socket
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from jupyter_deque.backends.base import Assignment, Listener, TaskId
from jupyter_deque.machine import checks, inventory
from jupyter_deque.machine.desk import Desk
from jupyter_deque.machine.machine import Machine
from jupyter_deque.machine.settings import MachineSettings
from jupyter_deque.model.health import Finding
from jupyter_deque.model.node import Node, Paths
from jupyter_deque.model.visit import Ask, Visit
from jupyter_deque.wire.agents import Examination
from jupyter_deque.wire.background import in_thread, spawn
from jupyter_deque.wire.tasks import Report


class LocalBackend:
    def __init__(
        self, home: Path, store_id: str, settings: MachineSettings, listener: Listener, *, offered: bool
    ) -> None:
        """A host that isn't `offered` gets no new tasks, but those that it has are seen to their end."""
        self._offered, self._listener = offered, listener
        self.machine = Machine(home, store_id, settings, self._changed)
        self._node = self.machine.node()
        self._ids: dict[str, TaskId] = {}

    def _changed(self) -> None:
        if (node := self.machine.node()) != self._node:
            self._node = node
            self._listener.nodes_changed()
        self._listener.tasks_changed()

    async def start(self) -> None:
        await self.machine.start()
        self._changed()

    def close(self) -> None:
        self.machine.close()

    def nodes(self) -> list[Node]:
        return [self._node] if self._offered else []

    def paths(self, node: str) -> Paths:
        return self.machine.writer.paths

    def has_built(self, node: str, build: str) -> bool:
        return build in self.machine.built

    async def visit(self, node: str, ask: Ask) -> Visit:
        return await in_thread(partial(self.machine.visit, ask))

    async def examine(self, node: str, what: Examination) -> list[Finding]:
        return await in_thread(partial(checks.examine, self.machine, what))

    def load(self, node: str) -> tuple[float, float]:
        return checks.load()

    async def open_desk(self, task: TaskId) -> socket.socket:
        ours, theirs = socket.socketpair()
        spawn(in_thread(Desk(theirs).serve))
        return ours

    async def open_terminal(self, task: TaskId, name: str) -> bool:
        return self.machine.open_terminal(task[1], name)

    def sync(self, assignments: Mapping[TaskId, Assignment]) -> None:
        before, self._ids = self._ids, {key: (node, key) for node, key in assignments}
        self.machine.sync({key: assignment.order for (_, key), assignment in assignments.items()})
        if before.keys() != self._ids.keys() and self.machine.node() != self._node:  # tasks were adopted, or let go
            self._changed()

    def reports(self) -> Mapping[TaskId, Report]:
        return {self._ids[key]: report for key, report in self.machine.reports.items()}

    def warnings(self) -> list[str]:
        warnings = []
        if error := self.machine.gpus.error:
            warnings.append(f"NVIDIA's driver library reports trouble: {error}. Check it with nvidia-smi.")
        if self._offered and inventory.in_container():
            warnings.append("The controller runs in a container, so its jobs end when that container does.")
        return warnings
