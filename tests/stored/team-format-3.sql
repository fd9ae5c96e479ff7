BEGIN TRANSACTION;
CREATE TABLE catalog (kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name));
INSERT INTO "catalog" VALUES('Token','a8b55d5a','{"name":"a8b55d5a","facts":{"user":"ada","admin":false,"agent":false,"note":"","id":"a8b55d5a","created_by":"root","created_at":"2026-12-31T06:59:05.597Z","node":null},"digest":"370552a6e09a83cb57a704448e6801f4aeb783a9780e4c27bb6fd0c87d7aa1e0"}');
INSERT INTO "catalog" VALUES('Token','29c833dd','{"name":"29c833dd","facts":{"user":"bob","admin":false,"agent":false,"note":"","id":"29c833dd","created_by":"root","created_at":"2026-12-31T06:59:05.659Z","node":null},"digest":"f1e0020ab5968fb4993481df3b69da757fdd6e683737874427e63bd48bd1e82e"}');
INSERT INTO "catalog" VALUES('Token','e38cf7da','{"name":"e38cf7da","facts":{"user":"eve","admin":true,"agent":false,"note":"","id":"e38cf7da","created_by":"root","created_at":"2026-12-31T06:59:05.711Z","node":null},"digest":"81e935c26db2501f8e904f0bfc810a1722830b858d72aeaf2e43381763439f3b"}');
INSERT INTO "catalog" VALUES('Template','open','{"users":[],"groups":[],"name":"open","spec":{"resources":{"gpus":1}},"made_by":"user","owner":"ada","notebook":null,"vouched":false,"deleted":false}');
INSERT INTO "catalog" VALUES('Template','private','{"users":["ada"],"groups":[],"name":"private","spec":{"environment":{"variables":{"KEY":"hunter2"}}},"made_by":"user","owner":"ada","notebook":null,"vouched":false,"deleted":false}');
INSERT INTO "catalog" VALUES('Template','vision','{"users":[],"groups":["vision"],"name":"vision","spec":{"time_limit":"1h"},"made_by":"user","owner":"bob","notebook":null,"vouched":false,"deleted":false}');
INSERT INTO "catalog" VALUES('Template','official','{"users":[],"groups":[],"name":"official","spec":{"bind_mounts":[{"host_path":"/data","container_path":"/data","read_only":true}]},"made_by":"user","owner":"eve","notebook":null,"vouched":true,"deleted":false}');
INSERT INTO "catalog" VALUES('Template','gpu-1','{"users":[],"groups":[],"name":"gpu-1","spec":{"resources":{"gpus":1,"cpus":0.5}},"made_by":"user","owner":null,"notebook":null,"vouched":true,"deleted":false}');
INSERT INTO "catalog" VALUES('Template','gpu-2','{"users":[],"groups":[],"name":"gpu-2","spec":{},"made_by":"user","owner":null,"notebook":null,"vouched":true,"deleted":true}');
INSERT INTO "catalog" VALUES('NamedEnvironment','ml','{"name":"ml","kind":"requirements","text":"six\n","owner":"bob"}');
INSERT INTO "catalog" VALUES('NamedEnvironment','tools','{"name":"tools","kind":"requirements","text":"attrs\n","owner":"eve"}');
CREATE TABLE checks (number INTEGER PRIMARY KEY, subject TEXT NOT NULL, body TEXT NOT NULL);
INSERT INTO "checks" VALUES(1,'node/gpu1','{"time":"2026-12-31T06:59:05.560Z","status":"healthy","findings":[{"check":"reachable","level":"ok","message":"It answers."},{"check":"GPUs","level":"ok","message":"It has 2 pretend GPUs."},{"check":"disk","level":"ok","message":"69.5GiB is free in /tmp/deque-team."},{"check":"container engine","level":"warning","message":"/usr/bin/docker does not answer (Cannot connect to the Docker daemon at unix:///tmp/deque-team/none. Is the docker daemon running?). Start it, or jobs with an image fail here."}]}');
INSERT INTO "checks" VALUES(2,'pool/default','{"time":"2026-12-31T06:59:05.561Z","status":"healthy","findings":[{"check":"nodes","level":"ok","message":"It has 1 node."}]}');
CREATE TABLE events (sequence INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
INSERT INTO "events" VALUES(1,'{"sequence":null,"time":"2026-12-31T06:59:05.604Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(2,'{"sequence":null,"time":"2026-12-31T06:59:05.659Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(3,'{"sequence":null,"time":"2026-12-31T06:59:05.711Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(4,'{"sequence":null,"time":"2026-12-31T06:59:05.798Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(5,'{"sequence":null,"time":"2026-12-31T06:59:05.880Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(6,'{"sequence":null,"time":"2026-12-31T06:59:05.960Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(7,'{"sequence":null,"time":"2026-12-31T06:59:06.041Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(8,'{"sequence":null,"time":"2026-12-31T06:59:06.120Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(9,'{"sequence":null,"time":"2026-12-31T06:59:06.201Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(10,'{"sequence":null,"time":"2026-12-31T06:59:06.272Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(11,'{"sequence":null,"time":"2026-12-31T06:59:06.338Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        user TEXT NOT NULL,
        state TEXT NOT NULL,
        ended_at REAL,
        origin_key TEXT NOT NULL,
        sweep INTEGER,
        body TEXT NOT NULL
    , name TEXT NOT NULL DEFAULT '', held INTEGER NOT NULL DEFAULT 0, likeness TEXT, since REAL NOT NULL DEFAULT 0);
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "meta" VALUES('store_id','edb9eac6');
CREATE TABLE origins (key TEXT PRIMARY KEY, snapshot TEXT, attachment TEXT, body TEXT NOT NULL);
CREATE TABLE outbox (
        number INTEGER PRIMARY KEY,
        server TEXT NOT NULL,
        recipient TEXT NOT NULL,
        body TEXT NOT NULL,
        tries INTEGER NOT NULL DEFAULT 0,
        due_at REAL NOT NULL DEFAULT 0
    );
CREATE TABLE receipts (
        user TEXT NOT NULL,
        key TEXT NOT NULL,
        digest TEXT NOT NULL,
        jobs TEXT NOT NULL,
        time REAL NOT NULL,
        PRIMARY KEY (user, key)
    );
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
CREATE INDEX origins_by_snapshot ON origins (snapshot);
CREATE INDEX origins_by_attachment ON origins (attachment);
CREATE INDEX jobs_by_origin ON jobs (origin_key);
CREATE INDEX jobs_by_sweep ON jobs (sweep, id) WHERE sweep IS NOT NULL;
CREATE INDEX used_attempts_by_end ON used_attempts (ended_at);
CREATE INDEX outbox_by_server ON outbox (server, due_at);
CREATE INDEX checks_by_subject ON checks (subject, number);
CREATE INDEX jobs_by_state ON jobs (state, id, name, sweep, likeness, since);
CREATE INDEX jobs_by_user ON jobs (user, state, id, name, sweep);
CREATE INDEX jobs_by_end ON jobs (ended_at, name, sweep) WHERE ended_at IS NOT NULL;
CREATE INDEX jobs_by_users_end ON jobs (user, ended_at, name, sweep) WHERE ended_at IS NOT NULL;
CREATE INDEX jobs_by_sweeps_state ON jobs (sweep, state, held) WHERE sweep IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('events',11);
COMMIT;
PRAGMA user_version = 3;
