"""Queues, preemption, reservations, estimates and control, live."""

import csv
import json
from datetime import datetime

import pytest

from tests.support import wait_for
from tests.support.nvml import Hardware, card

CHECKPOINTS = """
if [ -e "$DEQUE_OUTPUT/checkpoint" ]; then echo "attempt $DEQUE_ATTEMPT resumes"; exit; fi
trap 'touch "$DEQUE_OUTPUT/checkpoint"; echo saving; {gate}; exit 1' TERM
echo ready; sleep 999 & wait
"""


def outcomes(job):
    return [attempt["outcome"] for attempt in job["attempts"]]


def seconds(time):
    return datetime.fromisoformat(time).timestamp()


def test_a_preempted_job_gets_its_grace_returns_to_its_place_and_resumes(deque):
    deque("queue", "set", "low", "--priority", 1, "--preemptible")
    deque("queue", "set", "high", "--priority", 2)
    deque.write("a.sh", CHECKPOINTS.format(gate=deque.gate("saved")))
    a = deque.submit("--queue", "low", "--gpus", 2, "a.sh")
    behind = deque.submit("--queue", "low", "--gpus", 2, "--", "true")
    deque.until_logged(a, "ready")
    assert deque.json("submit", "--dry-run", "--queue", "high", "--gpus", 1)["preempts"] == [a]
    b = deque.submit("--queue", "high", "--gpus", 1, "--", deque.gate("b"))
    deque.until_logged(a, "saving")
    assert (deque.job(a)["state"], deque.job(b)["state"]) == ("stopping", "pending")
    deque.kill_controller()
    deque("list")
    deque.open("saved")
    deque.until(b, "running")
    deque.until(a, "pending")  # its GPUs are handed on before its files are synced
    assert (deque.job(a)["place"], deque.job(a)["reason"].startswith(f"Preempted for job {b}. Needs 2 GPUs")) == (
        1,
        True,
    )
    deque.open("b")
    deque("wait", a, b, behind)
    assert (outcomes(deque.job(a)), deque.log(a)) == (["preempted", "succeeded"], "ready\nsaving\nattempt 2 resumes\n")
    assert deque.job(a)["ended_at"] <= deque.job(behind)["started_at"]


def test_a_job_whose_gpus_would_not_be_enough_is_not_touched(idle):
    idle.serve("--gpu-ids", "0,1,2", "--cpus", 8)("queue", "set", "low", "--priority", 1, "--preemptible")
    idle("queue", "set", "high", "--priority", 2)
    idle.submit("--gpus", 1, "--", "sleep 999")
    a = idle.submit("--queue", "low", "--gpus", 1, "--", "sleep 999")
    b = idle.submit("--queue", "high", "--gpus", 3, "--", "true")
    assert idle.succeed("--gpus", 1, "--", "echo", "meanwhile") == "meanwhile\n"
    assert (outcomes(idle.until(a, "running")), idle.job(b)["state"]) == ([None], "pending")


def test_a_reservation_backfills_lends_and_cannot_be_extended_into(idle):
    idle.serve("--gpu-ids", "0,1", "--cpus", 8, "--reserve-after", "0s")
    idle("queue", "set", "lends", "--preemptible")
    first = idle.until(idle.submit("--gpus", 1, "--time", "1h", "--", idle.gate("first")), "running")
    big = idle.submit("--gpus", 2, "--", "true")
    long = idle.submit("--gpus", 1, "--time", "2h", "--", "true")
    assert f"reserved for job {big}" in idle.job(long)["reason"]
    assert seconds(idle.job(big)["estimated_start"]) == pytest.approx(seconds(first["deadline"]) + 30, abs=0.01)
    assert idle.succeed("--gpus", 1, "--time", "10m", "--", "echo", "short") == "short\n"
    assert f"is reserved for job {big}" in idle.refused("extend", first["id"], "1m")

    loan = idle.submit("--queue", "lends", "--gpus", 1, "--", "test $DEQUE_ATTEMPT = 2 || sleep 999")
    assert idle.until(loan, "running")["attempts"][0]["on_loan"]
    idle.open("first")
    idle("wait", big, long, loan)
    assert outcomes(idle.job(loan)) == ["preempted", "succeeded"]
    assert idle.job(big)["ended_at"] <= idle.job(long)["started_at"]


