"""A build that fails on one node."""

import pytest

from tests.support import wait_for
from tests.support.packages import slow_project
from tests.support.team import team

pytestmark = pytest.mark.slow
USES_IT = ("--requirements", "r.txt", "--", "python -c 'import slow' && echo ran on $DEQUE_NODE")


def project(deque, fails_if):
    """Each build of it is counted, and dies where the shell's test holds. A node's home is in its Python's path."""
    line = f"echo >>{deque.work}/tries; if {fails_if}; then echo error: no space; kill -9 $PPID; fi"
    slow_project(deque.work / "project", line)
    deque.write("r.txt", "--no-index\n./project")


def tries(deque):
    return (deque.work / "tries").read_text().count("\n")


def test_the_line_waits_for_a_node_where_it_builds(idle):
    project(idle, "grep -q agents/bad/ /proc/$PPID/cmdline")
    with team(idle, apart=False) as lab:
        lab.agent("good", "--cpus", "1")
        idle.until(busy := idle.submit("--", idle.gate("busy")), "running")
        lab.agent("bad", "--cpus", "8")
        idle("submit", "--sweep", "n=1..3", "--name", "trial", *USES_IT[:-1], f"{USES_IT[-1]} {{n}}")
        trials = range(busy + 1, busy + 4)

        def has_failed_there():
            job = idle.job(trials[0])
            assert job["state"] == "pending", job
            return "could not be built on bad" in job["reason"]

        wait_for(has_failed_there, lambda: idle.job(trials[0]), 120)
        idle.open("busy")
        for job_id in trials:
            idle.until(job_id, "succeeded", timeout=120)
            assert "ran on good" in idle.log(job_id)
        assert tries(idle) == 2


def test_another_template_takes_over(deque):
    project(deque, "true")
    deque("template", "set", "broken", deque.write("a.yaml", "environment: {requirements: r.txt}"))
    deque("template", "set", "bare", deque.write("b.yaml", "resources: {gpus: 2}"))
    deque.until(deque.submit("--gpus", 2, "--", deque.gate("busy")), "running")
    job_id = deque.submit("-t", "broken,bare", "--", "true")
    wait_for(lambda: "could not be built" in deque.job(job_id)["reason"], lambda: deque.job(job_id), 120)
    deque.open("busy")
    assert deque.until(job_id, "succeeded")["template"] == "bare"


def test_a_retry_builds_again(idle):
    idle.configure(retry_backoff="0.01s")
    project(idle, f"[ $(wc -l <{idle.work}/tries) = 1 ]")
    idle.serve().until(idle.submit("--retries", 1, *USES_IT), "succeeded", timeout=120)
    assert tries(idle) == 2
