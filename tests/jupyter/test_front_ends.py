"""The main journeys where the other tests don't go: in Firefox, and in Notebook 7."""

import re

import pytest
from marionette_driver.keys import Keys
from playwright.sync_api import expect

from tests.jupyter.browser import PATIENCE_MS, press
from tests.jupyter.firefox import firefox
from tests.jupyter.test_interactive import printed, run_cell
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]

COUNT_GPUS = "import os; print('GPUs:', len(os.environ['CUDA_VISIBLE_DEVICES'].split(',')))"


@pytest.fixture
def notebook(lab):
    lab.write_notebook("count.ipynb", COUNT_GPUS)
    yield
    for session in lab.request("GET", "api/sessions").json:
        lab.request("DELETE", f"api/sessions/{session['id']}")


def connected_kernels(lab):
    """Jupyter answers 500 in the instant between listing a new kernel and giving it a `last_activity`."""
    reply = lab.request("GET", "api/kernels")
    return [] if reply.status == 500 else [kernel["name"] for kernel in reply.json if kernel["connections"]]


def test_the_main_journeys_in_firefox(lab, notebook, tmp_path):
    with firefox(tmp_path) as page:
        page.driver.navigate(f"{lab.url}lab/workspaces/firefox/tree/count.ipynb?token={lab.token}")
        page.click("button", "Run as job")
        page.click("checkbox", "gpu-2")
        page.click("button", "Run")
        page.expect_text("[role=log]", "GPUs: 2")
        page.expect_text("[role=status]", "Succeeded")
        page.click("button", "Open count.ipynb")
        page.expect_text(".jp-OutputArea", "GPUs: 2")

        page.click("button", "New Launcher")
        page.click_first('.jp-LauncherCard[data-category="Notebook"][title="gpu-1"]')
        page.expect_text("#jp-main-statusbar", "gpu-1 | Idle")
        page.find("textbox", "").send_keys(COUNT_GPUS, Keys.SHIFT, Keys.ENTER)
        page.expect_text(".jp-OutputArea", "GPUs: 1")
        page.expect_text("#jp-main-statusbar", "left")


def test_the_main_journeys_in_notebook_7(lab, notebook, browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.goto(f"{lab.url}notebooks/count.ipynb?token={lab.token}")
        press(page, "Run as job")
        page.get_by_role("dialog").get_by_role("checkbox", name="gpu-2", exact=True).check()
        press(page.get_by_role("dialog"), "Run")
        tab = page.get_by_role("region", name=re.compile(r"^Job \d+$"))
        expect(tab.get_by_role("log")).to_contain_text("GPUs: 2")
        expect(tab.get_by_role("status")).to_have_text("Succeeded")

        page.get_by_role("menuitem", name="Kernel", exact=True).click()
        page.get_by_role("menu").get_by_text("Change Kernel…").click()
        page.get_by_role("dialog").get_by_role("combobox").select_option(label="gpu-1")
        page.get_by_role("dialog").get_by_role("button", name="Select").click()
        wait_for(lambda: "deque-gpu-1" in connected_kernels(lab), "the page to connect to the new kernel")
        run_cell(page, COUNT_GPUS)
        expect(printed(page, "GPUs: 1")).to_be_visible()

        with context.expect_page() as opened:
            press(tab, "Open count.ipynb")
        expect(printed(opened.value, "GPUs: 2")).to_be_visible()
