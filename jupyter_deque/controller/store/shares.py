"""The readers of jobs and job sets. The schema's triggers drop them with what they could read."""

import json
import time
from collections.abc import Collection
from typing import NamedTuple

from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.model.errors import TooLarge
from jupyter_deque.model.job import JobRecord, Ref, set_ref
from jupyter_deque.model.share import MAX_READERS, MAX_SHARED_PER_USER
from jupyter_deque.protocol.api import Event


class Subject(NamedTuple):
    id: int
    is_set: bool = False


class Shares:
    def __init__(self, database: Database, events: Events) -> None:
        self._database, self._events = database, events

    def readers(self, subject: Subject) -> list[str]:
        rows = self._database.execute("SELECT reader FROM shares WHERE id = ? AND is_set = ? ORDER BY 1", subject)
        return [reader for (reader,) in rows]

    def all_readers(self, job: JobRecord) -> list[str]:
        return self.readers(Subject(job.id)) + self.readers_of_sets(job)

    def readers_of_sets(self, job: JobRecord) -> list[str]:
        """Those of its sweep, and of each flow that has it as a step."""
        readers = self.readers(Subject(job.sweep, True)) if job.sweep else []
        return readers + (self.readers_of_flows(set_ref(job.sweep) if job.sweep else job.id) if job.flow else [])

    def readers_of_flows(self, ref: Ref) -> list[str]:
        select = "SELECT DISTINCT reader FROM flow_steps JOIN shares ON id = flow AND is_set WHERE ref = ?"
        return [reader for (reader,) in self._database.execute(select, [str(ref)])]

    def involving(self, user: str, names: Collection[str], before: int, limit: int) -> list[Subject]:
        """What this user has shared, and what is shared under one of these names, newest first."""
        select = """
            SELECT id, is_set FROM shares WHERE owner = ?1 AND id < ?3
            UNION SELECT id, is_set FROM shares WHERE reader IN (SELECT value FROM json_each(?2)) AND id < ?3
            ORDER BY 1 DESC, 2 LIMIT ?4
        """
        rows = self._database.execute(select, [user, json.dumps(list(names)), before, limit])
        return [Subject(number, bool(is_set)) for number, is_set in rows]

    def put(self, subject: Subject, owner: str, readers: Collection[str]) -> None:
        database = self._database
        if (more := len(readers) - len(self.readers(subject))) > 0:
            database.require_space()
            if len(readers) > MAX_READERS:
                raise TooLarge(f"That makes {len(readers)} readers, and the most is {MAX_READERS}. Name a @GROUP.")
            (shared,) = database.execute("SELECT count(*) FROM shares WHERE owner = ?", [owner]).fetchone()
            if shared + more > MAX_SHARED_PER_USER:
                raise TooLarge(f"{owner} has shared {shared} times. Take some back, and share sweeps whole.")

        def write() -> Event:
            database.execute("DELETE FROM shares WHERE id = ? AND is_set = ?", subject)
            database.execute_many("INSERT INTO shares VALUES (?, ?, ?, ?)", [(*subject, r, owner) for r in readers])
            return self._events.add(Event(kind="catalog", time=time.time()))

        self._events.publish(database.write(write))
