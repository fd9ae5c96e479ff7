import os

import pytest

from jupyter_deque import Client
from tests.support import wait_for
from tests.support.notebooks import notebook

pytestmark = pytest.mark.slow


def test_a_sweep_is_capped_and_is_one_row_of_the_list(deque):
    words = ("--sweep", "lr=1,2,3", "--max-running", 2, "--name", "t-{lr}", "--", deque.gate("go"))
    assert deque("submit", *words).split() == ["1", "2", "3"]
    assert deque.job(3)["reason"] == "Its sweep runs at most 2 jobs at once."
    (row,) = deque("list").splitlines()[1:]
    assert row.split()[:2] == ["s1", "t-*"]
    deque.open("go")
    deque("wait", "s1")
    assert deque.job(3)["state"] == "succeeded"


def test_each_job_of_a_sweep_has_its_values_as_typed_and_so_has_its_rerun(deque):
    axes = ("--sweep", "lr=1e-1,0.01,nan", "--sweep", "opt=a b")
    deque("submit", *axes, "--name", "t-{lr}", "--output", "out", "--", "printf '%s|' {lr} {opt}")
    deque("wait", "s1")
    assert (deque.log(1), deque.job(1)["name"]) == ("1e-1|a b|", "t-1e-1")
    assert deque.job(3)["output"] == f"{deque.work}/out/3"
    again = deque.until(int(deque("rerun", 1)), "succeeded")
    assert (again["sweep"], deque.log(again["id"])) == (None, "1e-1|a b|")


def test_a_sweep_is_ranked_by_what_its_jobs_last_reported(deque):
    script = """
import sys
from jupyter_deque import report
report(step=1, loss=9)
report(loss=abs(float(sys.argv[1]) - 0.01), acc=float(sys.argv[1]))
"""
    axes = ("--sweep", "lr=1e-1,0.01,nan", "--sweep", "opt=a b")
    deque("submit", *axes, deque.write("train.py", script), "{lr}", "{opt}")
    deque("wait", "s1")
    assert [job["id"] for job in deque.json("sweep", "show", "s1")["jobs"]] == [2, 1, 3]
    assert [job["id"] for job in deque.json("sweep", "show", "s1", "--by", "acc")["jobs"]] == [1, 2, 3]
    assert deque("sweep", "show", "1").splitlines()[0].split() == ["ID", "STATE", "lr", "opt", "step", "loss", "acc"]


FIVE = {"command": "sleep 999 {a}", "sweep": {"a": [1, 2, 3, 4, 5]}, "resources": {"gpus": 1}}


