"""A flow, as a user meets it. `test_conformance.py` runs one in each place."""

import json

import pytest

from jupyter_deque import Client, Flow

pytestmark = pytest.mark.slow
FLOW = """
parameters: {word: default}
steps:
  report: {file: report.py, args: ["{word}"], after: [prepare]}
  prepare:
    command: %s; echo $DEQUE_JOB_ID >> runs; echo data > "$DEQUE_OUTPUT/data"
"""
REPORT = """
import os, sys, helper
data = open(os.environ["DEQUE_INPUTS"] + "/prepare/data").read().strip()
assert not os.path.islink(os.environ["DEQUE_INPUTS"] + "/prepare")
print(data, sys.argv[1], os.environ["FIRST"], file=open(os.environ["DEQUE_OUTPUT"] + "/report", "w"))
"""


def test_a_flow_outlives_the_controller_and_is_resumed_with_mended_code(deque, monkeypatch):
    deque.write("project/flow.yaml", FLOW % deque.gate("go"))
    assert 'Step "report": There is no file' in deque.refused("submit", "project/flow.yaml")
    deque.write("project/report.py", "raise SystemExit('broken')")
    assert deque("submit", "project/flow.yaml", "-p", "word=given", env={"FIRST": "shell"}) == "f1\n"
    deque.until(2, "running")
    deque.kill_controller()
    deque.write("project/report.py", REPORT)  # too late for the flow that has been submitted
    deque.open("go")
    deque.serve()
    waited = deque.call("wait", "f1")
    assert (waited.returncode, "1 of 2 steps done; report failed" in waited.stderr) == (1, True)
    lines = [line for line in deque("logs", "f1").splitlines() if line and not line.startswith("[deque]")]
    assert lines == ["==> prepare, job 2 <==", "==> report, job 3 <==", "broken"]

    deque.write("project/helper.py", "")
    assert deque("rerun", "f1", "--resume") == "f4\n"
    deque("wait", "f4")
    deque("fetch", "f4", "out")
    assert (deque.work / "out/report/report").read_text() == "data given shell\n"
    assert ((deque.work / "project/runs").read_text(), (deque.work / "out/prepare/data").exists()) == ("2\n", True)
    assert [line.split()[0] for line in deque("list").splitlines()] == ["ID", "f1", "f4"]
    assert "Reused." in deque("show", "f4")
    assert json.loads(deque("show", "f4", "--json"))["state"] == "succeeded"

    deque.write("project/helper.py", "edited = True")
    resumed = deque.call("rerun", "f4", "--resume")
    assert 'Step "report" had succeeded, but runs again, since this has changed: helper.py.' in resumed.stderr
    deque("wait", latest := resumed.stdout.strip())
    assert (deque.work / "project/runs").read_text() == "2\n"
    deque("delete", latest)

    monkeypatch.setenv("DEQUE_HOME", str(deque.home))
    (deque.work / "project/flow.yaml").unlink()
    again = Client().flow("f4").rerun(run_from="prepare").wait(120)
    assert (type(again), again.state, list(again.steps)) == (Flow, "succeeded", ["prepare", "report"])
    assert again["report"].rerun().wait(120).state == "succeeded"  # alone, it still has its inputs
    deque("delete", "f4", "f1")
    assert "There is no flow f1" in deque.refused("show", "f1")


def test_a_resume_notices_a_file_that_a_step_reads_but_not_one_that_the_flow_wrote(deque):
    deque.write("params.json", "2")
    deque.write("rows.csv", "old")
    deque.write("prepare.py", "scale = open('params.json').read()\nopen('rows.csv', 'w').write(scale)")
    steps = "{prepare: {file: prepare.py}, use: {command: cat rows.csv, after: [prepare]}, end: {command: exit 1}}"
    deque.write("flow.yaml", f"steps: {steps}")
    deque.call("wait", flow := deque("submit", "flow.yaml").strip())
    resumed = deque.call("rerun", flow, "--resume")
    assert "runs again" not in resumed.stderr
    deque.call("wait", flow := resumed.stdout.strip())

    deque.write("params.json", "3")
    resumed = deque.call("rerun", flow, "--resume")
    assert 'Step "prepare" had succeeded, but runs again, since this has changed: params.json.' in resumed.stderr
    deque.call("wait", resumed.stdout.strip())
    assert (deque.work / "rows.csv").read_text() == "3"


def test_each_run_reads_the_settings_that_its_own_steps_wrote_and_a_resume_reuses_them(deque):
    deque.write("prepare.py", "import sys; open(sys.argv[1], 'w').write(open('raw').read())")
    steps = {
        "prepare": {"command": "python prepare.py stats.yaml"},
        "beside": {"command": "cat raw >beside.yaml"},
        "use": {"command": "cat stats.yaml beside.yaml >>seen", "after": ["prepare", "beside"]},
    }
    for name, text in {"flow.yaml": json.dumps({"steps": steps}), "stats.yaml": "0", "beside.yaml": "0"}.items():
        deque.write(name, text)
    deque("schedule", "set", "it", "@yearly", "flow.yaml")
    for number, words in enumerate([("schedule", "run", "it"), ("submit", "flow.yaml")] * 2, 1):
        deque.write("raw", str(number))
        deque("wait", flow := deque(*words).strip())
    assert (deque.work / "seen").read_text() == "11223344"
    assert sorted(path.name for path in deque.work.glob("*.yaml")) == ["beside.yaml", "flow.yaml", "stats.yaml"]
    resumed = deque.call("rerun", flow, "--resume", "--from", "use")
    assert "runs again" not in resumed.stderr
    deque("wait", resumed.stdout.strip())


def test_no_step_reads_a_file_that_parallel_jobs_each_wrote(deque):
    deque.write("t.py", "import sys\nfor name, mode in ('mw', 'ra'): open(name, mode).write(sys.argv[1])")
    steps = {
        "train": {"command": "python t.py {n}; echo {n} >said", "sweep": {"n": [1, 2]}},
        "python": {"command": "python -c \"open('m')\"", "after": ["train"]},
        "shell": {"command": "cat said", "after": ["train"]},
        "results": {"command": "python -c \"open('r')\" && cat r", "after": ["train"]},
    }
    deque.write("flow.yaml", json.dumps({"steps": steps}))
    deque.call("wait", deque("submit", "flow.yaml").strip())
    assert [deque.job(job)["state"] for job in (4, 5, 6)] == ["failed", "failed", "succeeded"]
    assert "each wrote their own m, and one replaced the other's" in deque.log(4)
    assert "each wrote their own said" in deque.job(5)["reason"]


def test_a_resume_notices_an_edit_to_a_file_that_a_running_step_had_read(deque):
    deque.write("params.json", "2")
    deque.write("t.py", "import sys; print('read', open(sys.argv[1]).read())")
    steps = {"train": {"command": f"python t.py params.json; {deque.gate('go')}"}, "end": {"command": "exit 1"}}
    deque.write("flow.yaml", json.dumps({"steps": steps}))
    flow = deque("submit", "flow.yaml").strip()
    deque.until_logged(2, "read 2")
    deque.write("params.json", "33")
    deque.open("go")
    deque.call("wait", flow)
    resumed = deque.call("rerun", flow, "--resume")
    assert "runs again, since this has changed: params.json." in resumed.stderr
    deque.call("wait", resumed.stdout.strip())
