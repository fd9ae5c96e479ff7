"""usage: JOB_FILE COMMAND... Runs a batch script on its job's first node, and serves `srun` on every node."""

from __future__ import annotations

import json
import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from ..children import exit_code, give_up, heed_ctrl_c, start
from ..frameworks import READY_WITHIN_S
from ..listening import listen, serve
from ..masking import own_masker
from ..tcp import interfaces
from .files import open_output
from .server import Server
from .tasks import MARK, processes_of, write_all
from .values import file_name
from .wire import JOB_FILE, SOCKET, Json, ask

WARNING = signal.SIGURG
"""The keeper's warning goes to all that handle it. This one does no harm to any, and we pass on the real one."""
SIGNALS_SOCKET = "slurm-signals"
LAST_WORDS_S = 1.0
_PLACES = ("SLURM_SUBMIT_DIR", "DEQUE_SOCKETS", "DEQUE_OUTPUT", "DEQUE_INPUTS", "VIRTUAL_ENV", "CONDA_PREFIX")


class Batch:
    def __init__(self, job: Json) -> None:
        self._job, self._stopping = job, threading.Event()
        self._script: subprocess.Popen[bytes] | None = None
        job["sockets"], job["log"] = os.environ["DEQUE_SOCKETS"], sys.stdout.fileno()
        job["places"] = [os.getcwd(), *(os.environ.get(name, "") for name in _PLACES)]
        job["gpus"] = [gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu]
        peers = json.loads(Path(job["peers_file"]).read_text()) if job["rooms"][1:] else []
        job["peers"] = [(peer["address"], peer["ports"][0]) for peer in peers] or [("localhost", 0)]
        self._server = Server(job, self._stopping)
        signal.signal(signal.SIGTERM, lambda *_: self._stopping.set())  # the keeper signals each process by itself
        heed_ctrl_c()  # or no trap would work

    def run(self, argv: list[str]) -> int:
        job = self._job
        serve(listen(SOCKET), self._server.answer)
        if job["rooms"][1:]:
            address, port = job["peers"][job["rank"]]
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            serve(socket.create_server(("", port), family=family, backlog=socket.SOMAXCONN), self._server.answer)
        if job["rank"] == 0:
            self._name_nodes()
        while not self._server.named.wait(0.1):
            if self._stopping.is_set():
                return 128 + signal.SIGTERM
        self._set_variables()
        if job["rank"] == 0:
            code = self._run_script(argv)
        else:
            code = 128 + signal.SIGTERM
            while not self._stopping.is_set():
                time.sleep(0.2)
        # What saves its work in its grace needs its step's pipes, and SLURM_TMPDIR.
        while self._stopping.is_set() and (self._server.has_steps or any(processes_of(job, "batch"))):
            time.sleep(0.1)
        return code

    def _ask_all(self, request: Json) -> list[Json]:
        answers: list[Json] = []
        give_up_at = time.monotonic() + READY_WITHIN_S
        while len(answers) < len(self._job["peers"]):
            try:
                answers.append(ask(self._job, len(answers), request))
            except OSError as error:
                if self._stopping.is_set():
                    sys.exit(128 + signal.SIGTERM)
                if time.monotonic() > give_up_at:
                    address, port = self._job["peers"][len(answers)]
                    give_up(f"The job's nodes must reach each other, and {address}:{port} does not answer: {error}.")
                time.sleep(0.05)
        return answers

    def _name_nodes(self) -> None:
        """Scripts connect to the names in SLURM_JOB_NODELIST. So those are addresses, unless all know each other's."""
        names = [answer["host"] for answer in self._ask_all({"do": "hello"})]
        may_be_known = len(set(names)) == len(names) and not (self._job["is_pod"] and names[1:])
        if not may_be_known or not all(each["resolves"] for each in self._ask_all({"do": "resolve", "hosts": names})):
            names = [address for address, _ in self._job["peers"]]
        self._ask_all({"do": "name", "names": names})

    def _set_variables(self) -> None:
        job = self._job
        names, addresses = job["names"], [address for address, _ in job["peers"]]
        os.environ.update(dict.fromkeys(("SLURM_JOB_NODELIST", "SLURM_NODELIST"), ",".join(names)))
        os.environ.update(SLURMD_NODENAME=names[job["rank"]], SLURM_JOB_UID=str(os.getuid()))
        os.environ.update(SLURM_JOB_GID=str(os.getgid()), HOSTNAME=socket.gethostname())
        os.environ.setdefault("SLURM_SUBMIT_HOST", names[0])
        if job["gpus"]:  # it books more where its nodes' shares are uneven
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(job["gpus"][gpu] for gpu in job["rooms"][job["rank"]][1])
        if names[1:]:
            os.environ["DEQUE_HOSTS"] = ",".join(addresses)
            for library in ("GLOO", "NCCL") if (interface := interfaces().get(addresses[job["rank"]])) else ():
                os.environ.setdefault(f"{library}_SOCKET_IFNAME", str(interface))
        job["variables"] = dict(os.environ)
        Path(job["sockets"], JOB_FILE).write_text(json.dumps(job))

    def _open_outputs(self) -> list[int | None]:
        """For the script's output, and for its errors if those go elsewhere."""
        names = [file_name(pattern, os.environ) for pattern in self._job["outputs"]]
        paths = dict.fromkeys(os.path.join(self._job["folder"], name) for name in names)
        return [open_output(path, self._job, append=self._job["append"]) for path in paths] or [None]

    def _run_script(self, argv: list[str]) -> int:
        job, files = self._job, self._open_outputs()
        source = os.path.join(job["folder"], file_name(job["input"] or os.devnull, os.environ))
        try:
            stdin = os.open(source, os.O_RDONLY)
        except OSError as error:
            give_up(f"Could not read the job's --input, {source}: {error.strerror}.")
        stderr = subprocess.PIPE if files[1:] else subprocess.STDOUT
        if job["warning"]:
            warning = signal.Signals[job["warning"][0]], job["warning"][1]
            signal.signal(WARNING, lambda *_: threading.Thread(target=self._signal, args=warning, daemon=True).start())
        os.environ[MARK] = "batch"
        # Only on Linux does the keeper find a process outside its first one's group.
        self._script = script = start(
            argv, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, start_new_session=sys.platform == "linux"
        )
        if self._stopping.is_set():  # the keeper may have missed it
            script.terminate()
        serve(listen(SIGNALS_SOCKET), self._on_signal)
        self._copy(script, files)
        code = exit_code(script)
        patience_s = 0.2 if code == 128 + signal.SIGTERM else 0  # the keeper may have reached the script before us
        if ask(job, 0, {"do": "ending", "patience_s": patience_s})["ending"] and not self._stopping.is_set():
            give_up("One of the job's other nodes has left it.")
        return code

    def _copy(self, script: subprocess.Popen[bytes], files: list[int | None]) -> None:
        """To its files and to the log. While the job stops, all that the script started may still write."""
        pipes, leave_at, trouble = selectors.DefaultSelector(), float("inf"), ""
        for index, pipe in enumerate(filter(None, (script.stdout, script.stderr))):
            pipes.register(pipe, selectors.EVENT_READ, index)
        maskers = [own_masker() for _ in files]

        def copy(index: int, data: bytes) -> None:
            nonlocal trouble
            write_all(self._job["log"], data)
            try:
                if (file := files[index]) is not None:
                    write_all(file, data)
            except OSError as error:
                trouble = str(error.strerror)

        while pipes.get_map() and (self._stopping.is_set() or time.monotonic() < leave_at):
            for key, _ in pipes.select(0.2):
                if not (data := os.read(key.fd, 2**16)):
                    pipes.unregister(key.fileobj)
                copy(key.data, maskers[key.data].feed(data))
            if script.poll() is not None:
                leave_at = min(leave_at, time.monotonic() + LAST_WORDS_S)
        for index, masker in enumerate(maskers):
            copy(index, masker.flush())
        if trouble:
            print(f"[deque] The job's output file lacks some of this log: {trouble}.", flush=True)

    def _on_signal(self, connection: socket.socket) -> None:
        """From the job's owner, through a tunnel."""
        with connection.makefile("rb") as stream:
            number, whom = stream.readline(100).decode().split()
        self._signal(int(number), whom)
        connection.sendall(b"ok\n")

    def _signal(self, number: int, whom: str) -> None:
        if whom != "shell":
            self._server.signal_steps(number)
        with suppress(OSError):
            if self._script and whom == "all":
                os.killpg(self._script.pid, number)
            elif self._script and whom == "shell":
                self._script.send_signal(number)


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    os.mkdir(job["tmp"], 0o700)
    try:
        sys.exit(Batch(job).run(sys.argv[2:]))
    finally:
        shutil.rmtree(job["tmp"], ignore_errors=True)  # or else its node does, which has other work
