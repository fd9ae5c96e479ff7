"""The shipped starter notebooks, run as jobs. The one that needs PyTorch is only read."""

import ast
import json

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("starters")]


def run_starter(lab, name, **spec):
    (lab.root / f"{name}.ipynb").write_bytes(lab.api("GET", f"templates/{name}/notebook").body)
    job = lab.submit(file=f"{name}.ipynb", templates=[name], **spec)
    log = lab.log_of(job)
    assert lab.api("GET", f"jobs/{job}").json["state"] == "succeeded", log
    return job, log


def test_the_gpu_check_shows_the_jobs_gpu(lab):
    _, log = run_starter(lab, "starter-gpu-check")
    assert "GPUs of this job: 0" in log


def test_the_data_starter_makes_up_rows(lab):
    _, log = run_starter(lab, "starter-data")
    assert "Rows used: 100000." in log


def test_the_data_starter_summarises_a_file(lab):
    (lab.root / "readings.csv").write_text("station,temperature\na,1\na,3\nb,\nb,5\n")
    job, log = run_starter(lab, "starter-data", parameters=["source=readings.csv"])
    assert "Rows without a number: 1." in log
    summary = lab.api("GET", f"jobs/{job}/outputs/summary.csv").body.decode()
    assert summary.split()[1:] == ["a,2,2.0,1.0,3.0", "b,1,5.0,5.0,5.0"]


def test_the_pytorch_starter_is_python_with_parameters(lab):
    cells = json.loads(lab.api("GET", "templates/starter-pytorch/notebook").body)["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert all(ast.parse("".join(cell["source"])).body for cell in code)
    assert code[0]["metadata"]["tags"] == ["parameters"]
