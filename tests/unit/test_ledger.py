"""Most waiting jobs are only on disk, and pages are read from indexes. Neither may show."""

import asyncio
import os
import random
from contextlib import closing

import pytest

from jupyter_deque.controller.store import active_jobs as active
from jupyter_deque.controller.store.database import Store
from jupyter_deque.controller.store.events import MAX_BACKLOG, Events
from jupyter_deque.controller.store.jobs import Ledger
from jupyter_deque.controller.telemetry.event_stream import EventStream
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.model.job import Choice, JobRecord
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.usage import UsedAttempt
from jupyter_deque.protocol.api import Event


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "db")) as store:
        yield store


def record(id, gpus=1, **fields):
    spec = Spec.parse({"command": "true", "time_limit": "1h", "resources": {"gpus": gpus}})
    given = {"name": f"Job-{id}", "user": "u", "queue": "default", "submitted_at": id, "request": {}, "origin_key": ""}
    return JobRecord(id=id, choices=[Choice(template=None, spec=spec)], **given | fields)


def indexes(ledger):
    jobs = ledger.active
    return jobs.standings, jobs.waiting, +jobs.tally, +jobs.in_sweep, jobs.retry_at, jobs.dependents, dict(jobs)


def test_a_restart_finds_what_the_changes_left(store, monkeypatch):
    monkeypatch.setattr(active, "RECENT_RECORDS", 3)
    chance, ledger = random.Random(0), Ledger(store, Events())
    for id in range(1, 150):
        others = chance.sample(list(ledger.active), min(len(ledger.active), 1))
        more = chance.choice([{}, {}, {"held": True}, {"sweep": 1}, {"user": "v"}, {"waits_for": others}])
        ledger.commit([record(id, chance.choice([1, 2]), **more)])
        job = ledger.get(chance.choice(list(ledger.active)))
        changes = [job.but(held=not job.held), job.but(queue="spare"), job.but(retry_at=9.0)]
        ledger.commit([chance.choice([*changes, job.to("cancelled", ended_at=id)])])
    assert len(ledger.active) > 100
    assert indexes(Ledger(store, Events())) == indexes(ledger)


def test_a_restart_reads_one_record_for_jobs_that_are_alike(store, monkeypatch):
    Ledger(store, Events()).commit([record(id, gpus=1 + id % 2) for id in range(1, 51)])
    read, job = [], store.job
    monkeypatch.setattr(store, "job", lambda id: read.append(id) or job(id))
    assert [len(line) for line in Ledger(store, Events()).waiting.values()] == [25, 25]
    assert read == [1, 2]


def test_a_likeness_that_another_version_stored_is_not_believed(store):
    store.write(lambda: [store.put_job(record(id, gpus=id), "same") for id in (1, 2)])
    assert [shape.needs[0].gpus for shape in Ledger(store, Events()).waiting] == [1, 2]


def test_pages_are_filtered_and_in_order(store):
    ends = {2: 30, 3: 10, 5: 20}
    jobs = [record(id, user="uv"[id % 2], sweep=4 if id >= 4 else None, held=id == 6) for id in range(1, 7)]
    Ledger(store, Events()).commit([j.to("failed", ended_at=ends[j.id]) if j.id in ends else j for j in jobs])
    assert store.job_ids(limit=4, before=6) == [5, 4, 3, 2]
    assert store.job_ids(user="v", states=["failed"]) == [5, 3]
    assert [store.job_ids(search=text) for text in ("job-2", "3", "s4")] == [[2], [3], [6, 5, 4]]
    assert [store.last_ended(user, 2) for user in (None, "v")] == [[2, 5], [5, 3]]
    assert store.sweep_states(1) == {4: {"pending": 1, "failed": 1, "held": 1}}


def test_slices_of_the_past_skip_and_repeat_nothing(store):
    attempts = [UsedAttempt(id, "u", "default", None, 1, 1000, 0, 0, 0, id // 4, "lost", None) for id in range(11)]
    store.write(lambda: list(map(store.put_used_attempt, attempts)))
    assert [used.job for some in store.used_attempts(1, 3) for used in some] == list(range(4, 11))


def test_writes_together_wait_for_the_disk_once_and_a_failure_to_is_remembered(store, monkeypatch):
    synced = []
    monkeypatch.setattr("os.fdatasync", synced.append)
    with store.together():
        for id in (1, 2):
            store.write(lambda id=id: store.put_job(record(id)))
        assert (synced, store.is_synced) == ([], False)
    assert (len(synced), store.is_synced) == (1, True)
    monkeypatch.setattr("os.fdatasync", lambda _: os.close(-1))
    with pytest.raises(DiskFull), store.together():
        store.write(lambda: store.put_job(record(3)))
    assert not store.is_synced


def test_a_follower_gets_each_event_in_order_and_a_reset_for_those_it_was_too_slow_for(store):
    async def follow():
        events = Events()
        chunks = EventStream(events, store).follow(None)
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
