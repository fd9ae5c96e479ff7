"""The machines whose agents dial in. Silence is not death: a silent node's tasks keep what they hold."""

import asyncio
import itertools
import logging
import os
import socket
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jupyter_deque.backends.base import Assignment, Backend, Listener, TaskId
from jupyter_deque.backends.saved_tasks import SavedTask
from jupyter_deque.backends.stager import Stager
from jupyter_deque.backends.staging import Staging
from jupyter_deque.model.health import Finding
from jupyter_deque.model.node import Node, NodeMode, Paths
from jupyter_deque.model.probe import Capabilities, Probe, ProbeResult
from jupyter_deque.model.units import rough_duration
from jupyter_deque.node.job_folder import JobFolder
from jupyter_deque.node.task import ended
from jupyter_deque.protocol.agents import Answer, Command, Examination, Question, Update
from jupyter_deque.protocol.cloud import Upload
from jupyter_deque.protocol.tasks import Order, Report, parse_task_key
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.messages import MessageStream
from jupyter_deque.transport.streams import hang_up

LOOPBACK = "127.0.0.1"
DIAL_PATIENCE_S = 15
STAGERS_DIALING = 50  # at a time, since after a restart every task's stager wants its log
ANSWER_PATIENCE_S = 30
SELF_TEST_PATIENCE_S = 600
MAX_SKEW_S = 5
log = logging.getLogger(__name__)


@dataclass
class _Task:
    assignment: Assignment
    stager: Stager
    ready: bool = False
    """What it needs is on the node, so its order may go."""
    delivering: asyncio.Task[None] | None = None
    saved: SavedTask | None = None
    """What its machine left in a bucket, which answers in its place."""


