"""Letting colleagues read a job, with real accounts and groups."""

import contextlib
import json
import subprocess
import sys

import pytest

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Forbidden, NotFound
from tests.support.lab import member, public_deque
from tests.support.notebooks import EARNS_A_SAVE, notebook
from tests.support.team import team

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sharing")]
WORK = """echo hello; echo '{"metrics": {"loss": 2}}' >> $DEQUE_REPORTS; echo weights > $DEQUE_OUTPUT/model"""


@pytest.fixture(scope="module")
def lab():
    with contextlib.ExitStack() as stack:
        root = stack.enter_context(public_deque())
        lab = stack.enter_context(team(root, "--shared", "--cpus", 8, apart=False))
        lab.ada, lab.bob, lab.cyd = (stack.enter_context(member(root)) for _ in range(3))
        lab.as_bob = Connection(lab.url, root("token", "create", "--user", lab.bob.name).strip())
        yield lab


def test_a_reader_gets_all_but_the_secrets_until_it_is_taken_back(lab):
    ada, bob = lab.ada, lab.bob
    ada.until(job := ada.submit("-e", "KEY=swordfish", "--", "sh", "-c", WORK), "succeeded")
    assert f"deque share {job} {bob.name}" in bob.refused("logs", job)
    assert ada("share", job, bob.name) == f"Job {job} is shared with {bob.name}.\n"

    lab.restart_controller()
    assert bob("logs", job) == "hello\n"
    shown = bob.json("show", job)
    assert (shown["metrics"], shown["spec"]["command"][-1]) == ({"loss": 2}, WORK)
    assert "swordfish" not in json.dumps(shown)
    assert "KEY" not in json.dumps(shown)
    bob("fetch", job, "got")
    assert (bob.work / "got/model").read_text() == "weights\n"
    assert [(share["id"], share["user"]) for share in bob.json("share")] == [(str(job), ada.name)]
    assert (lab.cyd.json("share"), lab.cyd.json("show", job)["metrics"]) == ([], {})
    assert "Ask them" in bob.refused("share", job, lab.cyd.name)

    assert "nothing was changed" in ada.refused("share", job, "--revoke", "bbo")
    assert "nobody" in ada("share", job, "--revoke", bob.name)
    assert "Ask them" in bob.refused("logs", job)
    assert (bob.json("share"), bob.json("show", job)["metrics"]) == ([], {})


def test_a_group_reads_a_whole_sweep_and_a_followed_log_ends_with_its_right(lab):
    ada, bob = lab.ada, lab.bob
    first, second = ada("submit", "--sweep", "n=1,2", "--", "sh", "-c", "echo n={n}; sleep 300").split()
    ada.until_logged(second, "n=2")
    assert not any(job["spec"]["command"] for job in bob.json("list", "--state", "running"))
    ada("share", f"s{first}", f"@{bob.name}")
    assert all(job["spec"]["command"] for job in bob.json("list", "--state", "running"))
    assert "Ask them" in lab.cyd.refused("logs", second)
    assert bob.call("exec", second, "--", "true").returncode
    follower = bob.start("logs", "-f", second)
    assert follower.stdout.readline() == "n=2\n"
    assert f"deque share s{first} --revoke" in ada.call("share", second, "--revoke").stderr

    ada("share", f"s{first}", "--revoke")
    assert "Ask them" in follower.communicate(timeout=60)[1]
    ada("share", f"s{first}", bob.name)
    ada("cancel", f"s{first}")
    ada.call("wait", f"s{first}")
    ada("delete", f"s{first}")
    assert ada.json("share") == []


def test_saved_variables_are_not_among_a_readers_outputs(lab):
    ada, bob = lab.ada, lab.bob
    ada.write("n.ipynb", notebook(f"key = 'sword' + 'fish'; {EARNS_A_SAVE}", "1 / 0"))
    ada.until(job := ada.submit("--resume-cells", "n.ipynb"), "failed")
    saved = [file["path"] for file in lab.deque.api("GET", f"jobs/{job}/outputs") if "variables." in file["path"]]
    assert saved
    ada("share", job, bob.name)
    assert [file["path"] for file in lab.as_bob.request("GET", f"jobs/{job}/outputs")] == ["n.ipynb"]
    assert bob.json("fetch", job, "cells") == ["cells/n.ipynb"]
    for path in saved:
        with pytest.raises(Forbidden, match="variables"):
            lab.as_bob.request("GET", f"jobs/{job}/outputs/{path}")
        with pytest.raises(Forbidden, match="variables"):
            lab.as_bob.request("POST", f"jobs/{job}/parts/kept/files", {"files": [["0" * 64, 0, 1, f"output/{path}"]]})


