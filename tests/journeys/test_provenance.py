"""A job's record, and what can be done with it: diff, checkout and an exact rerun."""

import hashlib
import os
import platform
import subprocess
import sys
from importlib.metadata import version

import pytest

from jupyter_deque import Client, DequeError
from tests.support.deque import BIN
from tests.support.notebooks import notebook
from tests.support.packages import uv_project, wheel

pytestmark = pytest.mark.slow
SCORE = "import os, model; print(model.DEPTH, open(os.environ['DEQUE_INPUTS'] + '/data/a.txt').read())\n"


@pytest.fixture
def lab(common, request):
    """`common`, in a folder of the test's own."""
    common.work = common.home.parent / request.node.originalname[:40]
    common.write("train.py", SCORE)
    common.write("model.py", "WIDTH = 1\nDEPTH = 2\n")
    common.write("data/a.txt", "one")
    return common


def git(deque, *words):
    command = ["git", "-c", "user.name=n", "-c", "user.email=n@example.org", *words]
    return subprocess.check_output(command, cwd=deque.work, text=True).strip()


def run(deque, *words):
    return deque.until(deque.submit(*words), "succeeded")


def venv_with(deque, tiny):
    wheel(deque.work / "wheels", "tiny", tiny)
    uv = [BIN / "uv", "--quiet", "--offline", "--no-cache"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable], cwd=deque.work, check=True)
    install = ["pip", "install", "--python", ".venv", "--no-index", "-f", "wheels", f"tiny=={tiny}"]
    subprocess.run([*uv, *install], cwd=deque.work, check=True)


def test_two_jobs_are_recorded_compared_checked_out_and_repeated(lab):
    git(lab, "init", "-q")
    git(lab, "add", ".")
    git(lab, "commit", "-qm", "first")
    options = ["--gpus", 1, "--input", "data", "--input", "data/a.txt", "-e", "KEY=hush"]
    first = run(lab, *options, "-p", "lr=1", "train.py", "{lr}")
    record = lab.json("show", first["id"])["provenance"]
    assert (record["commit"], record["dirty"]) == (git(lab, "rev-parse", "HEAD"), False)
    assert (record["python"], record["packages"]["pyyaml"]) == (platform.python_version(), version("PyYAML"))
    assert record["inputs"]["a.txt"]["fingerprint"] == hashlib.sha256(b"one").hexdigest()
    assert ([gpu["id"] for gpu in record["gpus"]], record["parameters"]) == (["0"], {"lr": 1})
    assert {job["provenance"] for job in lab.json("list")} == {None}

    lab.write("model.py", "WIDTH = 1\nDEPTH = 3\n")
    second = run(lab, *options, "-e", "KEY=other", "-p", "lr=2", "train.py", "{lr}")
    assert "with uncommitted changes" in lab("show", second["id"])
    said = lab("diff", first["id"], second["id"])
    assert "parameters: lr: 1 -> 2\n" in said
    assert said.endswith("--- a/model.py\n+++ b/model.py\n@@ -1,2 +1,2 @@\n WIDTH = 1\n-DEPTH = 2\n+DEPTH = 3\n")
    found = lab.json("diff", first["id"], second["id"])
    assert [row["name"] for row in found["differences"]] == ["dirty", "digest", "lr", "KEY"]

    lab("checkout", first["id"], "../old")
    assert {file.name: file.read_text() for file in (lab.work.parent / "old").iterdir()} == {
        "model.py": "WIDTH = 1\nDEPTH = 2\n",
        "train.py": SCORE,
    }
    assert "is not empty" in lab.refused("checkout", second["id"], "../old")

    os.utime(lab.work / "data/a.txt")
    again = lab.until(int(lab("rerun", first["id"], "--exact")), "succeeded")
    assert (lab.log(again["id"]).splitlines()[-1], again["provenance"]["repeats"]) == ("2 one", first["id"])
    assert lab.json("diff", first["id"], again["id"])["differences"] == []
    assert "can't change parameters" in lab.refused("rerun", first["id"], "--exact", "-p", "lr=3")

    held = int(lab("rerun", first["id"], "--exact", "--hold"))
    lab.write("data/a.txt", "two")
    assert "the input data has changed" in lab.refused("rerun", first["id"], "--exact")
    lab("release", held)
    assert "cannot be repeated exactly: the input" in lab.until(held, "failed")["reason"]


