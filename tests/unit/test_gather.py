"""What a submission learns of its script and its repository."""

import os
import shutil
import subprocess

import pytest

from jupyter_deque.model.errors import Invalid
from jupyter_deque.submit.gather import gather
from jupyter_deque.submit.git import checked_out
from jupyter_deque.submit.shell import Shell

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(folder, *words):
    command = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
    return subprocess.check_output(command, text=True).strip()


def commit(folder):
    git(folder, "commit", "-q", "--allow-empty", "-m", "next")
    return git(folder, "rev-parse", "HEAD")


def origin_of(folder, spec=None, **variables):
    return gather(spec or {}, Shell(str(folder), variables=os.environ | variables))


@pytest.fixture
def repository(tmp_path):
    git(tmp_path, "init", "-q", "repository")
    return tmp_path / "repository"


@needs_git
@pytest.mark.parametrize(
    ("words", "place"),
    [
        pytest.param(["status"], "src", id="beneath the top"),
        pytest.param(["pack-refs", "--all"], ".", id="packed refs"),
        pytest.param(["checkout", "-q", "--detach"], ".", id="detached"),
        pytest.param(["worktree", "add", "-q", "../tree"], "../tree", id="work tree"),
    ],
)
def test_the_commit_is_recorded_and_the_next_one_is_noticed(repository, words, place):
    first = commit(repository)
    git(repository, *words)
    (folder := repository / place).mkdir(exist_ok=True)
    before = origin_of(folder)
    commit(folder)
    assert before["commit"] == first
    assert all("/.git/" in path for path in before["fingerprints"])
    assert before["fingerprints"] != origin_of(folder)["fingerprints"]


@needs_git
def test_a_hook_submits_with_the_commit_of_its_folder(repository, tmp_path):
    git(tmp_path, "init", "-q", "hooked")
    first = commit(repository)
    assert origin_of(repository, GIT_DIR=str(tmp_path / "hooked/.git"))["commit"] == first


@needs_git
def test_there_is_no_commit_before_the_first_or_without_git_or_where_git_refuses(repository):
    assert origin_of(repository)["commit"] is None
    commit(repository)
    assert origin_of(repository, PATH=str(repository))["commit"] is None
    distrustful = {
        "GIT_TEST_ASSUME_DIFFERENT_OWNER": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_SYSTEM": os.devnull,
    }
    assert origin_of(repository, **distrustful)["commit"] is None


def test_git_is_started_only_in_a_repository(tmp_path):
    (tmp_path / "git").write_text(f"#!/bin/sh\n: > {tmp_path}/started\n")
    (tmp_path / "git").chmod(0o755)
    shell = Shell(variables={"PATH": str(tmp_path)})
    checked_out(str(tmp_path), shell)
    assert not (tmp_path / "started").exists()
    (tmp_path / ".git").mkdir()
    checked_out(str(tmp_path), shell)
    assert (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("comment", "encoding", "runs_in_place"),
    [
        ("", "utf-8-sig", True),
        ("coding: utf-8", "utf-8", True),
        ("coding: cp1252", "cp1252", True),
        ("", "utf-16", False),
    ],
)
def test_a_script_is_read_as_python_reads_it(tmp_path, comment, encoding, runs_in_place):
    (tmp_path / "a.py").write_text(text := f"# {comment}\nprint('€')\n", encoding)
    file = origin_of(tmp_path, {"file": "a.py"})["file"]
    assert (file["text"], file["runs_in_place"]) == (text, runs_in_place)


@pytest.mark.parametrize("data", [b"print('\xe9')", b"\n\nprint('\xe9')", b"# coding: nonsense", b"# coding: hex"])
def test_a_script_that_python_cannot_read_is_refused(tmp_path, data):
    (tmp_path / "a.py").write_bytes(data)
    with pytest.raises(Invalid, match=r"a\.py.* Save the file as UTF-8"):
        origin_of(tmp_path, {"file": "a.py"})
