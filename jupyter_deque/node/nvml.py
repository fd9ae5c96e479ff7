"""One reading of this host's GPUs through NVML. Any of these calls can hang, so a thread makes them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
import pynvml

from jupyter_deque.model.node import Gpu, Process

_NO_FIGURE = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_NOT_FOUND,
    pynvml.NVML_ERROR_INVALID_ARGUMENT,  # what a MIG slice answers to a question for whole cards
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
)


class NoNvml(Exception):
    """This host has no NVIDIA driver library."""


@dataclass(frozen=True)
class Device:
    card: int
    """The number that nvidia-smi gives the card, which all its slices share."""
    gpu: Gpu
    """Its `outside_processes` are all its compute processes, ours too."""


class Nvml:
    def __init__(self) -> None:
        self._open = False
        self.error = ""
        """What went wrong in the last reading."""

    def read(self) -> list[Device]:
        """The devices that answer now. A card with MIG switched on counts as its slices."""
        self.error = ""
        try:
            if not self._open:
                pynvml.nvmlInit()
                self._open = True
            cards = pynvml.nvmlDeviceGetCount()
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
                raise NoNvml from None
            self.error = str(error)
            if self._open:  # a driver that was reloaded needs a new start
                self._open = False
                with suppress(pynvml.NVMLError):
                    pynvml.nvmlShutdown()
            return []
        devices: list[Device] = []
        places: list[tuple[int, ...] | None] = []
        for card in range(cards):
            try:
                handle = pynvml.nvmlDeviceGetHandleByIndex(card)
                slices = _slices_of(handle)
                gpus = [_read_device(piece, card) for piece in ([handle] if slices is None else slices)]
                places.append(_place_on_bus(handle) if slices is None else None)
            except pynvml.NVMLError as error:
                if error.value != pynvml.NVML_ERROR_NO_PERMISSION:  # a card that is withheld from us is no fault
                    self.error = f"GPU {card}: {error}"
                places.append(None)
            else:
                devices += [Device(card, gpu) for gpu in gpus]
        # A job's CUDA numbers the whole cards that it can use, in the bus's order. NVML promises no order.
        if places == sorted(place for place in places if place is not None):
            return devices
        return [Device(device.card, device.gpu.but(index=device.gpu.id)) for device in devices]


def _figure(question: Callable[..., Any], *args: object) -> Any:
    try:
        return question(*args)
    except pynvml.NVMLError as error:
        if error.value in _NO_FIGURE:
            return None
        raise


def _slices_of(card: object) -> list[object] | None:
    """None while MIG is off."""
    mode = _figure(pynvml.nvmlDeviceGetMigMode, card)
    if not mode or mode[0] != pynvml.NVML_DEVICE_MIG_ENABLE:
        return None
    numbers = range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card))
    slices = [_figure(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, number) for number in numbers]
    return [piece for piece in slices if piece is not None]


def _place_on_bus(card: object) -> tuple[int, ...]:
    pci = _figure(pynvml.nvmlDeviceGetPciInfo, card)
    return (pci.domain, pci.bus, pci.device) if pci else ()


def _read_device(handle: object, card: int) -> Gpu:
    memory = _figure(pynvml.nvmlDeviceGetMemoryInfo, handle)
    use = _figure(pynvml.nvmlDeviceGetUtilizationRates, handle)
    running = _figure(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or []
    return Gpu(
        id=pynvml.nvmlDeviceGetUUID(handle),
        index=str(card),
        model=_figure(pynvml.nvmlDeviceGetName, handle),
        memory_bytes=memory.total if memory else None,
        memory_used_bytes=memory.used if memory else None,
        utilization_percent=use.gpu if use else None,
        outside_processes=[Process(pid=process.pid, user=_user_of(process.pid)) for process in running],
    )


def _user_of(pid: int) -> str | None:
    try:
        return psutil.Process(pid).username()
    except psutil.Error:  # in a container, NVML may give the host's pids
        return None
