"""Whose turn it is: by queue priority, then by the queue's policy."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from jupyter_deque.scheduler.shares import weight
from jupyter_deque.scheduler.snapshot import Need, Shape, Snapshot, Waiting

HEAD_START_S = 3600
"""What a job holds counts as held this much longer, so that GPUs freed together go to different users."""


class Turns:
    """Offers the first job of each shape. A shape that isn't `served` has no more turns in this pass."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._shares = defaultdict(float, snapshot.shares)
        if snapshot.is_fair:
            for running in snapshot.running:
                self._shares[running.shape.user] += weight(running.booking.need) * HEAD_START_S
        self._heaps: dict[str, list[tuple[float, Waiting, Waiting, int, Shape]]] = defaultdict(list)
        self._offered: tuple[Shape, int] | None = None
        for shape in snapshot.waiting:
            self._push(shape, 0)

    def _share(self, shape: Shape) -> float:
        return self._shares[shape.user] if self._snapshot.queues[shape.queue].policy == "fair" else 0

    def _push(self, shape: Shape, index: int) -> None:
        if index < len(line := self._snapshot.waiting[shape]):
            entry = self._share(shape), shape.turn or line[index], line[index], index, shape
            heapq.heappush(self._heaps[shape.queue], entry)

    def __iter__(self) -> Iterator[tuple[Waiting, Shape]]:
        queues = self._snapshot.queues
        while heads := [(-queues[name].priority, heap[0][1], name) for name, heap in self._heaps.items() if heap]:
            share, _, waiting, index, shape = heapq.heappop(self._heaps[min(heads)[2]])
            if share != self._share(shape):  # its user was served meanwhile
                self._push(shape, index)
            else:
                self._offered = shape, index
                yield waiting, shape

    def served(self, need: Need) -> None:
        assert self._offered
        shape, index = self._offered
        self._shares[shape.user] += weight(need) * HEAD_START_S
        self._push(shape, index + 1)
