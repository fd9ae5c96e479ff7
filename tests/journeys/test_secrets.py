"""Secrets from the command line. test_conformance.py has them in containers, on agents and in pods."""

import json
import shutil
import subprocess
import tarfile

import pytest

from jupyter_deque.controller.fleet.provisioners.cloud.dialling import keys_of
from tests.support.kernels import kernel, template
from tests.support.notebooks import notebook

pytestmark = pytest.mark.slow
VALUE = "hf_0123456789abcdef"


def store(deque, name, content):
    with deque.write("../typed", content).open("rb") as typed:
        deque("secret", "set", name, stdin=typed)
    (deque.work.parent / "typed").unlink()


def test_a_notebook_a_batch_script_and_a_failure_show_no_secret(deque):
    store(deque, "HF", f"\ufeff{VALUE}\r\n")
    assert "give the name alone" in deque.refused("secret", "set", "HF", VALUE)
    cells = [
        "import os; token = os.environ['HF']; print(len(token))",
        "for letter in token: print(letter, end='', flush=True)\nprint(' and hf_', end='')",
        "{'token': token}",
        "from IPython.display import JSON; JSON({token: 1})",
        "raise ValueError(f'bad token {token}')",
    ]
    deque.write("n.ipynb", notebook(*cells))
    deque.write("batch.sh", '#!/bin/sh\n#SBATCH -o said\necho "is $HF"\nsrun -o step printenv HF\n')
    first, second = (deque.submit("--secret", "HF", *words) for words in (["--resume-cells", "n.ipynb"], ["batch.sh"]))
    assert deque.until(first, "failed")["reason"].endswith("ValueError: bad token ***")
    deque("fetch", first, "out")
    outputs = [cell["outputs"][0] for cell in json.loads((deque.work / "out/n.ipynb").read_text())["cells"]]
    assert [outputs[0]["text"], outputs[1]["text"]] == [f"{len(VALUE)}\n", "*** and hf_"]
    assert outputs[2]["data"]["text/plain"] == "{'token': '***'}"
    deque.until(second, "succeeded")
    assert [(deque.work / name).read_text() for name in ("said", "step")] == ["is ***\n", "***\n"]
    assert deque.files_with(VALUE) == []

    held = deque.submit("--secret", "HF", "--hold", "--", "true")
    deque("secret", "delete", "HF")
    deque("release", held)
    assert "Its secret HF has been deleted" in deque.until(held, "failed")["reason"]


def test_a_kernels_outputs_and_a_shells_log_show_no_secret(deque):
    store(deque, "HF", VALUE)
    with kernel(deque, template(deque, "own", "secrets: [HF]")) as run:
        run("import os, ipywidgets; token = os.environ['HF']")
        assert run("for letter in token: print(letter, end='', flush=True)\nprint(' hf_', end='')") == "*** hf_"
        ran = run.run("display([token]); os.system('printenv HF'); display(ipywidgets.IntSlider(3)); token")
        assert (ran.shown, VALUE in str(ran)) == (["['***']", "IntSlider(value=3)", "'***'"], False)
        assert ran.of("comm_open")[-1]["data"]["state"]["value"] == 3
        for cell in ("raise ValueError(token)", "token?"):
            ran = run.run(cell)
            assert ("***" in str(ran), VALUE in str(ran)) == (True, False)
    shell = deque.start("shell", "--secret", "HF", stdin=subprocess.PIPE)
    shell.communicate("printenv HF; printenv HF >> /proc/$PPID/fd/1")
    deque.until(2)
    assert (deque.log(2), deque.files_with(VALUE)) == ("***\n", [])


def test_a_backup_says_whether_it_holds_the_key(deque):
    store(deque, "HF", VALUE)
    (key,) = deque.home.glob("*.key")
    cloud_key = keys_of(deque.home, "rented-1").client
    deque.succeed("--", "touch $DEQUE_OUTPUT/result; echo done")
    assert "It holds the key" in deque.call("backup", "with.tar").stderr
    said = deque.call("backup", "--no-key", "--no-outputs", "bare.tar").stderr
    assert f"does not hold the key. A restore needs {key.name}" in said
    for name, has_it in (("with.tar", True), ("bare.tar", False)):
        with tarfile.open(deque.work / name) as tar:
            assert [part in tar.getnames() for part in (key.name, "cloud/secret")] == [has_it, has_it]
    deque("stop")
    old = deque.home.rename(deque.home.with_name("old"))
    assert "no job's output" not in deque.call("restore", "with.tar").stderr
    assert keys_of(deque.home, "rented-1").client == cloud_key
    assert (deque.home / "cloud/secret").stat().st_mode & 0o77 == 0
    shutil.rmtree(deque.home)
    assert f"Cannot read {key}" in deque.call("restore", "bare.tar").stderr
    shutil.copy(old / key.name, key)
    assert "holds no job's output" in deque.call("restore", "bare.tar").stderr
    assert deque.serve().succeed("--secret", "HF", "--", "sh", "-c", "echo ${#HF}") == f"{len(VALUE)}\n"


def test_a_token_is_stored_without_the_space_that_was_pasted_with_it(deque):
    typed = {"SPACED": " 12345678 \n", "BLANK_LINES": "\n12345678\n  \n", "TWO_LINES": " 1234\n 5678 \n"}
    for name, text in typed.items():
        store(deque, name, text)
    secrets = [word for name in typed for word in ("--secret", name)]
    assert deque.succeed(*secrets, "--", "sh", "-c", "echo ${#SPACED} ${#BLANK_LINES} ${#TWO_LINES}") == "8 8 12\n"
