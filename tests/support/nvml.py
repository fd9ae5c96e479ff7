"""GPUs for a controller to detect, through the real bindings and a stub of the driver's library."""

import subprocess
from pathlib import Path

from tests.support import need


def card(uuid, name="NVIDIA A100-SXM4-40GB", *, memory_mib=40960, use=0, pid=0, kind="card"):
    return f"{kind} {uuid} {memory_mib} {use} {pid} {name}"


class Hardware:
    def __init__(self, folder):
        self._folder = folder
        source = Path(__file__).with_name("nvml_stub.c")
        subprocess.run([need("gcc"), "-shared", "-fPIC", "-o", folder / "libnvidia-ml.so.1", source], check=True)

    def attach(self, deque):
        deque.env |= {"LD_LIBRARY_PATH": str(self._folder), "NVML_STUB": str(self._folder / "devices")}
        deque.configure(gpu_lock_folder=str(self._folder))
        return deque

    def set(self, *devices, mode="ok"):
        (self._folder / "draft").write_text("\n".join([mode, *devices, ""]))
        (self._folder / "draft").replace(self._folder / "devices")
