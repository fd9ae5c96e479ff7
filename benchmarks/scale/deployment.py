"""A real controller with simulated nodes, filled to a given size."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.adapter import wait_for
from benchmarks.scale.nodes import GPUS
from benchmarks.scale.past import copy_first_job
from jupyter_deque.client.connection import Connection
from jupyter_deque.client.handles import python_shell
from jupyter_deque.submit.gather import gather
from tests.support import Deque
from tests.support.ports import free_port

JOB_SIZES = (8, 4, 2, 1)
"""In GPUs. Each takes a quarter of the nodes at first, and of the waiting jobs."""


class Size(NamedTuple):
    nodes: int
    waiting: int
    ended: int
    users: int


def submission(gpus: int, **more: object) -> dict:
    spec = {"command": "python train.py", "resources": {"gpus": gpus}, "work_dir": "/", **more}
    return spec | {
        "origin": gather(spec, python_shell()) | {"variables": {"PATH": "/usr/bin"}, "unpackable": "Too large."}
    }


class Deployment:
    def __init__(self, deque: Deque, size: Size) -> None:
        self.deque, self.size, self.port = deque, size, free_port()
        deque.home.parent.chmod(0o711)  # outputs are written as their owners
        deque.configure(reserve_after="1s")  # so that every pass has a reservation to work out
        self.start()
        url, requests = f"http://127.0.0.1:{self.port}", [{"user": f"user{n}"} for n in range(size.users)]
        self.users = [Connection(url, deque.api("POST", "tokens", request)["token"]) for request in requests]
        self.nodes = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.scale.nodes", url, str(size.nodes)],
            stdin=subprocess.PIPE,
            text=True,
            bufsize=1,
            env=deque.env,
        )
        print(deque.api("POST", "tokens", {"agent": True})["token"], file=self.nodes.stdin)

    def start(self) -> None:
        self.deque.serve("--no-local", "--listen", f"127.0.0.1:{self.port}")

    def metric(self, name: str) -> float:
        """The sum of the figures whose lines start so."""
        lines = b"".join(self.deque.connection.open("GET", "metrics", start=False).chunks()).decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(name))

    def wait_for_nodes(self) -> None:
        online = 'deque_nodes{pool="default",state="online"}'
        wait_for(lambda: self.metric(online) == self.size.nodes, "the nodes to join", every_s=1)

    def jobs(self, state: str) -> int:
        return self.deque.api("GET", "status")["jobs"][state]

    @contextmanager
    def ending(self, per_second: float) -> Iterator[None]:
        print(per_second, file=self.nodes.stdin)
        yield
        print(0, file=self.nodes.stdin)

    def sweep(self, user: Connection, gpus: int, jobs: int) -> None:
        body = submission(gpus, command="python train.py {seed}", sweep={"seed": f"1..{jobs}"})
        user.open("POST", "jobs", body, timeout_s=300).json()

    def fill(self) -> None:
        size = self.size
        self.wait_for_nodes()
        self.users[0].open("POST", "jobs", submission(1)).json()
        with self.ending(5):
            self.deque.until(1, "succeeded")
        self.deque.kill_controller()
        copy_first_job(self.deque.home, max(size.ended, 2), size.users)
        os.sync()
        self.start()
        self.wait_for_nodes()
        for gpus in JOB_SIZES:
            if jobs := size.nodes * GPUS // len(JOB_SIZES) // gpus:
                self.sweep(self.users[0], gpus, jobs)
                wait_for(lambda: not self.jobs("pending"), "the cluster to fill", every_s=0.5)
        for gpus in JOB_SIZES:
            for user in self.users:
                self.sweep(user, gpus, size.waiting // size.users // len(JOB_SIZES))
        wait_for(lambda: not self.jobs("starting"), "the jobs to run", every_s=0.5)

    def restart(self) -> tuple[float, float]:
        """After a SIGKILL, the seconds until it answers, and until it has all its nodes again."""
        self.deque.kill_controller()
        began_at = time.monotonic()
        self.start()
        answers_at = time.monotonic()
        self.wait_for_nodes()
        return answers_at - began_at, time.monotonic() - began_at

    def close(self) -> None:
        self.nodes.kill()
        self.nodes.communicate()
