"""The panel in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.jupyter.browser import choose, press
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]

KNOWS_ONLY_AS_ACTIVE = """id => Object.entries(localStorage).some(
  ([key, seen]) => key.startsWith('jupyter-deque:seen:') && JSON.parse(seen).active.join() === String(id)
)"""


def test_the_form_shows_every_mistake_at_once_and_keeps_what_was_typed(lab, window):
    (lab.root / "greet.py").write_text("import sys; print('hello', sys.argv[1:])")
    lab.write_notebook("twice.ipynb", "pass")
    form = window.dialog
    window.open_form("twice.ipynb")
    form.get_by_label("Time limit").fill("5")
    form.get_by_label("Parameters").fill("epochs")
    window.press_run()
    expect(form.get_by_role("alert")).to_contain_text(["NAME=VALUE", "Write 5s, 5m or 5h"])
    window.press("Cancel")

    window.open_form("greet.py")
    form.get_by_label("Name").fill("my greeting")
    form.get_by_label("Arguments").fill("--to 'the team'")
    form.get_by_label("Time limit").fill("5")
    expect(form.get_by_label("Time limit")).to_have_accessible_description(re.compile("Write 5s, 5m or 5h"))
    window.press_run()
    window.expect_mistake("Time limit", "Write 5s, 5m or 5h")
    expect(form.get_by_text("Write 5s, 5m or 5h")).to_have_count(1)
    expect(form.get_by_role("status")).to_have_text("To go on, correct: Time limit.")
    window.page.mouse.click(5, 300)  # beside the form
    expect(form.get_by_label("Time limit")).to_be_focused()
    expect(form.get_by_label("Name")).to_have_value("my greeting")

    form.get_by_label("Time limit").fill("5m")
    form.get_by_label("Time limit").press("Enter")
    expect(window.page.get_by_role("log", name="Log")).to_contain_text("hello ['--to', 'the team']")
    expect(window.page.get_by_role("heading", name="my greeting")).to_be_visible()
    expect(window.page.get_by_text("greet.py --to 'the team'", exact=True)).to_be_visible()


def test_cancel_and_rerun_of_a_job_whose_name_is_markup(lab, window):
    window.load()  # a page shows three toasts at most, and earlier tests may have used them up
    name = '<img src=x onerror="document.title=1">'
    job = lab.submit(name=name, command=["sh", "-c", 'echo "$0"; sleep 600', name], time_limit="1h")
    window.show_panel()
    window.row(job, "Running").click()
    tab = window.tab(job)
    expect(tab.get_by_role("heading", name=name)).to_be_visible()
    expect(tab.get_by_role("log")).to_have_text(name)
    expect(tab).to_contain_text(re.compile(r"Time left5\dm"))

    tab.get_by_role("button", name="Cancel").click()
    window.dialog.get_by_role("button", name="Cancel job").click()
    expect(window.page.get_by_role("alert").filter(has_text=f"({name}): Cancelled")).to_be_visible()
    expect(window.page.locator('img[src="x"]')).to_have_count(0)

    tab.get_by_role("button", name="Rerun", exact=True).click()
    expect(window.tab(job + 1).get_by_role("status")).to_have_text("Running")


def test_the_log_opens_at_its_tail_and_draws_bars_and_colours(lab, window):
    bar = r"printf '10%%\r50%%\r100%%\n\033[31mred\033[0m\n'"
    job = lab.submit(command=f"seq 200000; {bar}; until [ -e go ]; do sleep 0.1; done; echo last")
    launcher = window.page.get_by_role("tab", name="Launcher")
    expect(launcher).to_be_visible()
    window.show_panel()
    window.row(job).click()
    log = window.tab(job).get_by_role("log")
    expect(log.get_by_text("red", exact=True)).to_have_class("ansi-red-fg")
    expect(log.get_by_text("red", exact=True)).to_be_in_viewport()
    expect(window.tab(job).get_by_role("link", name="Only the end is shown")).to_be_visible()

    # A hidden tab lets go of its stream, and resumes without repeating itself.
    launcher.click()
    (lab.root / "go").touch()
    window.row(job, "Succeeded").click()
    expect(log).to_contain_text("last")
    assert log.inner_text().split()[-5:] == ["199999", "200000", "100%", "red", "last"]


def test_the_panels_traffic_is_not_activity(lab, window):
    sent = []
    window.page.on("request", lambda request: "/deque/" in request.url and sent.append(request))
    job = lab.submit(command="echo hi")
    window.show_panel()
    window.row(job, "Succeeded").click()
    expect(window.tab(job).get_by_role("log")).to_have_text("hi")
    paths = {request.url.removeprefix(lab.url) for request in sent}
    window.page.close()  # JupyterLab's own polling does count

    def replay():
        before = lab.request("GET", "api/status").json["last_activity"]
        for path in [*paths, "deque/api/v1/events"]:
            with lab.open("GET", path) as response:
                assert response.status == 200
        return lab.request("GET", "api/status").json["last_activity"] == before

    assert any("/logs" in path for path in paths)
    wait_for(replay, "a replay, after the page's last requests, that leaves last_activity alone")


def test_a_stopped_controller_stays_stopped_until_asked_and_each_outage_has_its_notice(lab, throwaway_window):
    window = throwaway_window
    window.show_panel()
    expect(window.panel.get_by_role("list", name="Queues")).to_contain_text("default")
    manage = window.open_page("Manage")
    assert lab.deque("stop").returncode == 0
    expect(window.panel).to_contain_text("The controller is not running")
    choose(manage, "Environments")
    expect(manage).to_contain_text("Disconnected. This appears when the connection is back.")
    window.audit(window.panel)
    window.page.wait_for_event("response", lambda response: "/deque/" in response.url and response.status == 204)
    window.page.evaluate("void jupyterapp.commands.execute('deque:edit-template-fields', {name: 'gpu-1'})")
    expect(window.dialog).to_contain_text("The controller is not running. Start it from the Deque panel")
    window.page.keyboard.press("Escape")
    assert lab.deque("status").returncode == 1

    window.panel.get_by_role("button", name="Start it").click()
    expect(window.panel).to_contain_text("2 of 2 pretend GPUs free")
    expect(manage.get_by_role("status")).to_have_count(0)

    for answer, notice in (
        (lambda route: route.abort(), "No connection to Jupyter"),
        (lambda route: route.fulfill(status=404), "The server extension is off"),
    ):
        window.page.route("**/deque/api/**", answer)
        lab.submit(command="true")  # its event makes the panel read again
        expect(window.panel).to_contain_text(notice)
        window.audit(window.panel)


def test_a_job_that_ended_while_the_page_was_closed_is_announced(lab, window):
    old = lab.submit(name="old", command="true")
    job = lab.submit(name="overnight", command="until [ -e morning ]; do sleep 0.1; done")
    window.show_panel()
    expect(window.row(old, "Succeeded")).to_be_visible()
    expect(window.row(job, "Running")).to_be_visible()
    window.page.wait_for_function(KNOWS_ONLY_AS_ACTIVE, arg=job)  # the rows come by a request of their own
    address = window.page.url
    window.page.goto("about:blank")
    (lab.root / "morning").touch()
    assert lab.deque("wait", str(job)).returncode == 0

    window.page.goto(address)
    toasts = window.page.get_by_role("alert").filter(has_text="Succeeded")
    expect(toasts).to_contain_text([f"Job {job} (overnight)"])
    assert toasts.count() == 1


def test_the_jobs_have_most_of_the_sidebar_and_the_rest_comes_when_it_is_used(lab, throwaway_window):
    window, panel = throwaway_window, throwaway_window.panel
    window.page.set_viewport_size({"width": 1280, "height": 800})
    jobs = [lab.submit(command="true", hold=True) for _ in range(15)]
    assert lab.deque("cancel", *map(str, jobs)).returncode == 0
    window.show_panel()
    expect(window.row(jobs[0], "Cancelled")).to_be_attached()
    for dismiss in reversed(panel.get_by_role("button", name="Dismiss").all()):
        dismiss.click()
    for last in (window.row(jobs[0]), panel.get_by_role("list", name="Queues")):
        expect(last).to_be_in_viewport(ratio=1)
    sections = panel.get_by_role("heading", level=3)
    expect(sections).to_have_text(["Jobs", "Compute templates", "Queues"])
    expect(panel).not_to_contain_text("starter-data")
    press(panel, "Starter notebooks")
    expect(panel).to_contain_text("starter-data")

    assert (
        lab.api("POST", "schedules?name=yearly&cron=0+2+1+7+*&timezone=Asia/Tokyo", {"command": "true"}).status == 201
    )
    expect(sections).to_have_text(["Jobs", "Schedules", "Compute templates", "Queues"])
    expect(panel.get_by_role("list", name="Schedules")).to_contain_text("Jul 1, 2:00 AM GMT+9")
    expect(panel.locator(".jp-deque-QueueRow").last).to_be_in_viewport(ratio=0.99)
    panel.get_by_role("button", name="Schedule yearly").click()
    expect(window.region("Schedule yearly")).to_be_visible()
    assert lab.api("DELETE", "schedules/yearly").status == 204
    expect(sections).to_have_count(3)

    press(panel, "Queues")
    window.load()
    window.show_panel()
    expect(panel.get_by_role("button", name="Queues")).to_have_attribute("aria-expanded", "false")
    press(panel, "Queues")
    expect(panel.get_by_role("list", name="Queues")).to_be_visible()
