"""The jobs. Each change goes to disk first, then to memory, then out as an event."""

from __future__ import annotations

import bisect
import time
from collections.abc import Callable, Sequence

from jupyter_deque.controller.events import Events
from jupyter_deque.controller.store import Store
from jupyter_deque.model.errors import NotFound
from jupyter_deque.model.job import ACTIVE_STATES, JobRecord
from jupyter_deque.scheduler.snapshot import Booking, Need, Running, Shape, Waiting
from jupyter_deque.wire.messages import Event


def shape_of(job: JobRecord) -> Shape:
    return Shape(needs=tuple(Need.of(choice.spec, choice.build) for choice in job.choices))


def turn_of(job: JobRecord) -> Waiting:
    return Waiting(job=job.id)


class Ledger:
    """Holds the active jobs in memory, indexed as the scheduler reads them."""

    def __init__(self, store: Store, events: Events) -> None:
        self._store, self._events = store, events
        self.active: dict[int, JobRecord] = {}
        self.waiting: dict[Shape, list[Waiting]] = {}
        self.running: dict[int, Running] = {}
        for job in reversed(store.jobs(states=ACTIVE_STATES)):
            self._remember(job)

    def find(self, job_id: int) -> JobRecord | None:
        return self.active.get(job_id) or self._store.job(job_id)

    def get(self, job_id: int) -> JobRecord:
        if job := self.find(job_id):
            return job
        raise NotFound(f"There is no job {job_id}. See the jobs with: deque list --all")

    def commit(self, jobs: Sequence[JobRecord], also: Callable[[], None] = lambda: None) -> None:
        """Store these jobs, and what `also` writes, all or none."""

        def write() -> list[Event]:
            also()
            for job in jobs:
                self._store.put_job(job)
            return [self._store.add_event(self._event_of(job)) for job in jobs]

        events = self._store.write(write) if jobs else []
        for job in jobs:
            self._forget(job.id)
            if not job.ended:
                self._remember(job)
        for event in events:
            self._events.publish(event)

    def delete(self, jobs: Sequence[JobRecord]) -> None:
        def write() -> list[Event]:
            for job in jobs:
                assert job.ended
                self._store.delete_job(job)
            return [self._store.add_event(Event(kind="job_deleted", time=time.time(), job=job.id)) for job in jobs]

        for event in self._store.write(write) if jobs else []:
            self._events.publish(event)

    def _event_of(self, job: JobRecord) -> Event:
        before = self.active[job.id].state if job.id in self.active else None
        return Event(kind="job", time=time.time(), job=job.id, state=job.state, previous_state=before)

    def _remember(self, job: JobRecord) -> None:
        self.active[job.id] = job
        if attempt := job.attempt:
            (task,) = attempt.tasks
            units = tuple((name, unit) for name, ids in task.units.items() for unit in ids)
            booking = Booking(task.node, Need.of(job.spec, job.choice.build), tuple(task.gpu_ids), units)
            self.running[job.id] = Running(job=job.id, booking=booking)
        else:
            bisect.insort(self.waiting.setdefault(shape_of(job), []), turn_of(job))

    def _forget(self, job_id: int) -> None:
        job = self.active.pop(job_id, None)
        if job and not self.running.pop(job_id, None):
            line = self.waiting[shape := shape_of(job)]
            del line[bisect.bisect_left(line, turn_of(job))]
            if not line:
                del self.waiting[shape]
