"""A backend that runs nothing, and a clock that moves only when it is told to."""

from jupyter_deque.backends.base import Backend
from jupyter_deque.model.job import Peer
from jupyter_deque.model.node import Gpu, Node, Paths
from jupyter_deque.model.probe import Capabilities, ProbeResult
from jupyter_deque.protocol.tasks import Report, Result, Switched

PROGRAMS = {"python": "python3", "shell": "/bin/sh", "payload": "/p", "pip": "/p", "cloudpickle": "/p"}


class Clock:
    def __init__(self):
        self.now = 2e9

    def __call__(self):
        return self.now


def node(name, gpus=1, **more):
    cards = [Gpu(id=f"{name}-{index}", index=str(index), pretend=True) for index in range(gpus)]
    return Node(name=name, cpus=64, memory_bytes=2**36, gpus=cards, **more)


class FakeBackend(Backend):
    """A task starts as soon as it is ordered, and ends when the test says so. It outlives a controller."""

    name, kind, can = "fake", "controller", Capabilities(shares_home=True, suspend=True)

    def __init__(self, home, nodes, clock):
        self.home, self.all, self.clock = home, nodes, clock
        self.listener = None
        self.orders, self.said, self.built = {}, {}, set()
        self.started = []
        """The key of each task, each time that one was started."""
        self.launches = {}
        """The latest of each job."""
        self.answers = {}
        """To probes, by node."""
        self.obeys_stops = self.answers_switches = True
        self.switch_outcome, self.refuses = {}, {}
        """What a switch is answered with, and why it is refused, by job."""

    def close(self):
        pass

    def nodes(self):
        return self.all

    def paths(self, node):
        return Paths(home=str(self.home), runtime="/run", programs=PROGRAMS | {"certificates": None})

    def has_built(self, node, build):
        return (node, build) in self.built

    def probe(self, node, probe):
        return self.answers.get(node) or ProbeResult(account=probe.user, sees=True, sees_file=True)

    async def examine(self, node, what):
        return []

    async def open_file_server(self, task):
        raise ConnectionError("it has no files")

    async def open_terminal(self, task, name):
        return False

    def reports(self):
        return self.said

    def sync(self, assignments):
        self.orders = {task: assignment.order for task, assignment in assignments.items()}
        self.said = {task: report for task, report in self.said.items() if task in assignments}
        for task, order in self.orders.items():
            if task not in self.said:
                assert order.launch, f"{task} was lost"
                self.started.append(order.key)
                self.launches[order.place.name] = order.launch
                self.say(task, started_at=self.clock(), peer=Peer(address=task[0], ports=[1]))
            if order.stop and self.obeys_stops and not self.said[task].result:
                self.end(task, "stopped")
            answered = getattr(self.said[task].switched, "number", 0)
            if order.switch and self.answers_switches and answered != order.switch.number:
                problem = self.refuses.get(order.place.name)
                outcome = {"outcome": "refused", "problem": problem} if problem else self.switch_outcome
                self.say(task, switched=Switched(number=order.switch.number, **outcome))

    def say(self, task, **news):
        self.said[task] = self.said.get(task, Report(place=self.orders[task].place)).but(**news)
        self.listener.tasks_changed(task)

    def end(self, task, how=0, warned=False, **news):
        """`how` is an exit code, or another cause."""
        cause, code = ("exited", how) if isinstance(how, int) else (how, None)
        if self.orders[task].place.kind == "builds" and how == 0:
            self.built.add((task[0], self.orders[task].place.name))
        self.say(task, result=Result(cause=cause, exit_code=code, warned=warned, ended_at=self.clock()), **news)

    def task_of(self, job_id, rank=0):
        (task,) = [task for task, order in self.orders.items() if (order.place.name, order.rank) == (str(job_id), rank)]
        return task

    def builds(self):
        """The task of each that is under way, by node."""
        return {task[0]: task for task, order in self.orders.items() if order.place.kind == "builds"}