def test_a_reader_gets_no_outputs_from_a_folder_that_holds_the_project(lab):
    ada, bob = lab.ada, lab.bob
    ada("run", "--", "mkdir -p all/code; echo swordfish > all/code/.env")
    for output in (".", ".."):
        ada.until(job := ada.submit("--output", output, "--", "echo hello", cwd=ada.work / "all/code"), "succeeded")
        assert "none of its outputs" in ada.call("share", job, bob.name).stderr
        assert bob("logs", job) == "hello\n"
        assert "project folder" in bob.refused("fetch", job, "private")
        for path in ("outputs", "outputs/.env"):
            with pytest.raises(Forbidden, match="project folder"):
                lab.as_bob.request("GET", f"jobs/{job}/{path}")


def test_of_a_named_folder_a_reader_gets_only_what_the_job_made(lab):
    ada, bob = lab.ada, lab.bob
    ada("run", "--", "mkdir results; echo swordfish | tee results/before results/appended > moved")
    work = "cd results; mv ../moved .; mkdir sub; echo mine | tee -a appended edited > sub/own; echo ready"
    job = ada.submit("--output", "results", "--", f"{work}; until [ -e ../go ]; do sleep 0.1; done")
    ada.until_logged(job, "ready")
    ada.until(other := ada.submit("--output", "results/sub", "--", "echo swordfish > results/sub/others"), "succeeded")
    ada("delete", other)
    ada("run", "--", "touch go")
    ada.until(job, "succeeded")
    ada("run", "--", "echo swordfish | tee results/later > results/edited")
    ada("share", job, bob.name)
    assert bob.json("fetch", job, "named") == ["named/sub/own"]
    assert [file["path"] for file in lab.as_bob.request("GET", f"jobs/{job}/outputs")] == ["sub/own"]
    assert b"".join(lab.as_bob.open("GET", f"jobs/{job}/outputs/sub/own").chunks()) == b"mine\n"
    for name in ("before", "appended", "moved", "edited", "later", "sub/others"):
        with pytest.raises(NotFound):
            lab.as_bob.request("GET", f"jobs/{job}/outputs/{name}")
        body = {"files": [["0" * 64, 0, 10, f"output/{name}"]]}
        assert b"swordfish" not in b"".join(lab.as_bob.open("POST", f"jobs/{job}/parts/named/files", body).chunks())


def test_a_reader_gets_nothing_private_of_the_code_on_a_node(lab):
    ada, bob = lab.ada, lab.bob
    lab.agent("one", "--cpus", 2)
    lab.deque("node", "set", "one", "--label", "name=one")
    folder = ada.work / "project"
    ada("run", "--", "mkdir project; echo 'print(1)' > project/a.py; echo swordfish > project/.env")
    work = 'echo weights > "$DEQUE_OUTPUT/model"; cat .env > /dev/null && echo ready; sleep 300'
    job = ada.submit("--snapshot", "--label", "name=one", "--", work, cwd=folder)
    ada.until_logged(job, "ready")
    ada("share", job, bob.name)
    assert bob.json("fetch", job, "running") == ["running/model"]
    bob("checkout", job, "code")
    assert [path.name for path in (bob.work / "code").iterdir()] == ["a.py"]
    body = {"files": [["0" * 64, 0, 10, "source/.env"]]}
    for connection, may in ((lab.deque.connection, True), (lab.as_bob, False)):
        answer = b"".join(connection.open("POST", f"jobs/{job}/parts/rank-0/files", body).chunks())
        assert (b"swordfish" in answer) == may
    ada("cancel", job)


def test_from_python_and_with_names_that_are_wrong(common):
    job = common.submit("--hold", "--output", "results", "--", "true")
    code = f"j = jupyter_deque.Client().job({job}); print(j.share('ada', '@x'), j.unshare('ada'), j.unshare())"
    ran = subprocess.run([sys.executable, "-c", f"import jupyter_deque; {code}"], env=common.env, capture_output=True)
    assert ran.stdout == b"['@x', 'ada'] ['@x'] []\n"
    assert b"no user or group named" in ran.stderr
    assert b"only the files that Deque can tell this job made" in ran.stderr
    assert "cannot name a user" in common.refused("share", job, "a b")
    assert "@NAME" in common.refused("share", job, "@")
    common("cancel", job)
