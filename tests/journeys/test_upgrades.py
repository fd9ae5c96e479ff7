"""What each released format left on disk still opens, whole. `tests/stored` has a home of each, as it was written."""

import getpass
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored"


def test_a_stored_home_opens_whole(idle):
    shutil.copytree(STORED / "format-3", idle.home)
    with closing(sqlite3.connect(idle.home / "deque.sqlite")) as database:
        database.executescript((idle.home / "deque.sql").read_text())
    idle.serve("--name", "gpu1", "--gpu-ids", "0,1")
    assert idle.until(2, "failed")["exit_code"] == 3  # it ended while no controller ran
    assert (idle.until(3, "succeeded")["queue"], idle.log(3), idle.log(1)) == ("urgent", "kept yes\n", "said\n")
    idle("fetch", 1, "out")
    assert (idle.work / "out/result").read_text() == "saved\n"
    assert idle.json("environment", "show", "tools")["text"] == "six\n"
    assert idle.json("template", "show", "big")["spec"]["resources"] == {"gpus": 2}
    assert [row["jobs"] for row in idle.api("GET", "usage?by=user")] == [3]
    assert idle.until(int(idle("rerun", 3)), "succeeded")["id"] == 4


@pytest.mark.slow
def test_a_teams_templates_and_environments_keep_owner_and_audience(idle):
    """Those of ada and bob, who are users, and of eve, who has an admin's token."""
    idle.home.mkdir()
    with closing(sqlite3.connect(idle.home / "deque.sqlite")) as database:
        database.executescript((STORED / "team-format-3.sql").read_text())
    idle.serve("--gpu-ids", "0,1")

    def stored(kind):
        entries = (entry for entry in idle.api("GET", kind) if entry.get("made_by", "user") == "user")
        return {e["name"]: (e["owner"], e["by_admin"], e["users"], e["groups"]) for e in entries}

    templates = {
        "open": ("ada", False, [], []),
        "ada/private": ("ada", False, ["ada"], []),
        "bob/vision": ("bob", False, [], ["vision"]),
        "official": ("eve", True, [], []),
        "gpu-1": (None, None, [], []),
    }
    assert stored("templates") == templates
    assert stored("environments") == {"ml": ("bob", False, [], []), "tools": ("eve", True, [], [])}
    assert "gpu-2" not in idle("template", "list")
    assert "hunter2" in idle("template", "export", "ada/private")

    idle("template", "set", "ada/open", "--users", "ada,bob")
    idle("template", "delete", "bob/vision")
    idle("environment", "delete", "bob/ml")
    idle("stop")
    idle.serve("--gpu-ids", "0,1")
    assert stored("templates").keys() == templates.keys() - {"open", "bob/vision"} | {"ada/open"}
    assert stored("environments").keys() == {"tools"}


@pytest.mark.slow
def test_a_snapshot_of_format_3_runs_and_so_does_one_from_its_backup(deque, tmp_path):
    """That format has each as a tar archive, named by its user and its digest."""
    with tarfile.open(archive := tmp_path / "code.tar", "w") as tar:
        tar.add(deque.write("a.txt", "as submitted"), "a.txt")
    with archive.open("rb") as file:
        packed = {"key": deque.api("POST", "snapshots", file=file)["key"], "root": str(deque.work)}
    origin = {"folder": str(deque.work), "python": "python3", "packed": packed}
    origin["variables"] = {name: deque.env[name] for name in ("PATH", "TEST_MARK")}
    deque.api("POST", "jobs", {"command": "cat a.txt", "hold": True, "source": {"snapshot": True}, "origin": origin})
    deque("stop")
    old_name = f"snapshots/{getpass.getuser()}-{packed['key']}.tar"
    with tarfile.open(backup := tmp_path / "backup.tar", "w") as tar:
        tar.add(deque.home / "deque.sqlite", "deque.sqlite")
        (key,) = deque.home.glob("*.key")  # the database is this version's
        tar.add(key, key.name)
        tar.add(archive, old_name)
        tar.addfile(tarfile.TarInfo("end-of-backup"))
    shutil.rmtree(deque.home)
    deque("restore", backup)
    assert (deque.home / old_name).exists()
    deque.write("a.txt", "changed")
    deque("release", 1)
    deque.until(1, "succeeded")
    assert (deque.log(1), (deque.home / "snapshots").exists()) == ("as submitted", False)


@pytest.mark.slow
def test_a_job_of_format_3_that_waits_to_resume_another_gets_its_output(idle):
    shutil.copytree(STORED / "format-3", idle.home)
    with closing(sqlite3.connect(idle.home / "deque.sqlite")) as database, database:
        database.executescript((idle.home / "deque.sql").read_text())
        resumes = """json('{"job":1,"output":"/elsewhere","kept":true}')"""
        database.execute(f"UPDATE jobs SET body = json_set(body, '$.resumes', {resumes}) WHERE id = 3")
    idle.serve("--name", "gpu1", "--gpu-ids", "0,1").until(3, "succeeded")
    assert [file["path"] for file in idle.api("GET", "jobs/3/outputs")] == ["result"]


def test_a_snapshot_job_that_began_before_an_upgrade_keeps_what_it_wrote(deque):
    """Its folder has no note of the code that it was given."""
    deque.write("code.txt", "")
    deque.until_logged(job_id := deque.submit("--snapshot", "--", f"echo up; {deque.gate('a')}; touch made"), "up")
    shutil.rmtree(Path(deque.job(job_id)["output"]).with_name("scratch"))
    deque.open("a")
    deque.until(job_id, "succeeded")
    assert "work/made" in [file["path"] for file in deque.api("GET", f"jobs/{job_id}/outputs")]
