"""Warnings, names and tables that keep a sweep's results from being misread."""

import pytest

from jupyter_deque.cli.sweeps import _describe
from jupyter_deque.client.fetching import _why_empty
from jupyter_deque.model.metric_names import usual_goal
from tests.controller.test_searches import ASHA, curve, report, run


@pytest.mark.parametrize(
    ("goal", "names"),
    [
        ("min", "bpc bpb val_ce ece eval/nll kl_div brier_score RMSE cross_entropy davies_bouldin_score"),
        ("max", "dice ace piece_count kl_reward accuracy entropy"),
        ("max", "neg_log_loss test_neg_mean_squared_error neg_brier_score neg_mean_poisson_deviance"),
        ("max", "d2_absolute_error_score d2_log_loss_score"),
    ],
)
def test_a_goal_is_guessed_from_whole_words(goal, names):
    assert {name: usual_goal(name) for name in names.split()} == dict.fromkeys(names.split(), goal)


@pytest.mark.parametrize(
    "metric",
    [
        *("neg_log_likelihood", "neg_loss", "error_reduction", "accuracy_drop", "negative_reward"),
        *("ter_score", "anomaly_score", "error_free_rate", "time_to_accuracy"),
    ],
)
def test_a_name_that_could_mean_either_needs_a_goal(bench, metric):
    assert "Add --goal min or --goal max" in bench.refusal("POST", "jobs", bench.request(metric=metric))


def test_a_sweep_says_which_jobs_have_no_rank_and_why(bench, capsys):
    first = bench.sweep(3, metric="val_loss")
    for job_id, row in enumerate([{"val_loss": 1}, {"val_loss": float("nan")}, {"val-loss": 1}], first):
        run(bench, job_id, [row], at_once=True)
    _describe(bench.get(f"sweeps/{first}"))
    said = capsys.readouterr().err
    assert f"Job {first + 1}: Its val_loss was never a finite number" in said
    assert f'Job {first + 2}: It never reported val_loss, so it has no rank. Did you mean "val-loss"?' in said


@pytest.mark.parametrize(
    ("spec", "warning"),
    [
        ({"command": "true", "name": "run-{n}"}, "n is only in --name or --output"),
        ({"args": ["--metric", "loss"]}, "`--metric` after the file is the file's own"),
        ({"args": ["--stop-early=asha"], "metric": "loss"}, "Deque stops no job early"),
        ({"max_steps": 4}, "Without --stop-early"),
        (ASHA | {"step_metric": "batches"}, 'only if they report "loss" and "batches"'),
    ],
)
def test_warnings_at_submission(bench, spec, warning):
    job = bench.submit(**{"command": "echo {n}", "sweep": {"n": "1,2"}} | spec)
    assert warning in " ".join(bench.job(job)["warnings"])


def test_overrides_are_not_handed_to_a_pipes_end(bench):
    request = bench.request(command="python app.py | tee log", sweep={"model.depth": "3,4"})
    assert "model.depth={model.depth}" in str(bench.refusal("POST", "jobs", request))


def test_a_sweeps_name_has_no_placeholder(bench):
    first = bench.submit(command="echo {lr}", sweep={"lr": "1,2"}, name="lr{lr}")
    assert (bench.get(f"sweeps/{first}")["name"], bench.job(first)["name"]) == ("lr*", "lr1")


def test_a_stopped_trials_metrics_are_those_of_its_last_step(bench):
    first = bench.sweep(2, **ASHA)
    run(bench, first, curve(1), at_once=True)
    report(bench, first + 1, *curve(2))
    job = bench.job(first + 1)
    assert (job["stopped_early"], job["score"]["last"], job["metrics"]) == (True, 3, {"step": 1, "loss": 3})


def test_a_wide_table_keeps_what_tells_most(bench, capsys):
    first = bench.sweep(1)
    report(bench, first, dict.fromkeys([*"abcdefg", "loss", "step"], 1))
    _describe(bench.get(f"sweeps/{first}?by=g"))
    out, err = capsys.readouterr()
    assert out.split("\n")[0].split()[-5:] == ["a", "b", "g", "loss", "step"]
    assert "add --goal min" in err
    assert "Not shown: c, d, e" in err


def test_an_empty_output_leads_to_the_jobs_folder(bench):
    job = bench.job(bench.submit())
    assert f"ran in, {job['spec']['work_dir']}." in _why_empty(job)[0]


def test_a_diff_names_variables_to_their_owner_alone(bench):
    sets = [{"LR": "secret1", "SAME": "x", "OLD": ""}, {"LR": "secret2", "SAME": "x"}]
    one, other = (bench.submit(environment={"variables": variables}) for variables in sets)
    guess = bench.submit(user="bob", environment={"variables": sets[1]})
    for job in (one, other):
        bench.post(f"jobs/{job}/share", {"add": ["bob"]})

    def rows(second, user):
        found = bench.get(f"jobs/{one}/diff/{second}", user=user)["differences"]
        return [(row["name"], row["first"], row["second"]) for row in found if row["section"] == "variables"]

    assert rows(other, "ada") == [("LR", "set", "another value"), ("OLD", "set", None)]
    assert rows(other, "bob") == [("(some)", "set", "another value")]
    assert rows(guess, "bob") == []


def test_whoever_has_a_token_is_a_known_user(bench):
    job, change = bench.submit(), {"add": ["no-account"]}
    assert bench.post(f"jobs/{job}/share", change)["warnings"]
    bench.post("tokens", {"user": "no-account"}, admin=True)
    assert not bench.post(f"jobs/{job}/share", change)["warnings"]
