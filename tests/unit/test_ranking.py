import pytest

from jupyter_deque.controller.job_sets.ranking import ranked
from jupyter_deque.model.job import Job
from jupyter_deque.model.spec import Spec
from jupyter_deque.protocol.api import SweepSummary

SUMMARY = SweepSummary(id=1, kind="sweep", name="a", user="u", states={}, ended=True)


def trial(job_id, state="succeeded", parameters=None, **metrics):
    spec = Spec(parameters=parameters or {})
    return Job(id=job_id, name="a", user="u", queue="q", submitted_at=0, state=state, spec=spec, metrics=metrics)


@pytest.mark.parametrize("end", ["failed", "cancelled", "timed_out"])
def test_a_trial_that_did_not_finish_is_below_all_that_did(end):
    jobs = [trial(1, end, loss=0.1), trial(2, loss=0.9), trial(3, "running", loss=0.2), trial(4, loss=0.5)]
    jobs += [trial(5, "pending"), trial(6, loss=None), trial(7, end, loss=0.05)]
    assert [job.id for job in ranked(SUMMARY, jobs, None, None).jobs] == [4, 2, 3, 6, 7, 1, 5]


@pytest.mark.parametrize(
    ("reported", "metric", "goal"),
    [
        ("lr val_loss", "val_loss", "min"),
        ("learning_rate global_step batch_size sharpness", "sharpness", "max"),
        ("train_loss val_loss", "val_loss", "min"),
        ("loss eval/accuracy", "eval/accuracy", "max"),
        ("test_acc valAcc", "valAcc", "max"),
        ("grad_norm time loss_scale loss acc", "loss", "min"),
        ("epoch cherries", "cherries", "max"),
        ("apple_f1", "apple_f1", "max"),
        ("n valRMSE", "valRMSE", "min"),
        ("lr step", None, "max"),
    ],
)
def test_the_metric_is_one_that_judges_the_result(reported, metric, goal):
    sweep = ranked(SUMMARY, [trial(1, **dict.fromkeys(reported.split(), 1))], None, None)
    assert (sweep.metric, sweep.goal) == (metric, goal)


def test_a_parameter_that_is_only_reported_back_is_no_metric():
    jobs = [trial(n, parameters={"error_budget": f"{n}e-1"}, error_budget=n / 10, gain=n) for n in (1, 2)]
    assert ranked(SUMMARY, jobs, None, None).metric == "gain"
    assert ranked(SUMMARY, jobs, "error_budget", None).metric == "error_budget"
    assert ranked(SUMMARY, [trial(1, parameters={"loss": "huber"}, loss=3)], None, None).metric == "loss"
