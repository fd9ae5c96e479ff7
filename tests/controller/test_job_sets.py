"""A sweep is one row, and nobody can tell which of its jobs have been made."""

import json
import random

import pytest

from jupyter_deque.controller.job_sets import sets, sweep
from jupyter_deque.controller.store import job_search
from jupyter_deque.controller.telemetry.notifications.outbox import Outbox
from jupyter_deque.model.job_set import Stop, WakeAt
from tests.controller.fakes import node

LISTS = [
    *("jobs", "jobs?all=1", "jobs?all=1&fold=1", "jobs?all=1&limit=7&before=40", "jobs?all=1&fold=1&limit=2"),
    *("jobs?state=cancelled", "jobs?state=pending&user=bob", "jobs?all=1&search=N-1", "jobs?all=1&search=s1"),
    *("jobs?all=1&search=33", "jobs?search=n-2", "line", "sweeps", "sweeps/1", "queues"),
]


def shown(bench, target):
    """But for what differs between two homes, and two moments."""
    text = json.dumps(bench.get(target, admin=True), sort_keys=True)
    return json.loads(text.replace(f"{bench.home}/jobs/{bench.database.id}", ""))


@pytest.mark.parametrize("seed", range(4))
def test_a_sweep_that_is_made_late_looks_and_behaves_like_one_that_is_made_at_once(make_bench, monkeypatch, seed):
    monkeypatch.setattr(job_search, "ROWS_AT_A_TIME", 9)
    chance, benches = random.Random(seed), {ahead: make_bench(node("one", gpus=2)) for ahead in (4, 1000)}

    def both(deed):
        answers = []
        for ahead, bench in benches.items():
            monkeypatch.setattr(sweep, "MADE_AHEAD", ahead)
            bench.clock.now += 10
            try:
                deed(bench)
                answers.append(None)
            except Exception as error:
                assert type(error).__module__ == "jupyter_deque.model.errors", error  # noqa: PT017
                answers.append(type(error))
        assert answers[0] == answers[1]

    def end_one(bench, how):
        for job_id in sorted(bench.active.running)[:1]:
            bench.end(job_id, how)

    both(lambda bench: bench.call("PUT", "queues/other", {}, admin=True))
    both(lambda bench: bench.sweep(25, name="n-{n}"))
    both(lambda bench: bench.sweep(20, user="bob", after_any=[3]))
    both(lambda bench: bench.submit(after_any=["s1"]))
    for step in range(25):
        target = chance.choice([f"jobs/{chance.randint(2, 46)}"] * 2 + ["sweeps/1", "sweeps/26"])
        action, how = (
            chance.choice(["hold", "release", "release", "move", "cancel" if step > 12 else "move"]),
            chance.choice([0, 1]),
        )
        body = {"queue": chance.choice(["default", "other"])}
        deeds = [
            lambda bench: bench.post(f"{target}/{action}", body, admin=True, user="root"),  # noqa: B023
            lambda bench: end_one(bench, how),  # noqa: B023
            lambda bench: bench.call("DELETE", f"jobs/{target.partition('/')[2]}", admin=True) if step > 18 else None,  # noqa: B023
            lambda bench: bench.restart(),
        ]
        both(chance.choices(deeds, [6, 3, 1, 1])[0])
        lazy, eager = benches.values()
        assert lazy.active.entries == eager.active.entries
        assert lazy.active.waiting == eager.active.waiting
        for listing in chance.sample(LISTS, 2):
            assert shown(lazy, listing) == shown(eager, listing), listing
    assert lazy.backend.started == eager.backend.started


def test_a_sweep_runs_each_point_once_in_order_and_only_a_few_wait_as_rows(make_bench):
    bench = make_bench(node("one", gpus=4))
    bench.sweep(45, max_running=2, name="run-{n}")
    later = bench.submit(4)
    assert (bench.job(45)["name"], bench.job(45)["point"], bench.job(later)["place"]) == ("run-45", {"n": 45}, 44)
    assert bench.rows("jobs") == 21
    for job_id in range(1, 46):
        assert len(bench.active.running) <= 2
        bench.end(job_id)
    assert bench.backend.started == [f"jobs-{job_id}-1-0" for job_id in range(1, 47)]
    assert (bench.states(1), bench.rows("job_set_points")) == ({"succeeded": 45}, 0)


