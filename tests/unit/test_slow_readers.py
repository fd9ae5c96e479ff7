"""Nothing that passes bytes on holds more than its bound for a reader that has stopped, and it loses none unsaid."""

import asyncio
import contextlib
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import zmq
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application
from tornado.websocket import WebSocketHandler

from jupyter_deque.backends.kubernetes.forward import forward
from jupyter_deque.jupyter.kernel import front
from jupyter_deque.payload.link import FULL_BYTES, Link
from jupyter_deque.payload.messaging import Frames
from jupyter_deque.protocol.agents import Command
from jupyter_deque.transport import messages
from jupyter_deque.transport.messages import MessageStream
from jupyter_deque.transport.streams import Tls, relay
from tests.support import wait_for
from tests.unit.running import finish, own_certificate
from tests.unit.test_http import GET, OK, SWITCHED, UPGRADE, proxied, read_until

MIB = 2**20
TCP_HOLDS_BYTES = 16 * MIB  # the kernel's own buffers, on a connection that nobody has read from


async def flood(source, sink, most_bytes):
    """Sends until the relay takes no more, and only then reads it all."""
    source.setblocking(False)
    sink.setblocking(False)
    sent = refusals = 0
    while refusals < 200:  # turns of the loop, which the relay shares
        try:
            sent += source.send(bytes(2**16))
            refusals = 0
        except BlockingIOError:
            refusals += 1
        assert sent <= most_bytes
        await asyncio.sleep(0)
    received = 0
    while received < sent:
        data = await asyncio.get_running_loop().sock_recv(sink, MIB)
        assert data
        received += len(data)
    assert received == sent > 0


def test_a_tunnel():
    async def run():
        (one, near), (far, other) = socket.socketpair(), socket.socketpair()
        relaying = asyncio.create_task(relay(near, far))
        with one, other:
            await flood(one, other, MIB)
            await flood(other, one, MIB)
        await relaying

    finish(run())


def test_tls(tmp_path):
    async def run():
        servers, clients = own_certificate(tmp_path)
        near, far = socket.socketpair()
        ends = Tls(near, servers), Tls(far, clients, "127.0.0.1")
        await asyncio.gather(*(end.shake_hands() for end in ends))
        (one, first), (other, second) = (end.as_plain_socket() for end in ends)
        with one, other:
            await flood(one, other, 2 * MIB)
            await flood(other, one, 2 * MIB)
        await asyncio.gather(first, second)

    finish(run())


@pytest.mark.parametrize(
    ("sent", "answer"), [(GET + b"\r\n", OK + b"\r\n"), (UPGRADE, SWITCHED)], ids=["page", "socket"]
)
def test_the_proxy(sent, answer):
    async def run():
        async with proxied(sent) as (browser, inner):
            inner.sendall(answer)
            await read_until(inner, b"\r\n\r\n")
            await read_until(browser, b"\r\n\r\n")
            await flood(inner, browser, MIB + TCP_HOLDS_BYTES)
            if sent == UPGRADE:
                await flood(browser, inner, MIB + TCP_HOLDS_BYTES)

    finish(run())


def test_a_port_of_a_pod():
    async def run():
        pod, near = socket.socketpair()
        near.setblocking(False)
        loop, sending = asyncio.get_running_loop(), []

        class ApiServer(WebSocketHandler):
            def select_subprotocol(self, offered):
                return offered[0]

            def open(self):
                sending.append(asyncio.create_task(self.pass_on()))

            async def pass_on(self):
                await self.write_message(b"\0\1\0", binary=True)
                while data := await loop.sock_recv(near, 2**16):
                    await self.write_message(b"\0" + data, binary=True)
                self.close()

            async def on_message(self, message):
                await loop.sock_sendall(near, message[1:])

        (server := HTTPServer(Application([("/.*", ApiServer)]))).add_sockets(listeners := bind_sockets(0, "127.0.0.1"))
        url = f"http://127.0.0.1:{listeners[0].getsockname()[1]}"
        api = SimpleNamespace(credentials=lambda: SimpleNamespace(server=url, namespace="n", headers={}, tls=None))
        with pod, near, await forward(api, "pod", 1) as channel:
            await flood(pod, channel, MIB + TCP_HOLDS_BYTES)
            await flood(channel, pod, MIB + TCP_HOLDS_BYTES)
            pod.close()
            await read_until(channel)
            await asyncio.gather(*sending)
        server.stop()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    finish(run())


def test_a_message_stream_hangs_up_on_a_reader_that_is_too_far_behind(monkeypatch):
    monkeypatch.setattr(messages, "MAX_BACKLOG_BYTES", MIB)

    async def run():
        ours, theirs = socket.socketpair()
        with theirs, contextlib.closing(await MessageStream.over(ours)) as stream:
            for _ in range(200):
                stream.send(Command(dial="x" * 10_000))
            await stream.receive(Command)

    with pytest.raises(ConnectionError, match="too slowly"):
        finish(run())


