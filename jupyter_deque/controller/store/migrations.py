"""The database's schema, and the steps from each released format to the next. Never edit a released step."""

import json
import sqlite3
from functools import partial

from jupyter_deque.controller.store.sealing import Key
from jupyter_deque.model.credentials import split_credentials
from jupyter_deque.model.errors import Conflict

OLDEST_FORMAT = 3
TLS_BY_DEFAULT = "tls_by_default"
"""A note that only a new database gets. An older one's agents and tokens may expect a plain port."""

_OLDEST_SCHEMA = f"""
    CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    INSERT INTO meta VALUES ('store_id', lower(hex(randomblob(4)))), ('{TLS_BY_DEFAULT}', 'yes');
    CREATE TABLE origins (key TEXT PRIMARY KEY, snapshot TEXT, attachment TEXT, body TEXT NOT NULL);
    CREATE INDEX origins_by_snapshot ON origins (snapshot);
    CREATE INDEX origins_by_attachment ON origins (attachment);
    -- Templates, environments, queues, pools, nodes and tokens.
    CREATE TABLE catalog (kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name));
    -- AUTOINCREMENT, so that a deleted job's id never names another.
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT, user TEXT NOT NULL, state TEXT NOT NULL, ended_at REAL,
        origin_key TEXT NOT NULL, sweep INTEGER, body TEXT NOT NULL, name TEXT NOT NULL DEFAULT '',
        held INTEGER NOT NULL DEFAULT 0, likeness TEXT, since REAL NOT NULL DEFAULT 0
    );
    -- A page, a sweep's counts and a restart are answered from these, without reading the jobs themselves.
    CREATE INDEX jobs_by_state ON jobs (state, id, name, sweep, likeness, since);
    CREATE INDEX jobs_by_user ON jobs (user, state, id, name, sweep);
    CREATE INDEX jobs_by_end ON jobs (ended_at, name, sweep) WHERE ended_at IS NOT NULL;
    CREATE INDEX jobs_by_users_end ON jobs (user, ended_at, name, sweep) WHERE ended_at IS NOT NULL;
    CREATE INDEX jobs_by_origin ON jobs (origin_key);
    CREATE INDEX jobs_by_sweep ON jobs (sweep, id) WHERE sweep IS NOT NULL;
    CREATE INDEX jobs_by_sweeps_state ON jobs (sweep, state, held) WHERE sweep IS NOT NULL;
    CREATE TABLE used_attempts (
        job INTEGER NOT NULL, user TEXT NOT NULL, queue TEXT NOT NULL, template TEXT, gpus INTEGER NOT NULL,
        millicpus INTEGER NOT NULL, submitted_at REAL NOT NULL, wait_s REAL NOT NULL, started_at REAL NOT NULL,
        ended_at REAL NOT NULL, outcome TEXT NOT NULL, busy REAL
    );
    CREATE INDEX used_attempts_by_end ON used_attempts (ended_at);
    CREATE TABLE outbox (
        number INTEGER PRIMARY KEY, server TEXT NOT NULL, recipient TEXT NOT NULL, body TEXT NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0, due_at REAL NOT NULL DEFAULT 0
    );
    CREATE INDEX outbox_by_server ON outbox (server, due_at);
    CREATE TABLE receipts (
        user TEXT NOT NULL, key TEXT NOT NULL, digest TEXT NOT NULL, jobs TEXT NOT NULL, time REAL NOT NULL,
        PRIMARY KEY (user, key)
    );
    CREATE TABLE events (sequence INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
    CREATE TABLE checks (number INTEGER PRIMARY KEY, subject TEXT NOT NULL, body TEXT NOT NULL);
    CREATE INDEX checks_by_subject ON checks (subject, number);
"""
_TO_FORMAT_4 = """
    -- Each user has names of their own, so what has an owner is stored under OWNER/NAME.
    UPDATE catalog SET name = json_extract(body, '$.owner') || '/' || name
    WHERE kind IN ('Template', 'NamedEnvironment') AND json_extract(body, '$.owner') IS NOT NULL;

    -- What each job's folder takes of the disk. Null until it has been measured.
    CREATE TABLE job_sizes (job INTEGER PRIMARY KEY, user TEXT NOT NULL, bytes INTEGER);
    CREATE INDEX job_sizes_by_size ON job_sizes (bytes);
    CREATE INDEX job_sizes_by_user ON job_sizes (user, bytes);
    INSERT INTO job_sizes SELECT id, user, NULL FROM jobs WHERE ended_at IS NOT NULL;

    -- The state, the end and the origin are those of the set's unmade jobs, and null if it has none.
    CREATE TABLE job_sets (
        id INTEGER PRIMARY KEY, user TEXT NOT NULL, state TEXT, ended_at REAL, origin_key TEXT, body TEXT NOT NULL
    );
    CREATE INDEX job_sets_by_state ON job_sets (state, id, user, ended_at) WHERE state IS NOT NULL;
    CREATE INDEX job_sets_by_origin ON job_sets (origin_key) WHERE origin_key IS NOT NULL;
    CREATE TABLE job_set_points (id INTEGER PRIMARY KEY, names TEXT NOT NULL, points TEXT NOT NULL);
    CREATE TABLE job_set_requests (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
    INSERT INTO job_sets (id, user, body)
    SELECT sweep, user, json_object(
        'id', sweep, 'user', user, 'size', max(id) - sweep + 1,
        'name', coalesce(json_extract(body, '$.sweep_name'), name)
    ) FROM jobs WHERE sweep IS NOT NULL GROUP BY sweep;

    -- store/usage.py describes these.
    ALTER TABLE used_attempts ADD COLUMN price REAL NOT NULL DEFAULT 0;
    ALTER TABLE used_attempts ADD COLUMN summed_in INTEGER;
    CREATE INDEX used_attempts_by_sum ON used_attempts (summed_in, ended_at);
    CREATE INDEX used_attempts_to_sum ON used_attempts (job) WHERE summed_in IS NULL;
    CREATE TABLE usage_sums (
        began_in INTEGER, user TEXT, queue TEXT, template TEXT, period INTEGER,
        jobs INTEGER, held_s REAL, used_s REAL, measured_s REAL, measured INTEGER, wait_s REAL, cost REAL,
        longest_wait_s REAL, PRIMARY KEY (began_in, user, queue, template, period)
    ) WITHOUT ROWID;

    CREATE INDEX origins_by_code ON origins (json_extract(body, '$.code.key'));
    CREATE TABLE shares (
        id INTEGER, is_set INTEGER, reader TEXT, owner TEXT NOT NULL, PRIMARY KEY (id, is_set, reader)
    ) WITHOUT ROWID;
    CREATE INDEX shares_by_reader ON shares (reader);
    CREATE INDEX shares_by_owner ON shares (owner);
    CREATE TRIGGER unshare_job AFTER DELETE ON jobs BEGIN DELETE FROM shares WHERE id = old.id AND NOT is_set; END;
    CREATE TRIGGER unshare_set AFTER DELETE ON job_sets BEGIN DELETE FROM shares WHERE id = old.id AND is_set; END;

    -- store/output_uses.py describes this.
    CREATE TABLE output_uses (
        job INTEGER, attempt INTEGER, folder TEXT NOT NULL, since REAL NOT NULL, until REAL NOT NULL,
        PRIMARY KEY (job, attempt)
    ) WITHOUT ROWID;
    CREATE INDEX output_uses_by_folder ON output_uses (folder, until);

    -- Which flows have each job or sweep as a step. A flow goes with the last of its steps.
    CREATE TABLE flow_steps (ref TEXT, flow INTEGER, PRIMARY KEY (ref, flow)) WITHOUT ROWID;
    CREATE INDEX flow_steps_by_flow ON flow_steps (flow);
    CREATE TRIGGER end_job_step AFTER DELETE ON jobs BEGIN DELETE FROM flow_steps WHERE ref = '' || old.id; END;
    CREATE TRIGGER end_set_step AFTER DELETE ON job_sets BEGIN DELETE FROM flow_steps WHERE ref = 's' || old.id; END;
    CREATE TRIGGER end_flow AFTER DELETE ON flow_steps
    WHEN NOT EXISTS (SELECT 1 FROM flow_steps WHERE flow = old.flow) BEGIN
        DELETE FROM job_sets WHERE id = old.flow;
        DELETE FROM job_set_requests WHERE id = old.flow;
    END;

    -- The steps of a flow file's active runs, and of its latest one in place. A row outlasts its flow, as the files
    -- that it wrote do.
    CREATE TABLE flow_turns (
        user TEXT, file TEXT, flow INTEGER, in_place INTEGER NOT NULL, refs TEXT NOT NULL,
        PRIMARY KEY (user, file, flow)
    );

    -- store/schedules.py describes these. A run that was asked for by hand has no `due_at`.
    CREATE TABLE schedules (id INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
    CREATE TABLE schedule_requests (id INTEGER PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE schedule_origins (
        schedule INTEGER, step TEXT, origin_key TEXT NOT NULL, PRIMARY KEY (schedule, step)
    ) WITHOUT ROWID;
    CREATE INDEX schedule_origins_by_origin ON schedule_origins (origin_key);
    CREATE TABLE schedule_runs (
        number INTEGER PRIMARY KEY, schedule INTEGER NOT NULL, due_at REAL, body TEXT NOT NULL,
        UNIQUE (schedule, due_at)
    );

    CREATE INDEX origins_by_inputs ON origins (json_extract(body, '$.input_copies'));
    CREATE TABLE records (job INTEGER PRIMARY KEY, software TEXT, body TEXT NOT NULL);
    CREATE INDEX records_by_software ON records (software) WHERE software IS NOT NULL;
    CREATE TABLE software (key TEXT PRIMARY KEY, body TEXT NOT NULL);
    ALTER TABLE jobs RENAME COLUMN likeness TO entry_key;
    UPDATE jobs SET body = seal_variables(job_in_format_4(body));

    -- store/sealing.py and store/origins.py describe these.
    INSERT INTO meta VALUES ('key_file', key_file()), ('key_proof', seal(''));
    UPDATE catalog SET body = seal(body);
    CREATE INDEX active_jobs_by_origin ON jobs (origin_key) WHERE ended_at IS NULL;
    CREATE TABLE credentials (origin_key TEXT PRIMARY KEY, body TEXT NOT NULL);
    INSERT INTO credentials SELECT key, credentials_of(body) FROM origins
    WHERE key IN (SELECT origin_key FROM jobs WHERE ended_at IS NULL);
    UPDATE origins SET body = origin_in_format_4(body);
"""
MIGRATIONS = {OLDEST_FORMAT: _OLDEST_SCHEMA, 4: _TO_FORMAT_4}


