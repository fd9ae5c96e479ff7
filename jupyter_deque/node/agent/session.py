"""One connection to the controller: orders and questions come in, and reports go out."""

import asyncio
import socket
import time
from contextlib import suppress
from functools import partial

from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.node import Node
from jupyter_deque.node import checks
from jupyter_deque.node.agent.held import HeldFolders
from jupyter_deque.node.agent.uplink import Uplink
from jupyter_deque.node.file_server import FileServer
from jupyter_deque.protocol.agents import Answer, Command, Question, Update
from jupyter_deque.protocol.tasks import Order, Report
from jupyter_deque.transport.background import in_thread, spawn
from jupyter_deque.transport.messages import MessageStream
from jupyter_deque.transport.streams import hang_up

LOAD_EVERY_S = 15


class Session:
    def __init__(self, line: MessageStream, uplink: Uplink, held: HeldFolders, figures_every_s: float = 0) -> None:
        self._line = line
        self._uplink = uplink
        self._held = held
        self._machine = held.machine
        self._told_held: dict[str, Report | None] = {}
        self._orders: dict[str, Order] = {}
        self._channels: set[socket.socket] = set()
        self._told: dict[str, Report] = {}
        self._told_of: tuple[Node, list[str]] | None = None
        self._telling: asyncio.Handle | None = None
        self._figures_every_s, self._told_at = figures_every_s, 0.0
        self._reminder: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        """Returns if the node is removed, and raises ConnectionError when the line breaks."""
        machine = self._machine
        self._told_of = node, built = machine.node(), sorted(machine.built)
        self._held.set_orders({})
        self._told_held = self._held.all()
        own = {"paths": machine.writer.paths, "tasks": machine.tasks(), "addresses": self._uplink.addresses}
        self._send(node=node, built=built, held=self._told_held, **own)
        measuring = spawn(self._measure())
        try:
            while not (command := await self._line.receive(Command)).removed:
                if command.mode:
                    machine.set_mode(command.mode)
                if command.keys is not None:
                    self._sync(command.keys, command.orders)
                if command.drop:
                    self._held.drop(command.drop)
                    self.changed()
                if command.question:
                    spawn(self._answer(command.question))
                if command.upload:
                    machine.note_upload(command.upload)
                if command.dial:
                    spawn(self._call_back(command.dial))
        finally:
            measuring.cancel()
            for channel in self._channels:
                hang_up(channel)

    def _send(self, **fields: object) -> None:
        self._line.send(Update(time=time.time()).but(**fields))

    def _sync(self, keys: list[str], changed: list[Order]) -> None:
        before, known = self._orders, self._orders | {order.key: order for order in changed}
        self._orders = {key: known[key] for key in keys}
        for key in before.keys() - self._orders.keys():
            self._told.pop(key, None)
        self._held.set_orders(self._orders)
        self._machine.sync(self._orders)
        self._machine.end_unordered()  # at once, since such a job's next attempt may be on its way here
        self.changed()

    def changed(self) -> None:
        if not self._telling:
            self._telling = asyncio.get_running_loop().call_soon(self._tell)

    def _tell(self) -> None:
        self._telling, machine = None, self._machine
        if (held := self._held.all()) != self._told_held:
            self._told_held = held
            self._send(held=held)
        reports = {key: r for key, r in machine.reports.items() if key in self._orders and r is not self._told.get(key)}
        node, built = now = machine.node(), sorted(machine.built)
        if not reports and now == self._told_of:
            return
        loop = asyncio.get_running_loop()
        if self._reminder:
            self._reminder.cancel()
        if loop.time() < (due_at := self._told_at + self._figures_every_s) and self._is_only_use(reports, node, built):
            self._reminder = loop.call_at(due_at, self.changed)
            return
        self._send(reports=reports, **{} if now == self._told_of else {"node": node, "built": built})
        self._told = self._told | reports
        self._told_of = now
        self._told_at = loop.time()

    def _is_only_use(self, reports: dict[str, Report], node: Node, built: list[str]) -> bool:
        """Whether all that is new is how busy things are."""
        assert self._told_of
        return (_without_use(node), built) == (_without_use(self._told_of[0]), self._told_of[1]) and all(
            key in self._told and report == self._told[key].but(use=report.use) for key, report in reports.items()
        )

    async def _measure(self) -> None:
        while True:
            self._send(load=checks.load())
            await asyncio.sleep(LOAD_EVERY_S)

    async def _answer(self, question: Question) -> None:
        machine, answer = self._machine, Answer(number=question.number)
        if question.probe:
            answer = answer.but(probed=await in_thread(partial(machine.probe, question.probe)))
        if question.examine:
            answer = answer.but(findings=await checks.examine(machine, question.examine))
        if question.terminal:
            answer = answer.but(done=machine.open_terminal(*question.terminal))
        self._send(answer=answer)

    async def _call_back(self, name: str) -> None:
        with suppress(OSError, DequeError):  # the controller gives up waiting, and asks again
            self._channels.add(connection := await self._uplink.open(f"agents/callbacks/{name}"))
            try:
                await in_thread(FileServer(connection).serve)
            finally:
                self._channels.discard(connection)


def _without_use(node: Node) -> Node:
    """That a GPU is busy at all stays, since it keeps interactive work from being culled."""
    gpus = [
        gpu.but(memory_used_bytes=None, utilization_percent=min(gpu.utilization_percent or 0, 1)) for gpu in node.gpus
    ]
    return node.but(gpus=gpus)
