"""A job's outputs, opened in JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.jupyter.browser import press

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]

UNTIL_TOLD = "import os, time\nwhile not os.path.exists('go'):\n    time.sleep(0.05)\nprint('trained', 6 * 7)"
IS_DIRTY = "jupyterapp.shell.currentWidget.context.model.dirty"


def test_a_notebook_that_was_opened_while_it_ran_shows_its_end(lab, window):
    lab.write_notebook("train.ipynb", UNTIL_TOLD)
    notebook = window.page.locator(".jp-Notebook:visible")
    with window.slow("queues") as held:  # which keeps the job out of the panel's list
        lab.submit(command="true")
        window.wait_for_request(held)
        press(window.open_job(lab.submit(file="train.ipynb")), "Open train.ipynb")
        expect(notebook).to_contain_text("time.sleep")
    (lab.root / "go").touch()
    expect(notebook.locator(".jp-OutputArea")).to_contain_text("trained 42")
    assert not window.page.evaluate(IS_DIRTY)


def test_unsaved_edits_to_a_copy_are_kept_apart_from_the_finished_one(lab, window):
    out = '"$DEQUE_OUTPUT/notes.txt"'
    job = lab.submit(name="j", command=f"echo half >{out}; until [ -e go ]; do sleep 0.05; done; echo whole >{out}")
    press(window.open_job(job), "Open notes.txt")
    window.page.get_by_role("textbox").filter(has_text="half").fill("mine")
    (lab.root / "go").touch()
    expect(window.page.get_by_role("button", name="Open notes-2.txt")).to_be_visible()
    window.page.evaluate("jupyterapp.shell.currentWidget.context.save()")  # it would wait on a question
    copies = {path.name: path.read_text() for path in (lab.root / f"deque-outputs/{job}-j").glob("*.txt")}
    assert copies == {"notes.txt": "mine", "notes-2.txt": "whole\n"}


def test_a_dotfile_opens_and_a_binary_file_is_shown_in_its_folder(lab, window):
    job = lab.submit(command=r'cd "$DEQUE_OUTPUT"; printf "\200" >model.pt; mkdir .hydra; echo seed=3 >.hydra/.env')
    lab.log_of(job)
    press(tab := window.open_job(job), "Open model.pt")
    expect(window.page.get_by_text("model.pt is not text")).to_be_visible()
    expect(window.file("model.pt")).to_be_hidden()
    window.page.get_by_role("button", name="Show in folder").click()
    expect(window.file("model.pt")).to_be_visible()
    press(tab, "Open .hydra/.env")
    expect(window.page.get_by_role("textbox").filter(has_text="seed=3")).to_be_visible()
    expect(window.dialog).to_have_count(0)
