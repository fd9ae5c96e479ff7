"""Starting, stopping and killing the controller."""

import json
import os
import random
import sqlite3
import subprocess
import threading
from collections import Counter

import pytest

from jupyter_deque import Client
from tests.support import Deque, alive, command_of, need, wait_for


def controllers(deque):
    return [process for process in deque.processes() if "jupyter_deque.cli.controller" in command_of(process)]


def test_status_and_stop_never_start_a_controller(idle):
    assert idle.call("status").returncode == 1
    idle("stop")
    assert idle.processes() == []


@pytest.mark.slow
def test_ten_racing_clients_start_one_controller(idle):
    clients = [idle.start("submit", "--", "true") for _ in range(10)]
    assert sorted(int(client.communicate()[0]) for client in clients) == list(range(1, 11))
    assert [process.pid for process in controllers(idle)] == [idle.json("status")["pid"]]


@pytest.mark.slow
def test_a_second_controller_is_refused(deque):
    assert f"already runs in {deque.home} (pid {deque.pid()})" in deque.refused("serve")


def test_a_home_in_use_on_another_host_is_refused_with_advice(deque):
    note = deque.home / "controller.json"
    own = note.read_text()
    note.write_text(json.dumps({"host": "elsewhere", "pid": "1", "socket": "/nonexistent"}))
    assert "runs on elsewhere. Use Deque on that host" in deque.call("list").stderr
    note.write_text(own)


def test_a_configured_controller_that_is_silent_is_an_error(idle, tmp_path):
    result = idle.call("submit", "--", "true", env={"DEQUE_URL": f"unix://{tmp_path}/none"})
    assert (result.returncode, "No controller answers at" in result.stderr) == (1, True)
    assert {path.name for path in idle.home.glob("*")} <= {"cache"}  # no controller of its own was started


@pytest.mark.slow
def test_a_long_home_works_and_is_private(tmp_path):
    deque = Deque(tmp_path / ("long name " * 20))
    try:
        assert deque.succeed("--", "echo", "hi") == "hi\n"
        assert deque.home.stat().st_mode & 0o077 == 0
    finally:
        deque.close()


def test_jobs_outlive_the_controller_with_their_log_code_and_limit(deque):
    ends = deque.submit("--gpus", 1, "--", f"echo $$; {deque.gate('ends')}; echo after; exit 7")
    overruns = deque.submit("--gpus", 1, "--time", "3s", "--", "echo $$; sleep 999")
    lasts = deque.submit("--", f"echo once; {deque.gate('lasts')}")
    waits = deque.submit("--gpus", 2, "--", "echo $CUDA_VISIBLE_DEVICES")
    pids = [int(wait_for(lambda job_id=job_id: deque.log(job_id), "a pid")) for job_id in (ends, overruns)]
    follower = deque.start("logs", lasts, "-f")
    assert follower.stdout.readline() == "once\n"
    deque("stop")
    deque.open("ends")
    wait_for(lambda: not any(map(alive, pids)), "both to end with no controller")

    deque("wait", waits)  # starts one, which offers what the last `serve` declared
    assert (deque.job(ends)["exit_code"], deque.log(ends)) == (7, f"{pids[0]}\nafter\n")
    assert deque.job(overruns)["state"] == "timed_out"
    assert deque.log(waits) == "0,1\n"
    deque("cancel", lasts)
    deque.until(lasts, "cancelled")
    assert (follower.stdout.read(), follower.wait()) == ("", 0)


@pytest.mark.slow
def test_kill_9_at_any_moment_loses_no_job_and_repeats_none(idle, monkeypatch):
    idle.configure(gpu_ids=["0", "1"], cpus=8)
    monkeypatch.setattr(os, "environ", idle.env)
    line = "g=gpu$CUDA_VISIBLE_DEVICES; mkdir $g && echo $DEQUE_JOB_ID >> ran && sleep 0.01 && rmdir $g"
    acknowledged, failures, done, rng = [], [], threading.Event(), random.Random(0)

    def submit():
        try:
            while not done.is_set():
                acknowledged.append(Client().submit(line, gpus=1, work_dir=idle.work).id)
        except Exception as error:
            failures.append(error)

    idle("list")
    submitter = threading.Thread(target=submit)
    submitter.start()
    try:
        for _ in range(12):
            enough = len(acknowledged) + rng.randint(1, 8)
            wait_for(lambda enough=enough: failures or len(acknowledged) >= enough, "more submissions")
            idle.kill_controller()
            idle("gpus")
    finally:
        done.set()
        submitter.join()
    assert failures == []
    idle("wait", *acknowledged)
    assert [job["id"] for job in idle.json("list", "--all")] == acknowledged
    assert Counter(map(int, (idle.work / "ran").read_text().split())) == Counter(acknowledged)
    wait_for(lambda: os.listdir(idle.home / "tasks") == ["wake"], "the task folders to go")


