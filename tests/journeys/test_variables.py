"""`-e NAME`, and that no value shows in `ps`."""

import subprocess
import sys

import psutil

from tests.support.kernels import kernel

SECRET = "s3cret =, \n$x"


def test_a_bare_name_takes_the_callers_value_to_no_command_line(common):
    common("template", "set", "keyed", "-e", "KEY", env={"KEY": SECRET})
    job_id = common.submit(
        "-t", "keyed", "-e", "EMPTY", "--", f'echo "[$KEY][${{EMPTY?}}]"; {common.gate("seen")}', env={"EMPTY": ""}
    )
    common.until_logged(job_id, f"[{SECRET}][]")
    lines = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
    common.open("seen")
    assert ([line for line in lines if SECRET in line], any("seen.open" in line for line in lines)) == ([], True)
    assert "EMPTY" in common.until(job_id, "succeeded")["spec"]["environment"]["variables"]


def test_a_name_that_is_not_set_is_refused(common):
    for words in (("submit", "-e", "NOT_SET", "--", "true"), ("pool", "set", "default", "-e", "NOT_SET")):
        assert "NOT_SET is not set here" in common.refused(*words)


def test_python_and_the_magics_take_it_too(common):
    # A job inherits no variable that starts so, which leaves -e as the only way in.
    script = "from jupyter_deque import Client; print(Client().submit(command='printenv JPY_KEY', env=['JPY_KEY']).id)"
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=common.env | {"JPY_KEY": "one"},
        cwd=common.work,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    common.until(job_id := int(done.stdout), "succeeded")
    assert common.log(job_id) == "one\n"
    with kernel(common, "python3") as run:
        run("%load_ext jupyter_deque\nimport os; os.environ['JPY_KEY'] = 'two'")
        run("%%deque -e JPY_KEY\nimport os; found = os.environ['JPY_KEY']")
        assert run("print(found)") == "two\n"
