"""Moves processes' CUDA state off their GPUs and back, with the driver's checkpoint API.

A call can hang, and starting CUDA takes seconds, so a process of its own makes them and is kept between switches.
"""

import asyncio
import ctypes
import json
import os
import struct
import sys
from contextlib import suppress
from subprocess import PIPE

from jupyter_deque.node.keepers import small_python

LOCK_WITHIN_MS = 10_000
_RUNNING, _LOCKED, _CHECKPOINTED = range(3)  # CUprocessState
_ARGUMENTS_BYTES = 64  # of each call's structure, in which only the lock's timeout is not zero


class DriverError(Exception):
    pass


class Checkpointer:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def move(self, pids: list[int], *, off: bool, patience_s: float) -> None:
        """Goes on from whatever state each is in, so it can be called again."""
        if not self._process:
            variables = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
            command = small_python(__name__, "serve")
            self._process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, env=variables)
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(json.dumps([pids, off]).encode() + b"\n")
        try:
            async with asyncio.timeout(patience_s):
                answer = await self._process.stdout.readline()
            problem = json.loads(answer) if answer else "its library crashed"
        except TimeoutError:
            problem = f"it gave no answer in {patience_s:g} s"
        if problem:
            self.close()
            raise DriverError(problem)

    def close(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
        self._process = None


class _Cuda:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise DriverError("its library libcuda.so.1 cannot be loaded") from None
        if not hasattr(self._library, "cuCheckpointProcessLock"):
            raise DriverError("it has no checkpoint API, which came with version 570")
        self._call("cuInit", 0)  # a restore needs that, unless the card is in persistence mode

    def _call(self, function: str, *args: object) -> None:
        if code := getattr(self._library, function)(*args):
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(code, ctypes.byref(name))
            raise DriverError(f"{function} gave error {code} ({(name.value or b'unknown').decode()})")

    def _state(self, pid: int) -> int:
        state = ctypes.c_int()
        self._call("cuCheckpointProcessGetState", pid, ctypes.byref(state))
        return state.value

    def move(self, pids: list[int], off: bool) -> None:
        """All are locked before any is moved, since they may be at work together."""
        pids = [pid for pid in pids if os.path.exists(f"/proc/{pid}")]
        steps = (
            [("Lock", _RUNNING), ("Checkpoint", _LOCKED)] if off else [("Restore", _CHECKPOINTED), ("Unlock", _LOCKED)]
        )
        for step, from_state in steps:
            arguments = struct.pack("I", LOCK_WITHIN_MS if step == "Lock" else 0)
            for pid in pids:
                if self._state(pid) == from_state:
                    buffer = ctypes.create_string_buffer(arguments, _ARGUMENTS_BYTES)
                    self._call(f"cuCheckpointProcess{step}", pid, buffer)
        if any(self._state(pid) != (_CHECKPOINTED if off else _RUNNING) for pid in pids):
            raise DriverError("it says that the process has failed")


def serve() -> None:
    cuda = None
    for line in sys.stdin:
        try:
            cuda = cuda or _Cuda()
            cuda.move(*json.loads(line))
            problem = ""
        except DriverError as error:
            problem = str(error)
        print(json.dumps(problem), flush=True)
