"""The jobs that have not ended, indexed in memory as the scheduler and the loop read them."""

import bisect
import heapq
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from itertools import repeat
from typing import Generic, TypeVar

from jupyter_deque.controller.store.queue_entry import QueueEntry, entry_of, running_of, turn_of
from jupyter_deque.model.job import JobRecord, Ref, set_id_of, set_ref
from jupyter_deque.model.job_set import JobSet, Unmade
from jupyter_deque.scheduler.snapshot import Booking, Running, Shape, Waiting

K = TypeVar("K", bound=Hashable)


class Links(dict[K, set[Ref]], Generic[K]):
    """For each key, the jobs that point to it. A set's id stands for its unmade jobs."""

    def link(self, keys: Iterable[K], ref: Ref) -> None:
        for key in keys:
            self.setdefault(key, set()).add(ref)

    def unlink(self, keys: Iterable[K], ref: Ref) -> None:
        for key in keys:
            self.get(key, set()).discard(ref)
            if not self.get(key):
                self.pop(key, None)


class ActiveJobs:
    """Made or not, each job has an entry and, if it waits for nothing but capacity, a place in its shape's line."""

    def __init__(self) -> None:
        self.entries: dict[int, QueueEntry] = {}
        self.records: dict[int, JobRecord] = {}
        """Of the jobs that run, and of interactive ones."""
        self.waiting: dict[Shape, list[Waiting]] = {}
        self.running: dict[int, Running] = {}
        self.on_node: dict[str, list[tuple[int, Booking]]] = {}
        """What jobs hold there. Each change makes a new list, so that it shows by identity."""
        self.interactive: set[int] = set()
        """With cells, executors' workers and services' replicas."""
        self.notifying: set[int] = set()
        """The running jobs that want to hear of their limit."""
        self.tally: Counter[tuple[str, str, str]] = Counter()
        """By user, queue and state."""
        self.retry_at: dict[Ref, float] = {}
        self.dependents = Links[Ref]()
        """Who still waits for each job or set."""
        self.successors = Links[tuple[Ref, str]]()
        """Who needs the files of each job or set, if it is that user's."""
        self.resumers = Links[int]()
        self.sets: dict[int, JobSet] = {}
        """Those with an active job, and the services that are up."""
        self.services: set[int] = set()
        self.made: dict[int, set[int]] = {}
        """Their active jobs that have rows."""
        self._emptied: set[Shape] = set()

    def __contains__(self, job_id: object) -> bool:
        return job_id in self.entries

    def has(self, ref: Ref) -> bool:
        """That job, or any job of that set."""
        return ref in self.entries if isinstance(ref, int) else set_id_of(ref) in self.sets

    def count(self, *, user: str | None = None, queue: str | None = None) -> Counter[str]:
        """By state."""
        states = Counter[str]()
        for (whose, where, state), number in self.tally.items():
            if user in (None, whose) and queue in (None, where):
                states[state] += number
        return states

    def is_made(self, job_id: int) -> bool:
        set_id = self.entries[job_id].job_set
        return set_id is None or job_id in self.made.get(set_id, ())

    def refs(self, job_ids: Iterable[int]) -> Iterator[Ref]:
        """These jobs, with one ref for all that a set has yet to make. Those that have ended are left out."""
        sets = set()
        for job_id in (job_id for job_id in job_ids if job_id in self.entries):
            set_id = self.entries[job_id].job_set
            if set_id is None or self.is_made(job_id):
                yield job_id
            elif set_id not in sets:
                sets.add(set_id)
                yield set_ref(set_id)

    def ids_in_set(self, set_id: int) -> Iterator[int]:
        unmade = _waiting_part(self.sets.get(set_id))
        return heapq.merge(sorted(self.made.get(set_id, ())), unmade.ids() if unmade else ())

    # Jobs that have rows

    def add(self, turn: Waiting, entry: QueueEntry, job: JobRecord | None) -> None:
        """The record is needed only if the entry says so."""
        self.entries[turn.job] = entry
        self._link(turn.job, entry, 1)
        if entry.job_set:
            self.made.setdefault(entry.job_set, set()).add(turn.job)
        if entry.is_in_line:
            bisect.insort(self.waiting.setdefault(entry.shape, []), turn)
        if job and entry.needs_record:
            self.records[job.id] = job
        if entry.has_client:
            self.interactive.add(turn.job)
        if job and job.attempt:
            self.running[job.id] = running_of(job, entry.shape)
            for booking in self.running[job.id].held:
                self.on_node[booking.node] = [*self.on_node.get(booking.node, ()), (job.id, booking)]
            if "limit" in job.spec.notify:
                self.notifying.add(job.id)

    def remove(self, job_id: int) -> None:
        entry = self.entries[job_id]
        self._unlink(job_id, entry, 1)
        self._forget(job_id, job_id + 1, entry)
        if entry.job_set:
            self.made[entry.job_set].remove(job_id)
        self.records.pop(job_id, None)
        self.interactive.discard(job_id)
        self.notifying.discard(job_id)
        if running := self.running.pop(job_id, None):
            for booking in running.held:
                if rest := [pair for pair in self.on_node.pop(booking.node, ()) if pair[0] != job_id]:
                    self.on_node[booking.node] = rest

    # Job sets

    def put_set(self, job_set: JobSet) -> None:
        """Call it before its jobs are added."""
        ref, old, new = set_ref(job_set.id), _waiting_part(self.sets.get(job_set.id)), _waiting_part(job_set)
        self.sets[job_set.id] = job_set
        (self.services.add if job_set.service else self.services.discard)(job_set.id)
        if old is new:
            return
        is_as_before = old and new and old.pattern is new.pattern  # only some of its jobs have been made
        if old:
            entry = self.entries[old.ranges[0][0]]
            self._unlink(ref, entry, old.count)
            for start, stop in _less(old.ranges, new.ranges) if new and is_as_before else old.ranges:
                self._forget(start, stop, entry)
        if new:
            entry = entry_of(new.pattern)
            self._link(ref, entry, new.count)
            for start, stop in () if is_as_before else new.ranges:
                self._enter(range(start, stop), entry, turn_of(new.pattern).since)

    def drop_empty(self, set_ids: Iterable[int]) -> None:
        """Call it at the end of a change. Until then a line stays the same list, which a forecast may hold."""
        for set_id in set_ids:
            if not self.made.get(set_id) and not _waiting_part(self.sets[set_id]) and set_id not in self.services:
                del self.sets[set_id]
                self.made.pop(set_id, None)
        while self._emptied:
            if not self.waiting[shape := self._emptied.pop()]:
                del self.waiting[shape]

    def _enter(self, ids: range, entry: QueueEntry, since: float) -> None:
        self.entries.update(dict.fromkeys(ids, entry))
        if entry.is_in_line:
            line = self.waiting.setdefault(entry.shape, [])
            place = bisect.bisect_left(line, (ids[0],))
            line[place:place] = map(Waiting, ids, repeat(since))

    def _forget(self, start: int, stop: int, entry: QueueEntry) -> None:
        for job_id in range(start, stop):
            del self.entries[job_id]
        if entry.is_in_line:
            line = self.waiting[entry.shape]
            del line[bisect.bisect_left(line, (start,)) : bisect.bisect_left(line, (stop,))]
            if not line:
                self._emptied.add(entry.shape)

    def _link(self, ref: Ref, entry: QueueEntry, jobs: int) -> None:
        self.tally[entry.shape.user, entry.shape.queue, entry.state] += jobs
        self.dependents.link(entry.waits_for, ref)
        self.successors.link(zip(entry.needs, repeat(entry.shape.user)), ref)
        self.resumers.link(filter(None, [entry.resumes]), ref)
        if entry.retry_at:
            self.retry_at[ref] = entry.retry_at

    def _unlink(self, ref: Ref, entry: QueueEntry, jobs: int) -> None:
        self.tally[entry.shape.user, entry.shape.queue, entry.state] -= jobs
        self.dependents.unlink(entry.waits_for, ref)
        self.successors.unlink(zip(entry.needs, repeat(entry.shape.user)), ref)
        self.resumers.unlink(filter(None, [entry.resumes]), ref)
        self.retry_at.pop(ref, None)


def _waiting_part(job_set: JobSet | None) -> Unmade | None:
    return job_set.unmade if job_set and job_set.unmade and not job_set.unmade.pattern.ended else None


def _less(ranges: list[tuple[int, int]], parts: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """What is left of the ranges without these parts of them."""
    edges = sorted(edge for pair in (*ranges, *parts) for edge in pair)
    return [(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]