class _Agent:
    def __init__(self, node: Node, paths: Paths) -> None:
        self.node, self.paths = node.but(state="offline"), paths
        self.line: MessageStream | None = None
        self.silent_since = time.time()
        self.why_silent = "it has not called since the controller started"
        self.has_called = False
        self.mode: NodeMode | None = None
        self.addresses = LOOPBACK, LOOPBACK
        self.built: set[str] = set()
        self.given: set[str] = set()
        self.held: dict[str, Report | None] = {}
        self.to_drop: list[str] = []
        self.skew_s = 0.0
        self.load: tuple[float, float] | None = None
        self.tasks: dict[str, _Task] = {}
        self.sent: dict[str, Order] | None = None
        self.answers: dict[int, asyncio.Future[Answer]] = {}
        self.channels: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class AgentsBackend(Backend):
    name = "agents"
    kind = "agent"
    can = Capabilities(suspend=True)

    def __init__(self, store_id: str, listener: Listener, *, lost_after_s: float) -> None:
        self._store_id, self._listener, self._lost_after_s = store_id, listener, lost_after_s
        self._agents: dict[str, _Agent] = {}
        self._reports: dict[TaskId, Report] = {}
        self._assigned: Mapping[TaskId, Assignment] = {}
        self._calls: dict[str, asyncio.Future[socket.socket]] = {}
        self._numbers = itertools.count()
        self._dials = asyncio.Semaphore(STAGERS_DIALING)
        self._watching: asyncio.Task[None] | None = None
        self.has_synced = False
        self.on_orders: dict[str, Callable[[], None]] = {}
        """By node, whom to tell when its orders have changed."""

    def close(self) -> None:
        for agent in self._agents.values():
            self._drop(agent, "the controller stopped")
            for task in agent.tasks.values():
                task.stager.close()

    # Who is there

    def know(self, node: Node, paths: Paths) -> None:
        self._agents.setdefault(node.name, _Agent(node, paths))

    def is_connected(self, name: str) -> bool:
        return name in self._agents and self._agents[name].line is not None

    def has_called(self, name: str) -> bool:
        return name in self._agents and self._agents[name].has_called

    def refused(self, name: str, why: str) -> None:
        if name in self._agents and not self.is_connected(name):
            self._agents[name].why_silent = why

    def remove(self, name: str) -> None:
        if agent := self._agents.pop(name, None):
            if agent.line:
                agent.line.send(Command(removed=True))
            self._drop(agent, "it was removed")
            for task in agent.tasks.values():
                _give_up(task, f"an admin removed its node, {name}")
            self._listener.nodes_changed()

    async def attend(self, line: MessageStream, first: Update) -> None:
        """Until the line breaks."""
        assert first.node
        assert first.paths
        self.know(first.node, first.paths)
        agent = self._agents[first.node.name]
        self._drop(agent, "it called again")
        agent.line, agent.paths, agent.sent, agent.given = line, first.paths, None, set(first.tasks or ())
        agent.skew_s, agent.has_called = first.time - time.time(), True
        agent.addresses = first.addresses or agent.addresses
        if agent.mode:
            line.send(Command(mode=agent.mode))
        self._hear(agent, first)
        for key, task in agent.tasks.items():
            task.ready = False
            self._prepare(agent, key, task)
        self._send_orders(agent)
        log.info("Node %s has joined.", agent.node.name)
        try:
            while True:
                update = await line.receive(Update)
                if agent.line is not line:
                    return
                self._hear(agent, update)
        except ConnectionError as error:
            if agent.line is line:
                log.warning("Node %s is offline: %s.", agent.node.name, error)
                self._drop(agent, str(error))
        finally:
            if agent.line is line:
                self._drop(agent, "its token was revoked")

    def _drop(self, agent: _Agent, why: str) -> None:
        if not agent.line:
            return
        agent.line.close()
        agent.line, agent.load, agent.silent_since, agent.why_silent = None, None, time.time(), why
        agent.node, agent.held = agent.node.at_rest().but(state="offline"), {}
        for channel in agent.channels:
            hang_up(channel)
        for waiting in agent.answers.values():
            if not waiting.done():
                waiting.set_exception(ConnectionError(why))
        self._listener.nodes_changed()

    def _hear(self, agent: _Agent, update: Update) -> None:
        if update.node:
            agent.node = update.node.but(name=agent.node.name, state="online", planned=False)
            self._listener.nodes_changed()
        if update.built is not None:
            agent.built = set(update.built)
        if update.held is not None:
            agent.held = {key: report and _on_our_clock(report, agent.skew_s) for key, report in update.held.items()}
            self._listener.tasks_changed()
        agent.load = update.load or agent.load
        for key, report in update.reports.items():
            if task := agent.tasks.get(key):
                task.stager.hear(_on_our_clock(report, agent.skew_s).but(place=task.assignment.order.place))
        if update.answer and (waiting := agent.answers.get(update.answer.number)) and not waiting.done():
            agent.skew_s = update.time - time.time()
            waiting.set_result(update.answer)

    def nodes(self) -> list[Node]:
        return [agent.node for agent in self._agents.values()]

    def paths(self, node: str) -> Paths:
        if node not in self._agents:
            raise ConnectionError("it has been removed")
        return self._agents[node].paths

    def address_of(self, node: str, gang: list[str], own: str) -> str:
        """A node that isn't an agent, or that calls on loopback, is the controller's host. `own` is that host's."""
        known = self._agents[node].addresses[0] if node in self._agents else own or LOOPBACK
        others = (self._agents[name].addresses[1] for name in gang if name in self._agents)
        afar = next((address for address in others if not address.startswith(("127.", "::1"))), None)
        return own or afar if afar and known.startswith(("127.", "::1")) else known

    def has_built(self, node: str, build: str) -> bool:
        return build in self._agents[node].built

    def set_mode(self, node: str, mode: NodeMode) -> None:
        if (agent := self._agents[node]).mode != mode:
            agent.mode = mode
            if agent.line:
                agent.line.send(Command(mode=mode))

    def load(self, node: str) -> tuple[float, float] | None:
        return self._agents[node].load

    # Questions and file servers

    def _line_to(self, node: str) -> tuple[_Agent, MessageStream]:
        if not (agent := self._agents.get(node)) or not agent.line:
            raise ConnectionError(agent.why_silent if agent else "it has been removed")
        return agent, agent.line

    async def _ask(self, node: str, patience_s: float = ANSWER_PATIENCE_S, **fields: object) -> Answer:
        (agent, line), number = self._line_to(node), next(self._numbers)
        agent.answers[number] = asyncio.get_running_loop().create_future()
        line.send(Command(question=Question(number=number).but(**fields)))
        try:
            async with asyncio.timeout(patience_s):
                return await agent.answers[number]
        except TimeoutError:
            raise ConnectionError(f"it gave no answer in {patience_s} s") from None
        finally:
            del agent.answers[number]

    async def probe(self, node: str, probe: Probe) -> ProbeResult:
        return (await self._ask(node, probe=probe)).probed or ProbeResult(problem=f"{node} gave no answer.")

    async def examine(self, node: str, what: Examination) -> list[Finding]:
        answer = await self._ask(node, SELF_TEST_PATIENCE_S if what.self_test else ANSWER_PATIENCE_S, examine=what)
        findings, skew_s = answer.findings, self._line_to(node)[0].skew_s
        if abs(skew_s) <= MAX_SKEW_S:
            return [*findings, Finding(check="clock", level="ok", message="It agrees with the controller's.")]
        message = f"It is {rough_duration(abs(skew_s))} {'ahead' if skew_s > 0 else 'behind'}. Switch on NTP there."
        return [*findings, Finding(check="clock", level="warning", message=message)]

    async def open_terminal(self, task: TaskId, name: str) -> bool:
        return (await self._ask(task[0], terminal=(task[1], name))).done

    async def open_file_server(self, task: TaskId) -> socket.socket:
        (agent, line), name = self._line_to(task[0]), os.urandom(16).hex()
        self._calls[name] = asyncio.get_running_loop().create_future()
        line.send(Command(dial=name))
        channel = None
        try:
            async with asyncio.timeout(DIAL_PATIENCE_S):
                channel = await self._calls[name]
        except TimeoutError:
            raise ConnectionError("it did not call back") from None
        finally:
            call = self._calls.pop(name)
            if not channel and call.done() and not call.cancelled():  # it called back just as the wait ended
                call.result().close()
        if agent.line is not line:
            channel.close()
            raise ConnectionError(agent.why_silent)
        agent.channels.add(channel)
        return channel

    async def _open_in_turn(self, task: TaskId) -> socket.socket:
        if (known := self._task(task)) and known.saved:
            return known.saved.open_file_server()
        self._line_to(task[0])
        async with self._dials:
            return await self.open_file_server(task)

    def expects(self, name: str) -> bool:
        return name in self._calls and not self._calls[name].done()

    def called_back(self, name: str, channel: socket.socket) -> None:
        if self.expects(name):
            self._calls[name].set_result(channel)
        else:
            channel.close()

    # Tasks

    def sync(self, assignments: Mapping[TaskId, Assignment]) -> None:
        self.has_synced = True
        if assignments is self._assigned:
            return
        before, self._assigned = self._assigned, assignments
        touched = set()
        for name, key in before.keys() - assignments.keys():
            self._reports.pop((name, key), None)
            if (agent := self._agents.get(name)) and (task := agent.tasks.pop(key, None)):
                task.stager.forget()
                agent.given.discard(key)
                if not task.stager.report.files_left:
                    agent.to_drop.append(key)
                if task.delivering:
                    task.delivering.cancel()
                touched.add(name)
        for (name, key), assignment in assignments.items():
            if before.get((name, key)) is assignment:
                continue
            if (agent := self._agents.get(name)) and (key in agent.tasks or assignment.staging):
                task = agent.tasks.get(key) or agent.tasks.setdefault(key, self._take(agent, assignment))
                task.assignment = assignment
                self._prepare(agent, key, task)
                touched.add(name)
            elif not (report := self._reports.get((name, key))) or not report.result:
                result = ended("lost", "it could not be launched" if agent else "an admin removed its node or its pool")
                self._set(assignment.id, Report(place=assignment.order.place, result=result, files_left=True))
        for name in touched:
            self._send_orders(self._agents[name])
        if assignments and not self._watching:
            self._watching = spawn(self._watch_silence())

    def reports(self) -> Mapping[TaskId, Report]:
        return self._reports

    def held(self) -> dict[TaskId, Report | None]:
        """The jobs' tasks that have no order, but whose files an agent that is online still has."""
        return {
            (name, key): report
            for name, agent in self._agents.items()
            if agent.held
            for key, report in agent.held.items()
            if (name, key) not in self._assigned
        }

    def jobs_held_on(self, node: str) -> list[int]:
        tasks = (parse_task_key(key) for name, key in self.held() if name == node)
        return sorted({int(task[0].name) for task in tasks if task})

    def drop(self, task: TaskId) -> None:
        """Lets its agent delete a held task's files."""
        if (agent := self._agents.get(task[0])) and agent.line:
            agent.held.pop(task[1], None)
            agent.line.send(Command(drop=[task[1]]))

    def _set(self, task: TaskId, report: Report) -> None:
        if task in self._assigned:
            self._reports[task] = report
            self._listener.tasks_changed(task)

    def _take(self, agent: _Agent, assignment: Assignment) -> _Task:
        order, task = assignment.order, assignment.id
        assert assignment.staging
        log = JobFolder(Path(agent.paths.home), self._store_id, order.place).task_log(order.attempt, order.rank)
        stager: Stager = Stager(
            order,
            assignment.staging,
            str(log),
            partial(self._open_in_turn, task),
            lambda: self._set(task, stager.report),
        )
        return _Task(assignment, stager)

    def _prepare(self, agent: _Agent, key: str, task: _Task) -> None:
        order, staging = task.assignment.order, task.assignment.staging
        if task.stager.report.result and key not in agent.given:
            return  # it was called off here, and the node never heard of it
        if key in agent.given or order.stop or not order.launch or not staging or not staging.needs_delivery:
            task.ready = True
            if task.delivering:
                task.delivering.cancel()
        elif agent.line and not task.ready and not task.delivering:
            task.delivering = spawn(self._deliver(agent, task))

    async def _deliver(self, agent: _Agent, task: _Task) -> None:
        try:
            if await task.stager.keep_delivering(lambda: agent.line is not None and not task.ready):
                task.ready = True
                self._send_orders(agent)
        finally:
            task.delivering = None

    def _send_orders(self, agent: _Agent) -> None:
        orders = {key: task.assignment.order for key, task in agent.tasks.items() if task.ready}
        changed = [order for key, order in orders.items() if order is not (agent.sent or {}).get(key)]
        if agent.line and (changed or agent.sent is None or agent.sent.keys() != orders.keys()):
            agent.line.send(Command(keys=list(orders), orders=changed, drop=agent.to_drop))
            agent.sent, agent.to_drop = orders, []
            if tell := self.on_orders.get(agent.node.name):
                tell()

    async def _watch_silence(self) -> None:
        """A keeper holds the limit by itself, so past it a task is gone even if nobody says so."""
        while self._assigned:
            await asyncio.sleep(min(self._lost_after_s / 2, 5))
            for name, agent in self._agents.items():
                for task in agent.tasks.values() if not agent.line else ():
                    if time.time() > max(task.assignment.ends_by, agent.silent_since) + self._lost_after_s:
                        _give_up(task, f"its node, {name}, stayed silent past its time limit")
        self._watching = None

    # Machines that save to a bucket

    def _task(self, task: TaskId) -> _Task | None:
        return self._agents[task[0]].tasks.get(task[1]) if task[0] in self._agents else None

    def is_assigned(self, task: TaskId) -> bool:
        return task in self._assigned

    def job_tasks(self, node: str) -> dict[TaskId, Staging | None]:
        tasks = self._agents[node].tasks if node in self._agents else {}
        return {(node, key): task.assignment.staging for key, task in tasks.items() if parse_task_key(key)}

    def send_upload(self, node: str, upload: Upload) -> None:
        self._line_to(node)[1].send(Command(upload=upload))

    async def collect_saved(self, task: TaskId, saved: SavedTask, report: Report, where: str) -> bool:
        """Returns once its end is stored, with whether all its files are safe."""
        if not (known := self._task(task)):
            return True  # its machine has handed it over meanwhile
        known.saved = saved
        known.stager.hear(report.but(place=known.assignment.order.place))
        while self._task(task) is known:
            await asyncio.sleep(0.2)
        end = known.stager.report
        is_safe = end.result is not None and not (end.collecting or end.files_trouble or end.files_left)
        if not is_safe:
            known.stager.say(f"Its files are still {where}, as the numbered parts of a tar archive.")
        return is_safe


def _give_up(task: _Task, why: str) -> None:
    if task.stager.report.collecting or not task.stager.report.result:
        task.stager.abandon(why)


def _on_our_clock(report: Report, skew_s: float) -> Report:
    if abs(skew_s) <= MAX_SKEW_S:
        return report
    times = {
        name: time - skew_s
        for name in ("started_at", "active_at", "stirred_at", "failed_at")
        if (time := getattr(report, name))
    }
    return report.but(**times, result=report.result and report.result.but(ended_at=report.result.ended_at - skew_s))
