"""Reads jobs' histories, a little at a time. They lie in the jobs' folders, and never pass through the database."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.model.curves import Curves, Thinner
from jupyter_deque.model.history import MAX_HISTORY_BYTES, Row, rows_in
from jupyter_deque.model.job import JobRecord
from jupyter_deque.node.job_folder import read_part, size_of

CHUNK_BYTES = 2**15
"""Also the longest line. A call with the most metrics, of the longest names, takes under half of it."""
REMEMBERED_BUCKETS = 100_000
"""Of all jobs' curves. Each takes some 400 bytes."""
REMEMBERED_JOBS = 1000


@dataclass
class _Drawn:
    thinner: Thinner
    offsets: dict[int, int] = field(default_factory=dict)
    """How much it has of each attempt."""
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Histories:
    def __init__(self, folders: JobFolders) -> None:
        self._folders = folders
        self._drawn: OrderedDict[tuple[int, str], _Drawn] = OrderedDict()
        self._buckets: dict[tuple[int, str], int] = {}

    def _file(self, job: JobRecord, attempt: int) -> Path:
        """A gang's history is its first rank's."""
        folder, binding = self._folders.of(job.id), job.bindings.get(job.attempts[attempt - 1].tasks[0].node)
        return folder.reports(attempt) if binding and binding.can.shares_home else folder.history(attempt)

    def read(self, job: JobRecord, attempt: int, offset: int = 0) -> Iterator[tuple[list[Row], int]]:
        """Some rows at a time, of those that are there now, each time with the offset to go on from."""
        end = min(size_of(file := self._file(job, attempt)), MAX_HISTORY_BYTES)
        while offset < end:
            data = read_part(file, offset, CHUNK_BYTES)
            if not (size := data.rfind(b"\n") + 1) and len(data) < CHUNK_BYTES:
                return  # the rest of its last line has yet to come
            offset += size or CHUNK_BYTES
            yield rows_in(data), offset

    async def curves(self, job: JobRecord, step_metric: str, most_points: int) -> Curves:
        """It goes on from where the last such call ended, so a chart that follows a long job costs little."""
        key = job.id, step_metric
        drawn = self._drawn.setdefault(key, _Drawn(Thinner(step_metric)))
        self._drawn.move_to_end(key)
        async with drawn.turn:
            latest = max(drawn.offsets, default=1)
            if any(next(self.read(job, n, drawn.offsets.get(n, 0)), None) for n in range(1, latest)):  # it came late
                drawn.thinner, drawn.offsets = Thinner(step_metric), {}
            try:
                for attempt in range(max(drawn.offsets, default=1), len(job.attempts) + 1):
                    async for rows, offset in paced(self.read(job, attempt, drawn.offsets.get(attempt, 0))):
                        drawn.thinner.add(rows)
                        drawn.offsets[attempt] = offset
            finally:
                self._forget_the_oldest(key, drawn.thinner.buckets)
            curves = [drawn.thinner.curve(name, most_points) async for name in paced(drawn.thinner.names)]
            return Curves(calls=drawn.thinner.calls, curves=curves)

    def _forget_the_oldest(self, key: tuple[int, str], buckets: int) -> None:
        if key in self._drawn:
            self._buckets[key] = buckets
        while len(self._drawn) > 1 and (
            sum(self._buckets.values()) > REMEMBERED_BUCKETS or len(self._drawn) > REMEMBERED_JOBS
        ):
            self._buckets.pop(self._drawn.popitem(last=False)[0], None)
