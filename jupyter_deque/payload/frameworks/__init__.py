"""One file for each framework. Its `prepare` starts what this rank needs, and gives the command to run, if any."""

from __future__ import annotations

import importlib.util
import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..children import exit_code, give_up, start, stopping
from ..private_ports import PrivatePorts, are_wanted
from ..tcp import interfaces

READY_WITHIN_S = 300
NESTED = """echo "[deque] This job starts a launcher of its own, within Deque's. Submit it with --no-wrap." >&2
exit 2"""


class Gang:
    def __init__(self, told: dict[str, Any]) -> None:
        self.told, self._peers = told, json.loads(Path(told["peers_file"]).read_text())
        self.rank: int = told["rank"]
        self.secret: str = told["secret"]
        self.argv: list[str] = told["argv"]
        self.addresses: list[str] = [peer["address"] for peer in self._peers]
        if len(self._peers) == 1 and told["framework"] in ("pytorch", "tensorflow"):
            self.addresses = ["127.0.0.1"]  # so all their ports are local
        self._private: list[PrivatePorts] = []
        self._signs_at: list[list[str]] = [peer.get("signs_at", []) for peer in self._peers]
        self.nodes, self.address = len(self._peers), self.addresses[self.rank]
        self.gpus: int = told["worker"]["gpus"]
        self.cores = max(int(told["worker"]["cpus"]), 1)
        # Private, short enough for sockets, and removed with the task.
        self.scratch = Path(tempfile.mkdtemp(prefix="g", dir=os.environ["DEQUE_SOCKETS"]))
        self._services: dict[str, subprocess.Popen[bytes]] = {}
        visible = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
        self.of_worker = {"CUDA_VISIBLE_DEVICES": ",".join(visible[: self.gpus])}
        """Variables for what does the work, where a master has GPUs of its own."""
        if self.rank == 0 and told["master"]["gpus"]:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible[self.gpus :])

    def port(self, rank: int, index: int) -> int:
        return int(self._peers[rank]["ports"][index])

    def cannot_sign(self) -> list[int]:
        """The ranks that could not connect to a private port."""
        return [rank for rank, address in enumerate(self.addresses) if address not in self._signs_at[rank]]

    def keep_private(self, *places: tuple[int, int]) -> None:
        """The ranks and indexes of ports on which a server will take anyone's connection. All ranks must call it."""
        if self.cannot_sign() or not are_wanted():
            return
        here = [self.port(*place) for place in places if place[0] == self.rank]
        nodes = set().union(*self._signs_at).difference(self._signs_at[self.rank])
        self._private.append(PrivatePorts(self.secret, here, [self.port(*place) for place in places], nodes))

    def require(self, module: str, package: str) -> None:
        if not importlib.util.find_spec(module):
            give_up(
                f"--framework {self.told['framework']} needs the package {package}, which the job's Python "
                f"({sys.executable}) lacks. Add it with --requirements, or use an environment or image that has it."
            )

    def interface(self) -> str | None:
        """Left to guess, libraries pick loopback or a container bridge."""
        return interfaces().get(self.address)

    def suggest(self, **variables: object) -> None:
        """The job's own values win."""
        for name, value in variables.items():
            if value is not None:
                os.environ.setdefault(name, str(value))

    def add_program(self, name: str, script: str) -> str:
        """A shell script of this name, first on PATH."""
        (folder := self.scratch / "bin").mkdir(exist_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o700)
        if not os.environ["PATH"].startswith(f"{folder}:"):
            os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"
        return str(folder / name)

    def serve(self, name: str, argv: list[str], **variables: str) -> int:
        """Starts a service, whose chatter is shown only if it ends. Returns its pid."""
        with open(self.scratch / f"{name}.log", "wb") as log:
            self._services[name] = start(argv, stdout=log, stderr=log, env=os.environ | variables)
        return self._services[name].pid

    def serve_worker(self, name: str, argv: list[str]) -> int:
        """A service that runs the job's code, and so needs its modules and its GPUs."""
        path = os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))
        return self.serve(name, argv, PYTHONPATH=path, **self.of_worker)

    def _check_services(self) -> None:
        for name, service in self._services.items():
            if service.poll() is not None and not stopping:
                print((self.scratch / f"{name}.log").read_text(errors="replace")[-4000:], flush=True)
                give_up(f"{name} ended with code {exit_code(service)}. The log has its last words.")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        give_up_at = time.monotonic() + READY_WITHIN_S
        while not condition():
            self._check_services()
            if stopping:
                sys.exit(143)
            if time.monotonic() > give_up_at:
                give_up(
                    f"{what} within {READY_WITHIN_S} s. The nodes must reach each other at {', '.join(self.addresses)}."
                )
            time.sleep(0.2)

    def wait_for_port(self, rank: int, index: int, what: str) -> None:
        self.wait_until(lambda: is_open(self.addresses[rank], self.port(rank, index)), f"{what} did not answer")

    def _check_private_ports(self) -> None:
        """The other ranks would wait for ever."""
        for error in (one.error for one in self._private if one.error and not stopping):
            give_up(f"Deque could not keep its ports to this job: {error.strerror}.")

    def attend(self, argv: list[str] | None) -> int:
        command = start(argv) if argv else None
        while command or not stopping:
            self._check_services()
            self._check_private_ports()
            with suppress(subprocess.TimeoutExpired):
                if command:
                    command.wait(0.5)
                    return exit_code(command)
                time.sleep(0.1)
        return 143


def is_open(address: str, port: int) -> bool:
    with suppress(OSError), socket.create_connection((address, port), 2):
        return True
    return False


def own_python(*words: str) -> str:
    return shlex.join([sys.executable, *words])


def noting_failure(process: str) -> str:
    """A script that runs its arguments. A launcher exits a moment after its process, and often with another code."""
    return f"""trap : TERM INT
"$@"
code=$?
[ $code = 0 ] || [ $code = 143 ] ||
    printf '{{"failed_at": %s, "code": %s, "failure": "Its process %s exited with code %s."}}\\n' \\
        "$(date +%s.%N | tr -d N | sed 's/\\.$//')" $code "{process}" $code >>"$DEQUE_REPORTS"
exit $code"""
