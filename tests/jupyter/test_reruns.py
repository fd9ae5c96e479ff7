"""What the form shows is what runs, for a new job and for a rerun."""

import hashlib
import re
import subprocess
import tarfile
from importlib.metadata import version

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]


def press_on_tab(window, job_id, button):
    window.show_panel()
    window.row(job_id).click()
    window.tab(job_id).get_by_role("button", name=button, exact=True).click()


def rerun(window, lab, job_id, button):
    expected = lab.newest_job()["id"] + 1
    press_on_tab(window, job_id, button)
    if button == "Edit and rerun":
        window.press_run()
    expect(window.tab(expected)).to_be_visible()
    return expected


def edit(window, job_id):
    press_on_tab(window, job_id, "Edit and rerun")
    window.fill({})


@pytest.mark.parametrize("source", ["folder", "snapshot"])
def test_a_rerun_runs_the_file_as_the_editor_shows_it(lab, window, source):
    lab.write(file := f"{source}/say.sh", "echo first")
    job_id = lab.submit(file=file, source={"snapshot": source == "snapshot"})
    assert lab.log_of(job_id) == "first\n"
    for button in ("Rerun", "Edit and rerun"):
        window.page.get_by_role("menuitem", name="File", exact=True).click()
        window.page.get_by_role("menuitem", name="Open from Path").click()
        window.dialog.get_by_role("textbox").fill(file)
        window.press("Open")
        editor = window.page.get_by_role("main").locator(".cm-content:visible")
        expect(editor).to_contain_text("echo")
        editor.fill(f"echo {button}")
        assert lab.log_of(rerun(window, lab, job_id, button)) == f"{button}\n"


def test_a_rerun_fetches_its_branch_again(lab, window, tmp_path):
    def commit(word):
        (tmp_path / "say.sh").write_text(f"echo {word}")
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", word]):
            git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
            subprocess.run([*git, *words], cwd=tmp_path, check=True)

    commit("first")
    job_id = lab.submit(file="say.sh", source={"git": str(tmp_path)})
    for button in ("Rerun", "Edit and rerun"):
        commit(button)
        assert lab.log_of(rerun(window, lab, job_id, button)) == f"{button}\n"


def test_other_compute_replaces_the_jobs_resources_and_nothing_else_in_the_form(lab, window):
    saved = {"command": "echo $WORD", "time_limit": "20m", "environment": {"variables": {"WORD": "kept"}}}
    lab.api("PUT", "templates/saved", {"spec": saved})
    edit(window, lab.submit(templates=["saved"], resources={"gpus": 2}))
    window.template("saved").click()
    expect(window.dialog).to_contain_text("as the job had")
    window.template("cpu-small").click()
    job = window.run_job()
    assert (job["spec"]["resources"]["gpus"], job["spec"]["time_limit"], lab.log_of(job["id"])) == (0, "20m", "kept\n")


def test_another_main_file_runs_in_its_own_folder(lab, window):
    for file in ("old/a.sh", "new/b.sh"):
        lab.write(file, "pwd")
    edit(window, lab.submit(file="old/a.sh"))
    window.fill({"Main file": "new/b.sh"})
    assert lab.log_of(window.run_job()["id"]) == f"{lab.root}/new\n"


def test_a_rerun_shows_what_it_waits_for_and_can_do_without(lab, window):
    first = lab.submit(command="true", hold=True)
    second = lab.submit(command="true", after=[first])
    assert lab.api("GET", f"jobs/{rerun(window, lab, second, 'Edit and rerun')}").json["waits_for"] == [first]
    lab.api("POST", f"jobs/{first}/cancel")
    again = lab.api("POST", f"jobs/{first}/rerun", {"hold": True}).json["id"]
    edit(window, second)
    expect(window.dialog.get_by_label("After", exact=True)).to_have_value(str(again))
    expect(window.dialog.get_by_role("status")).to_contain_text(f"Waits for job {again}")
    window.fill({"After": ""})
    assert window.run_job()["spec"]["after"] == []


def test_remembered_values_are_in_view_whenever_they_apply(lab, window):
    lab.write("kept/swept.sh", "true")
    first, form = lab.submit(command="true"), window.dialog
    hidden = {"Variables": "A=1", "After": str(first), "Sweep": "n=1,2"}
    window.new_job("kept/swept.sh")
    form.get_by_text("More", exact=True).click()
    window.fill(hidden | {"Arguments": "{n}"})
    window.run_job()
    window.new_job("kept/swept.sh")
    for label, text in hidden.items():
        expect(form.get_by_label(label, exact=True)).to_have_value(text)
        assert form.get_by_label(label, exact=True).is_visible()
    form.get_by_text("More", exact=True).click()
    expect(form.locator("summary").first).to_have_attribute("data-filled", "Variables, After, Sweep")
    window.accept("Cancel")


