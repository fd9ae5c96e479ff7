"""Agents and the controller are killed, links are cut and disks fill, while jobs wait, start, run and stop."""

import contextlib
import os
import signal
from pathlib import Path

import psutil
import pytest

from jupyter_deque.content.scan import INCOMING
from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.node.keeper.keeper import keep
from tests.chaos import storm
from tests.rig.accounts import account
from tests.rig.disks import Disk, entering, own_mounts
from tests.support import alive, need, wait_for
from tests.support.kernels import kernel
from tests.support.team import team

pytestmark = pytest.mark.slow
COUNT = "i=0; until [ -e {}/a.open ]; do echo $i; i=$((i + 1)); sleep 0.01; done; echo end"


@pytest.fixture
def lab(idle):
    idle.configure(lost_after="2s", retry_backoff="0.1s")
    idle.seen = idle.work.parent / "seen"  # by every host, for jobs to leave their traces in
    idle.seen.mkdir()
    with team(idle) as lab:
        lab.one = lab.agent("one", "--gpu-ids", "0,1,2", "--cpus", "8")
        yield lab


@contextlib.contextmanager
def agent_killed(lab):
    lab.one.kill()
    yield
    lab.one.launch()


@contextlib.contextmanager
def controller_killed(lab):
    lab.deque.kill_controller()
    yield
    lab.deque.serve(*lab.flags)


@contextlib.contextmanager
def link_cut(lab):
    lab.one.host.cut()
    lab.one.until("offline")
    yield
    lab.one.host.heal()


def pid_of(deque, name):
    file = deque.seen / name
    return int(wait_for(lambda: file.exists() and file.read_text().strip(), f"{name} to run"))


@pytest.mark.parametrize("fault", [agent_killed, controller_killed, link_cut])
def test_no_job_is_lost_or_doubled_and_no_log_has_a_gap(lab, fault):
    deque, seen = lab.deque, lab.deque.seen
    mark = f"echo $DEQUE_JOB_ID >>{seen}/runs; "
    running = deque.submit("--gpus", 1, "--", mark + COUNT.format(seen) + "; echo kept >$DEQUE_OUTPUT/f")
    slow_to_stop = f"trap 'until [ -e {seen}/a.open ]; do sleep 0.02; done; exit 1' TERM; echo up; sleep 999 & wait"
    stopping = deque.submit("--gpus", 1, "--grace", "5m", "--", mark + slow_to_stop)
    limited = deque.submit("--time", "3s", "--", f"{mark}echo $$ >{seen}/limited; exec sleep 999")
    waiting = deque.submit("--gpus", 3, "--", mark + "true")
    deque.until_logged(running, "\n10\n")
    deque.until_logged(stopping, "up")
    deque("cancel", stopping)
    limited_pid = pid_of(deque, "limited")
    os.kill(lab.one.process.pid, signal.SIGSTOP)  # so that the fault finds this one starting
    starting = deque.submit("--gpus", 1, "--", mark + "echo once")
    assert deque.job(starting)["state"] == "starting"
    with fault(lab):
        with contextlib.suppress(ProcessLookupError):
            os.kill(lab.one.process.pid, signal.SIGCONT)
        wait_for(lambda: not alive(limited_pid), "the limit to hold with nobody watching")
        (seen / "a.open").touch()
    ends = {running: "succeeded", stopping: "cancelled", waiting: "succeeded", starting: "succeeded"}
    for job_id, state in ends.items():
        assert len(deque.until(job_id, state)["attempts"]) == 1
    assert deque.until(limited)["state"] in ("timed_out", "failed")
    assert sorted(map(int, (seen / "runs").read_text().split())) == [1, 2, 3, 4, 5]
    *numbers, end = deque.log(running).split()
    assert (list(map(int, numbers)), end, deque.log(starting)) == (list(range(len(numbers))), "end", "once\n")
    assert [file["path"] for file in deque.api("GET", f"jobs/{running}/outputs")] == ["f"]