def test_an_input_is_recorded_as_it_was_at_the_start(lab):
    job_id = lab.submit("--hold", "--input", "data/a.txt", "--", "true")
    lab.write("data/a.txt", "two")
    lab("release", job_id)
    record = lab.until(job_id, "succeeded")["provenance"]
    assert (record["inputs"]["a.txt"]["fingerprint"], record["python"]) == (hashlib.sha256(b"two").hexdigest(), None)
    assert 'Did you mean "data"?' in lab.refused("submit", "--input", "date", "train.py")
    lab.write("more/data", "")
    assert 'would be called "data"' in lab.refused("submit", "--input", "data", "--input", "more/data", "train.py")


def test_the_python_that_really_ran_is_recorded(lab):
    uv_project(lab.work, "tiny")
    venv_with(lab, "1.0")
    lab.write("t.py", f"import subprocess; subprocess.run([{sys.executable!r}, 'model.py'])")
    uv = f"UV_OFFLINE=1 UV_NO_CACHE=1 UV_PYTHON={sys.executable} uv run t.py"
    for line in (".venv/bin/python t.py; python -c pass", "PYTHONPATH=src .venv/bin/python t.py", uv):
        record = run(lab, "--live", "--", line)["provenance"]
        assert (record["packages"]["tiny"], "pytest" in record["packages"]) == ("1.0", False), line
    assert record["packages"]["lab"] == "0.1"

    lab.write("a.ipynb", notebook("1"))
    assert run(lab, "a.ipynb")["provenance"]["packages"]["pytest"] == version("pytest")


def test_an_exact_rerun_refuses_other_packages_at_submission_and_at_the_start(lab, monkeypatch):
    venv_with(lab, "1.0")
    monkeypatch.setenv("DEQUE_HOME", str(lab.home))
    first = Client().job(run(lab, "--environment", ".venv", "model.py")["id"])
    held = first.rerun(exact=True, hold=True)
    venv_with(lab, "2.0")
    with pytest.raises(DequeError, match=r"tiny was 1\.0, and is 2\.0 now"):
        first.rerun(exact=True)
    assert "tiny was 1.0, and is 2.0 now" in held.release().wait().reason
    later = first.rerun().wait()
    assert first.diff(later)["differences"] == [
        {"section": "packages", "name": "tiny", "first": "1.0", "second": "2.0"}
    ]
    assert later.provenance["packages"] == {"tiny": "2.0"}

    live = run(lab, "--live", "model.py")["id"]
    assert "ran its code live" in lab.refused("rerun", live, "--exact")
    assert "ran its code live" in lab.refused("checkout", live, "out")
    assert not (lab.work / "out").exists()


def test_a_snapshot_and_a_repository_come_back_whole_and_repeat(lab):
    git(lab, "init", "-q")
    git(lab, "add", ".")
    git(lab, "commit", "-qm", "first")
    jobs = [run(lab, *source, "--", "cat data/a.txt")["id"] for source in (["--snapshot"], ["--git", "."])]
    lab.write("data/a.txt", "two")
    git(lab, "commit", "-qam", "second")
    for job_id in jobs:
        lab("checkout", job_id, folder := lab.work.parent / f"job-{job_id}")
        assert (folder / "data/a.txt").read_text() == "one"
        assert lab.log(lab.until(int(lab("rerun", job_id, "--exact")), "succeeded")["id"]) == "one"
    assert lab.json("diff", *jobs)["files"] == []