def test_a_message_larger_than_that_bound_gets_through_with_those_behind_it(monkeypatch):
    monkeypatch.setattr(messages, "MAX_BACKLOG_BYTES", MIB)
    sent = [Command(dial="x" * size) for size in (1, 4 * MIB, MIB // 2, 1)]

    async def run():
        ours, theirs = [await MessageStream.over(end) for end in socket.socketpair()]
        with contextlib.closing(ours), contextlib.closing(theirs):
            for _ in range(3):
                for command in sent:
                    ours.send(command)
                assert [await theirs.receive(Command) for _ in sent] == sent

    finish(run())


@contextlib.contextmanager
def hosted(module, setting, *arguments):
    """A link to one of a job's programs, and the folder in which that runs."""
    code = f"from jupyter_deque.payload import {module} as host; {setting}; host.main()"
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        own = {"DEQUE_SOCKETS": folder, "DEQUE_REPORTS": f"{folder}/reports", "DEQUE_GRACE_SECONDS": "1"}
        own |= {"DEQUE_JOB_ID": "1", "DEQUE_ATTEMPT": "1"}
        variables = os.environ | own | {"DEQUE_OUTPUT": folder, "IPYTHONDIR": folder}
        with subprocess.Popen([sys.executable, "-c", code, *arguments], env=variables, cwd=folder) as process:
            link, connection = Link(), socket.socket(socket.AF_UNIX)
            try:
                wait_for(lambda: connection.connect_ex(f"{folder}/{module.removesuffix('_host')}") == 0, "its socket")
                link.attach(connection)
                yield link, Path(folder)
            finally:
                link.send("shutdown" if module == "kernel_host" else "leave", b"")
                link.finish(30)
                process.wait(30)


def messages_of(link):
    while True:
        assert select.select([link.socket], [], [], 60)[0]
        yield from link.receive()


def test_a_kernels_output_is_left_out_past_the_bound_and_its_cell_says_so_and_ends():
    with hosted("kernel_host", f"host.MAX_HELD_BYTES = {MIB}", sys.executable) as (link, folder):
        code = "for _ in range(50): print('x' * 100_000, flush=True)"
        cell = Frames.new("execute_request", {"code": code, "silent": False}, "test")
        link.send("shell", *cell.parts)
        reports = folder / "reports"
        wait_for(lambda: reports.exists() and reports.read_text().count('"busy": false') == 2, "the cell", timeout=90)
        texts = {"stdout": "", "stderr": ""}
        for message in (Frames(parts) for kind, parts in messages_of(link) if kind == "iopub"):
            if message.kind == "stream" and message.parent.get("msg_id") == cell.header["msg_id"]:
                texts[message.content["name"]] += message.content["text"]
            if message.content.get("execution_state") == "idle" and message.parent["session"] == "test":
                break
    assert 0.9 * MIB < len(texts["stdout"]) < MIB + 200_000
    assert texts["stderr"] == "\n[deque] Some output is left out, since 1 MiB were waiting for Jupyter.\n"


def test_a_terminal_makes_its_program_wait():
    program = f"""
import os, select
os.set_blocking(1, False)
sent = 0
while select.select([], [1], [], 0.5)[1] and sent < {4 * FULL_BYTES}:
    sent += os.write(1, bytes(4096))
open("draft", "w").write(str(sent))
os.rename("draft", "sent")
"""
    with hosted("terminal_host", "pass", "terminal") as (link, folder):
        link.send_json("start", {"argv": [sys.executable, "-c", program], "size": None, "term": "dumb"})
        wait_for((folder / "sent").exists, "the program to be held up", timeout=60)
        sent, received = int((folder / "sent").read_text()), 0
        for kind, parts in messages_of(link):
            if kind == "exit":
                break
            received += len(parts[0])
    assert received == sent < FULL_BYTES + MIB


def test_a_kernels_client_that_has_stopped_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(front, "MAX_UNREAD_MESSAGES", 10)
    ports = {f"{name}_port": name for name in (*front.CHANNELS, "hb")}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, zmq.Context() as context:
        (tmp_path / "k.json").write_text(json.dumps({"transport": "ipc", "ip": f"{folder}/k", "key": "", **ports}))
        with contextlib.closing(front.Front(str(tmp_path / "k.json"))) as kernel, context.socket(zmq.SUB) as client:
            client.rcvhwm, cell = 1, Frames.new("execute_request", {}, "test")
            client.subscribe(b"")
            client.connect(f"ipc://{folder}/k-iopub")

            def read_until_state(state):
                """The kinds of all that came first."""
                kinds = []
                while True:
                    kernel.set_state(cell, state)
                    while client.poll(100):
                        if (message := Frames(client.recv_multipart())).content.get("execution_state") == state:
                            return kinds
                        kinds.append(message.kind)

            read_until_state("busy")
            for _ in range(200):
                kernel.publish(cell, "stream", {"text": "x" * 100_000})
            assert 0 < read_until_state("idle").count("stream") < 50