def test_silence_is_not_death_and_a_cancel_takes_effect_after_the_cut(lab):
    deque = lab.deque
    job_id = deque.submit("--gpus", 3, "--", f"echo $$ >{deque.seen}/pid; exec sleep 999")
    pid = pid_of(deque, "pid")
    with kernel(deque, "deque-cpu-small") as run:
        run("x = 42")
        with link_cut(lab):
            assert "one, is not answering" in deque.job(job_id)["reason"]
            assert {(gpu["state"], gpu["job"]) for gpu in deque.json("gpus")} == {("offline", job_id)}
            waiting = deque.submit("--gpus", 1, "--", "true")
            assert "one is offline" in deque.job(waiting)["reason"]
            assert "does not answer" in deque.call("fetch", job_id, "out").stderr
            deque("cancel", job_id)
            request = run.send("print(x)")
            assert (deque.job(job_id)["state"], alive(pid)) == ("stopping", True)
        assert run.read(request).stream("stdout").endswith("42\n")
    deque.until(job_id, "cancelled")
    assert not alive(pid)
    deque.until(waiting, "succeeded")


def test_a_job_on_a_silent_node_is_retried_only_after_its_limit(lab):
    deque = lab.deque
    line = f"echo $$ >{deque.seen}/$DEQUE_NODE; [ $DEQUE_ATTEMPT = 2 ] || exec sleep 999; "
    line += f"test -s {deque.seen}/one && ! kill -0 $(cat {deque.seen}/one)"
    job_id = deque.submit("--time", "8s", "--grace", "1s", "--retries", 1, "--", line)
    deque.until(job_id, "running")
    lab.agent("two")
    with link_cut(lab):
        attempts = deque.until(job_id, "succeeded")["attempts"]
    assert [(a["outcome"], a["tasks"][0]["node"]) for a in attempts] == [("lost", "one"), ("succeeded", "two")]
    tasks = lab.one.until("online").path(lab.one.home / "tasks")
    wait_for(lambda: [path.name for path in tasks.iterdir()] == ["wake"], "the old task to be cleared away")


def test_a_dead_keeper_loses_its_attempt_and_leaves_nothing(lab):
    deque = lab.deque
    job_id = deque.submit("--", f"echo said; echo f >$DEQUE_OUTPUT/f; echo $$ >{deque.seen}/pid; exec sleep 999")
    pid = pid_of(deque, "pid")
    deque.until(job_id, "running")
    with agent_killed(lab):  # as at a reboot, but for the job itself
        psutil.Process(pid).parent().kill()
    assert "keeper process died" in deque.until(job_id, "failed")["reason"]
    assert (alive(pid), deque.log(job_id), len(deque.api("GET", f"jobs/{job_id}/outputs"))) == (False, "said\n", 1)


def test_a_keeper_that_comes_after_its_task_is_cleared_away_does_nothing(tmp_path):
    keep(TaskFolder(str(tmp_path / "gone")))
    assert list(tmp_path.iterdir()) == []


def test_gpus_are_released_before_the_output_has_moved_and_a_break_loses_none_of_it(lab):
    deque = lab.deque
    first = deque.submit("--gpus", 3, "--", "head -c 400M /dev/zero >$DEQUE_OUTPUT/big")
    second = deque.submit("--gpus", 3, "--", "true")
    wait_for(lambda: list(deque.home.rglob(f"{INCOMING}-*")), "the output to be on its way")
    job = deque.job(first)
    assert (job["state"], job["attempts"][0]["tasks"][0]["released"]) == ("running", True)
    assert deque.job(second)["attempts"]
    lab.restart_controller()
    deque.until(first, "succeeded")
    assert [file["size_bytes"] for file in deque.api("GET", f"jobs/{first}/outputs")] == [400 * 2**20]
    assert not list(deque.home.rglob(f"{INCOMING}-*"))


def test_a_node_whose_clock_is_wrong_is_pointed_out(lab):
    deque = lab.deque
    (deque.seen / "sitecustomize.py").write_text("import time; real = time.time; time.time = lambda: real() + 3600")
    lab.agent("fast", PYTHONPATH=str(deque.seen))
    assert "node fast: clock: It is 1h ahead" in deque.call("doctor").stdout.replace("60m", "1h").replace("59m", "1h")


