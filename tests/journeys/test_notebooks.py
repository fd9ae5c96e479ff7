import json
import site
import venv

import pytest

from tests.support import wait_for
from tests.support.notebooks import executed, notebook

pytestmark = pytest.mark.slow


def test_a_notebook_runs_in_its_folder_with_parameters_as_values(common):
    text = notebook(
        ("n, word = 1, ''", "parameters"),
        "import os; print(repr((n, word, flag)), os.getcwd()); os.system('echo from a child')",
        "from IPython.display import *; display('a', display_id=True).update('b')",
        "print('gone'); clear_output(wait=True); 6 * 7",
        ("1 / 0", "raises-exception"),
        "raise SystemExit",
        "print('never')",
    )
    source = common.write("nb/Train me.ipynb", text.replace("\n", "\r\n").encode("utf-8-sig"))
    code = "'; import os; os.abort() #\n"
    result = common.call("submit", "-p", "n=007", "-p", f"word={code}", source, "-p", "flag=True")
    assert "The parameters cell of Train me.ipynb has no flag" in result.stderr
    job = common.until(int(result.stdout), "succeeded")
    log = common.log(job["id"])
    assert f"{(7, code, True)!r} {common.work}/nb\n" in log
    assert (log.count("from a child"), log.count("never")) == (1, 0)
    cells = executed(job, "Train me.ipynb").cells
    assert cells[1].metadata.tags == ["injected-parameters"]
    assert [[output.data["text/plain"] for output in cell.outputs] for cell in cells[3:5]] == [["'b'"], ["42"]]
    assert json.loads(source.read_bytes()) == json.loads(text)


def test_a_failed_notebook_keeps_its_outputs_and_stops(common):
    common.write("fails.ipynb", notebook("print('one')", "raise ValueError('two')", "open('three', 'w')"))
    assert common.call("run", "fails.ipynb").returncode == 1
    job = common.json("list", "--limit", 1)[0]
    assert (job["state"], job["reason"]) == ("failed", "Failed in cell 2 of 3: ValueError: two")
    first, second, third = executed(job, "fails.ipynb").cells
    assert (first.outputs[0].text, second.outputs[0].evalue, third.outputs) == ("one\n", "two", [])
    assert not (common.work / "three").exists()

    common.write("fails.ipynb", notebook("print('mended')"))
    common.until(again := int(common("rerun", job["id"])), "succeeded")
    assert common.log(again) == "mended\n"


def test_a_kernel_that_dies_fails_the_job(common):
    common.write("dies.ipynb", notebook("1", "import os; os._exit(1)"))
    assert common.until(common.submit("dies.ipynb"), "failed")["reason"] == "The kernel died in cell 2 of 2."


@pytest.mark.parametrize("end", ["cancelled", "timed_out"])
def test_a_notebook_is_saved_as_it_goes_and_kept_when_stopped(common, end):
    common.write(f"{end}.ipynb", notebook("print('one')", "print('two'); import time; time.sleep(999)", "3"))
    job_id = common.submit("--time", "15s" if end == "timed_out" else "1h", f"{end}.ipynb")
    common.until_logged(job_id, "two")
    wait_for(lambda: executed(common.job(job_id), f"{end}.ipynb").cells[1].outputs, "a save in mid-cell")
    wait_for(lambda: common.job(job_id)["progress"] == {"done": 1, "total": 3, "text": "cell 2 of 3"}, "progress")
    if end == "cancelled":
        common("cancel", job_id)
    cells = executed(common.until(job_id, end), f"{end}.ipynb").cells
    assert [[output.text for output in cell.outputs] for cell in cells] == [["one\n"], ["two\n"], []]


def test_a_notebook_is_copied_at_submission_and_runs_its_own_kernel(deque, tmp_path):
    venv.create(tmp_path / "other")
    spec = {
        "argv": [f"{tmp_path}/other/bin/python", "-m", "ipykernel_launcher", "-f", "{connection_file}"],
        "display_name": "Other",
        "language": "python",
        "env": {"PYTHONPATH": site.getsitepackages()[0], "CUDA_VISIBLE_DEVICES": "5"},
    }
    deque.write("data/kernels/other/kernel.json", json.dumps(spec))
    cell = "import os, sys; print(sys.executable, os.environ['CUDA_VISIBLE_DEVICES'])"
    deque.write("a.ipynb", notebook(cell, kernel="other"))
    deque.submit("--gpus", 2, "--", deque.gate("gpus"))
    job_id = deque.submit("--gpus", 1, "a.ipynb", env={"JUPYTER_PATH": str(deque.work / "data")})
    (deque.work / "a.ipynb").unlink()
    deque.open("gpus")
    deque.until(job_id, "succeeded")
    assert deque.log(job_id) == f"{tmp_path}/other/bin/python 0\n"


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        ('{"cells": [', [], "its JSON is broken"),
        ("[]", [], "is not a notebook"),
        (notebook("1").replace('"code"', '"other"'), [], "is not a valid notebook"),
        (notebook("1", kernel="julia"), [], 'no kernel "julia" for bad.ipynb. Choose one with --kernel: '),
        (notebook("1"), ["-p", "a b=1"], "cannot name a parameter"),
        (notebook("1"), ["--output", "."], "would replace the original"),
    ],
    ids=["json", "list", "cell", "kernel", "parameter", "output"],
)
def test_a_bad_notebook_is_refused(common, text, options, says):
    common.write("bad.ipynb", text)
    assert says in common.refused("submit", *options, "bad.ipynb")
