"""Template kernels and a JupyterLab in a job, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.jupyter.browser import Window
from tests.jupyter.lab import Lab
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]


def launch(page, kernel, category="Notebook"):
    page.locator(f'.jp-LauncherCard[data-category="{category}"]').filter(has_text=kernel).first.click()


def run_cell(page, code):
    cell = page.locator(".jp-Notebook .jp-Cell").last.get_by_role("textbox")
    cell.fill(code)
    cell.press("Shift+Enter")


def test_pick_a_gpu_go_to_lunch_and_come_back_to_your_variables(browser, tmp_path):
    with Lab(tmp_path) as lab, Window(browser, lab, "lunch") as window:
        page, status = window.page, window.page.get_by_role("button", name=re.compile("^lunch: "))
        expect(page.locator(".jp-LauncherCard").filter(has_text="gpu-1").first).to_be_visible()
        lab.api("PUT", "templates/lunch", {"text": "resources: {gpus: 2}\nidle_timeout: 8s"})
        launch(page, "lunch")
        expect(status).to_contain_text(re.compile(r"(2h|1h 59m) left · culled in \ds if idle"))
        run_cell(page, "answer = 6 * 7")
        colleague = lab.submit(command="sleep 600", resources={"gpus": 2})
        warning = page.get_by_role("alert").filter(has_text="Run a cell to keep it. Its variables will be saved.")
        expect(warning).to_be_visible()
        expect(status).to_have_text("lunch: Parked")
        expect(warning).to_have_count(0)

        run_cell(page, "print('still', answer)")
        expect(status).to_have_text("lunch: Waiting")
        expect(status).to_have_attribute("title", re.compile("Needs 2 GPUs"))
        lab.api("POST", f"jobs/{colleague}/cancel")
        expect(page.locator(".jp-OutputArea").get_by_text("still 42")).to_be_visible()

        page.get_by_role("button", name="Run as job").click()
        expect(window.template("lunch")).to_be_checked()
        window.press("Cancel")
        expect(window.dialog).to_have_count(0)
        expect(status).to_have_text("lunch: Parked")  # or the next cell could begin just as its kernel is culled
        run_cell(page, "%deque list")
        page.locator(".jp-OutputArea table").get_by_role("link", name="1", exact=True).click()
        expect(window.tab(1)).to_contain_text("%deque collect 1")
        expect(window.tab(1).get_by_role("button", name="Rerun")).to_have_count(0)


def test_a_console_near_its_time_limit_can_be_extended(lab, window):
    page, status = window.page, window.page.get_by_role("button", name=re.compile("^brief: "))
    lab.api("PUT", "templates/brief", {"text": "time_limit: 24s"})
    launch(page, "brief", "Console")
    page.get_by_role("alert").filter(has_text="reaches its time limit").get_by_role("button", name="Extend").click()
    window.dialog.get_by_label("Time to add").fill("1h")
    window.press("Extend")
    expect(status).to_contain_text(re.compile(r"(1h|59m \d+s) left"))
    status.click()
    expect(page.get_by_role("region", name=re.compile(r"^Job \d+$"))).to_contain_text("Idle time left")


def test_a_launched_jupyterlab_is_reached_through_this_server_and_behind_both_logins(lab, window):
    # As in a container, the two servers can't read each other's cookies.
    text = f"resources: {{gpus: 1}}\nenvironment: {{variables: [JUPYTER_RUNTIME_DIR={lab.home}/inner]}}"
    assert lab.api("PUT", "templates/whole", {"text": text}).status < 300
    window.show_panel()
    window.choose_action("whole", "Launch JupyterLab")
    with window.page.context.expect_page() as opened:
        window.page.get_by_role("alert").filter(has_text="is ready").get_by_role("button", name="Open").click()
    inner, job = opened.value, lab.api("GET", "jobs").json[0]
    base = f"deque/jobs/{job['id']}/"
    expect(inner.locator(".jp-Launcher")).to_be_visible()
    inner.goto(f"{lab.url}{base}lab")  # with no token, so by its cookie
    launch(inner, "Python 3")
    expect(inner.get_by_text(re.compile(r"\| Idle$"))).to_be_visible()
    run_cell(inner, "import os; print('inside', os.environ['DEQUE_JOB_ID'])")
    expect(inner.locator(".jp-OutputArea").get_by_text(f"inside {job['id']}")).to_be_visible()
    assert window.page.request.get(f"{lab.url}api/contents").status == 200, "the outer login must survive"

    inner_token = f"token {job['url'].partition('token=')[2]}"
    assert lab.request("GET", f"{base}api/contents?token={lab.token}", Authorization=inner_token).status == 200
    assert lab.request("GET", f"{base}api/contents").status == 403
    assert lab.request("POST", f"{base}api/contents", {}, Authorization=inner_token).status == 403

    inner.close()
    lab.end_jobs()
    wait_for(lambda: lab.request("GET", f"{base}lab").status == 404, "the address to end with its job")
