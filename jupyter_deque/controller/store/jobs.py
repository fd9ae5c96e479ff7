"""The jobs and the job sets. Each change goes to disk first, then to memory, then out as an event.

To a reader, a job that its set has yet to make is like any other. It gets a row when it is first changed alone.
"""

import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from jupyter_deque.controller.store.active_jobs import ActiveJobs
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.job_set_table import JobSetTable
from jupyter_deque.controller.store.job_table import JobTable
from jupyter_deque.controller.store.origins import Origins
from jupyter_deque.controller.store.output_uses import OutputUses
from jupyter_deque.controller.store.queue_entry import QueueEntry, entry_of, key_of, turn_of
from jupyter_deque.controller.store.records import Records
from jupyter_deque.controller.store.shares import Shares
from jupyter_deque.model.errors import NotFound
from jupyter_deque.model.job import END_STATES, JobRecord, Ref, set_id_of
from jupyter_deque.model.job_set import JobSet, Points, SetRequest
from jupyter_deque.model.sweep import ARRAY_INDEX
from jupyter_deque.protocol.api import Event
from jupyter_deque.scheduler.snapshot import Waiting

RECENT_RECORDS = 2000
"""Of waiting batch jobs. A record takes some 15 kB, so the others are read from the database when asked for."""
MAX_EVENTS_FOR_A_SET = 200
"""A change to more of a set's unmade jobs is told as one `reset`."""


class Change(NamedTuple):
    before: JobRecord | None
    """If it was active."""
    job: JobRecord
    unmade: int = 0
    """How many of a set's unmade jobs it stands for, being the first of them."""


class SetSummary(NamedTuple):
    states: dict[str, int]
    """How many of its jobs are in each state. Those that are held count as `held`."""
    first_failure: tuple[int, str] | None
    """The id and state of the first that has ended without succeeding."""

    @property
    def ended(self) -> bool:
        return all(state in END_STATES for state in self.states)


