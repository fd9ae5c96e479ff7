"""Exclusive GPUs, limits, and nothing left behind."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import pairwise

import psutil
import pytest

from jupyter_deque import Client
from jupyter_deque.node.keeper.folder import WAKE_FIFO, TaskFolder, listen
from jupyter_deque.node.keepers import Keepers
from tests.support import alive, wait_for
from tests.support.bystander import bystander

pytestmark = pytest.mark.slow

# Leaves its session, its parent and its variables behind, and ignores SIGTERM.
STRAGGLER = """
import os, signal, sys
ready, tell = os.pipe()
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if pid := os.fork():
        open("straggler", "w").write(str(pid))
        os.write(tell, b"!")
        os._exit(0)
    os.execve("/bin/sleep", ["sleep", "999"], {"TEST_MARK": os.environ["TEST_MARK"]})
os.read(ready, 1)
print("ready")
os.system(sys.argv[1])
"""


@pytest.mark.parametrize("end", ["cancelled", "timed_out", "succeeded"])
def test_a_gpu_is_handed_on_only_when_every_process_is_gone(deque, end):
    deque.write("leaves.py", STRAGGLER)
    limit = "3s" if end == "timed_out" else "1h"
    first = deque.submit("--gpus", 2, "--grace", "0.5s", "--time", limit, "leaves.py", deque.gate("end"))
    second = deque.submit("--gpus", 1, "--", 'test -s straggler && ! test -e /proc/"$(cat straggler)"')
    deque.until_logged(first, "ready")
    if end == "cancelled":
        deque("cancel", first)
    elif end == "succeeded":
        deque.open("end")
    deque.until(first, end)
    deque.until(second, "succeeded")


def test_a_child_has_its_grace_even_when_its_shell_dies_first(common):
    common.write(
        "saves.sh", f"trap 'echo saving; {common.gate('saved')}; echo saved; exit' TERM; echo ready; sleep 999"
    )
    job_id = common.submit("--", "bash saves.sh; true")
    common.until_logged(job_id, "ready")
    common("cancel", job_id)
    common.until_logged(job_id, "saving")
    assert common.job(job_id)["state"] == "stopping"
    common.open("saved")
    assert common.until(job_id, "cancelled")["exit_code"] == 143
    assert common.log(job_id).endswith("saved\n")


def test_at_its_limit_a_job_gets_sigterm_then_sigkill(common):
    job_id = common.submit("--time", "1s", "--grace", "0.5s", "--", "trap 'echo term' TERM; while :; do sleep 1; done")
    job = common.until(job_id, "timed_out")
    assert (job["exit_code"], job["reason"]) == (137, "Reached its time limit of 1s. Give it longer with --time.")
    assert "term" in common.log(job_id)


def test_extend_moves_the_limit_of_a_running_job(common):
    job_id = common.submit("--time", "4s", "--", common.gate("extended"))
    common.until(job_id, "running")
    assert common.api("POST", f"jobs/{job_id}/extend", {"duration": "1h"})["spec"]["time_limit"] == "1h4s"
    common.until(common.submit("--time", "4s", "--", "sleep 999"), "timed_out")  # so the old limit has passed
    assert "2h4s" in common("extend", job_id, "1h")
    assert "deque cancel" in common.refused("delete", job_id)
    common.open("extended")
    common.until(job_id, "succeeded")
    assert "deque rerun" in common.refused("extend", job_id, "1h")


def test_a_job_that_outgrows_its_memory_is_stopped_with_that_reason(common):
    common.write("grows.py", "import os, time\nos.fork(); os.fork()\ndata = b'x' * 60_000_000\ntime.sleep(999)")
    job = common.until(common.submit("--memory", "150MB", "grows.py"), "failed")
    assert job["reason"] == "Ran out of memory: it used more than its 150MB. Give it more with --memory."


def test_memory_that_workers_share_counts_once(common):
    script = """
