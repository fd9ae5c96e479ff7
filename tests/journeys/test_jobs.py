"""Commands and scripts, through the CLI."""

import json
import os
import re
import signal
import subprocess
import sys
import venv

import pytest

from tests.support import need, wait_for


def test_a_job_runs_as_if_typed_without_credentials(common):
    script = "import json, os, sys; print(json.dumps([os.getcwd(), sys.argv[1:], dict(os.environ), os.umask(0)]))"
    common.write("sub/show.py", script)
    secrets = {"JUPYTERHUB_API_TOKEN": "s", "JPY_API_TOKEN": "s", "JUPYTER_TOKEN": "s", "DEQUE_TOKEN": "s"}
    shell = {"MINE": "a b", "CUDA_VISIBLE_DEVICES": "7", "RAW": "\udcff"} | secrets
    job_id = common.submit("-e", "SET=hunter2", "sub/show.py", "--gpus", "$(x)", env=shell, umask=0o027)
    job = common.until(job_id, "succeeded")
    folder, args, variables, umask = json.loads(common.log(job_id))
    assert (folder, args, umask) == (str(common.work), ["--gpus", "$(x)"], 0o027)
    expected = {"MINE": "a b", "RAW": "\udcff", "SET": "hunter2", "CUDA_VISIBLE_DEVICES": "", "DEQUE_ATTEMPT": "1",
                "DEQUE_JOB_ID": str(job_id), "DEQUE_OUTPUT": job["output"], "DEQUE_RANK": "0", "DEQUE_NODES": "1",
                "DEQUE_NODE": job["attempts"][0]["tasks"][0]["node"]}  # fmt: skip
    assert variables.items() >= expected.items()
    assert not variables.keys() & secrets.keys()
    assert "hunter2" not in common("show", job_id, "--json") + common("list", "--json") + common("show", job_id)


def test_a_script_runs_with_the_python_on_the_path(common, tmp_path):
    venv.create(tmp_path / "other")
    common.write("which.py", "import sys; print(sys.executable)")
    log = common.succeed("which.py", env={"PATH": f"{tmp_path}/other/bin:{common.env['PATH']}"})
    assert log == f"{tmp_path}/other/bin/python\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_scripts_from_windows_run_and_find_their_neighbours(common, encoding):
    common.write("win/neighbour.py", "word = 'é'")
    python = "import sys, neighbour\r\nif __name__ == '__main__':\r\n  print(neighbour.word, sys.argv[1])\r\n"
    common.write("win/A.PY", python.encode(encoding))
    common.write("win/a.sh", '#!/usr/bin/env bash\r\nls "$(dirname "$0")/A.PY"\r\necho é "$1"\r\n'.encode(encoding))
    assert common.succeed("win/A.PY", "x") == "é x\n"
    assert common.succeed("win/a.sh", "x") == f"{common.work}/win/A.PY\né x\n"


@pytest.mark.parametrize(
    ("command", "code", "reason"),
    [
        (["exit 3"], 3, "Exited with code 3."),
        (["kill -SEGV $$"], 139, "Killed by SIGSEGV (exit code 139)."),
        (["kill -KILL 0"], 137, "Killed by SIGKILL (exit code 137)."),
        (["no-such-program", "x"], 127, "Could not run no-such-program: No such file or directory."),
    ],
)
def test_run_exits_with_the_jobs_code(common, command, code, reason):
    result = common.call("run", "--", *command)
    assert (result.returncode, reason in result.stderr) == (code, True), result
    assert common.json("list", "--limit", 1)[0].items() >= {"state": "failed", "exit_code": code}.items()


def test_the_log_is_live_without_flushing(common):
    common.write("slow.py", f"import os; print('first'); os.system({common.gate('live')!r}); print('second')")
    job_id = common.submit("slow.py")
    follower = common.start("logs", job_id, "-f")
    assert follower.stdout.readline() == "first\n"
    common.open("live")
    assert (follower.stdout.read(), follower.wait()) == ("second\n", 0)
    assert common("logs", job_id, "--tail", 1) == "second\n"


def test_a_progress_bar_is_one_line_of_the_logs_end(common):
    job_id = common.api("POST", "jobs", {"command": r"printf 'one\ntwo\n10\r\033[1m20\r30\n'; exit 1"})["id"]
    common.until(job_id, "failed")
    assert common("logs", job_id, "--tail", 2).startswith("two\n10")
    assert common("show", job_id).partition("Log ends")[2].split()[:3] == ["one", "two", "30"]


def test_ctrl_c_cancels_a_run_but_a_lost_terminal_does_not(common):
    for number, state in ((signal.SIGINT, "cancelled"), (signal.SIGHUP, "succeeded")):
        run = common.start("run", "--", f"echo $DEQUE_JOB_ID; {common.gate('terminal')}")
        job_id = int(run.stdout.readline())
        run.send_signal(number)
        assert run.wait() == (130 if number == signal.SIGINT else -signal.SIGHUP)
        if number == signal.SIGHUP:
            common.open("terminal")
        common.until(job_id, state)


