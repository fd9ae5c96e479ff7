"""Serves the controller on a cluster's login node. It arrives on stdin, so it has only the standard library.

A request is a line of JSON on a channel of its own, and so is its answer. In the pool's folder on shared storage:

software/KEY/agent   a virtual environment with Deque and what it needs
software/KEY/jobs    one with the packages of the user's Python, and after those, Deque's
POOL/homes/N         an agent's home. One pilot after another has it, so that builds and stored code serve them all
POOL/pilots/NAME     a link to the home that this pilot has, until the controller has all its results
"""

import asyncio
import fcntl
import itertools
import json
import os
import platform
import select
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import venv
from contextlib import suppress
from pathlib import Path
from typing import Any

from jupyter_deque.payload.multiplex import Multiplexer

SETTINGS, STARTED, LOG = "pilot.json", "started", "pilot.log"
_KEPT_IN_A_HOME = ("builds", "content", "homes", "images", "lock")
_OF_A_JOB = ("SLURM_", "SLURMD_", "SRUN_", "SQUEUE_", "SCANCEL_", "SINFO_", "PMI_", "PMIX_", "DEQUE_")
_OF_THE_SITE = ("SLURM_CONF", "SLURM_CONF_SERVER")
_OF_GPUS = ("CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")
COMMAND_PATIENCE_S = 90
_choosing_home = threading.Lock()


def outside_slurm() -> dict[str, str]:
    """Our variables, without those that speak of a Slurm job, or that would narrow what Slurm's commands see."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in _OF_THE_SITE or not name.startswith((*_OF_A_JOB, *_OF_GPUS))
    }


def _packages_of(environment: Path) -> Path:
    return next(environment.glob("lib/*/site-packages"))


def _remove(*paths: Path) -> None:
    """A job may have left folders that can't be written."""
    if paths:
        subprocess.run(["chmod", "-R", "u+rwX", *(path for path in paths if not path.is_symlink())], check=False)
        subprocess.run(["rm", "-rf", *paths], check=True)


