"""Most waiting jobs are only on disk, and pages are read from indexes. Neither may show."""

import asyncio
import os
import random
from contextlib import closing

import pytest

from jupyter_deque.controller.store import jobs as module
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.job_search import JobSearch, Wanted
from jupyter_deque.controller.store.job_table import JobTable
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.telemetry.event_stream import MAX_BACKLOG, EventStream
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.model.job import Choice, JobRecord
from jupyter_deque.model.job_set import JobSet
from jupyter_deque.model.spec import Spec
from jupyter_deque.protocol.api import Event


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "db")) as database:
        yield database


def record(id, gpus=1, **fields):
    spec = Spec.parse({"command": "true", "time_limit": "1h", "resources": {"gpus": gpus}})
    given = {"name": f"Job-{id}", "user": "u", "queue": "default", "submitted_at": id, "request": {}, "origin_key": ""}
    return JobRecord(id=id, choices=[Choice(template=None, spec=spec)], **given | fields)


def sweep(id):
    return JobSet(id=id, user="u", name="sweep", size=3)


def repository(database):
    return JobRepository(database, Events(database))


def indexes(jobs):
    active = jobs.active
    records = {job_id: jobs.get(job_id) for job_id in active.entries}
    return active.entries, active.waiting, +active.tally, active.made, active.retry_at, active.dependents, records


def test_a_restart_finds_what_the_changes_left(database, monkeypatch):
    monkeypatch.setattr(module, "RECENT_RECORDS", 3)
    chance, jobs = random.Random(0), repository(database)
    jobs.commit([], [sweep(1)])
    for id in range(1, 150):
        others = chance.sample(list(jobs.active.entries), min(len(jobs.active.entries), 1))
        more = chance.choice([{}, {}, {"held": True}, {"sweep": 1}, {"user": "v"}, {"waits_for": others}])
        jobs.commit([record(id, chance.choice([1, 2]), **more)])
        job = jobs.get(chance.choice(list(jobs.active.entries)))
        changes = [job.but(held=not job.held), job.but(queue="spare"), job.but(retry_at=9.0)]
        jobs.commit([chance.choice([*changes, job.to("cancelled", ended_at=id)])])
    assert len(jobs.active.entries) > 100
    assert indexes(repository(database)) == indexes(jobs)


def test_a_restart_reads_one_record_for_jobs_that_are_alike(database, monkeypatch):
    repository(database).commit([record(id, gpus=1 + id % 2) for id in range(1, 51)])
    read, get = [], JobTable.get
    monkeypatch.setattr(JobTable, "get", lambda table, id: read.append(id) or get(table, id))
    assert [len(line) for line in repository(database).active.waiting.values()] == [25, 25]
    assert read == [1, 2]


def test_an_entrys_key_that_another_version_stored_is_not_believed(database):
    database.write(lambda: [JobTable(database).put(record(id, gpus=id), "same") for id in (1, 2)])
    assert [shape.needs[0].gpus for shape in repository(database).active.waiting] == [1, 2]


def test_pages_are_filtered_and_in_order(database):
    ends, jobs = {2: 30, 3: 10, 5: 20}, repository(database)
    records = [record(id, user="uv"[id % 2], sweep=4 if id >= 4 else None, held=id == 6) for id in range(1, 7)]
    jobs.commit([j.to("failed", ended_at=ends[j.id]) if j.id in ends else j for j in records], [sweep(4)])
    search = JobSearch(database, jobs)

    def newest(states=("pending", "failed"), before=99, limit=99, **wanted):
        return [job.id for job in asyncio.run(search.newest(Wanted(**wanted), states, before, limit, False))]

    assert newest(limit=4, before=6) == [5, 4, 3, 2]
    assert newest(["failed"], user="v") == [5, 3]
    assert [newest(search=text) for text in ("job-2", "3", "s4", "%", "job_2")] == [[2], [3], [6, 5, 4], [], []]
    ended = [asyncio.run(search.last_ended(Wanted(user), 2)) for user in (None, "v")]
    assert [[job.id for job in some] for some in ended] == [[2, 5], [5, 3]]
    assert jobs.summary(sweep(4)) == ({"pending": 1, "failed": 1, "held": 1}, (5, "failed"))


def test_writes_together_wait_for_the_disk_once_and_a_failure_to_is_remembered(database, monkeypatch):
    synced = []
    monkeypatch.setattr("os.fdatasync", synced.append)
    with database.together():
        for id in (1, 2):
            database.write(lambda id=id: JobTable(database).put(record(id)))
        assert (synced, database.is_synced) == ([], False)
    assert (len(synced), database.is_synced) == (1, True)
    monkeypatch.setattr("os.fdatasync", lambda _: os.close(-1))
    with pytest.raises(DiskFull), database.together():
        database.write(lambda: JobTable(database).put(record(3)))
    assert not database.is_synced


def test_a_follower_gets_each_event_in_order_and_a_reset_for_those_it_was_too_slow_for(database):
    async def follow():
        events = Events(database)
        chunks = EventStream(events).follow(None)
        await anext(chunks)
        for number in (3, MAX_BACKLOG + 1):
            for job in range(number):
                events.publish(Event(kind="progress", time=0, job=job))
            lines = (await anext(chunks)).decode().split("\n\n")[:-1]
            yield [(event.kind, event.job) for event in (Event.model_validate_json(line[6:]) for line in lines)]
        await chunks.aclose()

    async def both():
        return [some async for some in follow()]

    assert asyncio.run(both()) == [
        [("progress", 0), ("progress", 1), ("progress", 2)],
        [("reset", None), ("progress", MAX_BACKLOG)],
    ]