def test_a_job_that_fits_passes_one_that_waits_and_that_one_says_why(deque):
    first = deque.submit("-t", "gpu-1", "--", deque.gate("first"))
    big = deque.submit("--gpus", 2, "--", "echo $CUDA_VISIBLE_DEVICES")
    also_big = deque.submit("--gpus", 2, "--", "true")
    assert deque.succeed("--gpus", 1, "--", "echo $CUDA_VISIBLE_DEVICES") == "1\n"
    assert re.fullmatch(r"Needs 2 GPUs on one node; \S+ has 1 free; 1 job is ahead\.", deque.job(also_big)["reason"])
    assert [(gpu["state"], gpu["job"]) for gpu in deque.json("gpus")] == [("busy", first), ("free", None)]
    assert "pretend" in deque("gpus")
    assert deque.call("wait", big, "--timeout", "0.1s").returncode == 124
    deque.open("first")
    deque("wait", first, big, also_big)
    assert deque.log(big) == "0,1\n"
    assert deque.job(big)["ended_at"] <= deque.job(also_big)["started_at"]


APPENDS = 'cd "$DEQUE_OUTPUT"; mkdir -p "a b"; echo $WORD >> "a b/é%.txt"; ln -sf /etc/hostname link; exit 1'


def test_a_rerun_starts_with_an_empty_output_unless_it_resumes(common):
    first = common.submit("-e", "WORD=one", "--", APPENDS)
    assert common.call("wait", first).returncode == 1
    resumed = int(common("rerun", first, "--resume", "-e", "WORD=two"))
    fresh = int(common("rerun", first))
    for job_id, text in ((first, "one\n"), (resumed, "one\ntwo\n"), (fresh, "one\n")):
        common.until(job_id)
        assert common.json("fetch", job_id, f"got{job_id}") == [f"got{job_id}/a b/é%.txt", f"got{job_id}/link"]
        assert os.readlink(common.work / f"got{job_id}/link") == "/etc/hostname"
        assert (common.work / f"got{job_id}/a b/é%.txt").read_text() == text


def test_a_deleted_job_takes_its_output_along_and_its_id_is_not_used_again(common):
    output = common.until(job_id := common.submit("--", APPENDS))["output"]
    assert os.listdir(output)
    common("delete", job_id)
    assert not os.path.exists(output)
    assert f"There is no job {job_id}" in common.refused("show", job_id)
    assert common.until(common.submit("--", "true"))["id"] == job_id + 1


def test_a_rerun_drops_the_parameters_and_variables_that_it_is_told_to(common):
    first = common.submit("-e", "A=1", "-e", "B=2", "-p", "x=3", "-p", "y=4", "--", "echo $A $B {y}")
    common.until(again := int(common("rerun", first, "--without", "A", "--without", "x")), "succeeded")
    assert common("logs", again) == "2 4\n"
    assert list(common.job(again)["spec"]["parameters"]) == ["y"]
    assert 'no parameter, variable, secret or mount "A". It has: y, B.' in common.refused(
        "rerun", again, "--without", "A"
    )


def test_a_named_output_folder_is_used_and_outlives_its_job(common):
    common.until(job_id := common.submit("--output", "runs/{id}", "--", "echo 1 > $DEQUE_OUTPUT/a"), "succeeded")
    common.until(again := int(common("rerun", job_id)), "succeeded")
    common("fetch", job_id, f"runs/{job_id}")
    common("delete", job_id, again)
    assert [(common.work / f"runs/{n}/a").read_text() for n in (job_id, again)] == ["1\n", "1\n"]


def test_a_parameter_in_a_shell_line_stays_a_value(common):
    assert common.succeed("-p", "word=a; echo $HOME", "--", "word=b; echo {word} ${word}") == "a; echo $HOME b\n"
    assert common.succeed("-p", "w='\" $x", "--", """echo "<{w}>" '<{w}>' \\'{w}""") == """<'" $x> <'" $x> ''" $x\n"""


