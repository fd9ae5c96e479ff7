"""Watches this host's GPUs, and says which of them can be handed out."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from jupyter_deque.model.node import Gpu
from jupyter_deque.node.keeper import gpu_locks
from jupyter_deque.node.nvml import Device, NoNvml, Nvml

READ_EVERY_S = 1.0
PATIENCE_S = 3.0
FIRST_READING_PATIENCE_S = 15.0  # without persistence mode, the driver takes seconds to wake each card

log = logging.getLogger(__name__)


class GpuWatcher:
    def __init__(
        self, *, declared: Sequence[str] | None, pretend: int, lock_folder: str, on_change: Callable[[], None]
    ) -> None:
        self._declared, self._pretend = declared, pretend
        self._lock_folder = lock_folder
        self._on_change = on_change
        self._nvml = Nvml()
        self._devices: dict[str, Device] = {}  # every one ever seen, so that a lost one is still shown
        self._offered: Collection[str] | None = None
        self._pretended: list[Gpu] = []
        self._booked: Callable[[], Mapping[str, str]] = dict
        self._read_at = 0.0
        self._read = asyncio.Event()
        self._hurry = threading.Event()
        self._hung: asyncio.TimerHandle | None = None
        self.error = ""

    async def start(self, booked: Callable[[], Mapping[str, str]]) -> None:
        """`booked` gives the GPUs of our own tasks, each with the account whose processes are not outsiders."""
        self._booked = booked
        threading.Thread(target=self._watch, args=[asyncio.get_running_loop()], daemon=True).start()
        await self._reading_after(0, FIRST_READING_PATIENCE_S)
        declared = self._declared
        if declared is None and not self._devices and self._pretend:
            declared = [str(number) for number in range(self._pretend)]
        if declared is not None:
            # Numbers shift when a card drops out, so they are tied to UUIDs now.
            found = {
                name: [uuid for uuid, device in self._devices.items() if name in (uuid, str(device.card))]
                for name in declared
            }
            self._offered = {uuid for uuids in found.values() for uuid in uuids}
            self._pretended = [Gpu(id=name, index=name, pretend=True) for name in found if not found[name]]

    def gpus(self) -> list[Gpu]:
        offered = self._devices if self._offered is None else self._offered
        return [device.gpu for uuid, device in self._devices.items() if uuid in offered] + self._pretended

    def detected(self, gpu_ids: Collection[str]) -> list[str]:
        """Those that aren't pretend."""
        return [uuid for uuid in gpu_ids if uuid in self._devices]

    def locks(self, gpu_ids: Collection[str]) -> list[str]:
        return [gpu_locks.lock_path(self._lock_folder, uuid) for uuid in self.detected(gpu_ids)]

    async def look_again(self) -> None:
        """Returns once `gpus()` shows a moment after this call, or NVML is known to hang."""
        await self._reading_after(time.monotonic(), PATIENCE_S)

    async def _reading_after(self, moment: float, patience_s: float) -> None:
        self._hurry.set()
        try:
            async with asyncio.timeout(patience_s):
                while self._read_at <= moment:
                    self._read.clear()
                    await self._read.wait()
        except TimeoutError:
            self._give_up()

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            while True:
                self._hurry.clear()
                began_at, booked = time.monotonic(), dict(self._booked())
                try:
                    devices = self._nvml.read()
                except NoNvml:
                    loop.call_soon_threadsafe(self._accept, [], float("inf"), "")
                    return
                booked.update(self._booked())
                devices = [Device(device.card, self._judge(device.gpu, booked)) for device in devices]
                loop.call_soon_threadsafe(self._accept, devices, began_at, self._nvml.error)
                self._hurry.wait(READ_EVERY_S if self._devices or devices else 30 * READ_EVERY_S)

    def _judge(self, gpu: Gpu, booked: Mapping[str, str]) -> Gpu:
        if gpu.id in booked:
            return gpu.but(outside_processes=[p for p in gpu.outside_processes if p.user not in (None, booked[gpu.id])])
        taken = gpu.outside_processes or gpu_locks.is_locked(gpu_locks.lock_path(self._lock_folder, gpu.id))
        return gpu.but(trouble="outside") if taken else gpu

    def _accept(self, devices: list[Device], began_at: float, error: str) -> None:
        self._read_at = began_at
        self._read.set()
        if self._hung:
            self._hung.cancel()
        if devices:
            self._hung = asyncio.get_running_loop().call_later(READ_EVERY_S + PATIENCE_S, self._give_up)
        self._update(devices, error)

    def _give_up(self) -> None:
        self._update([], "it does not answer")

    def _update(self, devices: list[Device], error: str) -> None:
        if error and error != self.error:
            log.warning("NVML: %s", error)
        unknown = {"trouble": "lost", "utilization_percent": None, "memory_used_bytes": None}
        lost = {uuid: Device(old.card, old.gpu.but(**unknown)) for uuid, old in self._devices.items()}
        before, self._devices = self._devices, lost | {device.gpu.id: device for device in devices}
        self.error = error
        if self._devices != before:
            self._on_change()
