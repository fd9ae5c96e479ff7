import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.errors import Conflict
from tests.controller.conftest import ORIGIN

STORED = Path(__file__).parents[1] / "stored/format-3/deque.sql"


def store(bench, name, value, **who):
    return bench.call("PUT", f"secrets/{name}", {"value": value}, **who)


def launch(bench, job_id):
    return bench.backend.launches[str(job_id)]


def on_disk(folder):
    return b"".join(file.read_bytes() for file in folder.glob("deque.sqlite*"))


def shell(**variables):
    return ORIGIN | {"variables": variables}


def test_a_job_gets_the_value_of_its_start_through_a_restart(bench):
    store(bench, "HF", "first-value")
    running, waiting = bench.submit(secrets=["HF"]), bench.submit(secrets=["HF"])
    store(bench, "HF", "second-value")
    bench.restart()
    bench.end(running)
    assert [launch(bench, job).secrets for job in (running, waiting)] == [{"HF": "first-value"}, {"HF": "second-value"}]
    assert "-value" not in json.dumps([bench.get("secrets"), bench.job(waiting), launch(bench, waiting).variables])


def test_a_name_is_ones_own_or_else_ones_groups_and_never_anothers(bench):
    for name in ("@vision/HF", "@speech/HF"):
        store(bench, name, name, user="eve", admin=True)
    store(bench, "HF", "bob's", user="bob")

    def gets(reference, **who):
        job_id = bench.post("jobs", bench.request(0, secrets=[reference]), **who)["id"]
        return launch(bench, job_id).secrets["HF"]

    assert gets("HF", user="bob", groups=["vision"]) == "bob's"
    assert gets("@vision/HF", user="bob", groups=["vision"]) == gets("HF", groups=["vision"]) == "@vision/HF"
    for reference, who, words in [
        ("HF", {}, "You have no secret"),
        ("@speech/HF", {"groups": ["vision"]}, "You have no secret"),
        ("bob/HF", {"admin": True}, "named as its variable is"),
        ("HF", {"groups": ["vision", "speech"]}, "Name one of: @speech/HF, @vision/HF"),
    ]:
        assert words in bench.refusal("POST", "jobs", bench.request(secrets=[reference]), **who)
    assert [secret["owner"] for secret in bench.get("secrets", admin=True)] == ["@speech", "@vision"]
    assert "Only an admin" in bench.refusal("PUT", "secrets/@vision/HF", {"value": "mine"}, groups=["vision"])
    assert "Only an admin" in bench.refusal("DELETE", "secrets/@vision/HF", groups=["vision"])


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("HF", " \n", "empty"),
        ("HF", "hunter2\0", "NUL"),
        ("HF", "hunter2" * 10_000, "64 KiB"),
        ("HF=hunter2", "x", "name the secret alone"),
        ("hf-token", "x", "named as its variable is"),
        ("CUDA_VISIBLE_DEVICES", "0", "another name"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_secret_is_refused_without_showing_it(bench, name, value, words):
    said = bench.refusal("PUT", f"secrets/{name}", {"value": value})
    assert (words in said, "hunter2" in said) == (True, False)


def test_a_templates_secrets_add_to_the_jobs_and_a_job_hands_its_own_on(bench):
    for name in "ABC":
        store(bench, name, f"value-{name}")
    bench.call("PUT", "templates/t", {"spec": {"secrets": ["A"]}})
    job_id = bench.submit(templates=["t"], secrets=["B"], origin=shell(DEQUE_SECRETS="C"))
    assert launch(bench, job_id).secrets == {"A": "value-A", "B": "value-B", "C": "value-C"}


def test_no_value_is_on_the_disk_in_clear(bench):
    store(bench, "HF", "hunter-secret")
    given = {"environment": {"variables": {"X": "hunter-given"}}}
    bench.call("PUT", "templates/t", {"spec": {"environment": {"variables": {"Y": "hunter-template"}}}})
    first = bench.sweep(30, templates=["t"], origin=shell(WANDB_API_KEY="hunter-key", Z="hunter-plain"), **given)
    assert b"hunter" not in on_disk(bench.home)
    bench.restart()
    bench.end(first)
    expected = {"X": "hunter-given", "Y": "hunter-template", "Z": "hunter-plain", "WANDB_API_KEY": "hunter-key"}
    assert launch(bench, first + 1).variables.items() >= expected.items()


def test_inherited_credentials_last_while_a_job_may_start_and_a_rerun_has_new_ones(bench):
    old = shell(WANDB_API_KEY="old-key", HF_TOKEN="old-token", SEED="1")
    first, retried = bench.submit(origin=old), bench.submit(origin=old, retries=1)
    bench.end(first)
    bench.end(retried, 1)
    bench.later(3600)
    assert launch(bench, retried).variables["WANDB_API_KEY"] == "old-key"
    bench.end(retried)
    assert bench.rows("credentials") == 0
    again = bench.post(f"jobs/{first}/rerun", {"origin": shell(WANDB_API_KEY="new-key", SEED="2")})
    variables = launch(bench, again["id"]).variables
    assert [variables.get(name) for name in ("WANDB_API_KEY", "HF_TOKEN", "SEED")] == ["new-key", None, "1"]
    assert "It runs without HF_TOKEN" in again["warnings"][0]


def test_a_cancelled_sweeps_credentials_go_too(bench):
    bench.post(f"sweeps/{bench.sweep(100, origin=shell(HF_TOKEN='a-token'))}/cancel")
    assert bench.rows("credentials") == 0


def test_an_upgrade_encrypts_what_was_in_clear(tmp_path):
    with closing(sqlite3.connect(tmp_path / "deque.sqlite")) as old, old:
        old.executescript(STORED.read_text())
        old.execute("UPDATE origins SET body = json_set(body, '$.variables.HF_TOKEN', 'hunter-1')")
        old.execute("UPDATE jobs SET body = json_set(body, '$.choices[0].spec.environment.variables.X', 'hunter-2')")
    with closing(Database(tmp_path / "deque.sqlite")) as database:
        assert b"hunter" not in on_disk(tmp_path)
        jobs = JobRepository(database, Events(database))
        assert jobs.get(1).spec.environment.variables["X"] == "hunter-2"
        assert jobs.origins.get(jobs.get(3).origin_key).variables["HF_TOKEN"] == "hunter-1"  # it still waits


@pytest.mark.parametrize("content", [None, b"", b"A" * 43 + b"="], ids=["missing", "empty", "another"])
def test_a_database_is_not_opened_without_its_key(tmp_path, content):
    Database(tmp_path / "db").close()
    (key,) = tmp_path.glob("*.key")
    assert key.stat().st_mode & 0o077 == 0
    key.unlink() if content is None else key.write_bytes(content)
    with pytest.raises(Conflict, match=f"Cannot read {key}, the key"):
        Database(tmp_path / "db")
