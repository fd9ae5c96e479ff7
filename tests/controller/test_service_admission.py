"""How a service is found to be run, and what it is refused for."""

import pytest

from jupyter_deque.controller.jobs.admission.serving import app_of
from jupyter_deque.model.errors import Invalid
from jupyter_deque.model.serving import Serving
from jupyter_deque.payload.apps.script import Script
from tests.controller.conftest import ORIGIN

UP = "services?name=demo"


@pytest.mark.parametrize(
    ("name", "text", "given", "app"),
    [
        ("", "", {}, "command"),
        ("run.sh", "import gradio", {}, "command"),
        ("app.py", "import os, streamlit as st", {}, "streamlit"),
        ("app.py", "def main():\n    from gradio.themes import Soft", {}, "gradio"),
        ("app.py", "from dash import Dash\n# import streamlit\n'import gradio'", {}, "dash"),
        ("app.py", "import gradio_client, dashboard\nfrom .dash import x", {}, "command"),
        ("app.py", "import dash\nif typing.TYPE_CHECKING:\n    import gradio", {}, "dash"),
        ("app.py", "import gradio\nsyntax of a later Python", {}, "gradio"),
        ("app.py", "import gradio, streamlit", {"app": "gradio"}, "gradio"),
        ("app.py", "import gradio", {"app": "command"}, "command"),
        ("Report.IPYNB", "{}", {}, "voila"),
        ("model.py", "import gradio\nasync def predict(): ...", {"function": "predict"}, "function"),
        ("model.py", "try:\n    predict = load()\nfinally: ...", {"function": "predict"}, "function"),
        ("model.py", "from other import run as predict", {"function": "predict"}, "function"),
        ("model.py", "from other import *", {"function": "predict"}, "function"),
    ],
)
def test_how_a_file_is_run(name, text, given, app):
    assert app_of(Serving(**given), name, text) == app


@pytest.mark.parametrize(
    ("name", "text", "given", "words"),
    [
        ("app.py", "import gradio, streamlit", {}, "--app streamlit or --app gradio"),
        ("", "", {"app": "dash"}, "runs a .py file"),
        ("app.py", "", {"app": "voila"}, "Name an .ipynb"),
        ("a.ipynb", "{}", {"app": "dash"}, "only Voila"),
        ("run.sh", "#!/bin/sh\n#SBATCH --gpus=1", {}, "is for sbatch"),
        ("model.py", "def predict(): ...", {"function": "predcit"}, 'Did you mean "predict"'),
        ("model.py", "class Model:\n    def predict(self): ...", {"function": "predict"}, "at the top level"),
        ("a.ipynb", "{}", {"function": "predict"}, "in a .py file"),
        ("model.py", "def f(): ...", {"function": "f", "app": "dash"}, "Remove --app"),
    ],
)
def test_a_file_that_cannot_be_served(name, text, given, words):
    with pytest.raises(Invalid, match=words):
        app_of(Serving(**given), name, text)


FLOW = {"path": "/work/flow.yaml", "text": "steps:\n  a: {command: 'true'}\n"}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"command": None}, "nothing to run"),
        ({"sweep": {"n": "1,2"}}, "cannot be swept"),
        ({"begin": "18:00"}, "Remove --begin"),
        ({"hold": True}, "Remove --hold"),
        ({"after": [1]}, "Remove --after"),
        ({"retries": 1}, "replaced anyway"),
        ({"distributed": {"nodes": 2}}, "--replicas"),
        ({"command": None, "file": "flow.yaml", "origin": ORIGIN | {"job_file": FLOW}}, "is a flow"),
    ],
)
def test_what_makes_no_sense_for_a_service_is_refused(bench, spec, words):
    assert words in bench.refusal("POST", UP, bench.request(**spec))
    assert bench.rows("job_sets") == 0


def test_a_services_file_is_not_run_as_a_batch_job(bench):
    job_file = {"path": "/work/j.yaml", "text": "command: serve\nservice: {replicas: 0..2}\n"}
    request = {"file": "j.yaml", "origin": ORIGIN | {"job_file": job_file}}
    assert "deque service up NAME" in bench.refusal("POST", "jobs", request)
    assert bench.post(UP, request)["max_replicas"] == 2


def test_one_template_serves_a_batch_job_and_a_service(bench):
    spec = {"command": "serve", "retries": 2, "service": {"ready_path": "/health"}}
    bench.call("PUT", "templates/both", {"spec": spec})
    request = {"templates": ["both"], "origin": ORIGIN}
    batch = bench.post("jobs", request)["spec"]
    replica = bench.job(bench.post(UP, request)["replicas"][0]["job"])["spec"]
    assert (batch["service"], batch["retries"]) == (None, 2)
    assert (replica["command"], replica["retries"], replica["service"]["ready_path"]) == ("serve", 0, "/health")


@pytest.mark.parametrize(
    ("requirements", "built"),
    [([], []), (["gradio_client"], [["gradio_client", "gradio"]]), (["Gradio==5.0"], [["Gradio==5.0"]])],
)
def test_an_environment_that_is_built_gets_the_framework(bench, requirements, built):
    origin = ORIGIN | {"file": {"path": "/work/app.py", "text": "import gradio"}}
    request = {"file": "app.py", "origin": origin, "environment": {"requirements": requirements}}
    job = bench.parts.api.routes["jobs"][0][1].jobs.get(bench.post(UP, request)["replicas"][0]["job"])
    assert [recipe.text.split() for recipe in job.choice.recipes] == built


@pytest.mark.parametrize(
    ("text", "missing"),
    [
        ('"""Doc."""\nimport json, nowhere.deep\nfrom beside import x\nfrom gone import y', ["nowhere", "gone"]),
        ("import sys\nsys.path.append('lib')\nimport nowhere", []),
        ("try:\n    import nowhere\nexcept ImportError:\n    pass", []),
    ],
)
def test_a_script_that_runs_only_for_a_visitor_is_looked_at_for_missing_modules(tmp_path, monkeypatch, text, missing):
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.syspath_prepend("/nonexistent")
    (tmp_path / "beside.py").touch()
    (file := tmp_path / "app.py").write_text(text)
    assert Script(str(file), str(file)).missing_imports() == missing
