"""How much CPU and memory each task uses. Standard library only, so that a pod can measure itself."""

import os
import time
from contextlib import suppress

from jupyter_deque.node.keeper.processes import LINUX, TASK_MARKER

METER_EVERY_S = 5.0
_CPU_TIMES = slice(11, 15)
_START_TIME = 19
_RESIDENT_PAGES = 21


class Meter:
    """A task's processes are known by their marker, which those in containers have too."""

    def __init__(self) -> None:
        self._tasks: dict[tuple[str, bytes], str] = {}  # by pid and start time, since reading variables is slow
        self._seen: set[tuple[str, bytes]] = set()
        self._before: dict[str, tuple[float, int]] = {}

    def read(self) -> dict[str, tuple[float, int]]:
        """For each task that the last call saw too: the cores that it has used since, and its resident bytes."""
        now = time.monotonic()
        tasks = dict[tuple[str, bytes], str]()
        totals = dict[str, tuple[int, int]]()
        for pid in filter(str.isdigit, os.listdir("/proc") if LINUX else ()):
            with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:
                stat = file.read().rpartition(b")")[2].split()
                key = pid, stat[_START_TIME]
                if task := tasks.setdefault(key, self._tasks[key] if key in self._tasks else _task_of(pid)):
                    ticks, pages = totals.get(task, (0, 0))
                    totals[task] = ticks + sum(map(int, stat[_CPU_TIMES])), pages + int(stat[_RESIDENT_PAGES])
        use = {}
        for task in totals.keys() & self._before.keys():
            (then, ticks_then), (ticks, pages) = self._before[task], totals[task]
            cores = max(ticks - ticks_then, 0) / os.sysconf("SC_CLK_TCK") / (now - then)
            use[task] = round(cores, 2), pages * os.sysconf("SC_PAGE_SIZE")
        # One that is between fork and exec has no marker yet, so a stranger is looked at twice.
        self._tasks = {key: task for key, task in tasks.items() if task or key in self._seen}
        self._seen, self._before = set(tasks), {task: (now, ticks) for task, (ticks, _) in totals.items()}
        return use


def _task_of(pid: str) -> str:
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        found = (b"\0" + file.read()).partition(f"\0{TASK_MARKER}=".encode())[2]
        return found.partition(b"\0")[0].decode(errors="replace")
    return ""
