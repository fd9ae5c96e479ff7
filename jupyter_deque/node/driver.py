"""Our end of the process that reads NVML. Its calls can hang, so a thread makes them."""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import suppress

from jupyter_deque.model.base import Model
from jupyter_deque.model.node import Gpu

RENEW_EVERY_S = 60.0


class Device(Model):
    card: int
    """The number that nvidia-smi gives the card, which all its slices share."""
    files: list[str]
    """What a process opens to use it. Empty if they are not known."""
    gpu: Gpu
    """Its `outside_processes` are all its compute processes, ours too."""


class Reading(Model):
    devices: list[Device] = []
    driver: str = ""
    cuda: str = ""
    """The newest version that the driver can run."""
    error: str = ""
    has_no_card: bool = False
    """The library is installed on a host that has nothing for it to drive."""
    is_stale: bool = False
    """The next one needs a new process."""


def is_installed() -> bool:
    with suppress(OSError):
        return bool(ctypes.CDLL("libnvidia-ml.so.1"))
    return False


class Driver:
    def __init__(self, ignored_programs: list[str]) -> None:
        self._command = [sys.executable, "-P", "-m", "jupyter_deque.node.nvml", *ignored_programs]
        self._processes: list[subprocess.Popen[bytes]] = []
        self._renew_at = 0.0

    @property
    def is_due_for_renewal(self) -> bool:
        return time.monotonic() >= self._renew_at

    def read(self, *, renew: bool) -> Reading:
        """A new process finds the driver as a new job would."""
        try:
            if renew:
                self._renew_at = time.monotonic() + RENEW_EVERY_S
                pipe = subprocess.PIPE
                self._processes.append(subprocess.Popen(self._command, stdin=pipe, stdout=pipe, cwd="/"))
            process = self._processes[-1]
            assert process.stdin
            assert process.stdout
            os.write(process.stdin.fileno(), b"\n")
            reading = Reading.model_validate_json(process.stdout.readline())
        except (OSError, ValueError, IndexError):
            reading = Reading(error="the process that reads it has died", is_stale=True)
        self.close(keep=1)  # only now, since a card that nobody holds takes seconds to wake
        if reading.is_stale:
            self._renew_at = 0
        return reading

    def close(self, keep: int = 0) -> None:
        while len(self._processes) > keep:
            with self._processes.pop(0) as process:
                process.kill()
        if not keep:
            self._renew_at = 0

    def kill(self) -> None:
        """From any thread, and without waiting for one that hangs."""
        for process in list(self._processes):
            process.kill()