def _job_in_format_4(body: str) -> str:
    job = json.loads(body)
    del job["builds"], job["sweep_name"]  # its bindings and its set have these
    job["resumes"] = job["resumes"] and {"job": job["resumes"]["job"]}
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


def _credentials_of(key: Key, body: str) -> str:
    return key.seal(json.dumps(split_credentials(json.loads(body)["variables"])[1]))


def _origin_in_format_4(key: Key, body: str) -> str:
    origin = json.loads(body)
    origin["variables"], credentials = split_credentials(origin["variables"])
    origin["forgotten"] = sorted(credentials)
    return key.seal_fields(origin, ("variables", "kernels", "job_file", "file", "requirements"))


def check_version(database: sqlite3.Connection, name: str) -> int:
    version = int(database.execute("PRAGMA user_version").fetchone()[0])
    if version > max(MIGRATIONS):
        raise Conflict(
            f"{name} was written by a newer Deque (format {version}; this one reads up to {max(MIGRATIONS)}). "
            "Upgrade jupyter-deque, or set DEQUE_HOME to another folder."
        )
    if 0 < version < OLDEST_FORMAT:
        raise Conflict(f"{name} has format {version}, which no release wrote. Set DEQUE_HOME to another folder.")
    return version


def migrate(database: sqlite3.Connection, version: int, key: Key) -> None:
    """Each step commits whole, with its number, or not at all."""
    database.create_function("job_in_format_4", 1, _job_in_format_4)
    database.create_function("origin_in_format_4", 1, partial(_origin_in_format_4, key))
    database.create_function("credentials_of", 1, partial(_credentials_of, key))
    database.create_function("seal", 1, key.seal)
    database.create_function("seal_variables", 1, key.seal_variables)
    database.create_function("key_file", 0, lambda: key.name)
    if version == OLDEST_FORMAT:  # it had variables in clear, also in its free pages
        database.executescript("PRAGMA secure_delete = ON; VACUUM;")
    for number, step in MIGRATIONS.items():
        if number > version:
            database.executescript(f"BEGIN; {step} PRAGMA user_version = {number}; COMMIT;")
    if version == OLDEST_FORMAT:
        database.executescript("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA secure_delete = FAST;")