@pytest.mark.slow
def test_another_stores_task_keeps_its_gpu_and_is_left_alone(deque):
    old = deque.submit("--gpus", 2, "--", f"echo $$; {deque.gate('old')}")
    pid = int(wait_for(lambda: deque.log(old), "its pid"))
    deque("stop")
    for file in deque.home.glob("deque.sqlite*"):
        file.unlink()
    new = deque.submit("--gpus", 1, "--", "echo new")
    assert "2 used from outside" in deque.job(new)["reason"]
    assert alive(pid)
    deque.open("old")
    deque.until(new, "succeeded")
    assert deque.log(new) == "new\n"


@pytest.mark.slow
def test_a_locked_database_gives_a_clear_error_and_no_half_job(deque):
    deque("stop")
    other = sqlite3.connect(deque.home / "deque.sqlite", isolation_level=None)
    other.execute("BEGIN EXCLUSIVE")
    assert "database is locked. Close the program that has it open" in deque.call("submit", "--", "true").stderr
    other.close()
    assert deque.submit("--", "true") == 1


@pytest.mark.slow
def test_on_a_full_disk_submissions_are_refused_and_running_jobs_still_end(idle):
    if os.geteuid():
        pytest.skip("needs root, to mount a small file system")
    # The mount lives in a namespace of the controller's own, and goes with it.
    script = 'mount -t tmpfs -o size=16m tmpfs "$DEQUE_HOME" && exec deque serve --socket "$DEQUE_HOME.sock"'
    idle.home.mkdir()
    with subprocess.Popen([need("unshare"), "--mount", "sh", "-c", script], env=idle.env) as controller:
        try:
            idle.connection.url = idle.env["DEQUE_URL"] = f"unix://{idle.home}.sock"
            wait_for(idle.pid, "the controller")
            job_id = idle.submit("--", "cat /dev/zero > $DEQUE_OUTPUT/big; touch full; sleep 999")
            wait_for((idle.work / "full").exists, "the disk to fill")
            # Each is refused, but with the figures only once the jobs have been measured anew.
            wait_for(lambda: "0B of 16MiB is free" in idle.refused("submit", "--", "true"), "a refusal with figures")
            idle("cancel", job_id)
            idle.until(job_id, "cancelled")
            idle("delete", job_id)
            assert idle.succeed("--", "echo", "space") == "space\n"
        finally:
            controller.terminate()


@pytest.mark.slow
def test_ended_jobs_are_deleted_after_their_retention(deque):
    output = deque.until(deque.submit("--", "true"))["output"]
    running = deque.submit("--", "sleep 999")
    deque("stop")
    deque.configure(retention="1ms")
    wait_for(lambda: [job["id"] for job in deque.json("list", "--all")] == [running], "the old job to go")
    assert not os.path.exists(output)


def test_settings_come_from_files_and_flags_win(idle):
    config = idle.write("more.py", "c.Controller.cpus = 3\nc.Controller.default_time_limit = '90m'")
    idle.configure(cpus=2, memory="1GiB", pretend_gpus=3, node_name="n1")
    idle.serve("--config", config, "--memory", "2GiB")
    (node,) = idle.json("node", "list")
    assert (node["name"], node["cpus"], node["memory_bytes"], len(node["gpus"])) == ("n1", 3, 2**31, 3)
    assert idle.job(idle.submit("--", "true"))["spec"]["time_limit"] == "1h30m"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "says"),
    [({"cpu": 1}, 'Did you mean "cpus"?'), ({"memory": 8}, "Write 8MiB or 8GiB"), ({"gpu_ids": ["0", "0"]}, "twice")],
)
def test_a_bad_setting_reaches_whoever_started_the_controller(idle, settings, says):
    idle.configure(**settings)
    assert says in idle.call("list").stderr


def test_no_local_offers_nothing(idle):
    assert "There is no node" in idle.serve("--no-local").refused("submit", "--", "true")


def test_doctor_names_the_mend(deque, tmp_path):
    checks = json.loads(deque.call("doctor", "--json").stdout)["checks"]
    assert ("controller", "ok") in [(check["check"], check["level"]) for check in checks]
    assert any("2 pretend GPUs" in check["message"] for check in checks)
    result = deque.call("doctor", env={"DEQUE_URL": f"unix://{tmp_path}/none"})
    assert (result.returncode, "unset DEQUE_URL" in result.stdout) == (1, True)
