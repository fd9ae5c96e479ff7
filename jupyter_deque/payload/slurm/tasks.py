"""One step's tasks on one node. They descend from the job's keeper, so they share its fence and end with it."""

from __future__ import annotations

import glob
import os
import re
import resource
import selectors
import shutil
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from .wire import EXIT, STDERR, STDOUT, Channel, Json

MARK = "DEQUE_STEP"


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def processes_of(job: Json, step: str) -> Iterator[int]:
    """By their variables, which also finds those in sessions of their own, such as torchrun's workers."""
    marks = {os.fsencode(f"{MARK}={step}"), os.fsencode(f"DEQUE_SOCKETS={job['sockets']}")}
    for path in glob.glob("/proc/[0-9]*/environ"):
        with suppress(OSError):
            if marks.issubset(Path(path).read_bytes().split(b"\0")):
                yield int(path.split("/")[2])


def _mover(there: list[str], here: list[str]) -> Callable[[str], str]:
    """Each node may have the job's folders at paths of its own."""
    moves = {old: here[index] for index, old in reversed(list(enumerate(there))) if old.strip("/") and here[index]}
    pattern = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, sorted(moves, key=len, reverse=True)))})(?![\w.-])")
    return lambda text: pattern.sub(lambda match: moves[match[1]], text)


def _set_limits(limits: dict[int, int]) -> None:
    for kind, soft in limits.items():
        with suppress(ValueError, OSError):  # past this node's hard limit
            resource.setrlimit(kind, (soft, resource.getrlimit(kind)[1]))


class Tasks:
    def __init__(self, job: Json, order: Json, channel: Channel, stopping: threading.Event) -> None:
        self._job, self._order, self._channel, self._stopping = job, order, channel, stopping
        self._move = _mover(order["places"], job["places"])
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        self._started: dict[int, subprocess.Popen[bytes]] = {}
        self._pipes = selectors.DefaultSelector()

    def _variables(self) -> dict[str, str]:
        """This node's own, with what the script has changed in its node's."""
        variables: dict[str, str] = dict(self._job["variables"])
        for name, parts in self._order["changes"].items():
            if parts is None:
                variables.pop(name, None)
            else:
                variables[name] = variables.get(name, "").join(map(self._move, parts))
        variables.update(self._order["variables"])
        return variables | {MARK: str(self._order["step"])}

    def start(self) -> None:
        order, shared = self._order, self._variables()
        argv, folder = list(map(self._move, order["argv"])), self._move(order["folder"])
        path = f"{shared.get('PATH', os.defpath)}:{folder}"
        program = argv[0] if "/" in argv[0] else shutil.which(argv[0], path=path)
        limits = {kind: soft for kind, soft in order["limits"] if resource.getrlimit(kind)[0] != soft}
        for task in order["tasks"]:
            variables = shared | task["variables"]
            if gpus := self._job["gpus"]:
                variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[index] for index in task["gpus"])
            if order["gpus"]:
                variables["SLURM_STEP_GPUS"] = ",".join(gpus[index] for index in order["gpus"])
            try:
                process = subprocess.Popen(
                    argv,
                    executable=program,
                    cwd=folder,
                    env=variables,
                    umask=order["umask"],
                    preexec_fn=(lambda: _set_limits(limits)) if limits else None,
                    start_new_session=True,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                )
            except OSError as error:
                words = f"srun: error: execve(): {error.filename or argv[0]}: {error.strerror}\n"
                self._channel.send(STDERR, task["id"], os.fsencode(words))
                self._channel.send(EXIT, task["id"], b"%d" % (error.errno or 1))
                continue
            self._running[task["id"]] = self._started[task["id"]] = process
            for kind, pipe in ((STDOUT, process.stdout), (STDERR, process.stderr)):
                assert pipe
                self._pipes.register(pipe, selectors.EVENT_READ, (kind, task["id"]))

    def attend(self) -> None:
        """Until the tasks have ended. While the job stops, what they started has its grace too."""
        while self._running:
            is_closing = len(self._pipes.get_map()) < 2 * len(self._running)
            self._copy(0.005 if is_closing else 0.1)
            for task, process in list(self._running.items()):
                if (code := process.poll()) is not None:
                    self._copy(0)
                    del self._running[task]
                    self._send(EXIT, task, b"%d" % code)
        if self._pipes.get_map():
            self._stopping.wait(0.1)  # the keeper may have reached the task before us
        self.signal(signal.SIGKILL)
        while self._pipes.get_map() and (self._copy(0.1) or self._stopping.is_set()):
            pass
        self._pipes.close()

    def _copy(self, patience_s: float) -> bool:
        for key, _ in (ready := self._pipes.select(patience_s)):
            if data := os.read(key.fd, 2**16):
                self._send(key.data[0], key.data[1], data)
            else:
                self._pipes.unregister(key.fileobj)
            if key.data[0] in self._order["logged"]:
                write_all(self._job["log"], data)
        return bool(ready)

    def _send(self, kind: int, task: int, data: bytes) -> None:
        with suppress(OSError):  # srun has gone, and the first node ends the step
            self._channel.send(kind, task, data)

    def feed(self) -> None:
        readers = [task["id"] for task in self._order["tasks"] if task["reads"]]
        pipes = {task: process.stdin for task, process in self._started.items() if process.stdin}
        for task in pipes.keys() - readers:
            pipes.pop(task).close()
        with suppress(OSError):
            while data := self._channel.receive().data:
                for pipe in pipes.values():
                    with suppress(BrokenPipeError):
                        write_all(pipe.fileno(), data)
        for pipe in pipes.values():
            pipe.close()

    def signal(self, number: int) -> None:
        """As under Slurm's cgroups, only SIGKILL goes further than the tasks themselves."""
        if number != signal.SIGKILL:
            for process in list(self._running.values()):
                process.send_signal(number)
            return
        if self._stopping.is_set():
            return
        for process in list(self._running.values()):
            with suppress(OSError):
                os.killpg(process.pid, number)
        for pid in processes_of(self._job, str(self._order["step"])):
            with suppress(OSError):
                os.kill(pid, number)
