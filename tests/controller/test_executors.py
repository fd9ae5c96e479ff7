"""An executor's workers, as the controller sees them."""

import pytest

from tests.controller.fakes import node


@pytest.fixture
def bench(make_bench):
    return make_bench(node("one", gpus=2))


def executor(bench, **spec):
    return bench.submit(**{"kind": "worker", "command": None, "max_running": 3} | spec)


def ask(bench, set_id, workers, **how):
    return bench.call("PUT", f"sweeps/{set_id}/demand", {"workers": workers, "done": 1, "total": 9}, **how)["count"]


def test_it_grows_by_what_it_has_not_had_across_restarts_and_within_its_ids(bench):
    first = executor(bench)
    assert bench.states(first) == {"running": 1}
    assert ask(bench, first, 3) == ask(bench, first, 3) == 3
    assert bench.states(first) == {"running": 2, "pending": 1}
    other = bench.submit(0)
    bench.restart()
    assert ask(bench, first, 2) == 3
    assert first + ask(bench, first, 1000) == other
    assert bench.get("sweeps")[0]["demand"] == {"workers": 24, "done": 1, "total": 9}


def test_one_that_has_ended_or_was_cancelled_gets_no_more(bench):
    bench.end(ended := executor(bench))
    assert ask(bench, ended, 2) == 1
    bench.post(f"sweeps/{(cancelled := executor(bench))}/cancel")
    assert bench.call("PUT", f"sweeps/{cancelled}/demand", {"workers": 2}) == {
        "count": 1,
        "cancelled": "Cancelled by ada.",
    }


def test_new_workers_are_held_and_moved_with_the_rest(bench):
    bench.call("PUT", "queues/short", {"max_time": "1h"}, admin=True)
    first = executor(bench, hold=True)
    bench.post(f"sweeps/{first}/move", {"queue": "short"})
    ask(bench, first, 2)
    new = bench.job(first + 1)
    assert (new["held"], new["queue"], new["spec"]["time_limit"]) == (True, "short", "1h")


def test_a_worker_whose_caller_has_gone_is_cancelled_and_a_lost_one_runs_again(bench):
    bench.end(first := executor(bench), "lost")
    assert bench.state(first) == "pending"
    bench.later(31)
    assert (bench.state(first), bench.job(first)["reason"]) == ("cancelled", "The program that used it has gone.")


def test_a_dismissed_worker_has_succeeded_if_it_ran(bench):
    ask(bench, first := executor(bench), 3)
    for job_id in (first + 2, first):
        bench.call("DELETE", f"jobs/{job_id}/worker")
    assert bench.states(first) == {"succeeded": 1, "running": 1, "cancelled": 1}


def test_refusals(make_bench):
    bench = make_bench(max_jobs_per_user=2)
    first, sweep = executor(bench), bench.sweep(1, user="bob")
    assert "may have 2 jobs" in bench.refusal("PUT", f"sweeps/{first}/demand", {"workers": 3})
    assert "only they" in bench.refusal("PUT", f"sweeps/{first}/demand", user="root", admin=True)
    assert "no executor" in bench.refusal("PUT", f"sweeps/{sweep}/demand", user="bob")
    assert "only its caller" in bench.refusal("POST", f"sweeps/{first}/rerun")
    assert "at most 256" in bench.refusal("POST", "jobs", bench.request(kind="worker", command=None, max_running=257))
