"""Environments, with real pip and real micromamba."""

import subprocess

import pytest

from tests.support import need, wait_for
from tests.support.notebooks import notebook
from tests.support.packages import conda_channel, slow_project, wheel

pytestmark = pytest.mark.slow


def built(deque):
    return sorted(path.parent.name for path in deque.home.glob("builds/*/ready"))


def test_a_named_environment_is_built_once_and_added_to(deque):
    for name, version in (("tiny", "1.0"), ("tiny", "2.0"), ("extra", "1.0"), ("extra", "2.0")):
        wheel(deque.work / "env/my wheels", name, version)
    deque.write("env/index.txt", '--no-index\n--find-links "my wheels"\n')
    deque.write("env/r.txt", "-r index.txt\r\nTINY==1.0  # pinned \r\n".encode("utf-16"))
    deque("environment", "set", "ours", "env/r.txt")
    deque.write(
        "a.py",
        "import importlib.util as u, tiny; print(tiny.VERSION, *(bool(u.find_spec(m)) for m in ('extra', 'pytest')))",
    )
    assert deque.succeed("--environment", "ours", "a.py").endswith("The environment is built.\n1.0 False False\n")

    deque.write("env/limits.txt", "extra<2")
    deque.write("env/more.txt", "-r index.txt\n-c limits.txt\nextra")
    assert "extra-1.0" in deque.succeed("--environment", "ours", "--requirements", "env/more.txt", "a.py")
    setup = "export WORD=set; pip install -q --no-index -f 'env/my wheels' tiny==2.0"
    assert deque.succeed("--environment", "ours", "--setup", setup, "--", "python a.py; echo $WORD").endswith(
        "2.0 False False\nset\n"
    )

    deque("stop")
    assert deque.succeed("--environment", "ours", "--", "python", "a.py") == "1.0 False False\n"
    assert len(built(deque)) == 3
    assert 'Did you mean "ours"?' in deque.refused("submit", "--environment", "our", "a.py")


def test_requirements_add_to_a_notebooks_own_kernel(common):
    wheel(common.work / "wheels", "tiny")
    common.write("r.txt", "--no-index\n./wheels/tiny-1.0-py3-none-any.whl")
    common.write("a.ipynb", notebook("import tiny, pytest; print('has', tiny.VERSION)"))
    assert common.succeed("--requirements", "r.txt", "a.ipynb").endswith("has 1.0\n")


def test_a_build_is_shared_holds_no_gpu_and_outlives_the_controller(deque):
    slow_project(deque.work / "project", f"echo x >> {deque.work}/builds; {deque.gate('build')}")
    deque.write("r.txt", "--no-index\n./project")
    jobs = [deque.submit("--gpus", gpus, "--requirements", "r.txt", "--", "python -c 'import slow'") for gpus in (1, 2)]
    wait_for((deque.work / "builds").exists, "the build to start")
    for job_id in jobs:
        deque.until_logged(job_id, "Processing")
        assert deque.job(job_id)["reason"].startswith("Building its environment: ")
    assert deque.succeed("--gpus", 2, "--", "echo", "free") == "free\n"
    deque.kill_controller()
    deque("list")
    deque.open("build")
    deque("wait", *jobs)
    assert ((deque.work / "builds").read_text(), len(built(deque))) == ("x\n", 1)


def test_an_interrupted_build_leaves_nothing_and_starts_afresh(deque):
    slow_project(deque.work / "project", f"touch {deque.work}/began; {deque.gate('build')}")
    deque.write("r.txt", "--no-index\n./project")
    job_id = deque.submit("--requirements", "r.txt", "--", "python -c 'import slow'")
    wait_for((deque.work / "began").exists, "the build to start")
    deque("cancel", job_id)
    wait_for(lambda: not list(deque.home.glob("builds/*/output")), "the half-made environment to go")
    deque.open("build")
    deque("wait", deque("rerun", job_id).strip())


def test_a_failed_build_or_setup_fails_the_job_in_its_own_words(common):
    common.write("bad.txt", "--no-index\nno-such-package==9")
    job = common.until(common.submit("--gpus", 1, "--requirements", "bad.txt", "--", "true"), "failed")
    assert "No matching distribution found for no-such-package==9" in job["reason"]
    assert (job["attempts"], "No matching distribution" in common.log(job["id"])) == ([], True)
    job = common.until(common.submit("--setup", "(exit 3)\necho on", "--", "echo", "ran"), "failed")
    assert (job["reason"], common.log(job["id"])) == (
        "The setup script ended with code 3, so the command did not run.",
        "",
    )


def test_conda_environments_from_yaml_and_those_that_exist(idle, tmp_path):
    idle.env |= {"MAMBA_ROOT_PREFIX": str(tmp_path / "mamba"), "HOME": str(tmp_path), "MAMBA_NO_RC": "true"}
    micromamba, channel = need("micromamba"), conda_channel(tmp_path / "channel")
    definition = f"name: x\nchannels: ['{channel}', nodefaults]\ndependencies: [greeter]\nvariables: {{FROM_YAML: too}}"
    idle("environment", "set", "greets", idle.write("e.yml", definition))
    assert idle.succeed("--environment", "greets", "--", "greet").endswith("hello you too\n")

    idle("environment", "set", "greets", idle.write("e.yml", definition.replace("greeter", "greeter=9")))
    assert "greeter" in idle.until(idle.submit("--environment", "greets", "--", "greet"), "failed")["reason"]

    subprocess.run(
        [micromamba, "create", "-qy", "-n", "mine", "--override-channels", "-c", channel, "greeter"],
        env=idle.env,
        check=True,
    )
    assert idle.succeed("--environment", "mine", "--", "greet") == "hello you \n"