def test_a_sweep_is_stored_all_or_none_and_once(deque):
    assert "the most is 10000" in deque.refused("submit", "--sweep", "a=1..20000", "--", "echo {a}")
    jobs, same = (deque.api("POST", "jobs", FIVE, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert [job["id"] for job in jobs] == [job["id"] for job in same] == [1, 2, 3, 4, 5]


def test_a_sweeps_waiting_jobs_are_held_moved_and_released_as_one(deque):
    deque.api("POST", "jobs", FIVE)
    deque.until(2, "running")
    assert deque.json("hold", "s1")[0]["states"]["held"] == 3
    assert "3 held" in deque("list")
    deque("move", "s1", "--queue", "spare")
    deque("release", "s1")
    assert (deque.job(5)["held"], deque.job(5)["queue"], deque.job(1)["queue"]) == (False, "spare", "default")


def test_a_sweep_is_cancelled_and_deleted_as_one(deque):
    jobs = deque.api("POST", "jobs", FIVE)
    deque.until(2, "running")
    deque("cancel", "s1")
    assert deque.call("wait", "s1").returncode == 1
    assert [len(deque.job(job["id"])["attempts"]) for job in jobs] == [1, 1, 0, 0, 0]
    assert deque.json("sweep", "list")[0]["states"] == {"cancelled": 5}
    deque("delete", "s1")
    assert deque.json("list", "--all") == []


def test_a_slurm_array_is_a_sweep(common):
    line = "i=$SLURM_ARRAY_TASK_ID; echo $i/$SLURM_ARRAY_TASK_COUNT; deque report n=$i"
    common.write("a.sh", f"#SBATCH --array=1-5:2%1\n{line}")
    result = common.call("run", "a.sh")
    assert (result.returncode, result.stdout, "warning" in result.stderr) == (0, "1/3\n3/3\n5/3\n", False)
    assert common.json("list", "--limit", 1)[0]["metrics"] == {"n": 5}


def test_python_sweeps_a_notebooks_parameters_and_sees_metrics_live(deque, monkeypatch):
    monkeypatch.setattr(os, "environ", deque.env)
    cells = ("x = 0", "parameters"), "import jupyter_deque; jupyter_deque.report(score=x * 2)", f"!{deque.gate('go')}"
    sweep = Client().submit(deque.write("a.ipynb", notebook(*cells)), sweep={"x": "uniform(1,2)"}, samples=2, seed=1)
    wait_for(lambda: all(job.metrics for job in sweep), "live metrics")
    deque.open("go")
    best, other = sweep.wait(60).table()
    assert (best["state"], best["score"]) == ("succeeded", 2 * best["x"])
    assert best["score"] > other["score"]


def test_a_notebook_gets_typed_and_swept_values_by_the_types_of_its_defaults(common):
    cells = ("layers, shape, flag, tag = [8], (1, 2), True, 'a'", "parameters"), "print((layers, shape, flag, tag))"
    words = ["-p", "shape=(5, 6)", "-p", "flag=false", "-p", "tag=007", "--sweep", "layers=[64,32],[128]"]
    result = common.call("run", *words, common.write("typed.ipynb", notebook(*cells)))
    assert result.stdout == "([64, 32], (5, 6), False, '007')\n([128], (5, 6), False, '007')\n"
    assert "True or False" in common.refused("submit", "--sweep", "flag=true,flase", "typed.ipynb")
    for axis in ("layers=1,2", "layers=1..2"):
        assert common.json("submit", "--dry-run", "--sweep", axis, "typed.ipynb")["spec"]["parameters"]["layers"] == [1]


def test_no_value_given_beside_a_sweep_is_dropped(common):
    def values(*words):
        jobs = common.json("submit", "--hold", *words)
        jobs = jobs if isinstance(jobs, list) else [jobs]
        common("cancel", *(job["id"] for job in jobs))
        return [job["spec"]["parameters"]["lr"] for job in jobs]

    echo = "--", "echo {lr}"
    assert "lr is swept twice" in common.refused("submit", "--sweep", "lr=1,2", "--sweep", "lr=3,4", *echo)
    for fixed in (("-p", "lr=3"), ("--parameters", '{"lr": 3}')):
        assert "lr is both swept and given" in common.refused("submit", "--sweep", "lr=1,2", *fixed, *echo)
    common.write("fixed.yaml", "command: echo {lr}\nparameters: {lr: 3}")
    common.write("swept.yaml", "command: echo {lr}\nsweep: {lr: 'uniform(0,1)'}\nsamples: 2")
    assert values("--sweep", "lr=1,2", "fixed.yaml") == [1, 2]
    assert values("-p", "lr=3", "swept.yaml") == [3]


def test_a_sweep_over_a_name_that_nothing_uses_is_refused(common):
    common.write("plain.py", "")
    common.write("plain.ipynb", notebook(("rate = 1", "parameters")))
    assert "Write {lr}" in common.refused("submit", "--sweep", "lr=1,2", "plain.py")
    assert "Write {lr}" in common.refused("submit", "--sweep", "lr=1,2", "--", "echo ${lr}")
    assert 'Did you mean "rate"?' in common.refused("submit", "--sweep", "rat=1,2", "plain.ipynb")
    repeats = common.call("run", "--sweep", "n=1..2", "--name", "repeat-{n}", "plain.py")
    assert (repeats.returncode, "n is only in --name" in repeats.stderr) == (0, True)


def test_a_large_sweep_is_waited_for_and_listed_as_one_thing(deque):
    deque("submit", "--hold", "--name", "many", "--sweep", "n=1..5000", "--", "true {n}")
    waited = deque.call("wait", "s1", "--timeout", "0.1s")
    assert (waited.returncode, waited.stderr) == (124, "Sweep s1: 5000 held. See: deque sweep show s1\n")
    assert [row.split()[:2] for row in deque("list").splitlines()[1:]] == [["s1", "many"]]
    assert "deque cancel s1" in deque.call("delete", "s1").stderr
    deque("cancel", "s1")
    assert deque.call("wait", "s1").returncode == 1
    assert "no sweep" in deque.call("wait", "s2").stderr