def test_a_dry_run_says_when_and_what_is_free_and_fallback_is_recorded(deque):
    deque.until(deque.submit("-t", "gpu-1", "--time", "1h", "--", "sleep 999"), "running")
    preview = deque.json("submit", "--dry-run", "-t", "gpu-2")
    assert (preview["starts_now"], preview["place"], preview["offers"]) == (
        False,
        1,
        [{"template": "gpu-2", "free": 0}],
    )
    assert seconds(preview["estimated_start"]) == pytest.approx(seconds(deque.job(1)["deadline"]) + 30, abs=0.01)
    assert "It would start now" in deque("submit", "--dry-run", "-t", "gpu-2,gpu-1", "--", "true")
    assert (
        deque.until(deque.submit("-t", "gpu-2,gpu-1", "--", "true")).items() >= {"id": 2, "template": "gpu-1"}.items()
    )


def test_a_queues_limits_hold(deque):
    deque("queue", "set", "q", "--max-time", "2h", "--max-gpus-per-user", 1, "--title", "Short", "--policy", "FAIR")
    assert "allows 2h. Use --time 2h" in deque.refused("submit", "--queue", "q", "--time", "3h", "--", "true")
    assert "allows each user 1" in deque.refused("submit", "--queue", "q", "--gpus", 2, "--", "true")
    first = deque.submit("--queue", "q", "--gpus", 1, "--time", "90m", "--", "sleep 999")
    second = deque.job(deque.submit("--queue", "q", "--gpus", 1, "--", "true"))
    assert (second["spec"]["time_limit"], "Queue q allows each user 1 GPU" in second["reason"]) == ("2h", True)
    assert "Extend it by 30m or less" in deque.refused("extend", first, "1h")


def test_a_queue_is_not_deleted_by_accident(deque):
    deque("queue", "set", "q", "--max-gpus-per-user", 1)
    _, waiting = (deque.submit("--queue", "q", "--gpus", 1, "--", line) for line in ("sleep 999", "true"))
    assert 'Queue "q" has 2 jobs' in deque.refused("queue", "delete", "q")
    assert "built in" in deque.refused("queue", "delete", "default")
    deque("queue", "delete", "q", "--move-to", "spare")
    assert deque.until(waiting, "succeeded")["queue"] == "spare"
    assert [queue["name"] for queue in deque.json("queue", "list")] == ["default", "spare"]


def test_hold_release_and_move(deque):
    blocker = deque.submit("--gpus", 2, "--", deque.gate("gpus"))
    held, slow, moved = (deque.submit("--gpus", 2, "--", "echo $DEQUE_JOB_ID >> order") for _ in range(3))
    deque("hold", held)
    deque("queue", "set", "fast", "--priority", 5, "--max-time", "1h")
    deque("move", moved, "--queue", "fast")
    assert "only a waiting job can be held" in deque.refused("hold", blocker)
    deque.open("gpus")
    deque("wait", slow, moved)
    assert deque.job(held)["reason"] == f"Held. Let it go with: deque release {held}"
    deque("release", held)
    deque("wait", held)
    assert (deque.work / "order").read_text().split() == [str(moved), str(slow), str(held)]


@pytest.mark.slow
def test_the_warning_reaches_only_handlers_and_a_timed_out_job_requeues(common):
    common.write("warned.sh", "trap 'echo $DEQUE_ATTEMPT >> $DEQUE_OUTPUT/checkpoint' USR1; sleep 999 & wait; wait")
    job_id = common.submit("--time", "2s", "--warning", "USR1@1s", "--requeues", 1, "--", "bash warned.sh; true")
    exits = common.submit("--time", "1h", "--warning", "3599s", "--", "trap 'exit 1' USR1; sleep 999 & wait")
    job = common.until(job_id, "timed_out")
    assert (outcomes(job), job["exit_code"]) == (["timed_out", "timed_out"], 143)
    common("fetch", job_id, "warned")
    assert (common.work / "warned/checkpoint").read_text() == "1\n2\n"
    assert "Stopped on the warning" in common.until(exits, "timed_out")["reason"]


