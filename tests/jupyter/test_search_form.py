"""A search, from the panel's form."""

import pytest
from playwright.sync_api import expect

from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]


def test_the_form_starts_a_search_and_runs_one_trial_again_alone(lab, window):
    lab.write("search/trial.sh", "deque report epoch=1 cost=$1")
    window.new_job("search/trial.sh")
    form = window.dialog
    form.get_by_text("More", exact=True).click()
    texts = {"Arguments": "{x}", "Sweep": "x=uniform(0,1)", "Samples": "3", "Seed": "1", "Max running": "1"}
    window.fill(texts | {"Metric": "cost", "Max steps": "4", "Step metric": "epoch"})
    for label, value in {"Goal": "min", "Stop early": "asha", "Sampler": "tpe"}.items():
        form.get_by_label(label, exact=True).select_option(value)
    expect(form.get_by_role("status")).to_contain_text("A sweep of 3 jobs")
    window.press_run()
    expect(form).to_be_hidden()
    first = lab.api("GET", "sweeps").json[0]["id"]
    wait_for(lambda: lab.api("GET", f"sweeps/{first}").json["ended"], "the search to end")
    jobs = lab.api("GET", f"sweeps/{first}").json["jobs"]
    assert [(job["id"] - first, job["stopped_early"]) for job in jobs] == [(0, False), (2, True), (1, True)]
    sweep = window.page.get_by_role("region", name=f"Sweep s{first}")
    sweep.get_by_role("table").get_by_role("button", name=f"Job {first + 1}", exact=True).click()
    window.tab(first + 1).get_by_role("button", name="Edit and rerun", exact=True).click()
    again = window.run_job()
    assert (again["sweep"], again["spec"]["metric"], again["spec"]["step_metric"]) == (None, "cost", "epoch")