import os, sys
data = b"x" * 60_000_000
os.fork(); os.fork()
os.write(1, b"%d " % os.getpid())
os.system(sys.argv[1])
"""
    job_id = common.submit("--memory", "150MB", common.write("shares.py", script), common.gate("weighed"))
    wait_for(lambda: len(common.log(job_id).split()) == 4, lambda: common.job(job_id))
    workers = [psutil.Process(int(pid)) for pid in common.log(job_id).split()]
    assert sum(worker.memory_info().rss for worker in workers) > 150e6
    keeper = next(parent for parent in workers[0].parents() if parent.name() == "deque-keeper")
    enough = keeper.num_ctx_switches().voluntary + 10  # beside a silent job, it wakes only to weigh it
    wait_for(lambda: keeper.num_ctx_switches().voluntary > enough, "the keeper to weigh the job")
    common.open("weighed")
    common.until(job_id, "succeeded")


def test_no_two_jobs_overlap_on_a_gpu(deque, monkeypatch):
    monkeypatch.setattr(os, "environ", deque.env)
    line = "echo $CUDA_VISIBLE_DEVICES $(date +%s.%N) $(sleep 0.02; date +%s.%N)"
    jobs = [Client().submit(f"{deque.gate('queued')}; {line}", gpus=1) for _ in range(20)]
    deque.open("queued")  # or each could end before the next is submitted
    spans = sorted(job.wait(60).logs().split() for job in jobs)
    assert {gpu for gpu, _, _ in spans} == {"0", "1"}
    assert all(float(a[2]) < float(b[1]) for a, b in pairwise(spans) if a[0] == b[0])


def test_a_log_has_a_cap_and_keeps_its_end(idle):
    idle.configure(log_cap="1KB")
    log = idle.succeed("--", "seq 1000000; echo last words")
    assert log.startswith("1\n2\n")
    assert log.endswith("1000000\nlast words\n")
    assert "This log has reached its cap" in log
    assert len(log) < 70_000


@pytest.mark.parametrize("with_controller", [False, True])
def test_when_its_keeper_dies_a_job_is_ended_and_lost(deque, with_controller):
    job_id = deque.submit("--gpus", 2, "--", "setsid sleep 999 & a=$!; env -i sleep 999 & echo $PPID $$ $a $!; wait")
    keeper, *others = map(int, wait_for(lambda: deque.log(job_id).split(), "the pids"))
    waiting = deque.submit("--gpus", 1, "--", f"ps -o stat= -p {','.join(map(str, others))} | grep -v Z; echo alone")
    if with_controller:
        deque.kill_controller()
    os.kill(keeper, signal.SIGKILL)
    deque("wait", waiting)
    job = deque.until(job_id)  # its GPUs are passed on before its files are synced
    assert (job["state"], job["attempts"][0]["outcome"]) == ("failed", "lost")
    assert (job["reason"], deque.log(waiting)) == ("Lost: its keeper process died.", "alone\n")


def test_the_remains_of_a_job_are_not_a_shell_that_copied_its_variables(deque):
    with bystander() as shell:
        job_id = deque.submit("--", "echo $PPID $$ $DEQUE_TASK; sleep 999")
        keeper, first, task = wait_for(lambda: deque.log(job_id).split(), "the pids")
        copy = shell.pose_as(task)
        os.kill(int(keeper), signal.SIGKILL)
        deque.until(job_id, "failed")
        assert (alive(first), alive(copy), shell.answers()) == (False, True, True)


# Runs a keeper, and prints what it syncs and whether the command had run by then.
WATCHED_KEEPER = """
import os, select, sys
from jupyter_deque.node.keeper.folder import TaskFolder
from jupyter_deque.node.keeper.keeper import keep
def fsync(descriptor):
    if sys.argv[2] == "broken":
        raise OSError(5, "Input/output error")
    select.select([], [], [], 0.05)  # a slow disk
    print(os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}")), os.path.exists(sys.argv[1] + "/ran"))
