"""The released version, taken from git's history, hands a home over to this one in the midst of its work."""

import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support import alive, need, wait_for
from tests.support.kernels import kernel

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
RELEASE = "df51348d5d8d17c901e19334f583b8592cf21c8d"
INSTALLED = ("jupyter_deque", "templates")


def install_release(folder):
    archive = subprocess.run([need("git"), "archive", RELEASE, *INSTALLED], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {RELEASE} in git's history (try: git fetch --unshallow): {archive.stderr.decode()}")
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)


def install_this_version(folder):
    """In the same place, as pip does, so a keeper of the release can no longer import its own modules."""
    for name in INSTALLED:
        shutil.rmtree(folder / name)
        shutil.copytree(CHECKOUT / name, folder / name, ignore=shutil.ignore_patterns("labextension"))


def test_work_that_the_release_began_is_finished_by_this_version(idle, tmp_path):
    deque, flags = idle, ("--gpu-ids", "0,1", "--cpus", "8")
    install_release(installed := tmp_path / "installed")
    deque.env["PYTHONPATH"] = str(installed)
    deque.serve(*flags)
    forker, *_ = psutil.Process(deque.pid()).children()
    assert "jupyter_deque.machine.keeper" in " ".join(forker.cmdline()), "this is not the release"

    def noting(name, line):
        return "--", f"echo {name} >>{tmp_path}/starts; {line}"

    with kernel(deque, "deque-gpu-1") as run:
        run("class Model: pass\nmodel = Model(); model.weights = [1, 2, 3]\n%deque park")
        parked = deque.until(1, "succeeded")["id"]
    line = f"echo $$; {deque.gate('running')}; echo after; echo saved >$DEQUE_OUTPUT/result"
    running = deque.submit("--gpus", 1, *noting("running", line))
    line = f"echo $PPID; {deque.gate('trial-{n}')}; deque report score={{n}}"
    trials = deque("submit", "--gpus", 1, "--sweep", "n=1..5", *noting("trial-{n}", line)).split()
    sweep, (ended, ends_unseen, cancelled, *waiting) = f"s{trials[0]}", trials
    follower = deque.submit("--after", ",".join([ends_unseen, *waiting]), *noting("follower", "true"))
    summary = deque.submit("--after-any", sweep, *noting("summary", "true"))
    line = f"{deque.gate('second')}; true {{n}}"
    second = deque("submit", "--hold", "--sweep", "n=1..2", *noting("second-{n}", line)).split()
    last = deque.submit("--after", f"s{second[0]}", *noting("last", "true"))
    deque.write("code.txt", "as submitted")
    snapshot = deque.submit("--gpus", 2, "--snapshot", *noting("snapshot", "cat code.txt"))
    deque.write("code.txt", "edited since")
    deque("cancel", cancelled)
    deque.open("trial-1")
    deque.until(ended, "succeeded")
    pid = int(wait_for(lambda: deque.log(running), "the job to say its pid"))
    unseen_keeper = int(wait_for(lambda: deque.log(ends_unseen), "the trial to say its keeper's pid"))

    deque("stop")
    install_this_version(installed)
    deque.open("trial-2")
    wait_for(lambda: not alive(unseen_keeper), "the trial to end while no controller runs")
    deque.serve(*flags)

    deque.until(ends_unseen, "succeeded")
    deque.until(waiting[0], "running")
    assert (deque.job(running)["state"], alive(pid)) == ("running", True)
    assert {gpu["job"] for gpu in deque.api("GET", "gpus")} == {running, int(waiting[0])}
    assert {deque.job(job_id)["state"] for job_id in (waiting[1], follower, summary, last, snapshot)} == {"pending"}
    assert [deque.job(job_id)["held"] for job_id in second] == [True, True]

    for gate in ("running", "trial-4", "trial-5"):
        deque.open(gate)
    for job_id in (running, follower, summary, snapshot):
        deque.until(job_id, "succeeded")
    assert (deque.log(running), deque.log(snapshot)) == (f"{pid}\nafter\n", "as submitted")
    deque("fetch", running, "out")
    assert (deque.work / "out/result").read_text() == "saved\n"
    shown = deque.json("sweep", "show", sweep)
    assert shown["states"] == {"succeeded": 4, "cancelled": 1}
    assert [(job["point"]["n"], job["metrics"].get("score")) for job in shown["jobs"]] == [
        *((n, n) for n in (5, 4, 2, 1)),
        (3, None),
    ]
    deque("release", f"s{second[0]}")
    deque.until(second[1], "running")
    assert deque.job(last)["state"] == "pending"
    deque.open("second")
    deque.until(last, "succeeded")

    starts = (tmp_path / "starts").read_text().split()
    others = ["running", "follower", "summary", "snapshot", "second-1", "second-2", "last"]
    assert sorted(starts) == sorted([*others, "trial-1", "trial-2", "trial-4", "trial-5"])
    assert starts.index("trial-5") < min(starts.index("follower"), starts.index("summary"))

    with kernel(deque, "deque-gpu-1") as run:
        run(f"%deque collect {parked}")
        assert run("print(isinstance(model, Model), model.weights)") == "True [1, 2, 3]\n"
        assert run("import os; print(os.environ['DEQUE_JOB_ID'])") == f"{snapshot + 1}\n"


def test_the_released_command_in_a_users_own_environment_works_with_this_controller(deque, tmp_path):
    install_release(installed := tmp_path / "installed")
    old = {"env": {"PYTHONPATH": str(installed)}}
    assert deque("--version", **old) == "0.1.0\n"
    deque.write("code.txt", "as submitted")
    for flags in ([], ["--snapshot"]):
        assert deque("run", *flags, "--", "cat code.txt; echo saved >$DEQUE_OUTPUT/result", **old) == "as submitted"
    trials = deque("submit", "--sweep", "n=1..2", "--", "true {n}", **old).split()
    deque("wait", f"s{trials[0]}", **old)
    assert "succeeded" in deque("list", "--all", **old)
    deque("fetch", 1, "out", **old)
    assert (deque.work / "out/result").read_text() == "saved\n"


def test_the_releases_cells_are_run_and_collected_by_this_version(idle, tmp_path):
    install_release(installed := tmp_path / "installed")
    idle.env["PYTHONPATH"] = str(installed)
    idle.serve()
    with kernel(idle, "python3") as run:
        run("%load_ext jupyter_deque\nitems = [1]")
        run("%%deque --background\nitems.append(2); print('ran'); display(7)")
        run("%%deque --background --hold\ntotal = sum(items)")
    idle.until(1, "succeeded")
    idle("stop")
    install_this_version(installed)
    idle.serve()
    idle("release", 2)
    with kernel(idle, "python3") as run:
        ran = run.run("%load_ext jupyter_deque\n%deque collect 1\n%deque collect 2\nprint(items, total)")
        assert (ran.stream("stdout"), "7" in ran.shown) == ("ran\n[1, 2] 1\n", True)
