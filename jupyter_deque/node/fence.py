"""Which device files a task is denied, and how CUDA numbers its GPUs then."""

import glob
import os
from collections.abc import Collection

from jupyter_deque.node.gpus import GpuWatcher

NVIDIA_MAJOR = 195
_CARDS = "/dev/nvidia[0-9]*"
_SHARED_FILES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")


def forbidden_devices(gpus: GpuWatcher, own_ids: Collection[str]) -> list[str]:
    """Also those of cards that aren't offered, or don't answer."""
    files = {*glob.glob(_CARDS), *(file for device in gpus.devices.values() for file in device.files)}
    own = {file for gpu_id in own_ids for file in gpus.files(gpu_id)}
    return sorted(filter(os.path.exists, files - own))


def visible_devices(own_ids: list[str]) -> str:
    """CUDA counts from 0 the cards that it can open. Only UUIDs tell several slices apart."""
    if len(own_ids) > 1 and any(gpu_id.startswith("MIG-") for gpu_id in own_ids):
        return ",".join(own_ids)
    return ",".join(map(str, range(len(own_ids))))


def files_for_container(gpus: GpuWatcher, own_ids: Collection[str]) -> list[str]:
    own = {file for gpu_id in gpus.detected(own_ids) for file in gpus.files(gpu_id)}
    return sorted(filter(os.path.exists, {*own, *_SHARED_FILES})) if own else []


def has_real_cards(gpus: GpuWatcher) -> bool:
    """And not only stand-ins for pretend GPUs."""
    return bool(gpus.devices) or any(os.major(os.stat(file).st_rdev) == NVIDIA_MAJOR for file in glob.glob(_CARDS))