def test_a_failed_job_is_tried_again_after_a_pause(idle):
    idle.configure(retry_backoff="0.3s")
    job = idle.until(idle.serve().submit("--retries", 2, "--", "test $DEQUE_ATTEMPT = 2"), "succeeded")
    assert outcomes(job) == ["failed", "succeeded"]
    first, second = job["attempts"]
    assert seconds(second["placed_at"]) - seconds(first["ended_at"]) > 0.29


def test_after_needs_success_even_of_jobs_that_end_while_no_controller_runs(deque):
    good, bad = deque.submit("--", deque.gate("go")), deque.submit("--", f"{deque.gate('go')}; exit 1")
    follows = deque.submit("--after", good, "--", "true")
    needs_both = deque.submit("--after", f"{good},{bad}", "--", "true")
    anyway = deque.submit("--after-any", needs_both, "--", "true")
    assert deque.job(needs_both)["reason"] == f"Waits for jobs {good}, {bad} to end."
    deque("stop")
    deque.open("go")
    deque.serve()("wait", follows, anyway)
    assert deque.until(needs_both, "cancelled")["reason"] == f"Job {bad}, which it needed, failed."


@pytest.mark.slow
def test_usage_counts_held_against_really_used(idle, tmp_path):
    (hardware := Hardware(tmp_path)).set(card("GPU-a", use=25))
    hardware.attach(idle)
    first, second = (idle.submit("-t", "gpu-1", "--queue", q, "--", idle.gate("go")) for q in ("default", "spare"))
    wait_for(lambda: idle.json("usage")[0]["gpu_hours"] > 0.0003, "a second of use")
    idle.open("go")
    idle("wait", first, second)
    idle("delete", first)
    row, waited = idle.json("usage", "--since", "1h")
    assert (row["queue"], row["template"], row["jobs"]) == ("default", "gpu-1", 1)
    assert row["gpu_hours_used"] == pytest.approx(row["gpu_hours"] / 4, rel=0.02)
    assert waited["longest_wait_s"] > row["longest_wait_s"]
    assert [row["jobs"] for row in csv.DictReader(idle("usage", "--by", "user", "--csv").splitlines())] == ["2"]
    assert "(25%)" in idle("usage")


@pytest.mark.slow
def test_the_history_feeds_a_simulation(idle):
    idle.serve("--gpu-ids", "0")
    first, second = (idle.submit("--gpus", 1, "--", idle.gate("go")) for _ in range(2))
    wait_for(lambda: idle.api("GET", "usage")[0]["gpu_hours"] > 0.0003, "a second of use")
    idle.open("go")
    idle("wait", first, second)
    idle("delete", first)
    delays = [idle.json("simulate", "--history", *more)["summary"]["mean_delay_s"] for more in ([], ["--nodes", 2])]
    assert delays[0] > delays[1] == pytest.approx(0)


@pytest.mark.slow
def test_simulate_gives_each_row_its_end_and_what_it_lost(idle):
    idle.write("t.csv", "submit_s,gpus,run_s\r\n5000,1,90000\r\n0,1,10000\r\n1,2,100\r\n".encode("utf-8-sig"))
    flags = ["simulate", "t.csv", "--nodes", 1, "--gpus-per-node", 2]
    ends = [
        [(job["end_s"], job["lost_s"]) for job in json.loads(idle(*flags, *more, "--json"))["jobs"]]
        for more in ([], ["--preemptible"])
    ]
    assert ends == [[(96500, 0), (10000, 0), (10100, 0)], [(96500, 5000), (10000, 0), (10100, 0)]]
    assert "1 timed out" in idle(*flags)
    assert "t.csv, line 4 asks for 2 GPUs" in idle.call(*flags[:-1], 1).stderr
    assert idle.processes() == []
