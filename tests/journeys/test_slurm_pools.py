"""Pilots on a real Slurm, from a laptop whose account, folder and Python the cluster doesn't have."""

import json
import os
import signal
import subprocess
import time

import psutil
import pytest

from tests.support import Deque, wait_for
from tests.support.deque import BIN
from tests.support.kernels import kernel
from tests.support.lab import member, public_deque
from tests.support.pilots import HOST, university

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm-pools"), pytest.mark.timeout(600)]
POOL = ("--slurm", "--shape", "gpus=1,cpus=2,memory=1GiB", "--max-nodes", 1, "--pilot-time", "1h")


@pytest.fixture(scope="module")
def uni(tmp_path_factory):
    with university(tmp_path_factory.mktemp("uni"), nodes=1) as started:
        yield started


@pytest.fixture(scope="module")
def laptop(uni, tmp_path_factory):
    deque = Deque(tmp_path_factory.mktemp("laptop"))
    deque.ssh = uni.admit(deque)
    try:
        deque.configure(retry_backoff="0.2s")
        deque.serve("--gpu-ids", "none")
        deque("pool", "add", "uni", "--ssh", HOST, *POOL, "--setup", "export SITE=ours", "--", "-p", "main")
        yield deque
    finally:
        deque.close()


def gate(uni, name):
    return f"until [ -e {uni.home}/{name} ]; do sleep 0.1; done"


def test_what_is_wrong_with_a_pool_is_found_as_it_is_added(uni, laptop):
    uni.slurm("scontrol", "create", "PartitionName=short", "Nodes=ALL", "MaxTime=5")
    for words, said in [
        (("--", "--partition=nope"), "invalid partition specified: nope"),
        (("--", "-p", "short"), "Partition short allows 5m"),
        (("--python", "/bin/false"), "/bin/false is missing, or is not Python 3.11 or later"),
        (("--", "--gres=gpu:0"), "ask for 0 GPUs, and --shape has 1"),
    ]:
        assert said in laptop.refused("pool", "add", "wrong", "--ssh", HOST, *POOL, *words)
    assert [pool["name"] for pool in laptop.json("pool", "list")] == ["default", "uni"]
    assert not uni.pilots()


def test_a_job_waits_for_slurm_and_gets_only_what_its_pilot_was_given(uni, laptop):
    hold = ("sbatch", "--parsable", "--output=/dev/null", "--time=30", "--gpus=1", "--wrap=sleep 999")
    neighbours = [uni.slurm(*hold, cwd="/").strip() for _ in range(2)]
    laptop.write("helper.py", "ANSWER = 42")
    code = "import helper, json, os, sys\nopen('found.json', 'w').write(json.dumps([helper.ANSWER, dict(os.environ)]))"
    mine = {"HF_HOME": f"{os.environ['HOME']}/models", "WANDB_MODE": "offline"}
    job_id = laptop.submit("-t", "gpu-1", laptop.write("train.py", code), env=mine)
    wait_for(lambda: "is pending (Resources)" in laptop.job(job_id)["reason"], lambda: laptop.job(job_id))
    uni.slurm("scancel", neighbours[1])

    job = laptop.until(job_id, "succeeded", timeout=200)
    laptop("fetch", job_id, "back")
    answer, variables = json.loads(next(laptop.work.glob("back/**/found.json")).read_text())
    assert (answer, job["spec"]["time_limit"]) == (42, "27m")
    wanted = {"USER": uni.user, "HOME": str(uni.home), "SITE": "ours", "CUDA_VISIBLE_DEVICES": "1"}
    assert variables.items() >= (wanted | {"WANDB_MODE": "offline"}).items()
    assert [name for name in variables if name.startswith(("SLURM", "HF_HOME"))] == ["SLURM_CONF"]
    (node,) = [node for node in laptop.api("GET", "nodes") if node["pool"] == "uni"]
    assert (node["cpus"], node["memory_bytes"], [gpu["id"] for gpu in node["gpus"]]) == (2, 2**30, ["1"])
    uni.slurm("scancel", neighbours[0])


def test_a_kernel_and_a_cell_run_on_the_cluster(uni, laptop):
    laptop.write("util.py", "K = 8")
    laptop.write("old.py", "")
    with kernel(laptop, "deque-gpu-1") as remote:
        first = remote.run("import importlib, os, socket, util; print(socket.gethostname(), util.K)")
        assert (first.stream("stdout"), "works in a copy" in first.shown[-1]) == ("node1 8\n", True)
        laptop.write("util.py", "K = 9")
        laptop.write("new/more.py", "K = 1")
        (laptop.work / "old.py").unlink()
        assert remote("from new import more; print(importlib.reload(util).K, more.K, os.path.exists('old.py'))") == (
            "9 1 False\n"
        )
    with kernel(laptop, "python3") as local:
        local("%load_ext jupyter_deque\nx = 20")
        local("%%deque -t gpu-1\nimport socket\ny = x + 1, socket.gethostname()")
        assert local("print(y)") == "(21, 'node1')\n"


