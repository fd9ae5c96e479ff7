"""The panel in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]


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
    window.press_run()
    expect(form.get_by_role("alert")).to_contain_text("Write 5s, 5m or 5h")
    expect(form.get_by_label("Time limit")).to_have_attribute("aria-invalid", "true")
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
    assert lab.deque("stop").returncode == 0
    expect(window.panel).to_contain_text("The controller is not running")
    window.audit(window.panel)
    window.page.wait_for_event("response", lambda response: "/deque/" in response.url and response.status == 204)
    assert lab.deque("status").returncode == 1

    window.panel.get_by_role("button", name="Start it").click()
    expect(window.panel).to_contain_text("2 of 2 pretend GPUs free")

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
    address = window.page.url
    window.page.goto("about:blank")
    (lab.root / "morning").touch()
    assert lab.deque("wait", str(job)).returncode == 0

    window.page.goto(address)
    toasts = window.page.get_by_role("alert").filter(has_text="Succeeded")
    expect(toasts).to_contain_text([f"Job {job} (overnight)"])
    assert toasts.count() == 1


def test_the_sections_fit_the_sidebar_and_keep_their_sizes(lab, throwaway_window):
    window = throwaway_window

    def warn(route):
        answer = route.fetch()
        route.fulfill(response=answer, json=answer.json() | {"warnings": ["A long warning. " * 12]})

    def heights():
        expect(window.panel).to_contain_text("GPUs free")
        sections = window.panel.locator(".jp-deque-Section")
        bottom = "node => node.getBoundingClientRect().bottom"
        wait_for(lambda: abs(sections.last.evaluate(bottom) - window.panel.evaluate(bottom)) < 2, "the sections to fit")
        return sections.evaluate_all("nodes => nodes.map(node => node.offsetHeight)")

    def saved():
        return window.saved().get("layout-restorer:data", {}).get("left", {})

    def saved_shares():
        return saved()["widgetStates"]["jp-deque-sidebar"]["sizes"]

    window.page.route("**/deque/api/v1/status*", warn)
    window.load()
    window.show_panel()
    first = heights()
    wait_for(lambda: saved().get("current") == "jp-deque-sidebar", "JupyterLab to save its layout")
    shares = saved_shares()
    for _ in range(2):
        window.reload()
        assert heights() == pytest.approx(first, abs=2)
    window.panel.get_by_role("button", name="Dismiss").click()
    taller = heights()
    assert taller[-1] > first[-1]

    handle = window.panel.locator(".lm-SplitPanel-handle").nth(1).bounding_box()
    window.page.mouse.move(handle["x"] + 50, handle["y"] + 1)
    window.page.mouse.down()
    window.page.mouse.move(handle["x"] + 50, handle["y"] + 101, steps=5)
    window.page.mouse.up()
    dragged = heights()
    assert dragged[-1] == pytest.approx(taller[-1] - 100, abs=5)
    # Not just the next save, which may have set out before the drag.
    wait_for(lambda: saved_shares() != shares, "JupyterLab to save the new sizes")
    window.reload()
    wait_for(lambda: heights() == pytest.approx(dragged, abs=2), "the new sizes to come back")
