"""Whole journeys, each with a server of its own."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.jupyter.browser import Window
from tests.jupyter.lab import Lab
from tests.support import wait_for

pytestmark = pytest.mark.slow

UNTIL_TOLD = "import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.1)\nprint('trained', 6 * 7)"


def test_run_a_notebook_close_the_laptop_and_come_back_to_its_result(browser, tmp_path):
    with Lab(tmp_path) as lab:
        lab.write_notebook("mine.ipynb", "print('old')", UNTIL_TOLD, parameters="epochs = 1")
        blocker = lab.submit(command="sleep 600", resources={"gpus": 2, "cpus": 0.1})
        job = blocker + 1

        with Window(browser, lab, "mine") as window:
            page, tab = window.page, window.tab(job)
            window.file("mine.ipynb").dblclick()
            page.get_by_role("textbox").filter(has_text="print('old')").fill("print('unsaved', epochs + 1)")
            page.get_by_role("button", name="Run as job").click()
            expect(window.template("gpu-1")).to_be_checked()
            window.fill({"epochs": "20"})
            window.press_run()

            expect(tab.get_by_role("status")).to_have_text("Waiting")
            expect(tab).to_contain_text(lab.api("GET", f"jobs/{job}").json["reason"][:12])
            expect(window.panel.get_by_role("list", name="Queues")).to_contain_text("1 running, 1 waiting")
            lab.api("POST", f"jobs/{blocker}/cancel")
            expect(tab.get_by_role("log")).to_contain_text("unsaved 21")
            expect(tab).to_contain_text(re.compile(r"cell \d of \d"))
            wait_for(lambda: f"deque-jobs:{job}" in window.saved(), "JupyterLab to save its layout")
            lab.stop()
            expect(tab).to_contain_text("No connection to Jupyter")

        (lab.root / "go").touch()
        assert lab.deque("wait", str(job)).returncode == 0
        lab.start()

        with Window(browser, lab, "mine") as window:
            window.show_panel()
            expect(window.page.get_by_role("tab", name=f"Job {job}")).to_be_visible()
            window.row(job, "Succeeded").click()
            expect(window.tab(job).get_by_role("log")).to_contain_text("trained 42")
            window.tab(job).get_by_role("button", name="Open mine.ipynb").click()
            expect(window.page.locator(".jp-OutputArea").get_by_text("trained 42")).to_be_visible()
            expect(window.page.get_by_role("tab", name=f"mine-job-{job}.ipynb")).to_be_visible()
        assert (lab.root / f"deque-outputs/{job}-mine/mine-job-{job}.ipynb").exists()
        assert list(lab.cwd.iterdir()) == []


def test_the_first_visit_offers_two_samples_that_learn(browser, tmp_path):
    with Lab(tmp_path, "--DequePanel.open_at_start=True") as lab, Window(browser, lab, "first") as window:
        expect(window.panel).to_contain_text("No jobs yet")
        expect(window.panel.get_by_role("list", name="Compute templates")).to_contain_text("pretend GPU")
        window.panel.get_by_role("button", name="Run the sample script").click()
        expect(window.tab(1)).to_be_visible()
        window.panel.get_by_role("button", name="Run the sample notebook").click()

        for job in (1, 2):
            expect(window.row(job, "Succeeded")).to_be_visible()
            assert float(re.findall(r"accuracy \D*(?:32m)?([\d.]+)%", lab.log_of(job))[-1]) > 70
        window.page.get_by_role("alert").get_by_role("button", name="Open notebook").click()
        expect(window.page.locator(".jp-OutputArea").get_by_text("digits held out")).to_be_attached()
        assert "weights" in json.loads(lab.api("GET", "jobs/1/outputs/model.json").body)


def test_the_panel_says_how_to_turn_the_server_extension_on(browser, tmp_path):
    off = "--ServerApp.jpserver_extensions=jupyter_deque=False"
    with Lab(tmp_path, off) as lab, Window(browser, lab, "off") as window:
        window.show_panel()
        expect(window.panel).to_contain_text("jupyter server extension enable jupyter_deque")
