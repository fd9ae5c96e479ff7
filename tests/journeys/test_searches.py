"""Histories and searches, with the real command, controller and Optuna."""

import csv
import json

import pytest

from jupyter_deque import Client
from tests.support.notebooks import executed, notebook

pytestmark = pytest.mark.slow
# A poor trial would never end by itself.
TRAIN = """
import os, sys, time
from jupyter_deque import report
level = float(sys.argv[1])
for step in range(1, 5):
    report(step=step, loss=level + abs(step - 3))
    time.sleep(999 if level > 5 else 0)
print("trained", level)
open(os.environ["DEQUE_OUTPUT"] + "/model", "w").write(sys.argv[1])
"""
ASHA = ("--metric", "loss", "--stop-early", "asha", "--max-steps", 4, "--max-running", 1)


def test_each_call_of_report_is_kept_through_a_restart_and_goes_with_the_job(deque, monkeypatch):
    script = """
import os, numpy
from jupyter_deque import report
for step in numpy.arange(100):
    report(step=step, loss=-step / 4)
    if step == 50:
        print("halfway", flush=True)
        os.system(os.environ["GATE"])
report(**{"=cmd()": float("nan")})
"""
    deque.until_logged(job_id := deque.submit("-e", f"GATE={deque.gate('go')}", deque.write("a.py", script)), "halfway")
    assert len(deque.json("history", job_id)) == 51
    deque.kill_controller()
    deque.open("go")
    deque.serve().until(job_id, "succeeded")
    monkeypatch.setenv("DEQUE_HOME", str(deque.home))
    assert Client().job(job_id).history() == [*({"step": n, "loss": -n / 4} for n in range(100)), {"=cmd()": None}]
    table = list(csv.reader(deque("history", job_id, "--csv").splitlines()))
    assert (table[0], table[3], len(table)) == (["step", "loss", "'=cmd()"], ["2", "-0.5", ""], 102)
    deque("delete", job_id)
    assert not list(deque.home.glob("jobs/*/*/*.jsonl"))


def test_a_search_stops_poor_trials_and_gives_the_winners_files(deque):
    deque("submit", "--sweep", "level=2,8,1,9", *ASHA, deque.write("train.py", TRAIN), "{level}")
    deque.until(2, "succeeded")
    deque.kill_controller()
    deque.serve()("wait", "s1")
    assert [line.split() for line in deque("sweep", "show", "s1").splitlines()[1:]] == [
        ["3", "succeeded", "1", "1", "3", "2", "4"],
        ["1", "succeeded", "2", "2", "3", "3", "4"],
        ["2", "stopped", "early", "8", "10", "1", "10", "1"],
        ["4", "stopped", "early", "9", "11", "1", "11", "1"],
    ]
    deque("fetch", "s1", "best", "--best")
    assert (deque.work / "best/model").read_text() == "1"
    assert "==> job 3 level=1 <==\ntrained 1.0\n" in deque("logs", "s1")
    assert deque("rerun", "s1", "--sweep", "level=3,7").split() == ["5", "6"]
    assert deque.until(6, "succeeded")["stopped_early"]


def test_a_notebook_is_searched_with_tpe(deque, monkeypatch):
    cell = """
import time
from jupyter_deque import report
print(type(x).__name__, type(wide).__name__, type(tag).__name__, flush=True)
report(epoch=1, loss=float("nan") if wide else x)
time.sleep(999 * wide)
report(epoch=4, loss=x)
"""
    path = deque.write("a.ipynb", notebook(("x, wide, tag = 0.5, False, 'a'", "parameters"), cell))
    monkeypatch.setenv("DEQUE_HOME", str(deque.home))
    axes = {"x": "uniform(0,1)", "wide": "yes,no", "tag": "1..3"}
    how = {"metric": "loss", "sampler": "tpe", "stop_early": "asha", "max_steps": 4, "step_metric": "epoch"}
    rows = (sweep := Client().submit(path, sweep=axes, samples=5, seed=1, **how).wait(200)).table()
    assert {row["wide"] for row in rows} == {True, False}
    assert all(row["stopped_early"] for row in rows if row["wide"])
    assert rows[0]["best"] == min(row["x"] for row in rows if not row["wide"])
    for job in (job.info() for job in sweep):
        assert (job["state"], job["warnings"]) == ("succeeded", [])
        assert executed(job, "a.ipynb").cells[-1].outputs[0].text == "float bool str\n"


def test_a_determined_experiment_runs_as_it_is(deque):
    experiment = """
entrypoint: printenv DET_HPARAMS
hyperparameters:
  batch: 64
  model: {depth: {type: int, minval: 1, maxval: 3, count: 2}, act: relu}
searcher: {name: grid, metric: loss}
"""
    assert deque("submit", deque.write("grid.yaml", experiment)).split() == ["1", "2"]
    deque("wait", "s1")
    assert json.loads(deque.log(2)) == {"batch": 64, "model": {"depth": 3, "act": "relu"}}
