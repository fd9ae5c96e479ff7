"""Waiting, control and sweeps, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.jupyter.browser import choose, press

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]

WHOLE_NODE = {"command": "sleep 600", "resources": {"gpus": 2}, "time_limit": "1h"}
SCORING = """
import sys, jupyter_deque
rate = float(sys.argv[1])
jupyter_deque.report(loss=abs(rate - 2.25), speed=rate)
"""


def test_a_waiting_job_is_held_extended_and_moved_to_where_it_preempts(lab, window):
    rules = {"title": "Deadlines", "priority": 5, "policy": "fair", "max_time": "2h", "max_gpus_per_user": 2}
    assert lab.api("PUT", "queues/urgent", rules).status == 200
    victim = lab.submit(**WHOLE_NODE, queue="spare")
    window.show_panel()
    expect(window.row(victim, "Running")).to_be_visible()
    job = lab.submit(**WHOLE_NODE, queue="spare")
    queues = window.panel.get_by_role("list", name="Queues")
    expect(queues).to_contain_text("DeadlinesPriority 5 · fair share · up to 2h · 2 GPUs per user")
    expect(queues).to_contain_text("spare1 running, 1 waiting")
    expect(window.panel.get_by_role("list", name="Jobs")).to_contain_text("Place 1 · Starts by")

    window.row(job).click()
    tab = window.tab(job)
    tab.get_by_role("button", name="Hold").click()
    expect(tab).to_contain_text("Held.")
    tab.get_by_role("button", name="Release").click()
    expect(tab).to_contain_text("Place1")

    tab.get_by_role("button", name="Move to queue").click()
    window.dialog.get_by_label("Queue").select_option("urgent")
    window.press("Move")
    expect(tab.get_by_role("status")).to_have_text("Running")

    tab.get_by_role("button", name="Extend").click()
    window.dialog.get_by_label("Time to add").fill("3h")
    window.press("Extend")
    expect(window.dialog.get_by_role("alert")).to_contain_text("Extend it by 1h or less")
    window.dialog.get_by_label("Time to add").fill("30m")
    window.press("Extend")
    expect(tab).to_contain_text(re.compile(r"Time left1h [23]\dm"))

    window.row(victim, "Waiting").click()
    expect(window.tab(victim).get_by_role("table", name="Attempts")).to_contain_text("Preempted")

    window.row(job).click()
    tab.get_by_role("button", name="Requeue").click()
    window.press("Requeue job")
    expect(tab.get_by_role("table", name="Attempts")).to_contain_text("Requeued")


def test_a_sweep_is_previewed_ranked_and_announced_once(lab, window):
    (lab.root / "score.py").write_text(SCORING)
    blocker = lab.submit(**WHOLE_NODE)
    sweep = blocker + 1
    window.load()  # a page shows three toasts at most, and earlier tests may have used them up
    window.open_form("score.py")
    form, page = window.dialog, window.page
    expect(form.get_by_role("status")).to_contain_text("Place 1 · Starts by")
    lab.api("POST", f"jobs/{blocker}/cancel")
    expect(form.get_by_role("status")).to_have_text("It would start now.")

    form.get_by_label("Queue").select_option("spare")
    form.get_by_label("Arguments").fill("{rate}")
    form.get_by_text("More", exact=True).click()
    form.get_by_label("Retries").fill("1")
    form.get_by_label("Sweep").fill("rate = 1,2,3")
    form.get_by_label("Max running").fill("2")
    expect(form.get_by_role("status")).to_contain_text("A sweep of 3 jobs")
    window.press_run()

    toasts = page.get_by_role("alert").filter(has_text="(score")
    expect(toasts).to_contain_text([f"Sweep s{sweep} (score): 3 succeeded"])
    assert toasts.count() == 1
    expect(window.panel.get_by_role("button", name=re.compile(", score"))).to_have_count(1)
    spec = lab.api("GET", f"jobs/{sweep}").json["spec"]
    assert (spec["queue"], spec["retries"], spec["max_running"]) == ("spare", 1, 2)

    tab = page.get_by_role("region", name=f"Sweep s{sweep}")
    ids = tab.get_by_role("table").get_by_role("button")
    expect(ids).to_have_text([str(sweep + index) for index in (1, 2, 0)])
    tab.get_by_label("Metric").select_option("speed")
    expect(ids).to_have_text([str(sweep + index) for index in (2, 1, 0)])
    ids.first.click()
    expect(window.tab(sweep + 2)).to_contain_text("loss0.75")


def test_a_sweep_is_cancelled_rerun_and_deleted_as_one(lab, window):
    sweep = lab.api("POST", "jobs", {"command": "sleep {s}", "sweep": ["s=600..602"], "max_running": 1}).json[0]["id"]
    window.show_panel()
    window.panel.get_by_role("button", name=re.compile(rf"^Sweep s{sweep}, .*1 running, 2 waiting")).click()
    tab = window.page.get_by_role("region", name=f"Sweep s{sweep}")
    tab.get_by_role("button", name="Cancel sweep").click()
    window.press("Cancel sweep")
    expect(tab.get_by_role("status")).to_have_text("3 cancelled")

    tab.get_by_role("button", name="Rerun").click()
    expect(window.region(f"Sweep s{sweep + 3}").get_by_role("status")).to_have_text("1 running, 2 waiting")
    window.page.evaluate("id => void jupyterapp.commands.execute('deque:open-sweep', {id})", sweep)
    tab.get_by_role("button", name="Delete").click()
    window.dialog.get_by_label(f"Type s{sweep} to confirm").fill(f"s{sweep}")
    window.press("Delete")
    expect(window.dialog).to_have_count(0)
    assert lab.api("GET", f"sweeps/{sweep}").status == 404


def test_an_executor_is_one_row_that_shows_its_progress(lab, window):
    window.show_panel()
    first = lab.api("POST", "jobs", {"kind": "worker", "name": "score", "max_running": 2, "hold": True}).json[0]["id"]
    row = window.panel.get_by_role("button", name=re.compile(rf"^Executor s{first}, score"))
    for done in (3, 7):
        lab.api("PUT", f"sweeps/{first}/demand", {"workers": 2, "done": done, "total": 10})
        expect(row).to_have_accessible_name(re.compile(f"{done} of 10 calls done; workers: 2 held"))
    expect(window.panel.get_by_role("progressbar", name="7 of 10")).to_have_attribute("value", "7")


def test_a_schedule_is_made_in_the_form_of_a_job_and_then_run_retimed_and_paused(lab, window):
    lab.write("report.py", "print('reported')")
    choose(manage := window.open_page("Manage"), "Schedules")
    press(manage, "New schedule")
    window.fill({"Main file": "report.py"})
    window.press("Save")
    window.expect_mistake("Schedule", "Give the schedule a name")
    window.fill({"Schedule": "a b", "When": "0", "Time zone": "Mars", "Main file": "no.py", "Time limit": "soon"})
    expect(window.dialog).to_contain_text("correct: Schedule, When, Time zone, Main file, Time limit.")
    window.fill({"Main file": "report.py", "Time limit": ""})
    window.fill({"Schedule": "yearly", "When": "0 2 1 13 *", "Time zone": "Asia/Tokyo"})
    expect(window.dialog.get_by_label("When", exact=True)).to_have_accessible_description(re.compile("Bad month"))
    window.press("Save")
    window.expect_mistake("When", "Bad month")
    window.fill({"When": "0 2 1 7 *"})
    window.accept()
    page = window.region("Schedule yearly")
    expect(page).to_contain_text(re.compile("At 02:00 on July 1, Asia/Tokyo.*as it was when the schedule was set"))
    press(page, "Run now yearly")
    expect(page.get_by_role("table", name="History")).to_contain_text(re.compile("By hand.*Succeeded"))
    press(page, "Change times yearly")
    window.fill({"When": "0 3 1 7 *"})
    window.accept()
    expect(page.get_by_role("status")).to_contain_text("At 03:00")
    press(page, "Pause yearly")
    expect(page.get_by_role("status")).to_have_text("Paused")
    window.audit(page)
    kept = {"file": "report.py", "retries": 2, "work_dir": ".", "environment": {"variables": {"TOK": "hush"}}}
    lab.api("POST", "schedules?name=yearly", kept | {"time_limit": "1h"})
    lab.write("report.py", "import os; print('edited', os.environ['TOK'], os.environ['MORE'])")
    press(page, "Replace yearly")
    expect(window.dialog.get_by_label("Main file")).to_have_value(re.compile("/report.py$"))
    window.fill({"Arguments": "--short", "Variables": "TOK=***\nMORE=1", "Time limit": ""})
    window.accept()
    expect(page).to_contain_text(re.compile(r"0 3 1 7 \*.*report.py --short.*retries: 2"))
    assert set(lab.api("GET", "schedules/yearly").json["settings"]) == {"name", "retries", "work_dir", "variables"}
    job = lab.api("POST", "schedules/yearly/run").json["id"]
    page.get_by_role("button", name=str(job), exact=True).click()
    expect(window.tab(job)).to_contain_text("edited hush 1")


def test_an_old_sweep_has_its_counts_after_a_page_load(lab, window):
    sweep = lab.api("POST", "jobs", {"command": "echo {n}", "sweep": ["n=1,2"], "hold": True}).json[0]["id"]
    lab.api("POST", f"sweeps/{sweep}/cancel")
    for _ in range(20):  # so that none of its jobs is among those that ended last
        lab.api("POST", f"jobs/{lab.submit(command='true', hold=True)}/cancel")
    window.load()
    window.show_panel()
    expect(window.panel.get_by_role("button", name=re.compile(rf"^Sweep s{sweep}, .*2 cancelled"))).to_be_visible()
