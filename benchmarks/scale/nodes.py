"""Simulated nodes: each speaks the agent's protocol on its own sockets, as often as an agent would, but runs no job.

Usage: python -m benchmarks.scale.nodes URL NUMBER, with the token on standard input. Each further line there says how
many jobs end a second.
"""

import asyncio
import io
import json
import random
import sys
import time
from contextlib import suppress

from jupyter_deque import __version__
from jupyter_deque.content.listing import Listing, send_listing
from jupyter_deque.controller.app import allow_many_files
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.node import Gpu, Node, Paths
from jupyter_deque.model.probe import ProbeResult
from jupyter_deque.node.agent.uplink import Uplink
from jupyter_deque.node.gpus import READ_EVERY_S
from jupyter_deque.node.meter import METER_EVERY_S
from jupyter_deque.protocol.agents import PROTOCOL, Answer, Command, Hello, Update, Welcome
from jupyter_deque.protocol.tasks import Report, Result, Use
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.messages import MessageStream

GPUS = 8
LOG_LINE_EVERY_S = 10
PROGRAMS = {name: f"/opt/{name}" for name in ("python", "shell", "payload", "pip", "cloudpickle", "certificates")}


class SimulatedNode:
    def __init__(self, name: str, uplink: Uplink) -> None:
        self.name, self.uplink = name, uplink
        self.reports: dict[str, Report] = {}
        self.line: MessageStream | None = None

    def node(self) -> Node:
        card = {"model": "A100", "memory_bytes": 2**36}
        busy = (random.randint(80, 100) for _ in range(GPUS))
        gpus = [Gpu(id=f"GPU-{i}", index=str(i), utilization_percent=percent, **card) for i, percent in enumerate(busy)]
        return Node(name=self.name, cpus=96, memory_bytes=2**40, gpus=gpus)

    def send(self, **fields: object) -> None:
        if self.line:
            self.line.send(Update(time=time.time(), **fields))

    def end(self, key: str) -> None:
        self.reports[key] = self.reports[key].but(result=Result(cause="exited", exit_code=0, ended_at=time.time()))
        self.send(reports={key: self.reports[key]})

    async def run(self) -> None:
        while True:
            await asyncio.sleep(random.uniform(1, 2))
            with suppress(OSError, DequeError):
                await self.attend(await MessageStream.over(await self.uplink.open("agents/line")))

    async def attend(self, line: MessageStream) -> None:
        measuring = None
        try:
            line.send(Hello(protocol=PROTOCOL, version=__version__, name=self.name, agent_id=self.name))
            welcome, self.line = await line.receive(Welcome), line
            paths = Paths(home="/deque", runtime="/run/deque", programs=PROGRAMS)
            self.send(node=self.node(), paths=paths, tasks=list(self.reports), reports=self.reports)
            measuring = spawn(self.measure(max(welcome.figures_every_s, READ_EVERY_S)))
            while True:
                self.obey(await line.receive(Command))
        finally:
            self.line = None
            line.close()
            if measuring:
                measuring.cancel()

    def obey(self, command: Command) -> None:
        if command.keys is not None:
            new = {
                order.key: Report(place=order.place, started_at=time.time())
                for order in command.orders
                if order.key not in self.reports
            }
            self.reports = {key: report for key, report in self.reports.items() if key in command.keys} | new
            if new:
                self.send(reports=new)
        if question := command.question:
            probed = question.probe and ProbeResult(account=question.probe.user, sees=True, sees_file=True)
            self.send(answer=Answer(number=question.number, probed=probed))
        if command.dial:
            spawn(self.serve_files(command.dial))

    async def measure(self, every_s: float) -> None:
        metered_at = 0.0
        await asyncio.sleep(random.uniform(0, every_s))
        while True:
            reports = {}
            if (now := time.time()) >= metered_at + METER_EVERY_S:
                metered_at, use = now, Use(now, 4.0, 2**33)
                reports = {key: report.but(use=use) for key, report in self.reports.items() if not report.result}
            self.send(node=self.node(), reports=reports, load=(50.0, 50.0))
            await asyncio.sleep(every_s)

    async def serve_files(self, name: str) -> None:
        with suppress(OSError, DequeError, ValueError):
            reader, writer = await asyncio.open_connection(sock=await self.uplink.open(f"agents/callbacks/{name}"))
            try:
                if json.loads(await reader.readline())["do"] == "list_folder":
                    await reader.readline()
                    send_listing(empty := io.BytesIO(), Listing({}, {}, {}, None))
                    return writer.write(b"{}\n" + empty.getvalue())
                writer.write(b"{}\n")
                while not reader.at_eof():
                    with suppress(TimeoutError):
                        async with asyncio.timeout(random.uniform(0, 2 * LOG_LINE_EVERY_S)):
                            await reader.read()
                    writer.write(b"step 1000, loss 0.123\n")
            finally:
                writer.close()


async def end_jobs(nodes: list[SimulatedNode], per_second: float) -> None:
    while per_second:
        await asyncio.sleep(random.expovariate(per_second))
        running = [(node, key) for node in nodes for key, report in node.reports.items() if not report.result]
        for node, key in random.sample(running, min(len(running), 1)):
            node.end(key)


async def main(url: str, number: int) -> None:
    uplink = Uplink(url, input())
    nodes = [SimulatedNode(f"node-{index:04}", uplink) for index in range(number)]
    for node in nodes:
        spawn(node.run())
    ending = spawn(end_jobs(nodes, 0))
    while line := await asyncio.to_thread(sys.stdin.readline):
        ending.cancel()
        ending = spawn(end_jobs(nodes, float(line)))


if __name__ == "__main__":
    random.seed(0)
    allow_many_files()
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
