"""The controller's SQLite database. A write returns only once it is on disk."""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jupyter_deque.controller.store.migrations import check_version, migrate
from jupyter_deque.model.errors import Conflict, DiskFull
from jupyter_deque.model.health import Check
from jupyter_deque.model.job import ACTIVE_STATES, END_STATES, JobRecord
from jupyter_deque.model.origin import Origin
from jupyter_deque.model.usage import UsedAttempt
from jupyter_deque.protocol.api import Event

T = TypeVar("T")
End = tuple[float, int]
"""When a job ended, and its id."""
BALLAST_BYTES = 4 * 2**20
LEAST_FREE_BYTES = 2 * BALLAST_BYTES
KEPT_EVENTS = 100_000
_MATCHES = "(instr(lower(name), lower(?)) OR ? IN (CAST(id AS TEXT), 's' || sweep))"
KEPT_CHECKS = 100
KEPT_RECEIPTS_S = 86400


class Receipt(NamedTuple):
    """What an Idempotency-Key was first used for."""

    digest: str
    jobs: list[int]


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._ballast = path.with_name("ballast")
        self._defers = self._is_unsynced = False
        if not path.exists():
            path.touch(0o600)
        self._db = sqlite3.connect(path, timeout=15, isolation_level=None, check_same_thread=False)
        try:
            # With exclusive locking, WAL needs no shared memory, which NFS lacks.
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            check_version(self._db, str(path))
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = FULL")
            migrate(self._db, str(path))
            self._db.executescript("BEGIN EXCLUSIVE; COMMIT;")
        except sqlite3.Error as error:
            self._db.close()
            mend = "Close the program that has it open" if "locked" in str(error) else "Check it and its disk"
            raise Conflict(f"Cannot open {path}: {error}. {mend}, then try again.") from None
        self.id: str = self._db.execute("SELECT value FROM meta WHERE key = 'store_id'").fetchone()[0]

    def close(self) -> None:
        self._db.close()

    def write(self, change: Callable[[], T]) -> T:
        """Run `change` as one transaction. On a full disk, give up the ballast and try once more."""
        try:
            self._db.execute("BEGIN")
            result = change()
            self._db.execute("COMMIT")
        except BaseException as error:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")
            if not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise
            if not self._ballast.exists():
                raise DiskFull(f"Cannot write to {self._path}: {error}. Free some space there.") from None
            self._ballast.unlink()
            return self.write(change)
        self._is_unsynced |= self._defers
        return result

    @contextmanager
    def together(self) -> Iterator[None]:
        """The writes within share one wait for the disk, at its end. Let nothing act on them before that."""
        was_deferring, self._defers = self._defers, True
        self._db.execute("PRAGMA synchronous = NORMAL")  # which differs from FULL only by the sync below
        try:
            yield
        finally:
            self._defers = was_deferring
            self._set_synchronous()
            self._sync()

    def jot(self, change: Callable[[], None]) -> None:
        """A write that nothing depends on. It reaches the disk with the next one that waits for that."""
        self._db.execute("PRAGMA synchronous = NORMAL")
        try:
            self.write(change)
        finally:
            self._set_synchronous()

    def _set_synchronous(self) -> None:
        self._db.execute(f"PRAGMA synchronous = {'NORMAL' if self._defers else 'FULL'}")

    def _sync(self) -> None:
        if self._is_unsynced:
            try:
                with open(f"{self._path}-wal", "r+b", buffering=0) as log:
                    getattr(os, "fdatasync", os.fsync)(log.fileno())
            except OSError as error:
                raise DiskFull(f"Cannot write to {self._path}: {error.strerror}. Free some space there.") from None
            self._is_unsynced = False

    @property
    def is_synced(self) -> bool:
        return not self._is_unsynced

    def require_space(self) -> None:
        """New work is refused before the disk is full, so that running jobs can still end."""
        if shutil.disk_usage(self._path).free < LEAST_FREE_BYTES:
            raise DiskFull(
                f"The disk that holds {self._path.parent} is full. Free some space, perhaps with `deque delete`."
            )
        if not self._ballast.exists():
            with suppress(OSError):
                self._ballast.write_bytes(bytes(BALLAST_BYTES))

    def _last(self, table: str) -> int:
        row = self._db.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", [table]).fetchone()
        return int(row[0]) if row else 0

    def next_job_id(self) -> int:
        return self._last("jobs") + 1

    def put_job(self, job: JobRecord, likeness: str | None = None, since: float = 0) -> None:
        """A job without a `likeness` is read whole at a restart."""
        row = [job.id, job.user, job.state, job.ended_at, job.origin_key, job.sweep, job.model_dump_json()]
        self._db.execute(
            "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11) ON CONFLICT (id) DO UPDATE "
            "SET state = ?3, ended_at = ?4, body = ?7, name = ?8, held = ?9, likeness = ?10, since = ?11",
            [*row, job.name, job.held, likeness, since],
        )

    def active_turns(self) -> list[tuple[int, str | None, float]]:
        """Each active job's id, with what `put_job` was given beside it."""
        select = f"SELECT id, likeness, since FROM jobs INDEXED BY jobs_by_state WHERE state IN {ACTIVE_STATES}"
        return sorted(self._db.execute(select))

    def delete_job(self, job: JobRecord) -> None:
        self._db.execute("DELETE FROM jobs WHERE id = ?", [job.id])
        self._db.execute("DELETE FROM job_sizes WHERE job = ?", [job.id])
        self._db.execute(
            "DELETE FROM origins WHERE key = :key AND NOT EXISTS (SELECT 1 FROM jobs WHERE origin_key = :key)",
            {"key": job.origin_key},
        )

    def _jobs(self, clauses: str, values: Sequence[object]) -> list[JobRecord]:
        rows = self._db.execute(f"SELECT body FROM jobs {clauses}", values)
        return [JobRecord.model_validate_json(body) for (body,) in rows]

    def job(self, job_id: int) -> JobRecord | None:
        return next(iter(self._jobs("WHERE id = ?", [job_id])), None)

    def jobs(self, **filters: Any) -> list[JobRecord]:
        """Newest first. The filters are those of `_where`."""
        return self._jobs(*self._where(**filters))

    def job_ids(self, **filters: Any) -> list[int]:
        clauses, values = self._where(**filters)
        return [job_id for (job_id,) in self._db.execute(f"SELECT id FROM jobs {clauses}", values)]

    def _where(
        self,
        *,
        states: Collection[str] = (),
        user: str | None = None,
        sweep: int | None = None,
        before: int | None = None,
        search: str | None = None,
        limit: int = -1,
    ) -> tuple[str, list[object]]:
        tests: dict[str, Sequence[object]] = {}
        if states or sweep is None:  # the indexes are in the order of ids only within a state
            states = states or (*ACTIVE_STATES, *END_STATES)
            tests[f"state IN ({', '.join('?' * len(states))})"] = list(states)
        if user is not None:
            tests["user = ?"] = [user]
        if sweep is not None:
            tests["sweep = ?"] = [sweep]
        if before is not None:
            tests["id < ?"] = [before]
        if search:
            tests[_MATCHES] = [search] * 2
        values = [value for group in tests.values() for value in group]
        index = "jobs_by_sweep" if sweep is not None else "jobs_by_state" if user is None else "jobs_by_user"
        return f"INDEXED BY {index} WHERE {' AND '.join(tests)} ORDER BY id DESC LIMIT ?", [*values, limit]

    def last_ended(self, user: str | None, limit: int, search: str | None = None) -> list[int]:
        tests = ["ended_at IS NOT NULL", *["user = ?"] * (user is not None), *[_MATCHES] * bool(search)]
        index, values = ("jobs_by_end", []) if user is None else ("jobs_by_users_end", [user])
        latest = f"SELECT id FROM jobs INDEXED BY {index} WHERE {' AND '.join(tests)} ORDER BY ended_at DESC LIMIT ?"
        return [row[0] for row in self._db.execute(latest, [*values, *[search] * 2 * bool(search), limit])]

    def ended_between(self, after: End, before: float, user: str | None, limit: int) -> dict[End, JobRecord]:
        """In the order of their ends. `after` is the last key of the page before."""
        index, whose = ("jobs_by_end", "") if user is None else ("jobs_by_users_end", "AND user = ?4")
        tests = f"ended_at >= ?1 AND (ended_at, id) > (?1, ?2) AND ended_at < ?3 {whose}"
        page = f"SELECT id FROM jobs INDEXED BY {index} WHERE {tests} ORDER BY ended_at, id LIMIT ?5"
        select = f"SELECT ended_at, id, body FROM jobs WHERE id IN ({page}) ORDER BY ended_at, id"
        rows = self._db.execute(select, [*after, before, user, limit])
        return {(ended_at, job_id): JobRecord.model_validate_json(body) for ended_at, job_id, body in rows}

    def put_size(self, job_id: int, user: str, size: int | None) -> None:
        self._db.execute("INSERT OR REPLACE INTO job_sizes VALUES (?, ?, ?)", [job_id, user, size])

    def set_sizes(self, sizes: Mapping[int, int]) -> None:
        self._db.executemany("UPDATE job_sizes SET bytes = ?2 WHERE job = ?1", sizes.items())

    def unmeasured_jobs(self, limit: int) -> dict[int, str]:
        """The newest, each with its user."""
        return dict(
            self._db.execute("SELECT job, user FROM job_sizes WHERE bytes IS NULL ORDER BY job DESC LIMIT ?", [limit])
        )

    def sizes_by_user(self, but: Collection[int]) -> dict[str, int]:
        others = "job NOT IN (SELECT value FROM json_each(?))"
        select = f"SELECT user, sum(bytes) FROM job_sizes WHERE bytes > 0 AND {others} GROUP BY user"
        return dict(self._db.execute(select, [json.dumps(list(but))]))

    def largest_jobs(self, user: str | None, limit: int) -> dict[int, int]:
        select = f"SELECT job, bytes FROM job_sizes WHERE bytes > 0 {'' if user is None else 'AND user = ?2'}"
        return dict(
            self._db.execute(f"{select} ORDER BY bytes DESC LIMIT ?1", [limit] if user is None else [limit, user])
        )

    def note(self, key: str) -> str | None:
        row = self._db.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
        return str(row[0]) if row else None

    def put_note(self, key: str, value: str) -> None:
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", [key, value])

    def sweep_states(self, limit: int, before: int = 2**62) -> dict[int, dict[str, int]]:
        """For the latest sweeps, how many jobs are in each state, or held."""
        latest = "SELECT DISTINCT sweep FROM jobs WHERE sweep < ? ORDER BY sweep DESC LIMIT ?"
        counts = f"SELECT sweep, state, held, count(*) FROM jobs WHERE sweep IN ({latest}) GROUP BY 1, 2, 3"
        sweeps: dict[int, dict[str, int]] = {}
        for sweep, state, held, number in self._db.execute(counts, [before, limit]):
            states, word = sweeps.setdefault(sweep, {}), "held" if held and state == "pending" else state
            states[word] = states.get(word, 0) + number
        return dict(sorted(sweeps.items(), reverse=True))

    def put_used_attempt(self, used: UsedAttempt) -> None:
        self._db.execute(f"INSERT INTO used_attempts VALUES ({', '.join('?' * len(used))})", used)

    def used_attempts(self, since: float, at_a_time: int) -> Iterator[list[UsedAttempt]]:
        """Those that are stored now, in slices between which the store may be written."""
        last = self._db.execute("SELECT max(rowid) FROM used_attempts").fetchone()[0]
        select = "SELECT *, rowid FROM used_attempts WHERE (ended_at, rowid) > (?, ?) AND +rowid <= ?"
        after = since, 0
        while rows := self._db.execute(
            f"{select} ORDER BY ended_at, rowid LIMIT ?", [*after, last, at_a_time]
        ).fetchall():
            yield (attempts := [UsedAttempt._make(row[:-1]) for row in rows])
            after = attempts[-1].ended_at, rows[-1][-1]

    def use_by_hour(self, since: float) -> list[tuple[str, float, float, float]]:
        """For each user and hour in which attempts ended: the last end, GPU-seconds and millicpu-seconds."""
        sums = ", ".join(f"sum({held} * max(ended_at - started_at, 0))" for held in ("gpus", "millicpus"))
        select = f"SELECT user, max(ended_at), {sums} FROM used_attempts WHERE ended_at >= ?"
        return self._db.execute(f"{select} GROUP BY CAST(ended_at / 3600 AS INTEGER), user", [since]).fetchall()

    def put_notice(self, server: str, recipient: str, body: str) -> None:
        self._db.execute("INSERT INTO outbox (server, recipient, body) VALUES (?, ?, ?)", [server, recipient, body])

    def notice_servers(self) -> list[str]:
        return [server for (server,) in self._db.execute("SELECT DISTINCT server FROM outbox")]

    def next_notice(self, server: str) -> tuple[int, str, str, int, float] | None:
        select = "SELECT number, recipient, body, tries, due_at FROM outbox WHERE server = ? ORDER BY due_at, number"
        return next(self._db.execute(f"{select} LIMIT 1", [server]), None)

    def postpone_notice(self, number: int, due_at: float | None) -> None:
        """Without a time, it is done with."""
        if due_at is None:
            self._db.execute("DELETE FROM outbox WHERE number = ?", [number])
        else:
            self._db.execute("UPDATE outbox SET tries = tries + 1, due_at = ? WHERE number = ?", [due_at, number])

    def put_origin(self, key: str, body: str, snapshot: str | None, attachment: str | None) -> None:
        self._db.execute("INSERT OR IGNORE INTO origins VALUES (?, ?, ?, ?)", [key, snapshot, attachment, body])

    def uses_snapshot(self, key: str) -> bool:
        """One that was packed only in case a node needs it is of no use to a job that has ended without it."""
        select = """
            SELECT 1 FROM origins WHERE attachment = ?1 OR snapshot = ?1 AND (
                NOT json_extract(body, '$.packed.fallback') OR EXISTS (
                    SELECT 1 FROM jobs WHERE origin_key = origins.key AND (ended_at IS NULL OR EXISTS (
                        SELECT 1 FROM json_each(jobs.body, '$.bindings') WHERE NOT json_extract(value, '$.sees')
                    ))
                )
            )
        """
        return self._db.execute(select, [key]).fetchone() is not None

    def entries(self, kind: str) -> list[str]:
        return [body for (body,) in self._db.execute("SELECT body FROM catalog WHERE kind = ?", [kind])]

    def put_entry(self, kind: str, name: str, body: str | None) -> None:
        """Without a body, it is deleted."""
        self._db.execute("PRAGMA secure_delete = ON")  # it may hold credentials
        self._db.execute("DELETE FROM catalog WHERE kind = ? AND name = ?", [kind, name])
        self._db.execute("PRAGMA secure_delete = FAST")
        if body is not None:
            self._db.execute("INSERT INTO catalog VALUES (?, ?, ?)", [kind, name, body])

    def forget_history(self) -> None:
        """What was deleted would otherwise stay in the write-ahead log."""
        with suppress(sqlite3.OperationalError):  # a backup is reading
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def put_check(self, subject: str, check: Check) -> None:
        self._db.execute("INSERT INTO checks (subject, body) VALUES (?, ?)", [subject, check.model_dump_json()])
        old = "SELECT number FROM checks WHERE subject = ? ORDER BY number DESC LIMIT -1 OFFSET ?"
        self._db.execute(f"DELETE FROM checks WHERE number IN ({old})", [subject, KEPT_CHECKS])

    def checks(self, subject: str, limit: int = KEPT_CHECKS) -> list[Check]:
        """Newest first."""
        select = "SELECT body FROM checks WHERE subject = ? ORDER BY number DESC LIMIT ?"
        return [Check.model_validate_json(body) for (body,) in self._db.execute(select, [subject, limit])]

    def delete_checks(self, subject: str) -> None:
        self._db.execute("DELETE FROM checks WHERE subject = ?", [subject])

    def recent_users(self) -> list[str]:
        return [
            user
            for (user,) in self._db.execute(
                "SELECT DISTINCT user FROM (SELECT user FROM jobs ORDER BY id DESC LIMIT 5000)"
            )
        ]

    def copy_to(self, path: Path) -> None:
        """For a thread. It copies in steps, and SQLite adds what is written between them."""
        with closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy, pages=256, sleep=0.005)

    def skip_job_ids(self, number: int) -> None:
        last = self._last("jobs")
        self.put_note(f"skipped_after_{last}", str(last + number))
        self._db.execute("DELETE FROM sqlite_sequence WHERE name = 'jobs'")
        self._db.execute("INSERT INTO sqlite_sequence VALUES ('jobs', ?)", [last + number])

    def was_deleted(self, job_id: int) -> bool:
        """Of a job that isn't here. One that came after a backup which has been restored was not."""
        rows = self._db.execute("SELECT key, value FROM meta WHERE key LIKE 'skipped_after_%'")
        skipped = any(int(key.rpartition("_")[2]) < job_id <= int(last) for key, last in rows)
        return job_id <= self._last("jobs") and not skipped

    def origin(self, key: str) -> Origin:
        (body,) = self._db.execute("SELECT body FROM origins WHERE key = ?", [key]).fetchone()
        return Origin.model_validate(json.loads(body))  # only `json` carries variables that aren't UTF-8

    def put_receipt(self, user: str, key: str, receipt: Receipt) -> None:
        row = [user, key, receipt.digest, json.dumps(receipt.jobs), time.time()]
        self._db.execute("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", row)

    def receipt(self, user: str, key: str) -> Receipt | None:
        row = self._db.execute("SELECT digest, jobs FROM receipts WHERE user = ? AND key = ?", [user, key]).fetchone()
        return Receipt(row[0], json.loads(row[1])) if row else None

    def add_event(self, event: Event) -> Event:
        cursor = self._db.execute("INSERT INTO events (body) VALUES (?)", [event.model_dump_json()])
        return event.but(sequence=cursor.lastrowid)

    def last_event(self) -> int:
        return self._last("events")

    def events_after(self, sequence: int, limit: int) -> list[Event]:
        rows = self._db.execute("SELECT * FROM events WHERE sequence > ? ORDER BY 1 LIMIT ?", [sequence, limit])
        return [Event.model_validate_json(body).but(sequence=number) for number, body in rows]

    def prune(self) -> None:
        self._db.execute("DELETE FROM events WHERE sequence <= ?", [self.last_event() - KEPT_EVENTS])
        self._db.execute("DELETE FROM receipts WHERE time < ?", [time.time() - KEPT_RECEIPTS_S])
