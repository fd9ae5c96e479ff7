"""Exclusive GPUs, limits, and nothing left behind."""

import os
import signal
from itertools import pairwise

import pytest

from jupyter_deque import Client
from tests.support import alive, wait_for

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
    common.write("shares.py", "import os, time\ndata = b'x' * 60_000_000\nos.fork(); os.fork()\ntime.sleep(999)")
    common.until(common.submit("--memory", "150MB", "--time", "2s", "shares.py"), "timed_out")


def test_no_two_jobs_overlap_on_a_gpu(deque, monkeypatch):
    monkeypatch.setattr(os, "environ", deque.env)
    line = "echo $CUDA_VISIBLE_DEVICES $(date +%s.%N) $(sleep 0.02; date +%s.%N)"
    jobs = [Client().submit(line, gpus=1) for _ in range(20)]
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
    waiting = deque.submit("--gpus", 1, "--", "true")
    keeper, *others = map(int, wait_for(lambda: deque.log(job_id).split(), "the pids"))
    if with_controller:
        deque.kill_controller()
    os.kill(keeper, signal.SIGKILL)
    deque("wait", waiting)
    job = deque.job(job_id)
    assert (job["state"], job["attempts"][0]["outcome"]) == ("failed", "lost")
    assert job["reason"] == "Lost: its keeper process died."
    assert not any(map(alive, others))
