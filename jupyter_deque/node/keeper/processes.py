"""Finding, measuring and signalling a task's processes, through /proc where there is one."""

from __future__ import annotations

import os
import resource
import signal
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

LINUX = sys.platform == "linux"
TASK_MARKER = "DEQUE_TASK"
MAX_ROUNDS = 20
LEAST_FREE_KIB = 64 * 1024
"""With less, the kernel drops programs' code and reads it again, for minutes, before it kills anything."""
# Who dies when the host runs out of memory: a job that reserved none, then what runs outside Deque, then these two.
OOM_UNRESERVED, OOM_RESERVED, OOM_DEQUE = 1000, -900, -950
_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_STATE = 0
_PARENT = 1
_GROUP = 2
_SESSION = 3
START_TIME = 19
RESIDENT_PAGES = 21

if LINUX:
    import ctypes

    _prctl = ctypes.CDLL(None).prctl


def now() -> float:
    """Seconds on a clock that nobody can set, and that counts through a suspend."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


def become_keeper(*, adopt_orphans: bool) -> None:
    """With `adopt_orphans`, this process becomes the parent of each descendant that loses its own."""
    if LINUX:
        _prctl(_PR_SET_CHILD_SUBREAPER, int(adopt_orphans), 0, 0, 0)
        _prctl(_PR_SET_NAME, b"deque-keeper", 0, 0, 0)


def most_for_a_task() -> int:
    """How many processes and threads: the share of the host's that systemd gives a service."""
    return min(int(read_file(f"/proc/sys/kernel/{name}") or 2**15) for name in ("pid_max", "threads-max")) * 15 // 100


