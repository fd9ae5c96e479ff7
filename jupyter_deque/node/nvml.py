"""Reads this host's GPUs through NVML, as a process of its own: one line of JSON for each line on stdin.

A process that has started NVML keeps the old driver's library after an upgrade, and keeps cards from being reset.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pynvml

Json = dict[str, Any]
MIG_MINORS = Path("/proc/driver/nvidia-caps/mig-minors")
DESKTOP_BYTES = 2**30  # a remote desktop's encoder takes 50 to 500 MiB
_NO_FIGURE = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_NOT_FOUND,
    pynvml.NVML_ERROR_INVALID_ARGUMENT,  # what a MIG slice answers to a question for whole cards
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
)


def serve(ignored_programs: list[str]) -> None:
    is_open = False
    for _ in sys.stdin:
        try:
            if not is_open:
                pynvml.nvmlInit()
                is_open = True
            reading = _read(ignored_programs)
        except pynvml.NVMLError as error:
            has_no_card = error.value == pynvml.NVML_ERROR_DRIVER_NOT_LOADED and not _has_card_on_bus()
            reading = {"error": str(error), "has_no_card": has_no_card, "is_stale": True}
        print(json.dumps(reading), flush=True)


def _has_card_on_bus() -> bool:
    return any(path.read_text().strip() == "0x10de" for path in Path("/sys/bus/pci/devices").glob("*/vendor"))


def _has_been_upgraded() -> bool:
    mapped = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return any("libnvidia-ml" in line and line.endswith("(deleted)") for line in mapped)


def _read(ignored_programs: list[str]) -> Json:
    """The devices that answer now. A card with MIG switched on counts as its slices."""
    devices: list[Json] = []
    places: list[tuple[int, ...] | None] = []
    problem = ""
    for card in range(pynvml.nvmlDeviceGetCount()):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(card)
            slices, minor = _slices_of(handle), _figure(pynvml.nvmlDeviceGetMinorNumber, handle)
            found = [
                {
                    "card": card,
                    "files": _files_of(minor, None if slices is None else piece),
                    "gpu": _read_device(piece, card, ignored_programs),
                }
                for piece in ([handle] if slices is None else slices)
            ]
            places.append(_place_on_bus(handle) if slices is None else None)
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NO_PERMISSION:  # a card that is withheld from us is no fault
                problem = f"GPU {card}: {error}"
            places.append(None)
        else:
            devices += found
    # A job's CUDA numbers the whole cards that it can use, in the bus's order. NVML promises no order.
    if places != sorted(place for place in places if place is not None):
        for device in devices:
            device["gpu"]["index"] = device["gpu"]["id"]
    driver = _figure(pynvml.nvmlSystemGetDriverVersion) or ""
    number = _figure(pynvml.nvmlSystemGetCudaDriverVersion)
    cuda = f"{number // 1000}.{number % 1000 // 10}" if number else ""
    return {"devices": devices, "driver": driver, "cuda": cuda, "error": problem, "is_stale": _has_been_upgraded()}


def _figure(question: Callable[..., Any], *args: object, also: int | None = None) -> Any:
    try:
        return question(*args)
    except pynvml.NVMLError as error:
        if error.value in (*_NO_FIGURE, also):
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


def _files_of(minor: int | None, mig_slice: object | None) -> list[str]:
    """Empty unless all are there. A slice needs its card's, and one each for its GPU and compute instances."""
    files = [f"/dev/nvidia{minor}"]
    if mig_slice is not None:
        instance = f"gpu{minor}/gi{_figure(pynvml.nvmlDeviceGetGpuInstanceId, mig_slice)}"
        compute = f"{instance}/ci{_figure(pynvml.nvmlDeviceGetComputeInstanceId, mig_slice)}"
        words = MIG_MINORS.read_text().split() if MIG_MINORS.exists() else []
        minors = dict(zip(words[::2], words[1::2], strict=True))
        files += [f"/dev/nvidia-caps/nvidia-cap{minors.get(f'{name}/access')}" for name in (instance, compute)]
    return files if all(map(os.path.exists, files)) else []


def _read_device(handle: object, card: int, ignored_programs: list[str]) -> Json:
    memory = _figure(pynvml.nvmlDeviceGetMemoryInfo, handle)
    use = _figure(pynvml.nvmlDeviceGetUtilizationRates, handle, also=pynvml.NVML_ERROR_UNKNOWN)  # as on WSL2
    running = _figure(pynvml.nvmlDeviceGetComputeRunningProcesses, handle) or []
    drawing = running and _figure(pynvml.nvmlDeviceGetGraphicsRunningProcesses, handle)
    desktop = {process.pid for process in drawing or () if (process.usedGpuMemory or 0) < DESKTOP_BYTES}
    processes = []
    for pid in {process.pid for process in running} - desktop:
        program = user = None
        with suppress(psutil.Error):  # in a container, NVML may give the host's pids
            program, user = psutil.Process(pid).name(), psutil.Process(pid).username()
        if program not in ignored_programs:
            processes.append({"pid": pid, "user": user})
    return {
        "id": pynvml.nvmlDeviceGetUUID(handle),
        "index": str(card),
        "model": _figure(pynvml.nvmlDeviceGetName, handle),
        "memory_bytes": memory.total if memory else None,
        "memory_used_bytes": memory.used if memory else None,
        "utilization_percent": use.gpu if use else None,
        "outside_processes": processes,
    }


if __name__ == "__main__":
    serve(sys.argv[1:])
