"""Watches this host's GPUs, and says which of them can be handed out."""

import asyncio
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Mapping

from jupyter_deque.model.node import Gpu
from jupyter_deque.node.driver import Device, Driver, Reading, is_installed
from jupyter_deque.node.keeper import gpu_locks
from jupyter_deque.node.settings import MachineSettings

READ_EVERY_S = 1.0
WITHOUT_GPUS_EVERY_S = 30.0
PATIENCE_S = 3.0
FIRST_READING_PATIENCE_S = 15.0  # without persistence mode, the driver takes seconds to wake each card
_NO_FIGURES = {"utilization_percent": None, "memory_used_bytes": None}

log = logging.getLogger(__name__)


class GpuWatcher:
    def __init__(self, settings: MachineSettings, on_change: Callable[[], None]) -> None:
        self._settings, self._on_change = settings, on_change
        self._driver = Driver(settings.ignored_gpu_programs)
        self.devices: dict[str, Device] = {}
        """Every one ever seen, so that a lost one is still shown."""
        self.pids: dict[str, list[int]] = {}
        """The processes on each, ours too."""
        self._declared: dict[str, list[str]] = {name: [] for name in settings.gpu_ids or ()}  # with their UUIDs
        self._has_answered = False
        self._booked: Callable[[], Mapping[str, str]] = dict
        self._read_at = self._renew_after = 0.0
        self._read = asyncio.Event()
        self._hurry = threading.Event()
        self._hung: asyncio.TimerHandle | None = None
        self._is_hung = self._is_drained = self._is_closed = self._has_let_go = False
        self.error = self.driver_version = self.cuda_version = ""

    async def start(self, booked: Callable[[], Mapping[str, str]]) -> None:
        """`booked` gives the GPUs of our own tasks, each with the account whose processes are not outsiders."""
        self._booked = booked
        threading.Thread(target=self._watch, args=[asyncio.get_running_loop()], daemon=True).start()
        await self._reading_after(0)

    def close(self) -> None:
        self._is_closed = True
        self._hurry.set()
        self._driver.kill()

    def set_drained(self, drained: bool) -> None:
        """A drained node lets go of the driver after its last job, so that cards can be reset or sliced."""
        if drained != self._is_drained:
            self._is_drained = drained
            self._hurry.set()

    def gpus(self) -> list[Gpu]:
        if self._settings.gpu_ids is not None:
            offered = {uuid for uuids in self._declared.values() for uuid in uuids}
            unmatched = [name for name, uuids in self._declared.items() if not uuids]
        else:
            offered = set(self.devices)
            unmatched = [] if offered or not self._has_answered else list(map(str, range(self._settings.pretend_gpus)))
        # Until the driver has answered, a declared GPU may be a real one.
        kind = {"pretend": True} if self._has_answered else {"trouble": "lost"}
        real = [device.gpu for uuid, device in self.devices.items() if uuid in offered]
        return real + [Gpu(id=name, index=name).but(**kind) for name in unmatched]

    def detected(self, gpu_ids: Collection[str]) -> list[str]:
        """Those that aren't pretend."""
        return [uuid for uuid in gpu_ids if uuid in self.devices]

    def index(self, gpu_id: str) -> str:
        return self.devices[gpu_id].gpu.index if gpu_id in self.devices else gpu_id

    def files(self, gpu_id: str) -> list[str]:
        """Its device files. A pretend GPU can be given a stand-in, to rehearse the fence."""
        if gpu_id in self.devices:
            return self.devices[gpu_id].files
        return [path] if os.path.exists(path := f"/dev/nvidia{gpu_id}") else []

    def locks(self, gpu_ids: Collection[str]) -> list[str]:
        return [gpu_locks.lock_path(self._settings.gpu_lock_folder, uuid) for uuid in self.detected(gpu_ids)]

    async def look_again(self, *, afresh: bool = False) -> None:
        """Returns once `gpus()` shows a moment after this call, or NVML is known to hang."""
        if afresh:
            self._renew_after = time.monotonic()
        await self._reading_after(time.monotonic())

    async def _reading_after(self, moment: float) -> None:
        self._hurry.set()
        while self._read_at <= moment and not self._is_hung:
            self._read.clear()
            await self._read.wait()

    # On the thread

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        renewed_at, is_asked = 0.0, True
        with contextlib.suppress(RuntimeError), contextlib.closing(self._driver):  # the loop has closed
            while not self._is_closed:
                self._hurry.clear()
                began_at, booked, reading = time.monotonic(), dict(self._booked()), Reading()
                if self._is_drained and not booked and not is_asked:
                    self._driver.close()
                    loop.call_soon_threadsafe(self._let_go)
                    is_asked = self._hurry.wait()
                    continue
                if is_installed():
                    renew = self._driver.is_due_for_renewal or renewed_at < self._renew_after
                    renewed_at = began_at if renew else renewed_at
                    loop.call_soon_threadsafe(self._expect, FIRST_READING_PATIENCE_S if renew else PATIENCE_S)
                    reading = self._driver.read(renew=renew)
                booked.update(self._booked())
                devices = [device.but(gpu=self._judge(device, booked)) for device in reading.devices]
                self.pids = {one.gpu.id: [p.pid for p in one.gpu.outside_processes] for one in reading.devices}
                loop.call_soon_threadsafe(self._accept, reading.but(devices=devices), began_at)
                may_have_gpus = self.devices or devices or (reading.error and not reading.has_no_card)
                is_asked = self._hurry.wait(READ_EVERY_S if may_have_gpus else WITHOUT_GPUS_EVERY_S)

    def _judge(self, device: Device, booked: Mapping[str, str]) -> Gpu:
        gpu = device.gpu
        if gpu.id in booked:
            return gpu.but(outside_processes=[p for p in gpu.outside_processes if p.user not in (None, booked[gpu.id])])
        is_locked = gpu_locks.is_locked(gpu_locks.lock_path(self._settings.gpu_lock_folder, gpu.id))
        began_as_pretend = str(device.card) in booked
        return gpu.but(trouble="outside") if gpu.outside_processes or is_locked or began_as_pretend else gpu

    # On the loop

    def _expect(self, patience_s: float) -> None:
        self._hung = asyncio.get_running_loop().call_later(patience_s, self._give_up)

    def _give_up(self) -> None:
        self._is_hung = True
        self._update(Reading(error="it does not answer"))

    def _accept(self, reading: Reading, began_at: float) -> None:
        if self._hung:
            self._hung.cancel()
        self._read_at, self._is_hung = began_at, False
        if self._has_let_go and not reading.error:  # cards may have been sliced or replaced meanwhile
            present = {device.gpu.id for device in reading.devices}
            self._declared = {name: [] if set(own) - present else own for name, own in self._declared.items()}
            self.devices, self._has_let_go = {}, False
        if not self._is_closed:
            self._update(reading)

    def _let_go(self) -> None:
        self._has_let_go = True
        self.devices = {uuid: old.but(gpu=old.gpu.but(**_NO_FIGURES)) for uuid, old in self.devices.items()}
        self._on_change()

    def _update(self, reading: Reading) -> None:
        if reading.error and reading.error != self.error:
            log.warning("NVML: %s", reading.error)
        before = self.devices, self._has_answered, self.error, self.driver_version
        lost = {uuid: old.but(gpu=old.gpu.but(trouble="lost", **_NO_FIGURES)) for uuid, old in self.devices.items()}
        self.devices = lost | {device.gpu.id: device for device in reading.devices}
        self.error, self.driver_version = reading.error, reading.driver or self.driver_version
        self.cuda_version = reading.cuda or self.cuda_version
        self._has_answered = self._has_answered or not reading.error or reading.has_no_card
        for name, uuids in self._declared.items():  # numbers shift when a card drops out, so the first match holds
            self._declared[name] = uuids or [d.gpu.id for d in reading.devices if name in (d.gpu.id, str(d.card))]
        self._read.set()
        if (self.devices, self._has_answered, self.error, self.driver_version) != before:
            self._on_change()
