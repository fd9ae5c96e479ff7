"""The jobs. Each change goes to disk first, then to memory, then out as an event."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.controller.store.active_jobs import Active
from jupyter_deque.controller.store.database import Store
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.queue_entry import likeness_of, standing_of, turn_of
from jupyter_deque.model.errors import NotFound
from jupyter_deque.model.job import JobRecord
from jupyter_deque.protocol.api import Event

Change = tuple[JobRecord | None, JobRecord]
"""A job as it was, if it was active, and as it is."""


class Ledger:
    def __init__(self, store: Store, events: Events) -> None:
        self._store, self._events = store, events
        self.recorders: list[Callable[[Sequence[Change]], None]] = []
        """Each writes what follows from a change, in the same transaction."""
        self.active = Active(store)
        self.waiting, self.running = self.active.waiting, self.active.running

    def find(self, job_id: int) -> JobRecord | None:
        return self.active.get(job_id) or self._store.job(job_id)

    def get(self, job_id: int) -> JobRecord:
        if job := self.find(job_id):
            return job
        raise NotFound(f"There is no job {job_id}. See the jobs with: deque list --all")

    def page(self, **filters: Any) -> list[JobRecord]:
        """As `Store.jobs`, without reading again those that are in memory."""
        return [self.get(job_id) for job_id in self._store.job_ids(**filters)]

    def gpu_holders(self) -> dict[tuple[str, str], JobRecord]:
        """By node and GPU."""
        pairs = (pair for held in self.active.on_node.values() for pair in held)
        return {(booking.node, gpu_id): self.active[job_id] for job_id, booking in pairs for gpu_id in booking.gpu_ids}

    def sweep(self, sweep_id: int) -> list[JobRecord]:
        if jobs := self._store.jobs(sweep=sweep_id):
            return jobs[::-1]
        raise NotFound(f"There is no sweep s{sweep_id}. See the sweeps with: deque sweep list")

    def commit(self, jobs: Sequence[JobRecord], also: Callable[[], None] = lambda: None) -> None:
        """Store these jobs, what becomes of those that wait for them, and what `also` writes: all or none."""
        changes = [(self.active.get(job.id), job) for job in self._with_dependents(jobs)]
        standings = {job.id: standing_of(job) for _, job in changes if not job.ended}

        def write() -> list[Event]:
            also()
            for _, job in changes:
                standing = standings.get(job.id)
                likeness = likeness_of(standing) if standing and not standing.needs_record else None
                self._store.put_job(job, likeness, turn_of(job).since)
            for record in self.recorders:
                record(changes)
            return [self._store.add_event(_event_of(*change)) for change in changes]

        events = self._store.write(write) if changes else []
        for before, job in changes:
            if before:
                self.active.remove(job.id)
            if not job.ended:
                self.active.add(job, standings[job.id])
        for event in events:
            self._events.publish(event)

    def amend(self, job: JobRecord) -> None:
        """Stores what has become known of an ended job. Its state is the same, so nobody is told of its end again."""

        def write() -> None:
            self._store.put_job(job)
            self._store.put_size(job.id, job.user, None)

        self._store.write(write)
        self._events.publish(Event(kind="progress", time=time.time(), job=job.id))

    def delete(self, jobs: Sequence[JobRecord]) -> None:
        def write() -> list[Event]:
            for job in jobs:
                assert job.ended
                self._store.delete_job(job)
            return [self._store.add_event(Event(kind="job_deleted", time=time.time(), job=job.id)) for job in jobs]

        for event in self._store.write(write) if jobs else []:
            self._events.publish(event)

    def _with_dependents(self, jobs: Sequence[JobRecord]) -> list[JobRecord]:
        changed = {job.id: job for job in jobs}
        ended = [job for job in jobs if job.ended]
        while ended:
            job = ended.pop()
            for other_id in sorted(self.active.dependents.get(job.id, ())):
                if not (other := changed.get(other_id) or self.active[other_id]).ended:
                    changed[other_id] = other = lifecycle.after(other, job, time.time())
                    ended += [other] if other.ended else []
        return list(changed.values())


def _event_of(before: JobRecord | None, job: JobRecord) -> Event:
    previous_state = before.state if before else None
    return Event(kind="job", time=time.time(), job=job.id, state=job.state, previous_state=previous_state)
