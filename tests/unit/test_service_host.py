"""A replica's host with real processes, and with its patience cut from a minute to a second."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import psutil
import pytest

from jupyter_deque import payload
from jupyter_deque.payload.apps.health import LONGEST_STEP_S, Stopwatch
from jupyter_deque.payload.apps.ports import Addresses, UnsafePort, who_can_go_around
from jupyter_deque.payload.private_ports import copies
from jupyter_deque.payload.processes import Listener
from tests.rig.clouds import no_route_out
from tests.support import wait_for
from tests.support.ports import as_stranger, is_in

pytestmark = pytest.mark.slow
START = str(Path(payload.__file__).with_name("start.py"))
HUNG_AFTER_S = 1
ONE_THREAD = """
import http.server, os, sys, time
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/long":
            open("began", "w").close()
            while not os.path.exists("go-on"): time.sleep(0.02)
        self.send_response(503 if os.path.exists("unwell") else 200)
        self.end_headers()
http.server.HTTPServer((os.environ.get("TEST_HOST", "127.0.0.1"), int(sys.argv[1])), Handler).serve_forever()
"""
CLIENT = """
import asyncio, socket, sys
from jupyter_deque.payload.multiplex import Multiplexer
async def main():
    with socket.socket(socket.AF_UNIX) as tunnel:
        tunnel.connect(sys.argv[1])
        reader, writer = await asyncio.open_connection(sock=await Multiplexer(tunnel.fileno(), tunnel.fileno()).dial())
        writer.write(b"GET /long HTTP/1.0\\r\\n\\r\\n")
        print((await reader.readline()).decode())
