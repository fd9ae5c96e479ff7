"""Services in the panel, from Publish to Take down, with their links to the log search. And VS Code."""

import json
import re
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from tests.jupyter.browser import choose, press
from tests.jupyter.lab import OPENER
from tests.rig.code_server import code_server
from tests.support.engines import OFFLINE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]

MODEL = """
import os
print("loaded", flush=True)
def predict(x=1):
    return [x * {factor}, os.environ["FLAVOUR"]]
"""


def call(url, token):
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    try:
        with OPENER.open(urllib.request.Request(url, b'{"x": 21}', headers), timeout=60) as answer:
            return json.load(answer)
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.status


def test_a_function_is_published_called_opened_updated_and_taken_down(lab, window):
    page, dialog = window.page, window.dialog
    lab.write("model.py", MODEL.format(factor=2))
    page.evaluate("jupyterapp.shell.activateById('filebrowser')")
    window.refresh_files()
    window.file("model.py").click(button="right")
    page.get_by_role("menuitem", name="Publish…").click()
    window.fill({"Function": "predict", "Replicas": "3..1", "Allow": "bob"})
    window.press("Publish")
    expect(dialog.get_by_label("Replicas")).to_have_accessible_description(re.compile("Write 1..3"))
    dialog.get_by_text("More", exact=True).click()
    window.fill({"Replicas": "", "Variables": "FLAVOUR=plum"})
    expect(dialog).to_contain_text(re.compile(r"deque service up model --allow bob .* model\.py:predict"))
    window.audit(dialog)
    window.press("Publish")
    expect(dialog).to_contain_text("bob")  # who has no account
    window.accept("Ok")

    tab, rows = window.region("Service model"), window.panel.get_by_role("list", name="Services")
    expect(rows.get_by_role("button", name="Service model, Ready")).to_be_visible()
    expect(tab.get_by_role("log")).to_contain_text("loaded")
    service = lab.api("GET", "services/model").json
    expect(tab).to_contain_text(service["url"])
    choose(tab, "Tokens")
    with window.busy():
        press(tab, "New token")
        dialog.get_by_role("button", name="Copy the command").focus()
    token = dialog.locator("code").first.inner_text()
    expect(dialog).to_contain_text(f"curl -H 'Authorization: Bearer {token}'")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("Copied")
    window.accept("Close")
    assert call(service["url"], token) == [42, "plum"]
    expect(rows).to_contain_text("1 ready · 1/min · ")
    expect(tab).to_contain_text("Requests1Last minute1Errors0")
    window.audit(tab)
    window.audit(window.panel)

    with page.context.expect_page() as opened:
        press(tab, "Open model")
    with opened.value as app:
        expect(app.locator("body")).to_contain_text("predict")
        assert (app.url.startswith(lab.url), app.evaluate("opener")) == (False, None)
    with window.without_apps():
        press(tab, "Open model")
        expect(dialog).to_contain_text("ssh -N -L")
    window.accept("Close")

    lab.write("model.py", MODEL.format(factor=3))
    press(tab, "Update model")
    window.fill({"Allow": ""})
    window.accept("Update")
    expect(tab).to_contain_text(re.compile(r"Ready.*Version2,.*Open to\w+Log"))
    assert call(service["url"], token) == [63, "plum"], "it has the new code, and the value that the form hid"
    press(tab, "Scale model")
    window.fill({"Replicas": "1..2"})
    window.accept()
    expect(tab).to_contain_text("Scales to1..2")

    token_id = lab.api("GET", "services/model").json["tokens"][0]["id"]
    press(tab, f"Revoke {token_id}")
    window.fill({f"Type {token_id} to confirm": token_id})
    window.accept("Revoke")
    assert call(service["url"], token) in (401, 403)

    choose(tab, "Replicas")
    link = {"name": "Search logs"}
    assert f"service.id:%22{service['id']}%22" in tab.get_by_role("link", **link).get_attribute("href")
    replica = lab.api("GET", "services/model").json["log_job"]
    press(tab, str(replica))
    assert f"job.id:%22{replica}%22" in window.tab(replica).get_by_role("link", **link).get_attribute("href")
    expect(window.tab(replica).get_by_role("button", name=re.compile("Rerun|Show sweep"))).to_have_count(0)
    window.open_page("Cluster").get_by_role("button", name="default", exact=True).click()
    expect(page.get_by_role("link", **link)).to_have_attribute("href", re.compile("pool.name:%22default%22"))

    expect(window.panel.get_by_role("button", name="Replicas of model")).to_have_count(0)
    rows.get_by_role("button", name="Service model, Ready").click()
    press(tab, "Take down model")
    window.fill({"Type model to confirm": "model"})
    window.accept("Take down")
    expect(window.panel.get_by_role("button", name="Replicas of model, Cancelled")).to_be_visible()
    expect(rows).to_have_count(0)
    expect(tab).to_have_count(0)
    expect(page.locator(".Toastify__toast")).to_have_count(0)


def test_a_service_that_keeps_failing_shows_why_with_its_log(lab, window):
    reply = lab.api("POST", "services?name=broken", {"command": "echo no weights; exit 3"})
    assert reply.status == 201, reply.body
    window.show_panel()
    window.panel.get_by_role("button", name="Service broken, Failing").click()
    tab = window.region("Service broken")
    expect(tab).to_contain_text("It has failed")
    expect(tab.get_by_role("log")).to_contain_text("no weights")


def test_vs_code_is_launched_and_falls_back_to_jupyters_origin(lab, window):
    page = window.page
    lab.write("notes.txt", "")
    variables = OFFLINE | {"PATH": f"{lab.variables['PATH']}:{code_server()}", "EXTENSIONS_GALLERY": "{}"}
    assert lab.api("PUT", "templates/editing", {"spec": {"environment": {"variables": variables}}}).status < 300
    window.show_panel()
    window.choose_action("editing", "Launch VS Code")
    with page.context.expect_page() as opened:
        page.get_by_role("alert").filter(has_text="is ready").get_by_role("button", name="Open").click()
    job = lab.newest_job()["id"]
    with opened.value as editor:
        expect(editor.locator("#vscode-workbench-web-configuration")).to_be_attached()
        assert not editor.url.startswith(lab.url)

    assert lab.deque("suspend", str(job)).returncode == 0
    expect(window.row(job, "Suspended")).to_be_visible()
    assert lab.request("GET", f"deque/editors/{job}/healthz").status == 409, "only opening it wakes it"
    with window.without_apps(), page.context.expect_page() as opened:
        press(window.panel, f"Open the VS Code of job {job}")
    with opened.value as editor:
        expect(editor.locator(".explorer-folders-view")).to_contain_text("notes.txt")  # which comes by WebSocket
        assert editor.url.startswith(f"{lab.url}deque/editors/{job}/")
