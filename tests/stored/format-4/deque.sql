BEGIN TRANSACTION;
CREATE TABLE catalog (kind TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (kind, name));
INSERT INTO "catalog" VALUES('Template','root/big','{"users":[],"groups":[],"name":"big","owner":"root","by_admin":true,"spec":{"resources":{"gpus":2},"environment":{"variables":{"KEY":"kept"}}},"made_by":"user","notebook":null,"vouched":true,"deleted":false}');
INSERT INTO "catalog" VALUES('NamedEnvironment','root/tools','{"users":[],"groups":[],"name":"tools","owner":"root","by_admin":true,"kind":"requirements","text":"six\n"}');
INSERT INTO "catalog" VALUES('Queue','urgent','{"users":[],"groups":[],"title":"","priority":5,"preemptible":false,"policy":"fifo","max_time":null,"max_interactive_time":null,"idle_timeout":null,"max_gpus_per_user":null,"name":"urgent"}');
INSERT INTO "catalog" VALUES('Pool','default','{"kubernetes":null,"provider":null,"region":null,"bind_mounts":[],"variables":{"OF_POOL":"yes"},"cpus_per_gpu":null,"memory_per_gpu":null,"shapes":[],"min_nodes":0,"max_nodes":0,"add_command":null,"remove_command":null,"idle_period":"10m","join_timeout":"15m","name":"default","added_by":"root","added_at":"2026-12-31T06:59:08.747Z"}');
CREATE TABLE checks (number INTEGER PRIMARY KEY, subject TEXT NOT NULL, body TEXT NOT NULL);
INSERT INTO "checks" VALUES(1,'node/gpu1','{"time":"2026-12-31T06:59:08.543Z","status":"healthy","findings":[{"check":"reachable","level":"ok","message":"It answers."},{"check":"GPUs","level":"ok","message":"It has 2 pretend GPUs."},{"check":"disk","level":"ok","message":"69.5GiB is free in /tmp/deque-stored."},{"check":"container engine","level":"warning","message":"/usr/bin/docker does not answer (Cannot connect to the Docker daemon at unix:///tmp/deque-stored/none. Is the docker daemon running?). Start it, or jobs with an image fail here."}]}');
INSERT INTO "checks" VALUES(2,'pool/default','{"time":"2026-12-31T06:59:08.544Z","status":"healthy","findings":[{"check":"nodes","level":"ok","message":"It has 1 node."}]}');
CREATE TABLE events (sequence INTEGER PRIMARY KEY AUTOINCREMENT, body TEXT NOT NULL);
INSERT INTO "events" VALUES(1,'{"sequence":null,"time":"2026-12-31T06:59:08.587Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(2,'{"sequence":null,"time":"2026-12-31T06:59:08.646Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(3,'{"sequence":null,"time":"2026-12-31T06:59:08.695Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(4,'{"sequence":null,"time":"2026-12-31T06:59:08.747Z","kind":"catalog","job":null,"state":null,"previous_state":null}');
INSERT INTO "events" VALUES(5,'{"sequence":null,"time":"2026-12-31T06:59:08.788Z","kind":"job","job":1,"state":"pending","previous_state":null}');
INSERT INTO "events" VALUES(6,'{"sequence":null,"time":"2026-12-31T06:59:08.789Z","kind":"job","job":1,"state":"starting","previous_state":"pending"}');
INSERT INTO "events" VALUES(7,'{"sequence":null,"time":"2026-12-31T06:59:08.800Z","kind":"job","job":1,"state":"running","previous_state":"starting"}');
INSERT INTO "events" VALUES(8,'{"sequence":null,"time":"2026-12-31T06:59:08.804Z","kind":"job","job":1,"state":"succeeded","previous_state":"running"}');
INSERT INTO "events" VALUES(9,'{"sequence":null,"time":"2026-12-31T06:59:08.875Z","kind":"job","job":2,"state":"pending","previous_state":null}');
INSERT INTO "events" VALUES(10,'{"sequence":null,"time":"2026-12-31T06:59:08.876Z","kind":"job","job":2,"state":"starting","previous_state":"pending"}');
INSERT INTO "events" VALUES(11,'{"sequence":null,"time":"2026-12-31T06:59:08.883Z","kind":"job","job":2,"state":"running","previous_state":"starting"}');
INSERT INTO "events" VALUES(12,'{"sequence":null,"time":"2026-12-31T06:59:08.956Z","kind":"job","job":3,"state":"pending","previous_state":null}');
CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        user TEXT NOT NULL,
        state TEXT NOT NULL,
        ended_at REAL,
        origin_key TEXT NOT NULL,
        sweep INTEGER,
        body TEXT NOT NULL
    , name TEXT NOT NULL DEFAULT '', held INTEGER NOT NULL DEFAULT 0, likeness TEXT, since REAL NOT NULL DEFAULT 0);
INSERT INTO "jobs" VALUES(1,'root','succeeded',1.79870034880154633523e+09,'50c0287d02190a1209d148fe84ec76b59d65d7932fb5d05f4e7fc8b4f7e3bef0',NULL,'{"id":1,"name":"ended","user":"root","queue":"default","template":null,"state":"succeeded","reason":"","exit_code":0,"submitted_at":"2026-12-31T06:59:08.787Z","started_at":"2026-12-31T06:59:08.797Z","ended_at":"2026-12-31T06:59:08.801Z","attempts":[{"number":1,"template":null,"tasks":[{"node":"gpu1","rank":0,"gpus":[],"gpu_ids":[],"units":{},"booked_on":null,"released":false}],"placed_at":"2026-12-31T06:59:08.788Z","started_at":"2026-12-31T06:59:08.797Z","ended_at":"2026-12-31T06:59:08.801Z","outcome":"succeeded","exit_code":0,"reason":"","on_loan":false}],"commit":null,"progress":null,"metrics":{},"held":false,"waits_for":[],"retry_at":null,"tracking_url":null,"sweep":null,"point":{},"warnings":[],"request":{"name":"ended","command":"echo said; echo saved >$DEQUE_OUTPUT/result"},"choices":[{"template":null,"template_owner":null,"spec":{"name":"ended","description":null,"queue":"default","templates":[],"kind":"batch","kernel_id":null,"command":"echo said; echo saved >$DEQUE_OUTPUT/result","file":null,"args":[],"parameters":{},"kernel":null,"work_dir":"/usr/games","output":null,"source":{"snapshot":false,"git":null,"ref":null},"resources":{"gpus":0,"cpus":1.0,"memory":null,"gpu_memory":null,"gpu_model":null,"shm":null,"hpus":0,"custom":{},"hugepages":{},"devices":[]},"placement":{"pool":null,"provider":null,"region":null,"labels":{},"instance_type":null,"tolerations":[]},"distributed":{"framework":null,"nodes":1,"master":{"gpus":0,"cpus":null,"memory":null},"no_wrap":false,"conf":""},"tracking":null,"environment":{"image":null,"pull_secrets":[],"name":null,"requirements":null,"setup":null,"variables":{}},"bind_mounts":[],"security_context":{"capabilities":[],"run_as_user":null,"run_as_group":null,"fs_group":null},"time_limit":"7d","idle_timeout":null,"grace_period":"30s","warning":null,"requeues":0,"retries":0,"hold":false,"after":[],"after_any":[],"notify":[],"notify_to":[],"sweep":{},"samples":null,"seed":0,"max_running":null},"output_pattern":null,"recipes":[],"named_environment":null,"conda_prefix":null,"mounts_work_dir":true,"mount_rules":{},"ask":{"key":"e0875ec715386d2b9908","user":"root","standing":"owner","stand_in":null,"folder":"/usr/games","file_folder":null,"marks":{"/usr/games":{"boot":"3eb3965e-390d-4225-a57f-23ede51852f5","device":65024,"inode":261132,"changed_ns":1746802200000000000,"export":null}},"programs":["/usr/bin/python3"],"required":[],"image":false,"claim":null,"has_folder":true,"seen_by":["gpu1"]},"travels":false}],"origin_key":"50c0287d02190a1209d148fe84ec76b59d65d7932fb5d05f4e7fc8b4f7e3bef0","mount_roots":null,"builds":[],"stays":{"gpu1":{"problem":null,"account":"root","home":"/root","sees":true,"sees_file":true,"programs":["/usr/bin/python3"],"backend":"local","builds":[]}},"peers":{},"secret":"","resumes":null,"variables_folder":"","stop":null,"held_by":null,"released_at":null,"sets_time_limit":false,"sweep_name":null,"rerun_as":null,"unattended":false,"lost_loan":false,"told_of_deadline":null}','ended',0,NULL,1.79870034878791260719e+09);
INSERT INTO "jobs" VALUES(2,'root','running',NULL,'50c0287d02190a1209d148fe84ec76b59d65d7932fb5d05f4e7fc8b4f7e3bef0',NULL,'{"id":2,"name":"running","user":"root","queue":"default","template":null,"state":"running","reason":"","exit_code":null,"submitted_at":"2026-12-31T06:59:08.875Z","started_at":"2026-12-31T06:59:08.880Z","ended_at":null,"attempts":[{"number":1,"template":null,"tasks":[{"node":"gpu1","rank":0,"gpus":["0"],"gpu_ids":["0"],"units":{},"booked_on":null,"released":false}],"placed_at":"2026-12-31T06:59:08.876Z","started_at":"2026-12-31T06:59:08.880Z","ended_at":null,"outcome":null,"exit_code":null,"reason":"","on_loan":false}],"commit":null,"progress":null,"metrics":{},"held":false,"waits_for":[],"retry_at":null,"tracking_url":null,"sweep":null,"point":{},"warnings":[],"request":{"name":"running","command":"until [ -e /tmp/gate-2 ]; do sleep 0.1; done; exit 3","resources":{"gpus":1}},"choices":[{"template":null,"template_owner":null,"spec":{"name":"running","description":null,"queue":"default","templates":[],"kind":"batch","kernel_id":null,"command":"until [ -e /tmp/gate-2 ]; do sleep 0.1; done; exit 3","file":null,"args":[],"parameters":{},"kernel":null,"work_dir":"/usr/games","output":null,"source":{"snapshot":false,"git":null,"ref":null},"resources":{"gpus":1,"cpus":1.0,"memory":null,"gpu_memory":null,"gpu_model":null,"shm":null,"hpus":0,"custom":{},"hugepages":{},"devices":[]},"placement":{"pool":null,"provider":null,"region":null,"labels":{},"instance_type":null,"tolerations":[]},"distributed":{"framework":null,"nodes":1,"master":{"gpus":0,"cpus":null,"memory":null},"no_wrap":false,"conf":""},"tracking":null,"environment":{"image":null,"pull_secrets":[],"name":null,"requirements":null,"setup":null,"variables":{}},"bind_mounts":[],"security_context":{"capabilities":[],"run_as_user":null,"run_as_group":null,"fs_group":null},"time_limit":"7d","idle_timeout":null,"grace_period":"30s","warning":null,"requeues":0,"retries":0,"hold":false,"after":[],"after_any":[],"notify":[],"notify_to":[],"sweep":{},"samples":null,"seed":0,"max_running":null},"output_pattern":null,"recipes":[],"named_environment":null,"conda_prefix":null,"mounts_work_dir":true,"mount_rules":{},"ask":{"key":"e0875ec715386d2b9908","user":"root","standing":"owner","stand_in":null,"folder":"/usr/games","file_folder":null,"marks":{"/usr/games":{"boot":"3eb3965e-390d-4225-a57f-23ede51852f5","device":65024,"inode":261132,"changed_ns":1746802200000000000,"export":null}},"programs":["/usr/bin/python3"],"required":[],"image":false,"claim":null,"has_folder":true,"seen_by":["gpu1"]},"travels":false}],"origin_key":"50c0287d02190a1209d148fe84ec76b59d65d7932fb5d05f4e7fc8b4f7e3bef0","mount_roots":null,"builds":[],"stays":{"gpu1":{"problem":null,"account":"root","home":"/root","sees":true,"sees_file":true,"programs":["/usr/bin/python3"],"backend":"local","builds":[]}},"peers":{},"secret":"","resumes":null,"variables_folder":"","stop":null,"held_by":null,"released_at":null,"sets_time_limit":false,"sweep_name":null,"rerun_as":null,"unattended":false,"lost_loan":false,"told_of_deadline":null}','running',0,NULL,1.79870034887522864345e+09);
INSERT INTO "jobs" VALUES(3,'root','pending',NULL,'2b06e8e16fc2657465778b194238ba46d55d165c17bf3863d27b730a7ec85e86',NULL,'{"id":3,"name":"waiting","user":"root","queue":"urgent","template":"big","state":"pending","reason":"","exit_code":null,"submitted_at":"2026-12-31T06:59:08.955Z","started_at":null,"ended_at":null,"attempts":[],"commit":null,"progress":null,"metrics":{},"held":false,"waits_for":[],"retry_at":null,"tracking_url":null,"sweep":null,"point":{},"warnings":[],"request":{"name":"waiting","queue":"urgent","templates":["big"],"command":"echo $KEY $OF_POOL","work_dir":"/"},"choices":[{"template":"big","template_owner":null,"spec":{"name":"waiting","description":null,"queue":"urgent","templates":["big"],"kind":"batch","kernel_id":null,"command":"echo $KEY $OF_POOL","file":null,"args":[],"parameters":{},"kernel":null,"work_dir":"/","output":null,"source":{"snapshot":false,"git":null,"ref":null},"resources":{"gpus":2,"cpus":1.0,"memory":null,"gpu_memory":null,"gpu_model":null,"shm":null,"hpus":0,"custom":{},"hugepages":{},"devices":[]},"placement":{"pool":null,"provider":null,"region":null,"labels":{},"instance_type":null,"tolerations":[]},"distributed":{"framework":null,"nodes":1,"master":{"gpus":0,"cpus":null,"memory":null},"no_wrap":false,"conf":""},"tracking":null,"environment":{"image":null,"pull_secrets":[],"name":null,"requirements":null,"setup":null,"variables":{"KEY":"kept"}},"bind_mounts":[],"security_context":{"capabilities":[],"run_as_user":null,"run_as_group":null,"fs_group":null},"time_limit":"7d","idle_timeout":null,"grace_period":"30s","warning":null,"requeues":0,"retries":0,"hold":false,"after":[],"after_any":[],"notify":[],"notify_to":[],"sweep":{},"samples":null,"seed":0,"max_running":null},"output_pattern":null,"recipes":[],"named_environment":null,"conda_prefix":null,"mounts_work_dir":true,"mount_rules":{},"ask":{"key":"0fb3ecfcac7e761fe01e","user":"root","standing":"owner","stand_in":null,"folder":"/","file_folder":null,"marks":{"/":{"boot":"3eb3965e-390d-4225-a57f-23ede51852f5","device":65024,"inode":2,"changed_ns":1798699671521027849,"export":null}},"programs":["/usr/bin/python3"],"required":[],"image":false,"claim":null,"has_folder":true,"seen_by":["gpu1"]},"travels":false}],"origin_key":"2b06e8e16fc2657465778b194238ba46d55d165c17bf3863d27b730a7ec85e86","mount_roots":null,"builds":[],"stays":{},"peers":{},"secret":"","resumes":null,"variables_folder":"","stop":null,"held_by":null,"released_at":null,"sets_time_limit":false,"sweep_name":null,"rerun_as":null,"unattended":false,"lost_loan":false,"told_of_deadline":null}','waiting',0,'a6470287c438e7b3362310a9',1.79870034895578265188e+09);
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "meta" VALUES('store_id','3bf90610');
CREATE TABLE origins (key TEXT PRIMARY KEY, snapshot TEXT, attachment TEXT, body TEXT NOT NULL);
INSERT INTO "origins" VALUES('50c0287d02190a1209d148fe84ec76b59d65d7932fb5d05f4e7fc8b4f7e3bef0',NULL,NULL,'{"folder": "/usr/games", "python": "/usr/bin/python3", "variables": {"PATH": "/usr/bin:/bin", "HOME": "/root", "DEQUE_HOME": "/tmp/deque-stored", "JUPYTER_DATA_DIR": "/tmp/deque-stored-jd", "DEQUE_ETC": "/tmp/deque-stored-etc", "DOCKER_HOST": "unix:///tmp/deque-stored/none", "LC_CTYPE": "C.UTF-8"}, "umask": 18, "job_file": null, "file": null, "kernels": {}, "requirements": {}, "conda_environments": null, "packed": null, "attachment": null, "marks": {"/usr/games": {"boot": "3eb3965e-390d-4225-a57f-23ede51852f5", "device": 65024, "inode": 261132, "changed_ns": 1746802200000000000, "export": null}}, "unpackable": null, "has_folder": true, "commit": null, "fingerprints": {}}');
INSERT INTO "origins" VALUES('2b06e8e16fc2657465778b194238ba46d55d165c17bf3863d27b730a7ec85e86',NULL,NULL,'{"folder": "/usr/games", "python": "/usr/bin/python3", "variables": {"PATH": "/usr/bin:/bin", "HOME": "/root", "DEQUE_HOME": "/tmp/deque-stored", "JUPYTER_DATA_DIR": "/tmp/deque-stored-jd", "DEQUE_ETC": "/tmp/deque-stored-etc", "DOCKER_HOST": "unix:///tmp/deque-stored/none", "LC_CTYPE": "C.UTF-8"}, "umask": 18, "job_file": null, "file": null, "kernels": {}, "requirements": {}, "conda_environments": null, "packed": null, "attachment": null, "marks": {"/": {"boot": "3eb3965e-390d-4225-a57f-23ede51852f5", "device": 65024, "inode": 2, "changed_ns": 1798699671521027849, "export": null}, "/usr/games": {"boot": "3eb3965e-390d-4225-a57f-23ede51852f5", "device": 65024, "inode": 261132, "changed_ns": 1746802200000000000, "export": null}}, "unpackable": null, "has_folder": true, "commit": null, "fingerprints": {}}');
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
INSERT INTO "receipts" VALUES('root','2b8461bc2713132cdc66644c7e8e72eb','fa32ed6ff2abeab796d4b4b0a0e22169fcaa88fad9cc66b71c618222b3be465c','[1]',1.79870034878829741483e+09);
INSERT INTO "receipts" VALUES('root','2b6df346d3e088b241e2dfdff61bee68','2a0807fe151301b6fbf9cb469b637f9a96985a8e1d10c3eaae0c0a1e3a431091','[2]',1.79870034887558102607e+09);
INSERT INTO "receipts" VALUES('root','e1961fe35709a13c4d6d83057c9ea01d','8f491c7ef548f3068d7d76ab17cfcf655224b693713c59ffe94788e2434eb6a7','[3]',1.79870034895611238473e+09);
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
INSERT INTO "used_attempts" VALUES(1,'root','default',NULL,0,1000,1.79870034878791260719e+09,9.081363677978515625e-04,1.7987003487888207436e+09,1.79870034880154633523e+09,'succeeded',NULL);
CREATE TABLE job_sizes (job INTEGER PRIMARY KEY, user TEXT NOT NULL, bytes INTEGER);
INSERT INTO "job_sizes" VALUES(1,'root',NULL);
CREATE INDEX job_sizes_by_size ON job_sizes (bytes);
CREATE INDEX job_sizes_by_user ON job_sizes (user, bytes);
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
INSERT INTO "sqlite_sequence" VALUES('events',12);
INSERT INTO "sqlite_sequence" VALUES('jobs',3);
COMMIT;
PRAGMA user_version = 4;
