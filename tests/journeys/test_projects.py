"""Projects, virtual environments and scripts with metadata, with real uv and real pip."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import types

import pip
import pytest

from jupyter_deque import payload
from jupyter_deque.submit.own_environments import read_environment
from jupyter_deque.submit.shell import Shell
from tests.support import Deque
from tests.support.deque import BIN
from tests.support.kernels import Kernel, template
from tests.support.notebooks import notebook
from tests.support.packages import ipykernel_wheel, uv_project, wheel

pytestmark = pytest.mark.slow
TELL = "import importlib.util as u, lab, tiny; print(lab.WORD, tiny.VERSION, bool(u.find_spec('pytest')))\n"
SCRIPT = '# /// script\n# dependencies = ["tiny{}"]\n# [tool.uv]\n# no-index = true\n# find-links = ["wheels"]\n# ///\n'


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    offline = {"UV_CACHE_DIR": str(folder / "cache"), "UV_OFFLINE": "1", "UV_PYTHON": sys.executable}
    with contextlib.closing(Deque(folder, **offline)) as instance:
        yield instance.serve("--gpu-ids", "0,1", "--cpus", "8")


@pytest.fixture
def project(lab, request):
    """`lab`, in a folder of the test's own."""
    lab.work = lab.home.parent / request.node.originalname
    uv_project(lab.work, "tiny")
    lab.write("t.py", TELL)
    return lab


def uv(deque, *words):
    subprocess.run([BIN / "uv", *words], cwd=deque.work, env=deque.env, check=True)


def builds(deque):
    return len(list(deque.home.glob("builds/*/ready")))


def state_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_a_project_is_built_from_its_lock_as_submitted_and_its_own_venv_is_left_alone(project):
    uv(project, "sync")
    wheel(project.work / "wheels", "tiny", "2.0")
    before, venv = builds(project), state_of(project.work / ".venv")
    held = project.submit("--hold", "--environment", ".", "t.py")
    uv(project, "lock", "--upgrade")
    lock = (project.work / "uv.lock").read_text()
    project("release", held)
    project.until(held, "succeeded")
    assert project.log(held).endswith("first 1.0 False\n")

    assert project.succeed("--environment", ".", "../t.py", cwd=project.work / "src").endswith("first 2.0 False\n")
    copy = project.submit("--hold", "--snapshot", "--environment", ".", "--", "uv", "run", "t.py")
    project.write("src/lab/__init__.py", "WORD = 'second'\n")
    project("release", copy)
    project.until(copy, "succeeded")
    assert project.log(copy).endswith("first 2.0 False\n")
    again = int(project("rerun", held))
    project.until(again, "succeeded")
    assert (project.log(again), builds(project)) == ("second 2.0 False\n", before + 3)
    assert (state_of(project.work / ".venv"), (project.work / "uv.lock").read_text()) == (venv, lock)


def test_a_project_in_another_folder_runs_as_submitted_too(project):
    (elsewhere := project.work.parent / "elsewhere").mkdir()
    held = project.submit("--hold", "--environment", project.work, "--", "python", "-c", TELL, cwd=elsewhere)
    project.write("src/lab/__init__.py", "WORD = 'second'\n")
    project("release", held)
    project.until(held, "succeeded")
    assert project.log(held).endswith("first 1.0 False\n")


def test_a_project_without_a_lock_gets_none_and_one_that_cannot_be_solved_says_why(project):
    assert project.succeed("--environment", "pyproject.toml", "t.py").endswith("first 1.0 False\n")
    assert not {"uv.lock", ".venv"} & set(os.listdir(project.work))
    uv_project(project.work, "tiny==9")
    assert "tiny==9" in project.until(project.submit("--environment", ".", "t.py"), "failed")["reason"]
    project.write("pyproject.toml", "[project\n")
    assert "is not valid TOML" in project.refused("submit", "--environment", ".", "t.py")
    assert "is no virtual or conda environment" in project.refused("submit", "--environment", "./src", "t.py")