@pytest.fixture
def small(idle):
    """A controller and an agent, whose homes are on small disks."""
    with own_mounts() as pid:
        disks = Disk(pid, idle.home, 80 * 2**20), Disk(pid, idle.work.parent / "node", 128 * 2**20)
        idle.command = [*entering(pid), "env", "-C", idle.work, *idle.command]
        idle.connection.url = idle.env["DEQUE_URL"] = f"unix://{idle.home}.sock"
        with team(idle, "--no-local", "--socket", f"{idle.home}.sock", apart=False) as lab:
            lab.head_disk, lab.node_disk = disks
            lab.one = lab.agent("one", home=lab.node_disk.path)
            yield lab


def test_on_a_node_whose_disk_is_full_new_jobs_wait_and_running_ones_are_attended(small):
    deque = small.deque
    writing = deque.submit("--", f"echo 0; {deque.gate('full')}; seq 3000; touch said; {deque.gate('free')}; echo end")
    deque.until(endless := deque.submit("--", "sleep 999"), "running")
    deque.until_logged(writing, "0")
    small.node_disk.fill()
    deque.open("full")
    waiting = [deque.submit(*words, "--", "true") for words in ([], ["--snapshot"], [])]
    wait_for(lambda: all("disk of one is full" in deque.job(job)["reason"] for job in waiting), "each to say why")
    small.one.kill()
    small.one.launch()
    for job_id in (endless, waiting.pop()):
        deque("cancel", job_id)
        deque.until(job_id, "cancelled")
    wait_for((deque.work / "said").exists, "the job to write")
    small.node_disk.free()
    deque.open("free")
    for job_id in (writing, *waiting):
        deque.until(job_id, "succeeded")
    assert deque.log(writing).split() == [*map(str, range(3001)), "end"]


def test_a_controller_restarts_on_a_full_disk_and_a_log_waits_for_space(small):
    deque = small.deque
    lines = 10**6  # more than fit in the space that the store may make by giving up its ballast
    deque.until(job_id := deque.submit("--", f"{deque.gate('full')}; seq {lines}"), "running")
    small.head_disk.fill()
    small.restart_controller()
    deque.open("full")
    wait_for(lambda: "No space left on device. Trying again" in deque.job(job_id)["reason"], lambda: deque.job(job_id))
    small.head_disk.free()
    deque.until(job_id, "succeeded")
    assert deque.log(job_id).split() == list(map(str, range(1, lines + 1)))


def test_a_flood_of_log_leaves_space_on_its_node_and_on_the_controller(small):
    deque = small.deque
    job_id = deque.submit("--", f"head -c 300M /dev/zero; touch flooded; {deque.gate('end')}; echo last words")
    wait_for((deque.work / "flooded").exists, "the flood")
    assert deque.succeed("--", "echo beside") == "beside\n"
    assert small.node_disk.usage().free > 2**25
    deque.open("end")
    deque.until(job_id, "succeeded")
    assert small.head_disk.usage().free > 2**24
    assert "bytes were left out, for want of disk space" in (log := deque.log(job_id))
    assert log.endswith("last words\n")


@pytest.mark.parametrize("end", ["cancelled", "failed"])
def test_a_fork_storm_is_ended_with_or_without_its_keeper(deque, end):
    with account() as user:
        become = f"{need('setpriv')} --reuid {user.pw_uid} --regid {user.pw_gid} --clear-groups"
        line = f"echo $PPID $(ulimit -Hu); {become} {need('/usr/bin/python3')} - <{storm.__file__}; sleep 999"
        job_id = deque.submit("--gpus", 2, "--grace", "0.1s", "--", line)

        def stormers():
            return [p for p in psutil.process_iter(["uids"]) if p.info["uids"].real == user.pw_uid and alive(p.pid)]

        wait_for(lambda: len(stormers()) > storm.MOST_PROCESSES / 4, "the storm")
        keeper, most_processes = map(int, deque.log(job_id).split())
        assert most_processes <= int(Path("/proc/sys/kernel/pid_max").read_text()) / 2
        assert deque.succeed("--", "echo beside") == "beside\n"
        deque("cancel", job_id) if end == "cancelled" else os.kill(keeper, signal.SIGKILL)
        deque.until(job_id, end, timeout=storm.LONGEST_S / 2)  # so not by the storm's own deadline
        assert not stormers()