class Request:
    """Each `do_` method is one, whose other fields are its arguments."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel

    def serve(self) -> None:
        self._channel.setblocking(True)
        with suppress(OSError, ValueError), self._channel, self._channel.makefile("rb", buffering=0) as stream:
            request = json.loads(stream.readline())
            try:
                answer = {"value": getattr(self, f"do_{request.pop('do')}")(**request)}
            except (OSError, subprocess.SubprocessError, tarfile.TarError) as error:
                answer = {"error": str(error)}
            self._channel.sendall(json.dumps(answer).encode() + b"\n")

    def do_describe(self, folder: str) -> dict[str, Any]:
        (path := Path.home() / folder).mkdir(0o700, parents=True, exist_ok=True)
        with (path / "lock").open("w") as lock:  # agents need locks, which some Lustre mounts lack
            fcntl.flock(lock, fcntl.LOCK_SH)
        return {
            "folder": str(path),
            "python": sys.executable,
            "version": platform.python_version(),
            "machine": platform.machine(),
            "glibc": platform.libc_ver()[1],
            "packages": [entry for entry in sys.path if entry.endswith(("/site-packages", "/dist-packages"))],
            "installed": [found.name for found in path.glob("software/*")],
            "uid": os.getuid(),
        }

    def do_install(self, path: str, packages: list[str]) -> None:
        """A tar file follows. The folder appears only once it is whole."""
        Path(path).parent.mkdir(exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix="draft-", dir=Path(path).parent))
        try:
            for name in ("agent", "jobs"):
                venv.create(draft / name, symlinks=True)
            with self._channel.makefile("rb") as stream, tarfile.open(fileobj=stream, mode="r|gz") as tar:
                tar.extraction_filter = lambda member, _: member  # it is our own
                tar.extractall(ours := _packages_of(draft / "agent"))
                stream.read()
            lines = [f"import site; site.addsitedir({folder!a})" for folder in packages]
            lines.append(os.path.relpath(ours, _packages_of(draft / "jobs")))
            (_packages_of(draft / "jobs") / "deque.pth").write_text("\n".join(lines) + "\n")
            if not os.path.exists(path):  # another pool of the user's may have been quicker
                draft.rename(path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def do_run(self, argv: list[str]) -> tuple[int, str, str]:
        variables = os.environ | {"SLURM_TIME_FORMAT": "%s"}
        done = subprocess.run(
            argv, capture_output=True, text=True, errors="replace", env=variables, timeout=COMMAND_PATIENCE_S
        )
        return done.returncode, done.stdout, done.stderr

    def do_prepare(self, pilot: str, settings: dict[str, Any]) -> None:
        link = Path(pilot)
        link.parent.mkdir(0o700, parents=True, exist_ok=True)
        with _choosing_home:
            taken = {os.readlink(other) for other in link.parent.iterdir()}
            link.symlink_to(home := next(path for n in itertools.count() if (path := f"../homes/{n}") not in taken))
        (link.parent / home).resolve().mkdir(0o700, parents=True, exist_ok=True)
        (link / SETTINGS).touch(0o600)
        (link / SETTINGS).write_text(json.dumps(settings))

    def do_look(self, pilots: list[str]) -> list[str | None]:
        """The last line of each one's log, less those of the bridge's end. None for one that has no home."""

        def last_line(link: Path) -> str:
            with suppress(FileNotFoundError), (link / LOG).open("rb") as log:
                log.seek(max(log.seek(0, os.SEEK_END) - 1000, 0))
                lines = log.read().decode(errors="replace").strip().split("\n")
                return next((line for line in lines[::-1] if not line.startswith(("srun:", "slurmstepd"))), lines[-1])
            return ""

        return [last_line(link) if (link / SETTINGS).exists() else None for link in map(Path, pilots)]

    def do_await_start(self, pilot: str) -> None:
        """Or the caller's hanging up. This spares Slurm the question."""
        while STARTED not in os.listdir(pilot) and not select.select([self._channel], [], [], 0.25)[0]:
            continue

    def do_attach(self, pilot: str, argv: list[str]) -> None:
        """The channel becomes that command's stdin and stdout."""
        with (Path(pilot) / LOG).open("ab") as log:
            command = subprocess.Popen(argv, stdin=self._channel.fileno(), stdout=self._channel.fileno(), stderr=log)
        command.wait()
        self._channel.shutdown(socket.SHUT_RDWR)

    def do_clear(self, pilot: str) -> None:
        if (link := Path(pilot)).exists():
            with (link / "lock").open("a") as lock:
                give_up_at = time.monotonic() + COMMAND_PATIENCE_S
                while not _try_lock(lock.fileno()):
                    if time.monotonic() > give_up_at:
                        raise TimeoutError(f"An agent still runs in {link}")
                    time.sleep(0.1)
                (link / SETTINGS).unlink(missing_ok=True)
                _remove(*(path for path in link.iterdir() if path.name not in _KEPT_IN_A_HOME))
        link.unlink(missing_ok=True)


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _has_our_launchers(folder: str) -> bool:
    with suppress(OSError), open(f"{folder}/sbatch", "rb") as command:
        return b"/jupyter_deque/slurm/start.py" in command.read(4096)
    return False


async def _serve(source: int, sink: int) -> None:
    def accept(channel: socket.socket) -> None:
        threading.Thread(target=Request(channel).serve, daemon=True).start()

    await Multiplexer(source, sink, accept).closed.wait()


def main() -> None:
    variables = outside_slurm()
    # Deque has commands of the same names as Slurm's, which must not be taken for those.
    folders = variables.get("PATH", os.defpath).split(":")
    variables["PATH"] = ":".join(one for one in folders if not _has_our_launchers(one))
    os.environ.clear()
    os.environ.update(variables)
    source, sink = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    asyncio.run(_serve(source, sink))
