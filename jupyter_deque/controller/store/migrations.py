"""The database's schema, as numbered steps. Add a step; never edit one that was released."""

from __future__ import annotations

import json
import sqlite3

from jupyter_deque.model.errors import Conflict

MIGRATIONS = (
    """
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    INSERT INTO meta VALUES ('store_id', lower(hex(randomblob(4))));

    CREATE TABLE origins (key TEXT PRIMARY KEY, snapshot TEXT, attachment TEXT, body TEXT NOT NULL);
    CREATE INDEX origins_by_snapshot ON origins (snapshot);
    CREATE INDEX origins_by_attachment ON origins (attachment);

    -- Templates, environments, queues and pools.
    CREATE TABLE catalog (kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name));

    -- AUTOINCREMENT, so that a deleted job's id never names another.
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        user TEXT NOT NULL,
        state TEXT NOT NULL,
        ended_at REAL,
        origin_key TEXT NOT NULL,
        sweep INTEGER,
        body TEXT NOT NULL
    );
    CREATE INDEX jobs_by_state ON jobs (state, id);
    CREATE INDEX jobs_by_user ON jobs (user, id);
    CREATE INDEX jobs_by_end ON jobs (ended_at);
    CREATE INDEX jobs_by_origin ON jobs (origin_key);
    CREATE INDEX jobs_by_sweep ON jobs (sweep, id) WHERE sweep IS NOT NULL;

    CREATE TABLE used_attempts (
        job INTEGER NOT NULL,
        user TEXT NOT NULL,
        queue TEXT NOT NULL,
        template TEXT,
        gpus INTEGER NOT NULL,
        millicpus INTEGER NOT NULL,
        submitted_at REAL NOT NULL,
        wait_s REAL NOT NULL,
        started_at REAL NOT NULL,
        ended_at REAL NOT NULL,
        outcome TEXT NOT NULL,
        busy REAL
    );
    CREATE INDEX used_attempts_by_end ON used_attempts (ended_at);

    CREATE TABLE outbox (
        number INTEGER PRIMARY KEY,
        server TEXT NOT NULL,
        recipient TEXT NOT NULL,
        body TEXT NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0,
        due_at REAL NOT NULL DEFAULT 0
    );
    CREATE INDEX outbox_by_server ON outbox (server, due_at);

    CREATE TABLE receipts (
        user TEXT NOT NULL,
        key TEXT NOT NULL,
        digest TEXT NOT NULL,
        jobs TEXT NOT NULL,
        time REAL NOT NULL,
        PRIMARY KEY (user, key)
    );

    CREATE TABLE events (sequence INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
    """,
    # The catalog has tokens and nodes too from here on.
    """
    CREATE TABLE checks (number INTEGER PRIMARY KEY, subject TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX checks_by_subject ON checks (subject, number);
    """,
    # Indexes from which a page, a count of a sweep and a restart are answered without reading the jobs themselves.
    """
    ALTER TABLE jobs ADD COLUMN name TEXT NOT NULL DEFAULT '';
    ALTER TABLE jobs ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE jobs ADD COLUMN likeness TEXT;
    ALTER TABLE jobs ADD COLUMN since REAL NOT NULL DEFAULT 0;
    UPDATE jobs SET name = json_extract(body, '$.name'), held = coalesce(json_extract(body, '$.held'), 0);

    DROP INDEX jobs_by_state;
    DROP INDEX jobs_by_user;
    DROP INDEX jobs_by_end;
    CREATE INDEX jobs_by_state ON jobs (state, id, name, sweep, likeness, since);
    CREATE INDEX jobs_by_user ON jobs (user, state, id, name, sweep);
    CREATE INDEX jobs_by_end ON jobs (ended_at, name, sweep) WHERE ended_at IS NOT NULL;
    CREATE INDEX jobs_by_users_end ON jobs (user, ended_at, name, sweep) WHERE ended_at IS NOT NULL;
    CREATE INDEX jobs_by_sweeps_state ON jobs (sweep, state, held) WHERE sweep IS NOT NULL;
    """,
    # Each user has names of their own, so what has an owner is stored under OWNER/NAME.
    """
    UPDATE catalog SET name = json_extract(body, '$.owner') || '/' || name
    WHERE kind IN ('Template', 'NamedEnvironment') AND json_extract(body, '$.owner') IS NOT NULL;

    -- Where a resumed job's output is follows from that job.
    UPDATE jobs SET body = json_remove(body, '$.resumes.output', '$.resumes.kept') WHERE body LIKE '%"resumes":{%';

    -- What each job's folder takes of the disk. Null until it has been measured.
    CREATE TABLE job_sizes (job INTEGER PRIMARY KEY, user TEXT NOT NULL, bytes INTEGER);
    CREATE INDEX job_sizes_by_size ON job_sizes (bytes);
    CREATE INDEX job_sizes_by_user ON job_sizes (user, bytes);
    INSERT INTO job_sizes SELECT id, user, NULL FROM jobs WHERE ended_at IS NOT NULL;
    """,
    """
    UPDATE jobs SET body = job_in_format_5(body);
    UPDATE origins SET body = origin_in_format_5(body);
    """,
)

TLS_BY_DEFAULT = "TlsByDefault"
"""The kind of a catalog row that only a new database gets. An older one's agents and tokens may expect a plain port."""


def _job_in_format_5(body: str) -> str:
    job = json.loads(body)
    job["bindings"] = job.pop("stays")
    for binding in job["bindings"].values():
        if binding["backend"].startswith("kubernetes:"):
            binding["can"] = {"sees_submitters_folder": False, "task_is_container": True, "keeps_files": False}
        else:
            binding["can"] = {"shares_home": binding["backend"] == "local"}
    for choice in job["choices"]:
        probe = choice["probe"] = choice.pop("ask")
        probe["trust"], probe["folder_ids"] = probe.pop("standing"), probe.pop("marks")
    return json.dumps(job, separators=(",", ":"))


def _origin_in_format_5(body: str) -> str:
    origin = json.loads(body)
    origin["folder_ids"] = origin.pop("marks")
    return json.dumps(origin)


def check_version(database: sqlite3.Connection, name: str) -> int:
    version = int(database.execute("PRAGMA user_version").fetchone()[0])
    if version > len(MIGRATIONS):
        raise Conflict(
            f"{name} was written by a newer Deque (format {version}; this one reads up to {len(MIGRATIONS)}). "
            "Upgrade jupyter-deque, or set DEQUE_HOME to another folder."
        )
    return version


def migrate(database: sqlite3.Connection, name: str) -> None:
    """Each step commits whole, with its number, or not at all."""
    version = check_version(database, name)
    database.create_function("job_in_format_5", 1, _job_in_format_5)
    database.create_function("origin_in_format_5", 1, _origin_in_format_5)
    for number, step in enumerate(MIGRATIONS[version:], version + 1):
        mark = f"INSERT INTO catalog VALUES ('{TLS_BY_DEFAULT}', '', '{{}}');" if number == 1 else ""
        database.executescript(f"BEGIN; {step} {mark} PRAGMA user_version = {number}; COMMIT;")
