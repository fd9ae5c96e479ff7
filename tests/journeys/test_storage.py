"""What takes the disk, what expires, and what happens as it fills."""

import getpass
import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jupyter_deque.model.storage import space_needed
from tests.rig.disks import Disk, entering, own_mounts
from tests.support import wait_for
from tests.support.kernels import kernel
from tests.support.lab import member, public_deque
from tests.support.mail import mail_server

MIB = 2**20


def writes(megabytes):
    return f"head -c {megabytes}M /dev/zero > $DEQUE_OUTPUT/f"


def grow_old(deque, days, *job_ids):
    deque("stop")
    with closing(sqlite3.connect(deque.home / "deque.sqlite")) as database, database:
        for job_id in job_ids:
            then = f"ended_at - {days * 86400}"
            body = f"json_set(body, '$.ended_at', strftime('%Y-%m-%dT%H:%M:%fZ', {then}, 'unixepoch'))"
            database.execute(f"UPDATE jobs SET ended_at = {then}, body = {body} WHERE id = ?", [job_id])
    deque.serve("--gpu-ids", "0")


def test_storage_lists_the_largest_first_and_old_jobs_go_only_when_their_owner_says(deque):
    small, large, recent = (deque.until(deque.submit("--", writes(size)))["id"] for size in (1, 9, 3))
    deque.until_logged(running := deque.submit("--", f"{writes(5)}; echo up; sleep 999"), "up")
    grow_old(deque, 4000, small, large)
    jobs = [item for item in deque.json("storage") if item["kind"] == "job"]
    assert [(item["job"], item["size_bytes"] // MIB) for item in jobs] == [
        (large, 9),
        (running, 5),
        (recent, 3),
        (small, 1),
    ]
    assert [(row["user"], row["size_bytes"] // MIB) for row in deque.json("storage", "--by-user")] == [
        (getpass.getuser(), 18)
    ]

    assert deque("delete", "--older-than", "30d", "--dry-run").startswith(
        f"Would delete 2 jobs ({small}, {large}), with 10"
    )
    for words in ([], [recent, "--older-than", "1d"], [recent, "--dry-run"], ["--older-than", "30"]):
        assert "error" in deque.refused("delete", *words)
    output = deque.job(large)["output"]
    assert deque.json("delete", "--older-than", "30d")["jobs"] == [small, large]
    assert ([job["id"] for job in deque.json("list", "--all")], os.path.exists(output)) == ([recent, running], False)


@pytest.mark.slow
def test_only_the_parks_that_deque_made_expire(deque):
    deque.api("PUT", "templates/brief", {"spec": {"idle_timeout": "2s", "cull_after": "1s"}})
    jobs = []
    for ending in ("", "%deque park"):
        with kernel(deque, "deque-brief") as run:
            code = "import os; open(os.environ['DEQUE_OUTPUT'] + '/mine', 'w'); print(os.environ['DEQUE_JOB_ID'])\n"
            jobs.append(deque.until(int(run(code + ending).split()[0])))

    def files():
        return [sorted(path.name for path in Path(job["output"]).rglob("*") if path.is_file()) for job in jobs]

    assert files() == [["mine", "variables.note", "variables.parked"]] * 2
    grow_old(deque, 181, *(job["id"] for job in jobs))
    wait_for(lambda: files() == [["mine"], ["mine", "variables.note", "variables.parked"]], files)


@pytest.mark.parametrize(
    ("sizes", "needs"),
    [
        pytest.param({"a": 900, "b": 90, "c": 0}, {"a": 100, "b": 10}, id="the largest first"),
        pytest.param({"a": 7}, {"a": 7}, id="a disk that others have filled stops nobody early"),
    ],
)
def test_how_much_must_be_free_for_each_user(sizes, needs):
    assert space_needed(sizes, reserve_bytes=100) == needs


@pytest.mark.slow
def test_one_user_who_fills_the_disk_is_warned_and_turned_away_while_others_go_on():
    with public_deque() as admin, own_mounts() as pid, mail_server() as box:
        Disk(pid, admin.home, 400 * MIB)
        (config := admin.work / "config.json").write_text(
            json.dumps(
                {"Controller": box.settings | {"email_domain": "example.org", "admin_emails": ["ops@example.org"]}}
            )
        )
        command, admin.command = admin.command, [*entering(pid), "env", "-C", admin.work, *admin.command]
        admin.connection.url = admin.env["DEQUE_URL"] = f"unix://{admin.home}.sock"
        admin.serve(
            "--shared", "--gpu-ids", "0", "--socket", f"{admin.home}.sock", "--config", config
        ).command = command
        with member(admin) as large, member(admin) as small:
            admin.until(small.submit("--", writes(1)), "succeeded")
            admin.until(first := large.submit("--", writes(330)), "succeeded")

            def warned():  # its node's health check may write too
                return sorted(to for to, subject in box.subjects() if "controller's disk is nearly full" in subject)

            wait_for(lambda: len(warned()) == 2, box.subjects)
            assert warned() == [f"{large.name}@example.org", "ops@example.org"]
            assert f"The largest users are: {large.name}" in admin("status") + admin.call("status").stderr

            filling = large.call("submit", "--gpus", 1, "--", f"{large.gate('a')}; cat /dev/zero > $DEQUE_OUTPUT/f")
            assert "Once less than 40" in filling.stderr
            waiting = large.submit("--gpus", 1, "--", "true")
            wait_for(lambda: admin.job(int(filling.stdout))["state"] == "running", "the job that fills it")
            large.open("a")
            admin.until(int(filling.stdout), "failed")
            assert "It takes no new job of yours until there is more space" in large.call("submit", "--", "true").stderr
            admin.until(small.submit("--gpus", 1, "--", writes(1)), "succeeded")
            assert "Waits for space on the controller's disk" in admin.job(waiting)["reason"]
            assert {item["user"] for item in small.json("storage")} == {small.name}
            assert "Only an admin" in small.call("delete", "--older-than", "0s", "--all-users").stderr

            large("delete", first)
            admin.until(waiting, "succeeded")