def test_values_reach_a_notebook_as_their_defaults_types_and_are_shown_so_again(lab, window):
    typed = {"shape": "(5, 6)", "flags": "[False, None]", "extra": "{'a': False}", "quick": "flase", "tag": "007"}
    defaults = "shape = (1, 2)\nflags = []\nextra = None\nquick = True\ntag = 'a'"
    lab.write_notebook("typed.ipynb", "print([shape, flags, extra, quick, tag])", parameters=defaults)
    window.new_job("typed.ipynb")
    window.fill(typed)
    window.press_run()
    expect(window.dialog.get_by_role("group", name="Parameters").get_by_role("alert")).to_contain_text("True or False")
    window.fill({"quick": "false"})
    job = window.run_job()
    assert lab.log_of(job["id"]) == "[(5, 6), [False, None], {'a': False}, False, '007']\n"
    edit(window, job["id"])
    for name, text in {"shape": "(5, 6)", "quick": "False", "tag": '"007"'}.items():
        expect(window.dialog.get_by_label(name, exact=True)).to_have_value(text)
    window.accept("Cancel")


def test_a_jobs_tab_shows_its_record_and_reruns_it_exactly(lab, window):
    lab.write("exact/say.py", "print('first')")
    lab.write("exact/data.txt", "one")
    job_id = lab.submit(file="exact/say.py", inputs=["exact/data.txt"])
    assert lab.log_of(job_id) == "first\n"
    lab.write("exact/say.py", "print('second')")
    again = rerun(window, lab, job_id, "Rerun exactly")
    assert lab.log_of(again).endswith("first\n")

    (tab := window.tab(again)).get_by_role("tab", name="Record").click()
    expect(tab.get_by_role("table", name="Inputs")).to_contain_text(hashlib.sha256(b"one").hexdigest()[:12])
    window.audit(tab)
    tab.get_by_label("Filter packages").fill("pytest-timeout")
    expect(tab.get_by_role("list", name="Packages")).to_have_text(f"pytest-timeout {version('pytest-timeout')}")
    with window.page.expect_download() as download:
        tab.get_by_role("link", name="Download", exact=True).click()
    with tarfile.open(download.value.path()) as archive:
        assert archive.extractfile("say.py").read() == b"print('first')"

    lab.write("exact/data.txt", "two")
    tab.get_by_role("button", name="Rerun exactly").click()
    expect(window.dialog).to_contain_text("the input data.txt has changed")
    window.press("Close")


def test_a_flow_is_built_followed_and_resumed(lab, window):
    lab.write("prepare.sh", 'echo made > "$DEQUE_OUTPUT/data"')
    lab.write("use.sh", "exit 3")
    window.page.get_by_role("main").get_by_text("New flow", exact=True).click()
    window.fill({"File": "absent.sh"})
    window.press("Add a step")
    first, second = (window.dialog.get_by_role("group", name=f"Step {number}") for number in (1, 2))
    expect(second.get_by_label("File")).to_be_focused()
    window.press("Save and run")
    expect(first.get_by_label("File")).to_have_accessible_description(re.compile("no file"))
    assert not (lab.root / "flow.yaml").exists()
    first.get_by_label("File").fill("prepare.sh")
    expect(second.get_by_label("File")).to_have_accessible_description(re.compile("Pick a"))
    second.get_by_label("File").fill("use.sh")
    second.get_by_label("Compute").select_option("gpu-1")
    window.audit(window.dialog)
    window.accept("Save and run")
    job = lab.newest_job()
    assert (job["step"], job["template"], job["spec"]["after"]) == ("use", "gpu-1", [job["id"] - 1])
    tab = window.region(f"Flow f{job['flow']}")
    expect(tab.get_by_role("button", name="Step use, Failed")).to_be_visible()
    expect(tab.get_by_role("button", name="Open flow.yaml")).to_be_visible()
    window.audit(tab)
    window.show_panel()
    expect(window.panel.get_by_role("button", name=f"Flow f{job['flow']}, flow, Failed")).to_have_count(1)
    expect(window.row(job["id"])).to_have_count(0)

    lab.write("use.sh", 'cat "$DEQUE_INPUTS/prepare/data"')
    tab.get_by_role("button", name="Resume").click()
    tab = window.region(f"Flow f{job['id'] + 1}")
    expect(tab.get_by_role("button", name="Step prepare, Reused")).to_be_visible()
    tab.get_by_role("button", name="Step use, Succeeded").click()
    expect(window.tab(job["id"] + 2).get_by_text("made", exact=True)).to_be_visible()
