"""A deleted folder, an ASCII locale, a name that is not UTF-8, and `..` after a link."""

import os
import subprocess
import sys

import pytest

from tests.support.notebooks import notebook

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
LATIN_1 = os.fsdecode(b"caf\xe9")
TRACE = "submit_s,gpus,run_s\n0,1,1"
SIMULATE = ("simulate", "--nodes", 1, "--gpus-per-node", 1)


def deleted(folder):
    """Settings that start a process in a folder that is gone by then."""
    folder.mkdir()
    return {"cwd": folder, "preexec_fn": folder.rmdir}


def python(deque, code, env=None, **settings):
    """What Deque refuses with, from Python."""
    script = f"from jupyter_deque import *\ntry: {code}\nexcept DequeError as error: print(ascii(error.message))"
    return subprocess.check_output([sys.executable, "-c", script], env=deque.env | (env or {}), text=True, **settings)


@pytest.mark.parametrize(
    "words",
    [
        ("submit", "a.py"),
        ("run", "--", "true"),
        ("rerun", 1),
        ("fetch", 1, "got"),
        (*SIMULATE, "t.csv"),
        ("template", "set", "a", "a.yaml"),
        ("environment", "set", "a", "r.txt"),
        ("pool", "add", "a", "--kubeconfig", "config"),
        ("serve", "--config", "c.py"),
    ],
    ids=lambda words: words[0],
)
def test_a_deleted_folder_is_named(common, tmp_path, words):
    common.succeed("--", "true")
    assert "has been deleted" in common.refused(*words, **deleted(tmp_path / "gone"))


def test_the_doctor_works_in_a_deleted_folder_and_python_names_it(common, tmp_path):
    assert "Notebooks can use" in common.call("doctor", **deleted(tmp_path / "gone")).stdout
    assert "has been deleted" in python(common, "Client().submit('true')", **deleted(tmp_path / "gone"))


@pytest.mark.slow
def test_accents_work_in_an_ascii_locale(idle):
    idle.env |= ASCII
    folder = idle.write("été/é.sh", 'echo "$1 $WORD $(basename "$PWD")" | tee "$DEQUE_OUTPUT/é"').parent
    assert idle("run", "--name", "é", "-e", "WORD=è", "é.sh", "à", cwd=folder) == "à è été\n"
    idle("fetch", 1, "reçu")
    assert (idle.work / "reçu/é").read_text() == "à è été\n"
    idle.write("été/é.ipynb", notebook(("x = 'a'", "parameters"), "print(x)"))
    assert idle("run", "-p", "x=é", "été/é.ipynb") == "é\n"
    calls = ["submit('\\xe9.sh')", "new_notebook('cpu-small', '\\xe9')", "job(1).fetch('\\xe9')", "backup('\\xe9')"]
    for call in (*calls, "submit('true')"):
        assert "LC_ALL=C.UTF-8" in python(idle, f"Client().{call}", cwd=folder)


def test_a_latin_1_name_is_read_where_only_its_content_matters_and_else_named(common):
    common("template", "set", "latin", common.write(f"{LATIN_1}.yaml", "resources: {cpus: 2}"))
    common("environment", "set", "latin", common.write(f"{LATIN_1}.txt", "six"))
    assert "1 job" in common(*SIMULATE, common.write(f"{LATIN_1}.csv", TRACE))
    script = common.write(f"{LATIN_1}/a.sh", "true")
    for words, cwd in (([script], common.work), (["a.sh"], script.parent)):
        assert "not UTF-8" in common.refused("submit", *words, cwd=cwd)


def test_dots_after_a_link_lead_where_they_do_for_any_program(common):
    far = common.write("far/a.sh", 'echo far "$PWD" "$DEQUE_OUTPUT"').parent
    common.write("near/a.sh", "echo near")
    near = common.write("near/job.yaml", "{file: link/../a.sh, work_dir: link/.., output: link/../out}").parent
    (far / "inner").mkdir()
    (near / "link").symlink_to(far / "inner")
    common.write("far/inner/job.yaml", "{file: ../a.sh, work_dir: .., output: ../out}")
    common("template", "set", "linked", near / "job.yaml")
    typed = ["--work-dir", "link/..", "--output", "link/../out", "link/../a.sh"]
    for words in (typed, ["job.yaml"], ["link/job.yaml"], ["-t", "linked"]):
        assert common.succeed(*words, cwd=near) == f"far {far} {far}/out\n"
    common.write("far/t.csv", TRACE)
    assert "1 job" in common(*SIMULATE, "link/../t.csv", cwd=near)
    common("template", "set", "linked", "link/../inner/job.yaml", cwd=near)
