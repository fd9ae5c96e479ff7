"""What each job used and reported over time. It lies in the job's folder, and goes with it."""

import asyncio
import json
import time
from collections.abc import Container, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.model.base import Json
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.node.job_folder import append_to, size_of
from jupyter_deque.protocol.api import JobCharts
from jupyter_deque.protocol.tasks import Report

MAX_POINTS = 600
WHOLE_UP_TO_BYTES = 2**18


class Charts:
    def __init__(self, folders: JobFolders, nodes: Mapping[str, Node], idle_after_s: float) -> None:
        self._folders, self._nodes, self._idle_after_s = folders, nodes, idle_after_s
        self._writer = ThreadPoolExecutor(1)  # a busy disk can keep a small write waiting for a tenth of a second
        self._idle_since: dict[tuple[int, int], float] = {}

    def _gpus(self, job: JobRecord) -> list[Gpu]:
        tasks = [task for task in job.attempt.tasks if not task.released] if job.attempt and not job.is_away else []
        nodes = ((task, self._nodes.get(task.node)) for task in tasks if task.gpu_ids)
        return [gpu for task, node in nodes if node for gpu in node.gpus if gpu.id in task.gpu_ids]

    def gpu_percent(self, job: JobRecord) -> float | None:
        known = [gpu.utilization_percent for gpu in self._gpus(job) if gpu.utilization_percent is not None]
        return round(fmean(known), 1) if known else None

    def is_idling(self, job: JobRecord) -> bool:
        return (job.id, len(job.attempts)) in self._idle_since

    def gpus_idle_since(self, job: JobRecord) -> float | None:
        """Only once that has lasted long enough to point out."""
        since = self._idle_since.get((job.id, len(job.attempts)))
        has_lasted = since and time.time() >= since + self._idle_after_s
        return since if has_lasted and self.gpu_percent(job) == 0 else None

    def record(self, job: JobRecord, before: Report | None, report: Report) -> None:
        key = job.id, len(job.attempts)
        if report.metrics and report.metrics != (before and before.metrics):
            self._note(job.id, "metrics", {"values": report.metrics})
        if report.use and report.use.time != (before and before.use and before.use.time):
            percent, used = self.gpu_percent(job), [gpu.memory_used_bytes for gpu in self._gpus(job)]
            gpus = {"gpu_percent": percent, "gpu_memory_bytes": sum(filter(None, used)) if any(used) else None}
            self._note(job.id, "use", gpus | {"cpus": report.use.cpus, "memory_bytes": report.use.memory_bytes})
            if percent == 0:
                self._idle_since.setdefault(key, time.time())
            else:
                self._idle_since.pop(key, None)

    def _note(self, job_id: int, name: str, point: Json) -> None:
        line = json.dumps({"time": round(time.time(), 3)} | point).encode() + b"\n"
        self._writer.submit(append_to, self._file(job_id, name), line)  # on a full disk, the point is lost

    def _file(self, job_id: int, name: str) -> Path:
        return self._folders.of(job_id).path / f"log-{name}.jsonl"

    def keep_only(self, running: Container[int]) -> None:
        self._idle_since = {key: at for key, at in self._idle_since.items() if key[0] in running}

    async def of(self, job_id: int) -> JobCharts:
        """With all that has been recorded so far."""
        return await asyncio.wrap_future(self._writer.submit(self._read, job_id))

    def _read(self, job_id: int) -> JobCharts:
        return JobCharts.parse({name: _thinned(self._file(job_id, name)) for name in ("use", "metrics")})


def _thinned(path: Path) -> list[Json]:
    """Evenly spaced lines, with the first and the last. A long file is never read whole."""
    if not (size := size_of(path)):
        return []
    with path.open("rb") as file:
        if size <= WHOLE_UP_TO_BYTES:
            lines = file.readlines()
            lines = [*lines[: -1 : len(lines) // MAX_POINTS + 1], lines[-1]]
        else:
            lines = []
            for offset in range(0, size, size // (MAX_POINTS - 2)):
                file.seek(offset)
                file.readline(-1 if offset else 0)  # the rest of a line
                lines.append(file.readline())
            file.seek(size - 2**15)
            lines.append(file.readlines()[-1])
    points = []
    for line in dict.fromkeys(lines):
        with suppress(ValueError):  # a crash or a full disk cut it short
            points.append(json.loads(line))
    return points
