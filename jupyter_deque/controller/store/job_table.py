"""The rows of the jobs that have been made. `JobRepository` is the way to change them."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from jupyter_deque.controller.store.database import Database
from jupyter_deque.model.base import Json
from jupyter_deque.model.job import ACTIVE_STATES, JobRecord
from jupyter_deque.model.trial import Trial

End = tuple[float, int]
"""When a job ended, and its id."""
_AMONG = "id IN (SELECT value FROM json_each(?))"


class TrialRow(NamedTuple):
    state: str
    point: Json
    trial: Trial | None


@dataclass
class JobTable:
    database: Database

    def next_id(self) -> int:
        return self.database.last_id("jobs") + 1

    def last_run_in_set(self, set_id: int) -> int | None:
        select = "SELECT id FROM jobs WHERE sweep = ? AND json_array_length(body, '$.attempts') ORDER BY id DESC"
        row = self.database.execute(f"{select} LIMIT 1", [set_id]).fetchone()
        return int(row[0]) if row else None

    def reserve_ids(self, last: int) -> None:
        self.database.execute("DELETE FROM sqlite_sequence WHERE name = 'jobs'")
        self.database.execute("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", [last])

    def skip_ids(self, number: int) -> None:
        last = self.next_id() - 1
        self.database.put_note(f"skipped_after_{last}", str(last + number))
        self.reserve_ids(last + number)

    def was_deleted(self, job_id: int) -> bool:
        """Of a job that isn't here. One that came after a backup which has been restored was not."""
        rows = self.database.execute("SELECT key, value FROM meta WHERE key LIKE 'skipped_after_%'")
        skipped = any(int(key.rpartition("_")[2]) < job_id <= int(last) for key, last in rows)
        return job_id < self.next_id() and not skipped

    def put(self, job: JobRecord, entry_key: str | None = None, since: float = 0) -> None:
        """A job without an `entry_key` is read whole at a restart."""
        body = self.database.key.seal_variables(job.model_dump_json())
        row = [job.id, job.user, job.state, job.ended_at, job.origin_key, job.sweep, body]
        self.database.execute(
            "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT (id) DO UPDATE "
            "SET state = ?3, ended_at = ?4, body = ?7, name = ?8, held = ?9, entry_key = ?10, since = ?11",
            [*row, job.name, job.held, entry_key, since],
        )

    def delete(self, job_id: int) -> None:
        self.database.execute("DELETE FROM jobs WHERE id = ?", [job_id])
        self.database.execute("DELETE FROM job_sizes WHERE job = ?", [job_id])

    def get(self, job_id: int) -> JobRecord | None:
        row = self.database.execute("SELECT body FROM jobs WHERE id = ?", [job_id]).fetchone()
        return JobRecord.model_validate_json(self.database.key.whole(row[0])) if row else None

    def active(self) -> list[tuple[int, str | None, float]]:
        """Each active job's id, with what `put` was given beside it."""
        select = f"SELECT id, entry_key, since FROM jobs INDEXED BY jobs_by_state WHERE state IN {ACTIVE_STATES}"
        return sorted(self.database.execute(select))

    def active_named(self, user: str, name: str) -> list[tuple[int, int | None]]:
        """Each one's id and sweep."""
        select = f"SELECT id, sweep FROM jobs WHERE user = ? AND state IN {ACTIVE_STATES} AND name = ?"
        return self.database.execute(select, [user, name]).fetchall()

    def states(self, ids: Collection[int]) -> dict[int, str]:
        return dict(self.database.execute(f"SELECT id, state FROM jobs WHERE {_AMONG}", [json.dumps(list(ids))]))

    def reruns(self, ids: Collection[int]) -> dict[int, int]:
        """Those that have been run again, each with the latest job that did so."""
        select = f"SELECT id, json_extract(body, '$.rerun_as') AS later FROM jobs WHERE {_AMONG} AND later"
        return dict(self.database.execute(select, [json.dumps(list(ids))]))

    def ids_in_set(self, set_id: int) -> list[int]:
        return [row[0] for row in self.database.execute("SELECT id FROM jobs WHERE sweep = ? ORDER BY id", [set_id])]

    def names_in_set(self, set_id: int) -> list[str]:
        return [row[0] for row in self.database.execute("SELECT name FROM jobs WHERE sweep = ? ORDER BY id", [set_id])]

    def trials_in_set(self, set_id: int) -> dict[int, TrialRow]:
        select = "SELECT id, state, json_extract(body, '$.point', '$.trial') FROM jobs WHERE sweep = ?"
        rows = ((job_id, state, *json.loads(parts)) for job_id, state, parts in self.database.execute(select, [set_id]))
        return {id: TrialRow(state, point, trial and Trial.model_validate(trial)) for id, state, point, trial in rows}

    def states_in_set(self, set_id: int) -> list[tuple[str, bool, int, int]]:
        """For each state, held or not: how many jobs are in it, and the first of them."""
        select = "SELECT state, held, count(*), min(id) FROM jobs WHERE sweep = ? GROUP BY 1, 2"
        return self.database.execute(select, [set_id]).fetchall()

    def ended_between(self, after: End, before: float, user: str | None, limit: int) -> list[End]:
        """In the order of their ends. `after` is the last of the page before."""
        index, whose = ("jobs_by_end", "") if user is None else ("jobs_by_users_end", "AND user = ?4")
        tests = f"ended_at >= ?1 AND (ended_at, id) > (?1, ?2) AND ended_at < ?3 {whose}"
        select = f"SELECT ended_at, id FROM jobs INDEXED BY {index} WHERE {tests} ORDER BY ended_at, id LIMIT ?5"
        return self.database.execute(select, [*after, before, user, limit]).fetchall()

    def recent_users(self) -> list[str]:
        select = "SELECT DISTINCT user FROM (SELECT user FROM jobs ORDER BY id DESC LIMIT 5000)"
        return [user for (user,) in self.database.execute(select)]
