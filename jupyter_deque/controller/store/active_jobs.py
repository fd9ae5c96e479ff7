"""The jobs that have not ended, indexed as the scheduler reads them."""

from __future__ import annotations

import bisect
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator, Mapping

from jupyter_deque.controller.store.database import Store
from jupyter_deque.controller.store.queue_entry import Standing, likeness_of, running_of, standing_of, turn_of
from jupyter_deque.model.job import JobRecord
from jupyter_deque.scheduler.snapshot import Booking, Running, Shape, Waiting

RECENT_RECORDS = 2000
"""Of waiting batch jobs. A record takes some 15 kB, so the others are read from the store when asked for."""


class Active(Mapping[int, JobRecord]):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._records: dict[int, JobRecord] = {}
        self._recent: OrderedDict[int, JobRecord] = OrderedDict()
        self.standings: dict[int, Standing] = {}
        self.waiting: dict[Shape, list[Waiting]] = {}
        self.running: dict[int, Running] = {}
        self.on_node: dict[str, list[tuple[int, Booking]]] = {}
        """What jobs hold there. Each change makes a new list, so that it shows by identity."""
        self.interactive: set[int] = set()
        self.notifying: set[int] = set()
        """The running jobs that want to hear of their limit."""
        self.retry_at: dict[int, float] = {}
        self.in_sweep: Counter[int | None] = Counter()
        self.tally: Counter[tuple[str, str, str]] = Counter()
        """By user, queue and state."""
        self.dependents: dict[int, set[int]] = defaultdict(set)
        self.heirs: dict[int, int] = {}
        """Each job that has yet to copy another's output, with that other."""
        self.followers: dict[int, Standing] = {}
        """The jobs that come after others."""
        self._load()

    def _load(self) -> None:
        known: dict[str | None, Standing] = {}
        for job_id, likeness, since in self._store.active_turns():
            if standing := known.get(likeness):
                self._index(Waiting(job_id, since), standing)
            elif job := self._store.job(job_id):
                self.add(job, standing := standing_of(job))
                if likeness == likeness_of(standing):  # another version may have told jobs apart by less
                    known[likeness] = standing

    def __len__(self) -> int:
        return len(self.standings)

    def __iter__(self) -> Iterator[int]:
        return iter(self.standings)

    def __contains__(self, job_id: object) -> bool:
        return job_id in self.standings

    def __getitem__(self, job_id: int) -> JobRecord:
        if job := self._records.get(job_id):
            return job
        if job_id not in self.standings or not (job := self._recent.pop(job_id, None) or self._store.job(job_id)):
            raise KeyError(job_id)
        self._keep_a_while(job)
        return job

    def _keep_a_while(self, job: JobRecord) -> None:
        self._recent[job.id] = job
        if len(self._recent) > RECENT_RECORDS:
            self._recent.popitem(last=False)

    def count(self, *, user: str | None = None, queue: str | None = None) -> Counter[str]:
        """By state."""
        states = Counter[str]()
        for (whose, where, state), number in self.tally.items():
            if user in (None, whose) and queue in (None, where):
                states[state] += number
        return states

    def alike_in(self, queue: str) -> dict[Standing, list[int]]:
        groups: dict[Standing, list[int]] = defaultdict(list)
        for job_id, standing in self.standings.items():
            if standing.shape.queue == queue:
                groups[standing].append(job_id)
        return groups

    def add(self, job: JobRecord, standing: Standing) -> None:
        self._index(turn_of(job), standing)
        if standing.needs_record:
            self._records[job.id] = job
        else:
            self._keep_a_while(job)
        if standing.shape.interactive:
            self.interactive.add(job.id)
        if job.attempt:
            self.running[job.id] = running_of(job)
            for booking in self.running[job.id].held:
                self.on_node[booking.node] = [*self.on_node.get(booking.node, ()), (job.id, booking)]
            if "limit" in job.spec.notify:
                self.notifying.add(job.id)

    def _index(self, turn: Waiting, standing: Standing) -> None:
        self.standings[turn.job], shape = standing, standing.shape
        self.in_sweep[standing.sweep] += 1
        self.tally[shape.user, shape.queue, standing.state] += 1
        for other_id in standing.waits_for:
            self.dependents[other_id].add(turn.job)
        if standing.retry_at:
            self.retry_at[turn.job] = standing.retry_at
        if standing.heir_of:
            self.heirs[turn.job] = standing.heir_of
        if standing.needs:
            self.followers[turn.job] = standing
        if standing.is_in_line:
            bisect.insort(self.waiting.setdefault(shape, []), turn)

    def remove(self, job_id: int) -> None:
        shape = (standing := self.standings.pop(job_id)).shape
        self.in_sweep[standing.sweep] -= 1
        self.tally[shape.user, shape.queue, standing.state] -= 1
        self.interactive.discard(job_id)
        self.notifying.discard(job_id)
        for index in (self._records, self._recent, self.retry_at, self.heirs, self.followers):
            index.pop(job_id, None)
        for booking in self.running.pop(job_id).held if job_id in self.running else ():
            if rest := [pair for pair in self.on_node.pop(booking.node, ()) if pair[0] != job_id]:
                self.on_node[booking.node] = rest
        for other_id in standing.waits_for:
            self.dependents[other_id].discard(job_id)
            if not self.dependents[other_id]:
                del self.dependents[other_id]
        if standing.is_in_line:
            line = self.waiting[shape]
            del line[bisect.bisect_left(line, (job_id,))]
            if not line:
                del self.waiting[shape]
