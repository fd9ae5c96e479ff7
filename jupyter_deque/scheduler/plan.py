"""First come, first served, where a job that fits may pass one that doesn't."""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field

from jupyter_deque.scheduler.room import Room, rooms_of
from jupyter_deque.scheduler.snapshot import Booking, Shape, Snapshot, Waiting


@dataclass(frozen=True, kw_only=True)
class Start:
    job: int
    choice: int
    """Which of the job's templates."""
    booking: Booking


@dataclass
class Plan:
    starts: list[Start] = field(default_factory=list)
    wake_at: float | None = None
    """When to plan again even if nothing happens."""


def plan(snapshot: Snapshot, now: float) -> Plan:
    rooms, decided = rooms_of(snapshot), Plan()
    turns = [(jobs[0], 0, shape) for shape, jobs in snapshot.waiting.items() if jobs]
    heapq.heapify(turns)
    while turns:
        waiting, index, shape = heapq.heappop(turns)
        if start := _place(waiting, shape, rooms, snapshot):
            decided.starts.append(start)
            if index + 1 < len(jobs := snapshot.waiting[shape]):
                heapq.heappush(turns, (jobs[index + 1], index + 1, shape))
    return decided


def _place(waiting: Waiting, shape: Shape, rooms: dict[str, Room], snapshot: Snapshot) -> Start | None:
    for choice, need in enumerate(shape.needs):
        for room in rooms.values():
            if room.copies(need) and (not need.build or (room.node.name, need.build) in snapshot.built):
                return Start(job=waiting.job, choice=choice, booking=room.book(need))
    return None
