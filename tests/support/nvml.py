"""GPUs for a controller to detect, through the real bindings and a stub of the driver's library."""

import shutil
import subprocess
from pathlib import Path

from tests.support import need


def card(uuid, name="NVIDIA A100-SXM4-40GB", *, memory_mib=40960, use=0, pid=0, kind="card"):
    return f"{kind} {uuid} {memory_mib} {use} {pid} {name}"


def uuid(minor, place, kind="GPU"):
    """A whole one, as CUDA has it, for the card with that minor number and place on the bus."""
    return f"{kind}-{minor}1234567-89ab-cdef-0123-456789abcde{place}"


def description(*devices, mode="ok", driver="580.1", cuda="none"):
    return "\n".join([f"{mode} {driver} {cuda}", *devices, ""])


def compile_stub(library):
    source = Path(__file__).with_name("nvml_stub.c")
    subprocess.run([need("gcc"), "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", library, source], check=True)
    return library


class Hardware:
    def __init__(self, folder):
        self._folder = folder
        self.library = compile_stub(folder / "libnvidia-ml.so.1")

    def add_cuda(self):
        shutil.copy(self.library, self._folder / "libcuda.so.1")

    def attach(self, deque, **settings):
        deque.env |= {"LD_LIBRARY_PATH": str(self._folder), "NVML_STUB": str(self._folder / "devices")}
        deque.configure(gpu_lock_folder=str(self._folder), **settings)
        return deque

    def set(self, *devices, **state):
        (self._folder / "draft").write_text(description(*devices, **state))
        (self._folder / "draft").replace(self._folder / "devices")
