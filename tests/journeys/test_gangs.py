"""Jobs on several nodes, without a framework."""

import venv

import pytest

from tests.support import Deque, wait_for
from tests.support.team import team

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("gangs")]
TWO = ("--nodes", 2, "--gpus", 1)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The controller's own host and an agent in one pool, and another agent in a pool of its own."""
    deque = Deque(tmp_path_factory.mktemp("gangs"))
    deque.configure(retry_backoff="0.1s")
    deque.seen = deque.work.parent / "seen"
    deque.seen.mkdir()
    with team(deque, "--name", "head", "--gpu-ids", "0,1", "--cpus", "8") as lab:
        lab.agent("one")
        lab.agent("apart", "--gpu-ids", "0,1", "--cpus", "8", "--pool", "other")
        yield lab


@pytest.fixture
def deque(lab):
    yield lab.deque
    wait_for(lambda: {gpu["state"] for gpu in lab.deque.api("GET", "gpus")} == {"free"}, "all to be released")


def test_a_gang_starts_whole_in_one_pool_and_its_logs_and_outputs_are_merged(lab, deque):
    assert "the most that one pool has is 2" in deque.refused("submit", "--nodes", 3, "--", "true")
    blocker = deque.submit("--gpus", 2, "--pool", "default", "--", "sleep 999")
    line = "echo $DEQUE_RANK of $DEQUE_NODES $DEQUE_HOSTS; echo $DEQUE_NODE >$DEQUE_OUTPUT/$DEQUE_RANK; printf last"
    job_id = deque.submit(*TWO, "--", line)
    assert deque.job(job_id)["reason"].startswith("Needs 2 nodes of one pool with 1 GPU each; 1 has enough free")
    deque("cancel", blocker)
    deque.until(job_id, "succeeded")
    hosts = f"{lab.net.address},{lab.agents['one'].host.address}"
    expected = [f"[rank {rank}] {text}" for rank in (0, 1) for text in (f"{rank} of 2 {hosts}", "last")]
    assert sorted(deque.log(job_id).splitlines()) == expected
    assert deque("logs", job_id, "--rank", 1) == f"1 of 2 {hosts}\nlast"
    deque("fetch", job_id, "out")
    assert [(deque.work / "out" / rank).read_text() for rank in "01"] == ["head\n", "one\n"]


def test_when_a_rank_fails_the_rest_are_stopped_and_the_whole_gang_is_retried(deque):
    line = f"""echo $DEQUE_ATTEMPT $(cat $DEQUE_OUTPUT/* 2>/dev/null); up={deque.seen}/$DEQUE_ATTEMPT
[ $DEQUE_RANK = 1 ] || {{ echo a >$DEQUE_OUTPUT/0; touch $up; exec sleep 999; }}
until [ -e $up ]; do sleep 0.05; done; echo b >$DEQUE_OUTPUT/1; exit 5"""
    job = deque.until(deque.submit(*TWO, "--retries", 1, "--", line), "failed")
    assert (job["reason"], job["exit_code"]) == ("Rank 1, on one, failed first. Exited with code 5.", 5)
    assert [deque("logs", job["id"], "--rank", rank) for rank in (0, 1)] == ["1\n2 a b\n"] * 2


def test_no_rank_runs_until_all_can_and_faults_leave_the_merged_log_whole(lab, deque):
    one, stop = lab.agents["one"], deque.seen / "stop"
    one.host.cut()
    job_id = deque.submit(*TWO, "--", f"i=0; until [ -e {stop} ]; do echo $i; i=$((i + 1)); sleep 0.01; done")
    one.until("offline")
    assert (deque.job(job_id)["state"] in ("starting", "pending"), deque.log(job_id)) == (True, "")
    one.host.heal()
    deque.until_logged(job_id, "[rank 1] 20\n")
    lab.restart_controller()
    stop.touch()
    deque.until(job_id, "succeeded")
    for rank in (0, 1):
        numbers = [int(line.split()[2]) for line in deque.log(job_id).splitlines() if line.startswith(f"[rank {rank}]")]
        assert numbers == list(range(len(deque("logs", job_id, "--rank", rank).split())))


def test_gangs_share_hosts_and_are_preempted_whole(deque):
    first, second = (
        deque.submit(*TWO, "--queue", "spare", "--", "touch $DEQUE_OUTPUT/$DEQUE_RANK; echo $MASTER_PORT; sleep 999")
        for _ in range(2)
    )
    for job_id in (first, second):
        deque.until_logged(job_id, "[rank 1]")
        deque.until_logged(job_id, "[rank 0]")
    assert deque.json("fetch", first, "live") == ["live/0", "live/1"]
    assert deque("logs", first, "--rank", 1) != deque("logs", second, "--rank", 1)
    deque.succeed("--gpus", 1, "--pool", "default", "--", "true")
    assert sorted(len(deque.until(job_id, "running")["attempts"]) for job_id in (first, second)) == [1, 2]
    deque("cancel", first, second)


def test_a_finished_job_runs_again_on_two_nodes_and_a_missing_framework_is_named(deque):
    deque.until(job_id := deque.submit("--", "echo $DEQUE_NODES"), "succeeded")
    deque.until(again := int(deque("rerun", job_id, "--nodes", 2)), "succeeded")
    assert sorted(deque.log(again).splitlines()) == ["[rank 0] 2", "[rank 1] 2"]
    bare = deque.submit("--framework", "Torch", "--nodes", 2, "--", "true", env={"PATH": "/usr/bin:/bin"})
    assert "--framework pytorch needs the package torch" in deque.until(bare, "failed")["reason"]


# Stands in for torchrun, and only one Python has it.
TORCHRUN = "import os, sys\nprint('launched by', sys.prefix, flush=True)\nos.execv(sys.argv[2], sys.argv[2:])"


@pytest.fixture(scope="module")
def own_python(common):
    venv.create(prefix := common.work / "own", symlinks=True)
    (packages,) = prefix.glob("lib/*/site-packages")
    for name, text in {"__init__.py": "", "distributed/run.py": TORCHRUN}.items():
        common.write(packages / "torch" / name, text)
    common.write("where.py", "#!own/bin/python\nimport sys; print('ran in', sys.prefix)").chmod(0o755)
    common.write("activates.sh", 'cd "$(dirname "$0")"/own\n# python is ours\n. bin/activate\npython ../where.py')
    return prefix


@pytest.mark.parametrize(
    "words",
    [
        ["--", "own/bin/python", "where.py"],
        ["--", "env", "A=1", "own/bin/python3", "-u", "where.py"],
        ["--", "./where.py"],
        ["--", "cd own && A='b; c' nice bin/python ../where.py 2>&1 | cat"],
        ["--", "python3 -c pass; PY=own/bin/python; $PY where.py"],
        ["--", "sh", "-c", 'export PATH="$PWD/own/bin:$PATH"; python where.py'],
        ["--setup", ". own/bin/activate", "--", "python", "where.py"],
        ["activates.sh"],
    ],
    ids=["path", "env", "shebang", "line", "variable", "export", "setup", "script"],
)
def test_a_framework_is_started_by_the_python_that_the_command_names(common, own_python, words):
    log = common.succeed("--framework", "pytorch", *words, env={"PATH": "/usr/bin:/bin"})
    assert log.splitlines() == [f"launched by {own_python}", f"ran in {own_python}"]


def test_a_job_that_starts_its_own_launcher_needs_no_framework_in_the_default_python(common):
    words = ["--framework", "pytorch", "--no-wrap", "--", "echo $WORLD_SIZE"]
    assert common.succeed(*words, env={"PATH": "/usr/bin:/bin"}) == "1\n"