def test_a_job_records_its_commit_and_says_when_its_code_changed(deque):
    git = [need("git"), "-C", deque.work, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    deque.write("train.py", "print('old')")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"], ["pack-refs", "--all"]):
        subprocess.run([*git, *words], check=True)
    deque.submit("--gpus", 2, "--", deque.gate("gpus"))
    job_id = deque.submit("--gpus", 1, "--live", "train.py")
    deque.write("train.py", "print('newer')")
    deque.open("gpus")
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert deque.until(job_id, "succeeded")["commit"] == commit
    assert deque.log(job_id).splitlines() == [
        "[deque] The code changed while this job waited (train.py). It runs as it is now.",
        "newer",
    ]


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("submit --gpus 8 -- true", "the most that one node has is 2. Use --gpus 2"),
        ("submit --cpus 64 -- true", "Use --cpus 8"),
        ("submit --memory 1TB -- true", "has is 8GiB"),
        ("submit --gpus 1 --gpu-model h100 -- true", "there are only: a pretend GPU"),
        ("submit --gpus -1 -- true", "resources.gpus: this must be greater than or equal to 0"),
        ("submit --gpu 1 -- true", 'Did you mean "--gpus"?'),
        ("submit --gres=gpu:1 -- true", 'Did you mean "--gpus"?'),
        ("submit -p spare -- true", "choose a queue with --queue"),
        ("submit --nodes 257 -- true", "this must be at most 256"),
        (f"submit --name {'n' * 201} -- true", "name: this has more than 200 characters. Shorten it."),
        (f"submit --parameters {'[' * 5000} -- true", "--parameters nests deeper than 32 levels"),
        ("submit --sweep a=uniform(0,1) --samples 10001 -- true", "Take fewer samples"),
        ("submit --time 2:30 -- true", "Write 2h30m or 2m30s"),
        ("submit --memory 16 -- true", "Write 16MiB or 16GiB"),
        ("submit -t gpu1 -- true", 'Did you mean "gpu-1"?'),
        ("submit --queue nope -- true", "There are: default"),
        ("submit -e NAME -- true", "NAME=VALUE"),
        ("submit --work-dir nowhere -- true", "There is no folder"),
        ("submit notes.tx", 'Did you mean "notes.txt"?'),
        ("submit notes.txt", "deque submit -- PROGRAM notes.txt"),
        ("submit python notes.txt", "put -- before it"),
        ("submit", "nothing to run"),
        ("service up gone", "There is no service gone to update"),
        ("show 999", "There is no job 999. See the jobs with: deque list --all"),
        ("logs ../status", "is not a job id"),
        ("cancel 999", "There is no job 999"),
        ("rerun 999", "There is no job 999"),
        ("wait 1 --timeout 5", "Write 5s, 5m or 5h"),
        ("list --state done", "'pending'"),
        ("sumbit", 'Did you mean "submit"?'),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_is_refused_with_its_mend(common, words, says):
    common.write("notes.txt", "hello")
    assert says in common.refused(*words.split())


def test_a_name_cannot_steer_the_terminal(common):
    common.until(job_id := common.submit("--name", "\x1b[2Jx", "--", "true"))
    for shown in (common("list"), common("show", job_id)):
        assert "\x1b" not in shown
        assert "\\x1b[2Jx" in shown


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_the_completion_code_is_sound_in_its_shell(common, shell):
    subprocess.run([need(shell), "-n"], input=common("completion", shell), text=True, check=True)


def test_tab_completes_commands_options_and_templates(common):
    def offered(line):
        script = f"""eval "$(deque completion bash)"; COMP_LINE='{line}' COMP_POINT={len(line)}
            _python_argcomplete deque; echo "${{COMPREPLY[@]}}" """
        return subprocess.run(["bash", "-c", script], env=common.env, capture_output=True, text=True).stdout.split()

    assert offered("deque su") == ["submit", "suspend"]
    assert offered("deque submit --gpu-me") == ["--gpu-memory"]
    assert offered("deque submit -t gpu") == ["gpu-1", "gpu-2"]


def test_an_empty_word_too_many_is_refused_in_words(common):
    assert "unrecognized arguments" in common.refused("list", "")


def test_a_rerun_whose_environment_is_no_map_is_refused_in_words(common):
    job_id = common.submit("--", "true")
    wait_for(lambda: common.job(job_id)["ended_at"], "the job")
    assert "environment: this must be a map" in common.refused("rerun", job_id, "--set", "environment=3")


def test_submit_looks_for_no_translations(common):
    result = common.call("submit", "--", "true", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"argparse", "gettext", "locale"} == {"argparse"}
    wait_for(lambda: common.job(int(result.stdout))["ended_at"], "the job")
    assert "--gpus: expected one argument" in common.refused("submit", "--gpus")


@pytest.mark.parametrize("is_repository", [False, True])
def test_submit_imports_nothing_heavy_but_what_asks_git(common, tmp_path, is_repository):
    if is_repository:
        subprocess.run([need("git"), "init", "-q", tmp_path], check=True)
    code = "import sys; from jupyter_deque.cli.main import main; main(['submit', '--', 'true']); print(*sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", code], env=common.env, cwd=tmp_path, text=True)
    job_id, *modules = said.split()
    heavy = {"pydantic", "tornado", "yaml", "traitlets", "http", "subprocess", "dataclasses"} & set(modules)
    assert heavy <= ({"subprocess"} if is_repository else set())
    wait_for(lambda: common.job(job_id)["ended_at"], "the job")
