"""--begin: how a time is read, and how a job waits for it."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from jupyter_deque.model.begin import begin_at
from jupyter_deque.slurm.jobs import SlurmJob
from tests.controller.conftest import ORIGIN
from tests.controller.fakes import node

NOW = datetime(2027, 3, 27, 14, 30, tzinfo=ZoneInfo("Europe/Berlin"))  # the clocks go forward in the coming night


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["16:00", "4:00PM", "4 pm", "teatime", "today 16:00", "now+90minutes", "1h30m"], "2027-03-27T16:00:00+01:00"),
        (["noon", "12:00 PM", "tomorrow noon", "noon tomorrow", "03/28-12:00"], "2027-03-28T12:00:00+02:00"),
        (["14:30", "tomorrowT14:30"], "2027-03-28T14:30:00+02:00"),
        (["now+1day", "now+24hours", "+24h"], "2027-03-28T15:30:00+02:00"),
        (["midnight", "tomorrow", "12:00am", "0328", "032827", "03.28.27", "2027-03-28"], "2027-03-28T00:00:00+01:00"),
        (["now+60", "NOW + 1 minute", "14:31:00"], "2027-03-27T14:31:00+01:00"),
        (["now", "now+0", "2027-03-27T14:30", "2027-03-27 14:30:00"], "2027-03-27T14:30:00+01:00"),
        (["now+2weeks"], "2027-04-10T15:30:00+02:00"),
        (["now-1hour"], "2027-03-27T13:30:00+01:00"),
        (["today"], "2027-03-27T00:00:00+01:00"),
        (["18:00Z", "6pm z", "today 18:00+00"], "2027-03-27T18:00:00+00:00"),
        (["15:00+02:00", "tomorrow 3pm +0200"], "2027-03-28T15:00:00+02:00"),
        (["09:00-05:00"], "2027-03-27T09:00:00-05:00"),
        (["3/1"], "2028-03-01T00:00:00+01:00"),
        (["02/29"], "2028-02-29T00:00:00+01:00"),
        (["2027-04-01T09:00Z", "2027-04-01T09:00:00+00:00"], "2027-04-01T09:00:00+00:00"),
    ],
)
def test_a_time_is_read_as_slurm_reads_it(texts, expected):
    assert {text: begin_at(text, NOW).isoformat() for text in texts} == dict.fromkeys(texts, expected)


@pytest.mark.parametrize(
    "text",
    ["", "t", "soon", "25:00", "13:00pm", "60", "1600", "02/30", "2027-13-01", "now+", "now+1year", "9999-01-01"],
)
def test_what_is_no_time_is_refused(bench, text):
    assert "Write it like 18:00" in bench.refusal("POST", "jobs", bench.request(begin=text))


def test_a_job_waits_for_its_time_across_a_restart_and_holds_no_other_back(bench):
    origin = ORIGIN | {"time_zone": "Asia/Tokyo"}  # where it is 12:33 on 18 May 2033
    job_id = bench.submit(begin="13:00", origin=origin)
    job = bench.job(job_id)
    assert job["reason"].startswith("Waits until 2033-05-18 13:00+09:00, ")
    assert (SlurmJob(job).reason, SlurmJob(job).start) == ("BeginTime", 2e9 + 1600)
    bench.end(bench.submit())
    bench.restart()
    bench.later(1599)
    assert bench.state(job_id) == "pending"
    bench.later(1)
    assert bench.state(job_id) == "running"
    bench.end(job_id)
    assert bench.state(bench.post(f"jobs/{job_id}/rerun")["id"]) == "running"


def test_its_wait_counts_from_its_time_so_no_gpu_is_kept_idle_for_it_at_once(make_bench):
    bench = make_bench(node("one", gpus=2), reserve_after="10m")
    bench.submit(time_limit="9h")
    big = bench.submit(2, begin="1h")
    bench.later(3600)
    small = bench.submit(time_limit="20h")
    assert bench.state(small) == "running"
    bench.end(small)
    bench.later(601)
    assert (bench.state(big), bench.state(bench.submit(time_limit="20h"))) == ("pending", "pending")


def test_a_sweep_a_hold_and_a_predecessor_wait_for_it_too(bench):
    first = bench.submit()
    sweep, after, held = (
        bench.sweep(100, begin="1h"),
        bench.submit(begin="1h", after=[first]),
        bench.submit(begin="1h", hold=True),
    )
    bench.end(first)
    bench.post(f"jobs/{held}/release")
    assert (bench.states(sweep), bench.state(after), bench.state(held)) == ({"pending": 100}, "pending", "pending")
    assert bench.job(sweep + 99)["reason"].startswith("Waits until")
    bench.later(3600)
    assert bench.states(sweep) == {"pending": 99, "running": 1}
    assert all(bench.job(job_id)["place"] for job_id in (sweep + 99, after, held))


def test_a_time_that_has_passed_starts_it_at_once_with_a_warning(bench):
    job = bench.job(bench.submit(begin="2020-01-01"))
    assert (job["state"], job["warnings"]) == ("running", ["2020-01-01 00:00+00:00 has passed, so it queues at once."])
