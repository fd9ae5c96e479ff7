"""Signs of life that no job reports: an idle kernel's downloads and threads, and calls to a frozen port."""

import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from jupyter_deque.node.keeper.processes import read_file
from jupyter_deque.node.meter import Meter
from jupyter_deque.payload import tcp
from jupyter_deque.payload.processes import sockets_held_by

# What an idle kernel does by itself stays well below these.
LEAST_CPUS = 0.05
LEAST_BYTES_PER_S = 1024
LOOKS_PER_WINDOW = 5


class _Counters(NamedTuple):
    time: float
    cpu_s: float
    file_bytes: int
    socket_bytes: dict[int, int]


class Activity:
    def __init__(self) -> None:
        self._meter = Meter()
        self._before: dict[tuple[str, float], _Counters] = {}

    def at_work(self, idle: Mapping[tuple[str, float], float]) -> set[str]:
        """Blocks. Each task comes with when it fell idle, and maps to how often it is looked at."""
        self._before = {key: counters for key, counters in self._before.items() if key in idle}
        if not idle:
            return set()
        totals, now, found = self._meter.add_up_processes(), time.monotonic(), set()
        moved = {one.inode: one.moved_bytes for one in tcp.sockets(tcp.ESTABLISHED)}
        for key, every_s in idle.items():
            pids, window_s = self._meter.pids_of(task := key[0]), LOOKS_PER_WINDOW * every_s
            sockets = {inode: moved[inode] for inode in _sockets_of(pids) if inode in moved}
            counters = _Counters(now, totals.get(task, (0, 0))[0], sum(map(_file_bytes, pids)), sockets)
            before = self._before.setdefault(key, counters)
            if _has_worked(before, counters, window_s):
                found.add(task)
            if task in found or now > before.time + window_s:
                self._before[key] = counters
        return found


def called(ports: Collection[int]) -> set[int]:
    """Blocks. Those of frozen processes' ports at which a connection or a request is waiting."""
    waiting = {one.local.port for one in tcp.sockets(tcp.ESTABLISHED | tcp.LISTENING) if one.unread}
    return waiting.intersection(ports)


def _has_worked(before: _Counters, after: _Counters, window_s: float) -> bool:
    sent = sum(number - before.socket_bytes.get(inode, 0) for inode, number in after.socket_bytes.items())
    moved_bytes = max(after.file_bytes - before.file_bytes, 0) + sent
    return after.cpu_s - before.cpu_s > LEAST_CPUS * window_s or moved_bytes > LEAST_BYTES_PER_S * window_s


def _file_bytes(pid: str) -> int:
    """Read and written, cached or not. What passes `recv` and `send` is not among them."""
    return sum(map(int, read_file(f"/proc/{pid}/io").split()[1:4:2]))


def _sockets_of(pids: list[str]) -> set[int]:
    inodes = set[int]()
    for pid in pids:
        with suppress(OSError):
            inodes.update(sockets_held_by(int(pid)).values())
    return inodes
