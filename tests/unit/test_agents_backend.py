"""The controller's calls to an agent, over a real line."""

import asyncio
import socket
import time
from types import SimpleNamespace

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.backends.base import Assignment
from jupyter_deque.backends.staging import Staging
from jupyter_deque.model.node import Node, Paths
from jupyter_deque.protocol.agents import Command, Update
from jupyter_deque.protocol.tasks import Order, Place
from jupyter_deque.transport.messages import MessageStream


def test_a_call_that_is_cancelled_just_as_the_agent_calls_back_ends_and_hangs_up():
    async def cancel_as_it_calls_back(channel):
        backend = AgentsBackend("store", SimpleNamespace(nodes_changed=lambda: None), lost_after_s=60)
        ours, agents = [await MessageStream.over(end) for end in socket.socketpair()]
        node, paths = Node(name="one", cpus=1, memory_bytes=1), Paths(home="/", runtime="/", programs={})
        attending = asyncio.create_task(backend.attend(ours, Update(time=time.time(), node=node, paths=paths)))
        await agents.receive(Command)
        calling = asyncio.create_task(backend.open_file_server(("one", "task")))
        backend.called_back((await agents.receive(Command)).dial, channel)
        calling.cancel()
        await asyncio.wait([calling])
        outcome = calling.cancelled(), channel.fileno()
        agents.close()
        await attending
        return outcome

    with socket.socket(socket.AF_UNIX) as channel:
        assert asyncio.run(cancel_as_it_calls_back(channel)) == (True, -1)


def test_a_task_that_could_not_be_launched_is_lost_and_holds_up_no_other(tmp_path):
    async def sync_both():
        listener = SimpleNamespace(nodes_changed=lambda: None, tasks_changed=lambda *tasks: None)
        backend = AgentsBackend("store", listener, lost_after_s=60)
        ours, agents = [await MessageStream.over(end) for end in socket.socketpair()]
        node, paths = Node(name="one", cpus=1, memory_bytes=1), Paths(home="/", runtime="/", programs={})
        attending = asyncio.create_task(backend.attend(ours, Update(time=time.time(), node=node, paths=paths)))
        await agents.receive(Command)
        staging = Staging(account="", owner=None, reserve=int, log=tmp_path / "log", store=None, store_there="")
        bad, good = (Order(place=Place("jobs", name), node="one", time_limit_s=1) for name in "12")
        both = [Assignment(order=bad, backend="agents"), Assignment(order=good, backend="agents", staging=staging)]
        backend.sync({one.id: one for one in both})
        sent = (await agents.receive(Command)).keys
        agents.close()
        await attending
        return sent, {key: report.result.message for (_, key), report in backend.reports().items()}

    assert asyncio.run(sync_both()) == (["jobs-2-1-0"], {"jobs-1-1-0": "it could not be launched"})