def test_a_job_whose_pilot_is_taken_back_goes_on_from_its_output(uni, laptop):
    save = "trap 'echo saved >$DEQUE_OUTPUT/checkpoint; exit 0' TERM"
    # Slurm signals each process in turn, so the shell must outlast a child that was signalled first.
    line = f"cat $DEQUE_OUTPUT/checkpoint && exit; {save}; echo training; while :; do sleep 999 & wait; done"
    laptop.until_logged(job_id := laptop.submit("-t", "gpu-1", "--", line), "training", timeout=200)
    uni.slurm("scancel", *uni.pilots().values())
    job = laptop.until(job_id, "succeeded", timeout=200)
    assert [attempt["outcome"] for attempt in job["attempts"]] == ["preempted", "succeeded"]
    assert laptop.log(job_id).index("training") < laptop.log(job_id).index("saved")


def test_results_outlast_their_pilot_while_the_laptop_sleeps_and_its_login_expires(uni, laptop):
    line = f"echo begun; {gate(uni, 'asleep')}; echo done; echo 7 >$DEQUE_OUTPUT/score"
    laptop.until_logged(job_id := laptop.submit("-t", "gpu-1", "--", line), "begun", timeout=200)
    controller, key = psutil.Process(laptop.pid()), (laptop.ssh / "key").rename(laptop.ssh / "second-factor")
    (session,) = [child for child in controller.children() if child.name() == "ssh"]
    controller.send_signal(signal.SIGSTOP)
    try:
        session.kill()
        (uni.home / "asleep").touch()
        wait_for(lambda: list(uni.home.glob(f".deque-pilots/*/homes/*/tasks/*-{job_id}-*/result.json")), "its end")
        ((name, pilot),) = uni.pilots().items()
        record = next(uni.home.glob(f".deque-pilots/*/pilots/{name}/tasks/*-{job_id}-*/result.json"))
        wait_for(lambda: record.stat().st_mtime < time.time() - 1, "its end to be no part of the pilot's")
        uni.slurm("scancel", pilot)
        wait_for(lambda: not uni.pilots(), "the pilot to go")
    finally:
        controller.send_signal(signal.SIGCONT)
    wait_for(lambda: f"`ssh -fN {HOST}`" in laptop.json("pool", "show", "uni")["trouble"], "the mend to be named")
    assert laptop.job(job_id)["state"] == "running"

    master = subprocess.Popen([laptop.ssh / "ssh", "-i", key, "-N", HOST], env=laptop.env, stdin=subprocess.DEVNULL)
    try:
        wait_for((laptop.ssh / "master").exists, "the master connection")
        laptop("pool", "set", "uni")
        assert len(laptop.until(job_id, "succeeded", timeout=200)["attempts"]) == 1
        laptop("fetch", job_id, "slept")
        assert (laptop.log(job_id), (laptop.work / "slept/score").read_text()) == ("begun\ndone\n", "7\n")
        wait_for(lambda: not list(uni.home.glob(".deque-pilots/*/pilots/*")), "its home to be cleared")
    finally:
        key.rename(laptop.ssh / "key")
        master.terminate()
        master.wait()


def test_a_user_of_a_shared_controller_has_a_pool_of_their_own(uni):
    with public_deque() as admin:
        admin.configure(shared=True, user_pools=True)
        public, admin.command = admin.command, [BIN / "deque"]  # whose software the cluster may have already
        admin.serve("--no-local")
        admin.command = public
        with member(admin) as user:
            uni.write_ssh_folder(user.work / ".ssh", user.name)
            user("pool", "add", "mine", "--ssh", HOST, *POOL, "--idle-period", "1s")
            (session,) = [child for child in psutil.Process(admin.pid()).children() if child.name() == "ssh"]
            assert (set(session.uids()), session.environ()["HOME"]) == ({user.uid}, str(user.work))
            assert "no node to run this job on" in admin.refused("submit", "--gpus", 1, "--", "true")
            assert user.succeed("-t", "gpu-1", "--", "id -un") == f"{uni.user}\n"
            wait_for(lambda: not admin.api("GET", "tokens"), "the idle pilot to go", timeout=200)
            assert not [name for name in uni.pilots() if name.startswith("mine")]
            user("pool", "delete", "mine")
