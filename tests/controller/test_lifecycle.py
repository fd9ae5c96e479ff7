"""How attempts end, and what follows: retries, requeues, stops and restarts."""

import pytest


@pytest.mark.parametrize(
    ("how", "news", "state", "reason"),
    [
        (0, {}, "succeeded", ""),
        (3, {}, "failed", "Exited with code 3."),
        (137, {}, "failed", "Killed by SIGKILL (exit code 137)."),
        (1, {"failure": "Cell 2 raised KeyError."}, "failed", "Cell 2 raised KeyError."),
        (1, {"warned": True}, "timed_out", "Stopped on the warning"),
        (0, {"warned": True}, "succeeded", ""),
        ("timed_out", {}, "timed_out", "Reached its time limit of 1h."),
        ("out_of_memory", {}, "failed", "ran out of memory"),
        ("lost", {}, "failed", "Lost: "),
        (0, {"files_trouble": "a.pt is unreadable", "files_left": True}, "failed", "deque fetch 1 DIR"),
    ],
)
def test_an_end_gives_a_state_and_a_reason_and_frees_the_gpu(bench, how, news, state, reason):
    first, second = bench.submit(time_limit="1h"), bench.submit()
    assert (bench.state(first), bench.state(second)) == ("running", "pending")
    bench.end(first, how, **news)
    assert (bench.state(first), bench.state(second)) == (state, "running")
    assert reason in bench.job(first)["reason"]


@pytest.mark.parametrize(
    ("spec", "ends", "state"),
    [
        pytest.param({"retries": 2}, [1, 1, 0], "succeeded", id="the last retry succeeds"),
        pytest.param({"retries": 2}, [1, "lost", 1], "failed", id="a loss uses a retry"),
        pytest.param({"retries": 2}, ["timed_out"], "timed_out", id="a time-out is not retried"),
        pytest.param({"requeues": 1}, ["timed_out", "timed_out"], "timed_out", id="requeues run out"),
        pytest.param({"requeues": 1}, [1], "failed", id="a failure is not requeued"),
        pytest.param({"requeues": 1, "retries": 1}, ["timed_out", 1, 0], "succeeded", id="each has its own count"),
        pytest.param({}, ["gpu_taken", "gpu_taken", 0], "succeeded", id="a GPU that was taken costs nothing"),
    ],
)
def test_attempts_follow_each_other_until_one_is_final(bench, spec, ends, state):
    job_id = bench.submit(**spec)
    for how in ends:
        assert bench.state(job_id) == "running"
        bench.end(job_id, how)
        bench.later(60)
    assert (bench.state(job_id), len(bench.outcomes(job_id))) == (state, len(ends))


def test_the_pause_before_a_retry_doubles_up_to_ten_minutes(bench):
    job_id = bench.submit(retries=20)
    for pause_s in (2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600):
        bench.end(job_id, 1)
        bench.later(pause_s - 0.5)
        assert bench.state(job_id) == "pending"
        bench.later(0.5)
        assert bench.state(job_id) == "running"


def test_files_that_stay_on_a_node_are_no_reason_to_run_again(bench):
    bench.end(job_id := bench.submit(retries=3), 0, files_trouble="the disk is full", files_left=True)
    assert (bench.state(job_id), bench.outcomes(job_id)) == ("failed", ["failed"])


@pytest.mark.parametrize(("how", "state"), [("stopped", "cancelled"), (1, "cancelled"), (0, "succeeded")])
def test_a_cancelled_job_holds_its_gpu_until_it_has_ended_and_is_not_retried(bench, how, state):
    bench.backend.obeys_stops = False
    first, second = bench.submit(retries=3), bench.submit()
    assert bench.post(f"jobs/{first}/cancel")["state"] == "stopping"
    assert bench.state(second) == "pending"
    bench.end(first, how)
    assert (bench.state(first), bench.state(second)) == (state, "running")


def test_a_gpu_is_free_while_the_output_is_on_its_way_and_the_job_succeeds_only_after(bench):
    first, second = bench.submit(), bench.submit()
    bench.end(first, collecting=True)
    assert (bench.state(first), bench.state(second)) == ("running", "running")
    bench.end(first, collecting=False)
    assert bench.state(first) == "succeeded"


def test_a_restart_starts_nothing_again_and_learns_what_ended_meanwhile(bench):
    first, second, held = bench.submit(), bench.submit(), bench.submit(hold=True)
    bench.restart()
    assert bench.state(first) == "running"
    bench.backend.end(bench.backend.task_of(first), 3)
    bench.restart()
    assert [bench.state(job_id) for job_id in (first, second, held)] == ["failed", "running", "pending"]
    assert bench.backend.started == ["jobs-1-1-0", "jobs-2-1-0"]


def test_a_preempted_job_returns_to_its_place_without_using_a_retry(bench):
    bench.call("PUT", "queues/spare", {"priority": -1, "preemptible": True}, admin=True)
    first, second = bench.submit(queue="spare"), bench.submit(queue="spare")
    urgent = bench.submit()
    assert (bench.state(urgent), bench.outcomes(first)) == ("running", ["preempted"])
    assert f"Preempted for job {urgent}." in bench.job(first)["reason"]
    bench.end(urgent)
    assert (bench.state(first), bench.state(second)) == ("running", "pending")


def test_a_held_job_keeps_its_turn_and_an_admins_hold_is_theirs_to_release(bench):
    running, first, second = bench.submit(), bench.submit(), bench.submit()
    assert "only a waiting job can be held" in bench.refusal("POST", f"jobs/{running}/hold")
    bench.post(f"jobs/{first}/hold", user="root", admin=True)
    bench.post(f"jobs/{first}/hold")
    assert "Only an admin can release job 2, which root has held" in bench.refusal("POST", f"jobs/{first}/release")
    bench.post(f"jobs/{first}/release", user="root", admin=True)
    bench.end(running)
    assert (bench.state(first), bench.state(second)) == ("running", "pending")


def test_an_extension_reaches_the_task_but_not_into_a_reservation(make_bench):
    bench = make_bench(reserve_after="0s")
    job_id = bench.submit(time_limit="1h")
    bench.post(f"jobs/{job_id}/extend", {"duration": "1h"})
    assert bench.backend.orders[bench.backend.task_of(job_id)].time_limit_s == 7200
    waiting = bench.submit()
    assert f"reserved for job {waiting}" in bench.refusal("POST", f"jobs/{job_id}/extend", {"duration": "1h"})


def test_a_job_that_cannot_be_stored_is_not_started_and_starts_once_it_can(bench, monkeypatch):
    first, second = bench.submit(), bench.submit()
    with monkeypatch.context() as patch:
        patch.setattr("os.fdatasync", lambda _: open("/dev/full", "wb", buffering=0).write(b"x"))  # noqa: SIM115
        bench.backend.end(bench.backend.task_of(first))
        bench.tick()
        assert bench.backend.started == ["jobs-1-1-0"]
    bench.later(1)
    assert (bench.state(first), bench.state(second)) == ("succeeded", "running")
