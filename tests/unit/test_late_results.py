"""What becomes of a job whose files can't be saved, or whose node is heard from after it was given up."""

import pytest

from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.model.job import Attempt, Choice, JobRecord, Task
from jupyter_deque.model.spec import Spec
from jupyter_deque.protocol.tasks import Place, Report, Result


def running(ranks=1, **fields):
    spec = Spec.parse({"command": "true", "time_limit": "1m", "distributed": {"nodes": ranks}, **fields})
    attempt = Attempt(number=1, tasks=[Task(node=f"n{r}", rank=r) for r in range(ranks)], placed_at=1, started_at=2)
    about = {"id": 7, "name": "it", "user": "ada", "queue": "default", "submitted_at": 0, "origin_key": ""}
    return JobRecord(
        **about, state="running", request={}, choices=[Choice(template=None, spec=spec)], attempts=[attempt]
    )


def ended(cause, exit_code=None, **more):
    result = Result(cause=cause, exit_code=exit_code, ended_at=9)
    return Report(place=Place("jobs", "7"), started_at=2, result=result, **more)


SILENT, DONE = ended("lost", files_left=True), ended("exited", 0, metrics={"loss": 1})
UNREAD = ended("exited", 0, files_trouble="a (no)", files_left=True)


@pytest.mark.parametrize(
    ("report", "state", "outcome"),
    [
        pytest.param(UNREAD, "failed", "failed", id="its node keeps them, so running it again is no mend"),
        pytest.param(UNREAD.but(files_left=False), "pending", "lost", id="they are gone"),
        pytest.param(UNREAD.but(result=ended("exited", 1).result), "pending", "failed", id="it had failed anyway"),
    ],
)
def test_a_job_has_not_succeeded_until_its_files_are_safe(report, state, outcome):
    job = lifecycle.observe(running(retries=1), [report], 1)
    assert (job.state, job.attempts[0].outcome, "a (no)" in job.attempts[0].reason) == (state, outcome, True)


@pytest.mark.parametrize(
    ("fields", "before", "late", "state", "outcome"),
    [
        pytest.param({}, [SILENT], DONE, "succeeded", "succeeded", id="given up for good"),
        pytest.param({"retries": 1}, [SILENT], DONE, "succeeded", "succeeded", id="its retry is called off"),
        pytest.param({"retries": 1}, [SILENT], ended("exited", 3), "pending", "failed", id="its retry is due"),
        pytest.param({"retries": 1}, [SILENT], ended("timed_out"), "timed_out", "timed_out", id="at its limit"),
        pytest.param({"requeues": 1}, [SILENT], ended("timed_out"), "pending", "timed_out", id="and requeued"),
        pytest.param({}, [SILENT], ended("stopped"), "failed", "lost", id="no news"),
        pytest.param({}, [UNREAD], DONE, "succeeded", "succeeded", id="its files came after all"),
        pytest.param({}, [SILENT, DONE], DONE, "succeeded", "succeeded", id="the last of a gang"),
        pytest.param({}, [SILENT, SILENT], DONE, "failed", "lost", id="another rank is still away"),
    ],
)
def test_a_late_result_counts(fields, before, late, state, outcome):
    job = lifecycle.count_late(lifecycle.observe(running(len(before), **fields), before, 1), 1, 0, late, 1)
    assert (job.state, job.attempts[0].outcome, job.attempts[0].tasks[0].files_left) == (state, outcome, False)
    assert (job.ended_at is not None, job.metrics) == (job.ended, {"loss": 1} if state == "succeeded" else {})


def test_a_cancelled_job_is_not_queued_again_by_a_late_failure():
    job = lifecycle.cancel(lifecycle.observe(running(retries=1), [SILENT], 1), "Cancelled by ada.", 10)
    assert lifecycle.count_late(job, 1, 0, ended("exited", 3), 1).state == "cancelled"