os.fsync = fsync
keep(TaskFolder(sys.argv[1]))
"""


def task_in(path, *argv, **variables):
    path.mkdir()
    (folder := TaskFolder(str(path))).write(
        "task",
        dict.fromkeys(("account", "copied", "memory_bytes", "warning", "in_container"))
        | {"argv": argv, "variables": variables, "steps": [], "gpu_locks": [], "fingerprints": {}, "umask": 0o22}
        | {"work_dir": str(path), "output": str(path), "log": str(path / "log"), "log_cap_bytes": 1000}
        | {"time_limit_s": 60, "grace_s": 1},
    )
    return folder


def keep_watched(folder, disk="sound"):
    command = [sys.executable, "-c", WATCHED_KEEPER, folder.path, disk]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.splitlines()


@pytest.mark.parametrize("is_heard", [False, True])
def test_a_start_is_on_disk_before_the_command_runs_and_an_uncollected_result_soon_after(tmp_path, is_heard):
    with open(listen(str(tmp_path / (WAKE_FIFO if is_heard else "other")))):
        synced = keep_watched(task_in(tmp_path / "task", "touch", "ran"))
    assert synced == ["started.json False", "task False", "result.json True", "task True"]


def test_nothing_runs_if_its_start_cannot_be_recorded(tmp_path):
    keep_watched(folder := task_in(tmp_path / "task", "touch", "ran"), disk="broken")
    assert folder.read("result")["message"] == "Could not start the job: Input/output error."
    wait_for(lambda: not folder.is_kept(), "the child, which shares the lock, to end")
    assert not (tmp_path / "task" / "ran").exists()


def test_a_command_is_the_first_on_the_path_that_can_be_run(tmp_path):
    (tmp_path / "a" / "tool").mkdir(parents=True)
    for name, mode in (("b", 0o644), ("c", 0o755), ("d", 0o755)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "tool").write_text(f"#!/bin/sh\necho {name} ${{#LONG}}")
        (tmp_path / name / "tool").chmod(mode)
    path = ":".join(str(tmp_path / name) for name in "abcd")
    keep_watched(task_in(tmp_path / "task", "tool", PATH=path, LONG="x" * 100_000))  # more than a pipe holds
    assert (tmp_path / "task" / "log").read_text() == "c 100000\n"


@pytest.fixture
def keepers(tmp_path):
    """With a way to list the keeper and the child that were forked ahead."""
    before = set(psutil.Process().children())
    keepers = Keepers(tmp_path / "keepers.log")
    keepers.open()
    (forker,) = set(psutil.Process().children()) - before
    yield keepers, lambda: forker.children(recursive=True)
    left = forker.children(recursive=True)
    keepers.close()
    wait_for(lambda: not any(alive(process.pid) for process in left), "the keepers to end")
    assert not (tmp_path / "keepers.log").read_text()


def test_what_was_forked_ahead_for_no_task_goes_away(keepers):
    keepers, forked = keepers
    pair = wait_for(lambda: found if len(found := forked()) == 2 else keepers.get_ready(), "a keeper and its child")
    wait_for(lambda: not any(alive(process.pid) for process in pair), "both to end")


@pytest.mark.parametrize("killed", [0, 1], ids=["keeper", "child"])
def test_a_task_runs_once_though_what_was_forked_ahead_has_died(keepers, tmp_path, killed):
    keepers, forked = keepers
    folder = task_in(tmp_path / "task", "echo", "ran")

    def kill_one():
        keepers.get_ready()
        with suppress(IndexError, psutil.NoSuchProcess):
            keeper, child = forked()[0], forked()[1]
            (victim := (keeper, child)[killed]).kill()
            return victim

    victim = wait_for(kill_one, "a keeper and its child")
    wait_for(lambda: not alive(victim.pid), "it to die")
    # The controller, too, asks again until a keeper has come.
    result = wait_for(lambda: folder.read("result") or keepers.start(folder), "the result")
    assert (result["exit_code"], (tmp_path / "task" / "log").read_text()) == (0, "ran\n")


SIGNALS_IN_ORDER = """
import os, signal, subprocess
from jupyter_deque.node.keeper import processes
children = [subprocess.Popen(["sleep", "999"], start_new_session=True) for _ in range(8)]
processes.send_signal = lambda groups, _: print(list(groups) == [-child.pid for child in children])
processes.Descendants().signal(signal.SIGTERM)
for child in children:
    child.kill()
"""


def test_a_notebooks_runner_hears_of_a_stop_before_its_kernel():
    assert subprocess.check_output([sys.executable, "-c", SIGNALS_IN_ORDER], text=True) == "True\n"