def test_a_virtual_environment_is_used_as_it_is(project):
    uv(project, "sync")
    before, venv = builds(project), state_of(project.work / ".venv")
    assert project.succeed("--environment", ".venv", "t.py") == "first 1.0 False\n"
    line = "uv run t.py; python -c 'import sys; print(sys.prefix)'"
    said = project.succeed("--environment", ".venv", "--", line)
    assert said == f"first 1.0 False\n{project.work}/.venv\n"
    assert (builds(project), state_of(project.work / ".venv")) == (before, venv)


def test_a_script_gets_what_its_metadata_lists(project):
    wheel(project.work / "wheels", "tiny", "2.0")
    tell = "import importlib.util as u; print(u.find_spec('tiny') and __import__('tiny').VERSION)\n"
    project.write("s.py", SCRIPT.format("<2") + tell)
    assert project.succeed("s.py").endswith("The environment is built.\n1.0\n")
    project.write("s.py", SCRIPT.format("<2") + tell + "print('more')\n")
    assert project.succeed("s.py") == "1.0\nmore\n"
    assert project.succeed("--environment", "none", "s.py") == "None\nmore\n"
    project.write("s.py", SCRIPT.format("") + tell)
    assert project.succeed("s.py").endswith("\n2.0\n")


def test_without_uv_pip_follows_the_lock(project, tmp_path):
    uv(project, "lock")
    wheel(project.work / "wheels", "tiny", "2.0")

    def build():
        told = read_environment(".", Shell(str(project.work)))
        told |= {"kind": "project", "text": told["path"], "is_script": False, "in_container": False}
        (tmp_path / "r.json").write_text(json.dumps(told | {"prefix": f"{tmp_path}/env", "pip": pip.__path__[0]}))
        command = [sys._base_executable, f"{payload.__path__[0]}/start.py", "build", tmp_path / "r.json"]
        return subprocess.run(command, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)

    assert "There is no uv here" in build().stdout
    assert subprocess.check_output([tmp_path / "env/bin/python", "-c", TELL], text=True) == "first 1.0 False\n"
    file = project.work / "pyproject.toml"
    file.write_text(file.read_text().replace(">=3.9", "<3"))
    assert "It needs Python <3" in build().stderr
    file.write_text(file.read_text() + '[tool.uv.sources]\ntiny = { index = "ours" }\n')
    assert "settings that only uv can follow" in build().stderr


def test_a_templates_kernel_and_its_notebook_job_use_the_project_though_it_has_no_ipykernel(project):
    ipykernel_wheel(project.work / "wheels")
    project.env["UV_CONFIG_FILE"] = str(
        project.write("u.toml", f'no-index = true\nfind-links = ["{project.work}/wheels"]')
    )
    uv(project, "sync")
    venv, tell = state_of(project.work / ".venv"), "import sys, lab, tiny; print(lab.WORD, tiny.VERSION, sys.prefix)"
    name = template(project, "plain", gpus=0)
    beside = types.SimpleNamespace(env=project.env, work=project.work / "src")
    with contextlib.closing(Kernel(beside, name)) as kernel:
        assert kernel(tell) == f"first 1.0 {project.work}/.venv\n"
        kernel(f"sys.path.remove({sysconfig.get_path('purelib')!r})")  # where the stand-in for ipykernel led
        assert kernel("import jupyter_deque; print(jupyter_deque.report.__name__)") == "report\n"
    project.write("a.ipynb", notebook(tell, kernel=name))
    assert project.succeed("a.ipynb").endswith(f"first 1.0 {project.work}/.venv\n")
    assert state_of(project.work / ".venv") == venv

    shutil.rmtree(project.work / ".venv")
    with contextlib.closing(Kernel(beside, name)) as kernel:
        assert kernel(tell).startswith(f"first 1.0 {project.home}/builds/")
    with contextlib.closing(Kernel(beside, template(project, "bare", "environment: {name: none}", gpus=0))) as kernel:
        assert kernel("import sys; print(sys.prefix)") == f"{sys.prefix}\n"
    del project.env["UV_CONFIG_FILE"]
