"""--snapshot and --git."""

import getpass
import os
import subprocess

import pytest

from tests.support import need, wait_for
from tests.support.packages import wheel

pytestmark = pytest.mark.slow


def test_a_snapshot_runs_the_code_as_submitted_and_links_its_data(deque):
    deque.write("train.py", "import lib; print(lib.WORD, open('data/set').read()); open('made', 'w')")
    deque.write("lib.py", "WORD = 'old'")
    deque.write(".gitignore", "data/")
    deque.write("data/set", "old")
    deque.submit("--gpus", 2, "--", deque.gate("gpus"))
    result = deque.call("submit", "--gpus", 1, "--snapshot", "train.py")
    assert "read from the original when the job starts: data (ignored)." in result.stderr
    for name in ("train.py", "lib.py", "data/set"):
        deque.write(name, "new")
    deque.kill_controller()
    deque.open("gpus")
    deque("wait", again := int(deque("rerun", int(result.stdout))), int(result.stdout))
    assert deque.log(int(result.stdout)) == deque.log(again) == "old new\n"
    assert not (deque.work / "made").exists()


def test_code_is_stored_once_and_goes_when_nothing_refers_to_it(deque):
    def stored():
        return sorted(path.read_text() for path in store.iterdir() if path.is_file() and path.read_text()[:1] == "#")

    store = deque.home / "content" / getpass.getuser()
    deque.write("same.txt", "# same")
    for text in ("# first", "# second"):
        deque.write("a.txt", text)
        assert deque.succeed("--snapshot", "--", "cat a.txt") == text
    deque.write("bad.ipynb", "#{")
    assert "JSON is broken" in deque.refused("submit", "--snapshot", "bad.ipynb")
    assert stored() == ["# first", "# same", "# second", "#{"]
    deque("delete", 1)
    deque.kill_controller()
    for path in store.rglob("*"):
        os.utime(path, (0, 0))
    deque.serve()  # which tidies at once
    wait_for(lambda: stored() == ["# same", "# second"], stored)
    deque.until(again := int(deque("rerun", 2)), "succeeded")
    assert deque.log(again) == "# second"


@pytest.fixture
def git(tmp_path):
    def run(*words):
        command = [need("git"), "-C", tmp_path / "repo", "-c", "user.name=t", "-c", "user.email=t@example.org", *words]
        return subprocess.check_output(command, text=True).strip()

    def commit(files):
        for name, text in files.items():
            (tmp_path / "repo" / name).write_text(text)
        run("add", ".")
        run("commit", "-qm", "change")
        return run("rev-parse", "HEAD")

    (tmp_path / "repo/src").mkdir(parents=True)
    run("init", "-q", "-b", "main")
    run.commit, run.url = commit, f"file://{tmp_path}/repo"
    return run


def test_a_git_job_is_pinned_to_the_commit_at_submission(deque, git):
    first = git.commit({"src/a.sh": "#SBATCH --gres=gpu:1\necho first $(git rev-parse HEAD)"})
    git("tag", "-a", "v1", "-m", "one")
    deque.submit("--gpus", 2, "--", deque.gate("gpus"))
    jobs = [deque.submit("--git", f"{git.url}@main", "src/a.sh")]
    second = git.commit({"src/a.sh": "echo second"})
    jobs += [deque.submit("--git", f"{git.url}@{ref}", "src/a.sh") for ref in ("v1", first[:8], first)]
    deque.open("gpus")
    for job_id in jobs:
        assert (deque.until(job_id, "succeeded")["commit"], deque.log(job_id)) == (first, f"first {first}\n")
    deque.write("t.yaml", f"source: {{git: '{git.url}'}}")
    deque("template", "set", "ours", "t.yaml")
    assert deque.succeed("-t", "ours", "src/a.sh") == "second\n"
    assert deque.json("list", "--limit", 1)[0]["commit"] == second
    assert "Could not get nope" in deque.refused("submit", "--git", f"{git.url}@nope", "src/a.sh")
    assert "has no b.sh" in deque.refused("submit", "--git", git.url, "b.sh")


def test_a_password_in_a_url_is_never_shown(common):
    assert "hunter2" not in common.refused("submit", "--git", "http://me:hunter2@127.0.0.1:1/repo@main", "a.py")


def test_requirements_come_from_the_repository_too(deque, git, tmp_path):
    wheel(tmp_path / "repo/wheels", "tiny")
    git.commit({"r.txt": "--no-index\n-f wheels\ntiny", "a.py": "import tiny; print('has', tiny.VERSION)"})
    assert deque.succeed("--git", git.url, "--requirements", "r.txt", "a.py").endswith("has 1.0\n")
