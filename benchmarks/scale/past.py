"""Gives a stopped controller a long past, since running a million jobs would take hours."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.usage import UsageRepository

PAST_S = 20 * 86400


def copy_first_job(home: Path, number: int, users: int) -> None:
    """Job 1, which has ended, becomes that many, with ids, names, users and times of their own."""
    values = {"number": number, "users": users, "first": time.time() - PAST_S, "step": PAST_S / number}
    copies = """
        WITH RECURSIVE ids(id) AS (SELECT 2 UNION ALL SELECT id + 1 FROM ids WHERE id < :number),
        copies AS (SELECT id AS new, 'user' || (id % :users) AS who, :first + id * :step AS at FROM ids)
    """
    with closing(sqlite3.connect(home / "deque.sqlite")) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000;")
        database.execute(
            f"""{copies} INSERT INTO jobs (id, user, state, ended_at, origin_key, name, body)
            SELECT new, who, state, at, origin_key, 'past-' || new,
                json_set(body, '$.id', new, '$.user', who, '$.name', 'past-' || new)
            FROM copies CROSS JOIN (SELECT * FROM jobs WHERE id = 1 LIMIT 1)""",
            values,
        )
        database.execute(
            f"""{copies} INSERT INTO used_attempts
            SELECT new, who, queue, template, gpus, millicpus, at - 700, 100, at - 600, at, outcome, busy, 0, NULL
            FROM copies CROSS JOIN (SELECT * FROM used_attempts LIMIT 1)""",
            values,
        )
        database.commit()
    with closing(Database(home / "deque.sqlite")) as database:  # as the controller would have, in those 20 days
        for _ in UsageRepository(database).sum_up(active=()):
            pass
