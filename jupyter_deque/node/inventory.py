"""The CPUs and memory that this process may really use, and what kind of place it runs in."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from jupyter_deque.content.folder_id import NETWORK_FILE_SYSTEMS


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


def _cgroups(controller: str, root: Path) -> Iterator[Path]:
    """Our cgroup's folder and each above it, in version 1 and 2. A limit anywhere above binds us."""
    for line in _words(root / "proc/self/cgroup"):
        _, _, rest = line.partition(":")
        controllers, _, path = rest.partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / folder for folder in (own, *own.parents))


def detect_cpus(root: Path = Path("/")) -> float:
    cpus: float = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroups("cpu", root):
        quota = _words(folder / "cpu.max") or [
            *_words(folder / "cpu.cfs_quota_us"),
            *_words(folder / "cpu.cfs_period_us"),
        ]
        if len(quota) == 2 and quota[0].isdigit():
            cpus = min(cpus, round(int(quota[0]) / int(quota[1]), 3))
    return cpus


def detect_memory_bytes(root: Path = Path("/")) -> int:
    limits = [
        int(word)
        for folder in _cgroups("memory", root)
        for word in _words(folder / "memory.max") + _words(folder / "memory.limit_in_bytes")
        if word.isdigit()
    ]
    return min([psutil.virtual_memory().total, *limits])


def network_file_system(path: Path) -> str | None:
    """The type of the file system that holds `path`, if it is a remote one."""
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind if kind.startswith(NETWORK_FILE_SYSTEMS) else None


def in_container() -> bool:
    markers = ("/.dockerenv", "/run/.containerenv")
    return "KUBERNETES_SERVICE_HOST" in os.environ or any(map(os.path.exists, markers))