def test_cancelling_a_sweep_starts_none_in_anothers_place_and_a_crash_leaves_none_running(make_bench, monkeypatch):
    bench = make_bench(node("one", gpus=60))
    bench.sweep(500)
    monkeypatch.setattr(sets, "pause", lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.post("sweeps/1/cancel")
    assert bench.states(1)["running"] > 0
    bench.restart()
    assert (bench.states(1), len(bench.backend.started)) == ({"cancelled": 500}, 60)


@pytest.mark.parametrize("route", ["sweeps/1", "deletions"])
def test_a_deleted_sweep_leaves_nothing_and_its_ids_are_not_used_again(bench, route):
    bench.clock.now = 1e9
    bench.sweep(300)
    assert "End it first" in bench.refusal("DELETE", "sweeps/1")
    bench.post("sweeps/1/cancel")
    if route == "deletions":
        assert bench.post(route, {"older_than": "1d"})["jobs"] == list(range(1, 301))
    else:
        bench.call("DELETE", route)
    assert [bench.rows(table) for table in ("jobs", "job_sets", "job_set_points", "origins")] == [0] * 4
    assert "There is no job 200" in bench.refusal("GET", "jobs/200")
    assert bench.submit() == 301


def test_a_job_that_was_never_made_can_be_run_again(bench):
    bench.sweep(100, hold=True)
    bench.post("sweeps/1/cancel")
    again = bench.post("jobs/77/rerun")
    assert (again["spec"]["parameters"], again["sweep"], bench.job(77)["rerun_as"]) == ({"n": 77}, None, 101)
    assert bench.states(1) == {"cancelled": 100}


@pytest.mark.parametrize(("size", "kinds"), [(30, ["job"] * 60), (1000, ["reset", *["job"] * 20, "reset"])])
def test_each_job_has_its_events_unless_there_are_too_many_to_follow(bench, size, kinds):
    bench.sweep(size, hold=True)
    bench.post("sweeps/1/cancel")
    events = [json.loads(body) for (body,) in bench.database.execute("SELECT body FROM events")]
    assert [event["kind"] for event in events] == kinds


def test_a_sweep_sends_one_notice_when_its_last_job_has_ended(make_bench, monkeypatch):
    monkeypatch.setattr(Outbox, "_send_for", lambda self, server: None)
    bench = make_bench(webhook_url="http://127.0.0.1:9/hook")
    bench.sweep(300, notify=["end"])
    bench.end(1)
    assert bench.rows("outbox") == 0
    bench.post("sweeps/1/cancel")
    ((body,),) = bench.database.execute("SELECT body FROM outbox")
    assert json.loads(body)["text"] == "Sweep s1 has ended: 299 cancelled, 1 succeeded."


def test_a_kind_is_one_function_that_may_stop_jobs_and_ask_to_be_woken(bench, monkeypatch):
    def impatient(job_set, jobs, now):
        deadline = 2e9 + 60
        late = [Stop(job_id, "It is too slow.") for job_id, job in jobs.items() if job.state == "running"]
        return [WakeAt(deadline)] if now < deadline else (late if 1 in jobs else [])

    monkeypatch.setitem(sets.KINDS, "sweep", impatient)
    bench.sweep(2)
    bench.later(59)
    assert bench.state(1) == "running"
    bench.later(1)
    assert (bench.job(1)["reason"], bench.state(2)) == ("It is too slow.", "running")


def test_deleting_a_queue_moves_unmade_jobs_too(bench):
    bench.call("PUT", "queues/old", {}, admin=True)
    bench.sweep(500, queue="old")
    assert "has 500 jobs" in bench.refusal("DELETE", "queues/old", admin=True)
    assert "2, 3, 4" in bench.call("PUT", "queues/old", {"max_gpus_per_user": 0}, admin=True)["warnings"][0]
    bench.call("DELETE", "queues/old?move_to=default", admin=True)
    assert {job["queue"] for job in bench.get("jobs")} == {"default"}


def test_making_the_last_waiting_jobs_spoils_no_forecast(make_bench):
    bench = make_bench(node("one", gpus=22))
    bench.post("jobs", bench.request(command="echo {n}", sweep={"n": "1..24"}), settle=False)
    bench.tick()
    assert (bench.job(23)["place"], bench.rows("jobs")) == (1, 22)
    bench.tick()
    assert (bench.job(24)["place"], bench.rows("jobs")) == (2, 24)