def set_oom_score(pid: int, adjustment: int) -> None:
    """Higher dies first when the host runs out of memory. Only root can lower it."""
    try:
        with open(f"/proc/{pid}/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"%d" % adjustment)
    except OSError:
        return


def next_to_die_for_memory() -> int | None:
    """The process that the kernel would pick, if the host has all but run out."""
    words = read_file("/proc/meminfo").split()
    free_kib = sum(int(words[words.index(name) + 1]) for name in (b"MemAvailable:", b"SwapFree:"))
    if free_kib > LEAST_FREE_KIB:
        return None
    return max(_pids(), key=lambda pid: int(read_file(f"/proc/{pid}/oom_score") or 0))


def leave_pids_for_others() -> None:
    """The usual limit on an account's processes can be more than the host has ids for. It binds all but root."""
    if most := int(read_file("/proc/sys/kernel/pid_max") or 0) // 2:
        soft, hard = (most if limit < 0 else min(limit, most) for limit in resource.getrlimit(resource.RLIMIT_NPROC))
        resource.setrlimit(resource.RLIMIT_NPROC, (soft, hard))


def read_file(path: str) -> bytes:
    """With half the system calls of `open`, since a scan reads thousands."""
    data = b""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            while more := os.read(descriptor, 8192):
                data += more
        finally:
            os.close(descriptor)
    except OSError:
        return b""
    return data


def stat_of(pid: int | str) -> list[bytes]:
    """The fields after its name. Empty for one that has gone."""
    return read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def state_of(pid: int) -> bytes:
    """Empty for one that has gone."""
    stat = stat_of(pid)
    return stat[_STATE] if stat else b""


def parent_of(pid: int) -> int:
    stat = stat_of(pid)
    return int(stat[_PARENT]) if stat else 0


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if LINUX else []


def _pids_and_heirs() -> Iterator[int]:
    """Also those born meanwhile, or one that keeps forking and exiting would never be there when it is read."""
    seen: set[int] = set()
    for _ in range(MAX_ROUNDS):
        if not (new := set(_pids()) - seen):
            return
        seen |= new
        yield from sorted(new, reverse=True)


def identity(pid: int) -> str:
    """Unlike a pid, this never names another process later. Empty when it can't be known."""
    stat = stat_of(pid)
    return f"{boot_id()} {pid} {stat[START_TIME].decode()}" if stat else ""


def boot_id() -> str:
    return read_file("/proc/sys/kernel/random/boot_id").decode().strip()


def _family(roots: set[int], stats: dict[int, list[bytes]]) -> set[int]:
    children: dict[int, list[int]] = {}
    for pid, stat in stats.items():
        children.setdefault(int(stat[_PARENT]), []).append(pid)
    family, pending = set(roots), list(roots)
    while pending:
        found = [pid for pid in children.get(pending.pop(), ()) if pid not in family]
        family.update(found)
        pending += found
    return family


def send_signal(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def kill_all(find: Callable[[], set[int]]) -> bool:
    """Whether there were any. `find` gives pids, and process groups as negative ones.

    They are paused first, until no new one shows. Killed one by one, they would only make way for each other's forks.
    """
    paused: set[int] = set()
    for _ in range(MAX_ROUNDS):
        if (found := find()) <= paused:
            break
        send_signal(found, signal.SIGSTOP)
        paused |= found
    send_signal(found, signal.SIGKILL)
    return bool(paused)


def _started_at(pid_or_group: int) -> tuple[int, int]:
    stat = stat_of(pid := abs(pid_or_group))
    return int(stat[START_TIME]) if stat else 0, pid


def handles(pid: int, number: int) -> bool:
    masks = [line.split()[1] for line in read_file(f"/proc/{pid}/status").splitlines() if line.startswith(b"SigCgt:")]
    return bool(int(masks[0], 16) >> (number - 1) & 1) if masks else not LINUX


class Descendants:
    """Every process below this one."""

    def __init__(self) -> None:
        self.first = 0
        self._strangers: set[int] = set()

    def _scan(self, skip: set[int]) -> dict[int, list[bytes]]:
        pids = _pids()
        stats = {pid: stat for pid in pids if pid not in skip and (stat := stat_of(pid))}
        family = _family({os.getpid()}, stats) - {os.getpid()}
        # One whose parent ended in mid-scan may yet be ours, so it is read again next time.
        known = {0, *stats, *skip}
        strangers = {pid for pid, stat in stats.items() if pid not in family and int(stat[_PARENT]) in known}
        self._strangers = skip.intersection(pids) | strangers
        return {pid: stats[pid] for pid in family}

    def pids(self) -> list[int]:
        return list(self._scan(set())) if LINUX else [self.first]

    def _targets(self, *, with_pids: bool) -> set[int]:
        """Process groups, which a fork can't outrun. The task has its own session, so these are its own."""
        if not LINUX:
            return {-self.first}
        stats = self._scan(set())
        groups = {int(stat[_GROUP]) for stat in stats.values()} - {0, 1, os.getpgrp()}
        # With no group, the first has yet to make that session.
        return {-group for group in groups} | (stats.keys() if with_pids or not groups else set())

    def signal(self, number: int) -> None:
        """The oldest hear first, or a parent could take a child's early end for finished work."""
        if number == signal.SIGKILL:
            kill_all(lambda: self._targets(with_pids=True))
        else:
            send_signal(sorted(self._targets(with_pids=False), key=_started_at), number)

    def use_more_than(self, memory_bytes: int) -> bool:
        stats = self._scan(self._strangers)  # a busy host has thousands, and this runs often
        resident = sum(int(stat[RESIDENT_PAGES]) for stat in stats.values()) * os.sysconf("SC_PAGE_SIZE")
        return resident > memory_bytes and sum(map(own_bytes, stats)) > memory_bytes


def own_bytes(pid: int) -> int:
    """Slower than the resident size, but a page that workers share counts once and mapped files don't."""
    rows = (line.split() for line in read_file(f"/proc/{pid}/smaps_rollup").splitlines()[1:])
    kib = {row[0]: int(row[1]) for row in rows}
    return (kib.get(b"Pss:", 0) - kib.get(b"Pss_File:", 0)) * 1024


def remains(task: str, first: str, since: str = "") -> set[int]:
    """What is left of a task that no keeper holds.

    `first` is the identity of its first process, and `since` that of one that started no later than any of the task's.
    """
    marker = f"{TASK_MARKER}={task}".encode()
    stats, roots = dict[int, list[bytes]](), set[int]()
    for pid in _pids_and_heirs():
        if (stat := stat_of(pid)) and stat[_STATE] != b"Z":
            stats[pid] = stat
            if marker in read_file(f"/proc/{pid}/environ").split(b"\0"):
                roots.add(pid)
    # Anyone can copy the variable, but the task can't have made a session that is older than itself.
    began = int(since.split()[2]) if since else 0
    foreign = {stat[_SESSION] for stat in stats.values() if int(stat[START_TIME]) < began}
    roots = {pid for pid in roots if stats[pid][_SESSION] not in foreign}
    if first and identity(pid := int(first.split()[1])) == first and pid in stats:
        roots.add(pid)
    sessions = {stats[pid][_SESSION] for pid in roots}  # these hold whatever cleared its variables
    return _family({pid for pid, stat in stats.items() if stat[_SESSION] in sessions}, stats)
