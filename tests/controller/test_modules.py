"""Which environment a script's `module load` stands for."""

import pytest

from tests.controller.conftest import ORIGIN

CONDA = "dependencies:\n  - python"


@pytest.fixture
def bench(bench):
    for name, text in {"torch": "torch", "torch-2.1": "torch==2.1", "tools": "six", "a": CONDA, "b": CONDA}.items():
        bench.call("PUT", f"environments/{name}", {"text": text})
    bench.call("PUT", "environments/cuda", {"text": "surprise", "users": []}, user="bob")
    return bench


@pytest.mark.parametrize(
    ("line", "variables", "name", "added", "warning"),
    [
        ("module load torch/2.1", {}, "ada/torch-2.1", None, ""),
        ("module load Torch/9", {}, "ada/torch", None, "whichever version"),
        ("module load tools a", {}, "ada/a", ["six"], ""),
        pytest.param("module load cuda", {}, None, None, "these modules: cuda.", id="a colleague's is not taken"),
        ("module load $WHICH", {}, None, None, "these modules: $WHICH."),
        pytest.param("module load torch gcc", {"LMOD_CMD": "/lmod"}, None, None, "", id="a site's own decides"),
    ],
)
def test_a_module_is_an_environment_or_is_reported(bench, line, variables, name, added, warning):
    job = bench.job(bench.submit(command=line, slurm={}, hold=True, origin=ORIGIN | {"variables": variables}))
    assert (job["spec"]["environment"]["name"], job["spec"]["environment"]["requirements"]) == (name, added)
    assert [warning in said for said in job["warnings"]] == ([True] if warning else [])


def test_two_conda_environments_are_refused(bench):
    assert "Define one environment" in bench.refusal("POST", "jobs", bench.request(command="ml a b", slurm={}))