class JobRepository:
    def __init__(self, database: Database, events: Events) -> None:
        self._database, self._events = database, events
        self.table, self.set_table, self.origins = JobTable(database), JobSetTable(database), Origins(database)
        self.shares = Shares(database, events)
        self.records = Records(database)
        self.output_uses = OutputUses(database)
        self.recorders: list[Callable[[Sequence[Change]], None]] = []
        """Each writes what follows from a change, in the same transaction."""
        self.listeners: list[Callable[[Sequence[Change]], None]] = []
        """Each hears of a change once it is stored and indexed."""
        self.active = ActiveJobs()
        self._recent: OrderedDict[int, JobRecord] = OrderedDict()
        self._load()

    def _load(self) -> None:
        known: dict[str | None, QueueEntry] = {}
        for job_id, key, since in self.table.active():
            if key in known:
                self.active.add(Waiting(job_id, since), known[key], None)
            elif job := self.table.get(job_id):
                self.active.add(turn_of(job), entry := entry_of(job), job)
                if key == key_of(entry):  # another version may have told jobs apart by less
                    known[key] = entry
        for set_id in {*self.set_table.waiting(), *self.active.made}:
            self.active.put_set(self.get_set(set_id))

    # Reading

    def find(self, job_id: int) -> JobRecord | None:
        if job := self.active.records.get(job_id):
            return job
        if entry := self.active.entries.get(job_id):
            if entry.job_set and not self.active.is_made(job_id):
                return self.set_table.unmade_job(self.active.sets[entry.job_set], job_id)
            if job := self._recent.pop(job_id, None) or self.table.get(job_id):
                self._remember(job)
            return job
        if job := self.table.get(job_id):
            return job
        job_set = self.set_table.with_unmade(job_id)
        return self.set_table.unmade_job(job_set, job_id) if job_set else None

    def get(self, job_id: int) -> JobRecord:
        if job := self.find(job_id):
            return job
        if self.find_flow(job_id):
            raise NotFound(f"There is no job {job_id}. That is the number of a flow: write f{job_id}.")
        raise NotFound(f"There is no job {job_id}. See the jobs with: deque list --all")

    def array_indices(self, set_id: int) -> list[int]:
        """Empty unless it is a Slurm array."""
        request = self.set_table.request(set_id)
        indices = request.pattern.request.get("sweep", {}).get(ARRAY_INDEX) if request else None
        return indices if isinstance(indices, list) else []

    def id_in_array(self, set_id: int, index: int) -> int:
        if index not in (indices := self.array_indices(set_id)):
            raise NotFound(f"There is no array {set_id} with the index {index}.")
        return set_id + indices.index(index)

    def find_active(self, job_id: int) -> JobRecord | None:
        return self.find(job_id) if job_id in self.active else None

    def _remember(self, job: JobRecord) -> None:
        self._recent[job.id] = job
        if len(self._recent) > RECENT_RECORDS:
            self._recent.popitem(last=False)

    def states(self, job_ids: Collection[int]) -> dict[int, str]:
        """Of those that exist, without reading their records."""
        entries = self.active.entries
        states = {job_id: entries[job_id].state for job_id in job_ids if job_id in entries}
        if rest := set(job_ids) - states.keys():
            states |= self.table.states(rest)
        for job_id in rest:
            if job_id not in states and (job_set := self.set_table.with_unmade(job_id)) and job_set.unmade:
                states |= dict.fromkeys(rest.intersection(job_set.unmade.ids()), job_set.unmade.pattern.state)
        return states

    def gpu_holders(self) -> dict[tuple[str, str], JobRecord]:
        """By node and GPU."""
        pairs = (pair for held in self.active.on_node.values() for pair in held)
        records = self.active.records
        return {(booking.node, gpu_id): records[job_id] for job_id, booking in pairs for gpu_id in booking.gpu_ids}

    def find_set(self, set_id: int) -> JobSet | None:
        """One whose jobs name it as their `sweep`, which a flow is not."""
        job_set = self.active.sets.get(set_id) or self.set_table.get(set_id)
        return job_set if job_set and job_set.kind != "flow" else None

    def get_set(self, set_id: int) -> JobSet:
        if job_set := self.find_set(set_id):
            return job_set
        raise NotFound(f"There is no sweep s{set_id}. See the sweeps with: deque sweep list")

    def ids_in(self, job_set: JobSet) -> list[int]:
        return sorted([*self.table.ids_in_set(job_set.id), *(job_set.unmade.ids() if job_set.unmade else ())])

    def ids_of(self, ref: Ref) -> list[int]:
        """Of that job, or that set's. Those that have been deleted are left out."""
        if isinstance(ref, int):
            return list(self.states([ref]))
        return self.ids_in(job_set) if (job_set := self.find_set(set_id_of(ref))) else []

    def first_of(self, ref: Ref) -> JobRecord | None:
        return self.find(ids[0]) if (ids := self.ids_of(ref)) else None

    def states_of(self, ref: Ref) -> dict[str, int]:
        """As a set's summary has them."""
        if isinstance(ref, str):
            return self.summary(job_set).states if (job_set := self.find_set(set_id_of(ref))) else {}
        state = self.states([ref]).get(ref)
        return {"held" if state == "pending" and self.get(ref).held else state: 1} if state else {}

    def is_whole_success(self, ref: Ref) -> bool:
        """Whether all its jobs have succeeded, and are still here."""
        job_set = self.find_set(set_id_of(ref)) if isinstance(ref, str) else None
        return self.states_of(ref) == {"succeeded": job_set.size if job_set else 1}

    def find_flow(self, flow_id: int) -> JobSet | None:
        job_set = self.set_table.get(flow_id)
        return job_set if job_set and job_set.kind == "flow" else None

    def get_flow(self, flow_id: int) -> JobSet:
        if flow := self.find_flow(flow_id):
            return flow
        raise NotFound(f"There is no flow f{flow_id}. See the flows with: deque list --all")

    def flow_has_ended(self, flow: JobSet) -> bool:
        return not any(self.active.has(step.ref) for step in flow.steps)

    def names_in(self, job_set: JobSet) -> list[str]:
        return self.set_table.names(job_set.id) if job_set.unmade else self.table.names_in_set(job_set.id)

    def summary(self, job_set: JobSet) -> SetSummary:
        groups = self.table.states_in_set(job_set.id)
        if unmade := job_set.unmade:
            groups.append((unmade.pattern.state, unmade.pattern.held, unmade.count, unmade.ranges[0][0]))
        states = Counter[str]()
        for state, held, number, _ in groups:
            states["held" if held and state == "pending" else state] += number
        failures = [(first, state) for state, _, _, first in groups if state in END_STATES and state != "succeeded"]
        return SetSummary(dict(states), min(failures, default=None))

    # Writing

    def add_set(self, job_set: JobSet, points: Points, request: SetRequest, also: Callable[[], None]) -> None:
        def write() -> None:
            self.table.reserve_ids(job_set.id + job_set.size - 1)
            self.set_table.put_points(job_set.id, points)
            self.set_table.put_request(job_set.id, request)
            also()

        self.commit([], [job_set], write)

    def delete_flow(self, flow_id: int) -> None:
        """What is left of it once its own jobs are gone."""
        self._database.write(lambda: self.set_table.delete_flow(flow_id))

    def change(self, refs: Iterable[Ref], how: Callable[[JobRecord], JobRecord], sets: Sequence[JobSet] = ()) -> None:
        """Commits what `how` makes of those jobs that are active. A set's ref stands for its unmade jobs."""
        jobs, changed_sets = [], {job_set.id: job_set for job_set in sets}
        for ref in refs:
            if isinstance(ref, int):
                if (job := self.find_active(ref)) and (changed := how(job)) is not job:
                    jobs.append(changed)
                continue
            job_set = changed_sets.get(set_id_of(ref)) or self.active.sets.get(set_id_of(ref))
            pattern = job_set.unmade.pattern if job_set and job_set.unmade else None
            if job_set and pattern and not pattern.ended and (changed := how(pattern)) is not pattern:
                changed_sets[job_set.id] = job_set.with_pattern(changed)
            elif job_set and job_set.service:
                changed_sets[job_set.id] = job_set.but(service=job_set.service.with_patterns(how))
        self.commit(jobs, list(changed_sets.values()))

    def commit(
        self,
        jobs: Sequence[JobRecord],
        sets: Sequence[JobSet] = (),
        also: Callable[[], None] = lambda: None,
        amended: Sequence[JobRecord] = (),
    ) -> None:
        """Stores these jobs and sets, and what `also` and the recorders write: all or none.

        The `amended` jobs have ended before, and nobody is told of that again.
        """
        if not (jobs or sets or amended):
            return
        changes = [Change(self.find_active(job.id), job) for job in jobs]
        after = self._sets_without([*jobs, *amended], sets)
        changes += filter(None, (self._change_of_unmade(after[job_set.id]) for job_set in sets))

        def events() -> list[Event]:
            also()
            for job in jobs:
                self.output_uses.note(job)
            for record in self.recorders:
                record(changes)
            return [event for change in changes for event in _events_of(change, after)]

        stored = self._store([*jobs, *amended], after.values(), events)
        for listener in self.listeners:
            listener(changes)
        for event in (*stored, *(Event(kind="progress", time=time.time(), job=job.id) for job in amended)):
            self._events.publish(event)

    def make(self, job_ids: Sequence[int]) -> None:
        """Gives unmade jobs their rows. Nobody is told, since to a reader nothing has changed."""
        if jobs := [self.get(job_id) for job_id in job_ids]:
            self._store(jobs, self._sets_without(jobs).values(), list)

    def delete(self, jobs: Sequence[JobRecord], unmade_of: JobSet | None = None) -> None:
        """Ended jobs, and all those that this set has not made."""
        assert all(job.ended for job in jobs)
        ids, origins = [job.id for job in jobs], {job.origin_key for job in jobs}
        if unmade_of and unmade_of.unmade:
            assert unmade_of.unmade.pattern.ended
            ids += unmade_of.unmade.ids()
            origins.add(unmade_of.unmade.pattern.origin_key)
        sets = self._sets_without(jobs, [unmade_of.but(unmade=None)] if unmade_of else [])

        def events() -> list[Event]:
            for job in jobs:
                self.table.delete(job.id)
                self.records.delete(job.id)
            for set_id in sets:
                self.set_table.delete_if_empty(set_id)
            for key in origins:
                self.origins.delete_if_unused(key)
            return _for_each(ids, len(ids), Event(kind="job_deleted", time=time.time()))

        for event in self._store([], sets.values(), events) if ids else []:
            self._events.publish(event)

    def _sets_without(self, jobs: Sequence[JobRecord], given: Sequence[JobSet] = ()) -> dict[int, JobSet]:
        """The given sets and those of these jobs, in which the jobs are no longer unmade."""
        sets = {job_set.id: job_set for job_set in given}
        for set_id in {job.sweep for job in jobs if job.sweep}:
            sets[set_id] = (sets.get(set_id) or self.get_set(set_id)).without([job.id for job in jobs])
        return sets

    def _change_of_unmade(self, job_set: JobSet) -> Change | None:
        old = self.active.sets.get(job_set.id)
        before = old.unmade.pattern if old and old.unmade else None
        if not job_set.unmade or job_set.unmade.pattern is before:
            return None
        first = job_set.unmade.pattern.but(id=job_set.unmade.ranges[0][0], name=job_set.name)
        return Change(before, first, job_set.unmade.count)

    def _origins_let_go(self, sets: Collection[JobSet]) -> list[str]:
        """Those of services' versions that make no more replicas."""
        pairs = ((self.active.sets[one.id].origin_key, one) for one in sets if one.id in self.active.services)
        return [key for key, job_set in pairs if key and key != job_set.origin_key]

    def _store(
        self, jobs: Sequence[JobRecord], sets: Collection[JobSet], then: Callable[[], list[Event]]
    ) -> list[Event]:
        """One transaction, and then the index. Returns the events that `then` gave, as they were stored."""
        entries = {job.id: entry_of(job) for job in jobs if not job.ended}

        def write() -> list[Event]:
            for job_set in sets:
                if job_set is not self.active.sets.get(job_set.id):
                    self.set_table.put(job_set)
            for job in jobs:
                entry = entries.get(job.id)
                self.table.put(job, key_of(entry) if entry and not entry.needs_record else None, turn_of(job).since)
            events = [self._events.add(event) for event in then()]
            patterns = [job_set.unmade.pattern for job_set in sets if job_set.unmade]
            for key in {job.origin_key for job in (*jobs, *patterns) if job.ended}:
                self.origins.forget_credentials_if_unused(key)
            for key in self._origins_let_go(sets):
                self.origins.forget_credentials_if_unused(key)
                self.origins.delete_if_unused(key)
            return events

        events = self._database.write(write)
        for job_set in sets:
            self.active.put_set(job_set)
        for job in jobs:
            self._recent.pop(job.id, None)
            if job.id in self.active:
                self.active.remove(job.id)
            if entry := entries.get(job.id):
                self.active.add(turn_of(job), entry, job)
                if not entry.needs_record:
                    self._remember(job)
        self.active.drop_empty(job_set.id for job_set in sets)
        return events


def _events_of(change: Change, sets: dict[int, JobSet]) -> list[Event]:
    before, job, number = change
    event = Event(kind="job", time=time.time(), job=job.id, state=job.state, previous_state=before and before.state)
    unmade = sets[job.sweep].unmade if number and job.sweep else None
    return _for_each(unmade.ids(), number, event) if unmade else [event]


def _for_each(job_ids: Iterable[int], number: int, event: Event) -> list[Event]:
    if number > MAX_EVENTS_FOR_A_SET:
        return [Event(kind="reset", time=event.time)]
    return [event.but(job=job_id) for job_id in job_ids]