asyncio.run(main())
"""


class Replica:
    def __init__(self, folder):
        self.folder, self._processes = folder, []

    def start(self, *words, **told):
        defaults = {"app": "command", "fills_from": 0, "names_port": "$PORT" in words, "is_python_file": False}
        defaults |= {"has_own_network": False, "ready_path": "/", "needs_2xx": False, "hung_after_s": HUNG_AFTER_S}
        defaults |= {"argv": [sys.executable, *words], "ready_timeout_s": 100, "ready_timeout": "100s"}
        (self.folder / "told").write_text(json.dumps(defaults | told))
        (self.folder / "reports").touch()
        own = {"DEQUE_SOCKETS": str(self.folder), "DEQUE_REPORTS": "reports", "DEQUE_GRACE_SECONDS": "100"}
        with (self.folder / "log").open("w") as log:
            self.host = self._run(START, "service_host", "told", env=os.environ | own, stdout=log, stderr=log)
        return self

    def _run(self, *words, **settings):
        self._processes.append(subprocess.Popen([sys.executable, *words], cwd=self.folder, **settings))
        return self._processes[-1]

    def told(self, key):
        entries = map(json.loads, (self.folder / "reports").read_text().splitlines())
        return [entry[key] for entry in entries if key in entry]

    def until_ready(self, *history):
        wait_for(lambda: self.told("ready") == list(history or [True]), (self.folder / "log").read_text)
        return self

    def long_request(self):
        client = self._run("-c", CLIENT, "service", stdout=subprocess.PIPE, text=True)
        wait_for((self.folder / "began").exists, "the request to arrive")
        return client

    def failure(self):
        assert self.host.wait(100) == 1
        return self.told("failure")[0]

    def close(self):
        for process in psutil.process_iter(["cwd"]):
            if process.info["cwd"] == str(self.folder):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        for process in self._processes:
            with process:
                process.kill()


@pytest.fixture
def replica():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        yield (made := Replica(Path(folder)))
        made.close()


@pytest.mark.parametrize(
    ("words", "told", "said"),
    [
        (["-c", ""], {}, "exited with code 0 before it was ready. A service must keep running"),
        (["-c", ONE_THREAD], {}, "Its command doesn't name $PORT. Pass it '$PORT', in single quotes"),
        (["-c", ONE_THREAD, "0"], {}, ", and not on $PORT."),
        (["-c", "import time; time.sleep(100)", "$PORT"], {"ready_timeout_s": 0.2}, "raise --ready-timeout"),
    ],
)
def test_an_app_that_never_gets_ready_says_why(replica, words, told, said):
    assert said in replica.start(*words, **told).failure()
    assert True not in replica.told("ready")


def test_one_thread_may_be_busy_for_long_and_a_stop_lets_its_request_finish(replica):
    client = replica.start("-c", ONE_THREAD, "$PORT").until_ready().long_request()
    with pytest.raises(subprocess.TimeoutExpired):
        replica.host.wait(2 * HUNG_AFTER_S)
    assert replica.told("ready") == [True]
    replica.host.terminate()
    replica.until_ready(True, False)
    (replica.folder / "go-on").touch()
    assert "200 OK" in client.communicate()[0]
    assert (replica.host.wait(100), replica.told("failure")) == (0, [])


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_a_commands_port_admits_only_the_gateway(replica, host):
    with no_route_out() as patch:
        patch.setenv("TEST_HOST", host)
        replica.start("-c", ONE_THREAD, "$PORT").until_ready()
        place = "127.0.0.1", int(psutil.Process(replica.host.pid).children()[0].cmdline()[-1])
        with as_stranger():
            stranger = socket.socket()
        with stranger:
            stranger.setblocking(False)
            stranger.connect_ex(place)
            (replica.folder / "go-on").touch()
            assert "200 OK" in replica.long_request().communicate()[0]
            assert not is_in(stranger)
        wait_for(lambda: "Only those" in (replica.folder / "log").read_text(), "the log to say so")


def test_its_owner_can_leave_it_open_and_is_told_what_that_means(replica, monkeypatch):
    monkeypatch.setenv("DEQUE_OPEN_PORTS", "1")
    replica.start("-c", ONE_THREAD, "$PORT").until_ready()
    socket.create_connection(("127.0.0.1", psutil.Process(replica.host.pid).children()[0].cmdline()[-1]), 60).close()
    wait_for(lambda: "any user of this node" in (replica.folder / "log").read_text(), "the log to say so")


@pytest.mark.parametrize(
    ("host", "has_own_network", "mend"),
    [("127.0.0.1", False, "on the socket"), ("0.0.0.0", True, "on 127.0.0.1"), ("127.0.0.1", True, None)],
)
def test_where_that_cannot_be_done_it_fails_if_others_could_connect(monkeypatch, host, has_own_network, mend):
    monkeypatch.setenv("DEQUE_SOCKETS", "/nowhere")
    monkeypatch.setattr(copies, "_PIDFD_GETFD", -1)
    with no_route_out():
        addresses = Addresses(has_own_network=has_own_network)
        fails = pytest.raises(UnsafePort, match=f"Have it listen {mend}") if mend else nullcontext()
        with socket.create_server((host, addresses.port)), fails:
            assert wait_for(lambda: addresses.in_use_by(os.getpid()), "a verdict") == addresses.port


def test_an_app_that_hangs_fails(replica):
    replica.start("-c", ONE_THREAD, "$PORT").until_ready().long_request().kill()
    assert "It hangs" in replica.failure()


def test_readiness_follows_the_ready_path_and_an_exit_is_a_failure(replica):
    replica.start("-c", ONE_THREAD, "$PORT", needs_2xx=True).until_ready()
    (replica.folder / "unwell").touch()
    replica.until_ready(True, False)
    (replica.folder / "unwell").unlink()
    replica.until_ready(True, False, True)
    psutil.Process(replica.host.pid).children()[0].send_signal(signal.SIGKILL)
    assert replica.failure() == "Its app was killed by signal 9 while it was serving."


def test_a_suspension_does_not_count_against_an_app(monkeypatch):
    watch, now = Stopwatch(), time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now + 36000)
    assert watch.read() == LONGEST_STEP_S


@pytest.mark.parametrize(
    ("addresses", "has_own_network", "words"),
    [
        ([], False, "Only those"),
        (["127.0.0.1"], False, "any user of this node"),
        (["::1", "::"], False, "anyone on the network"),
        (["127.0.0.1"], True, "Only those"),
        (["0.0.0.0"], True, "anyone on the network"),
    ],
)
def test_the_log_says_who_can_go_around_the_gateway(addresses, has_own_network, words):
    own = [Listener(address, 8000, 1) for address in addresses]
    assert words in who_can_go_around(own, has_own_network=has_own_network)
