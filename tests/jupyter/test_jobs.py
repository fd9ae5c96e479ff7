"""The list of jobs, and a job's tab."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.jupyter.browser import press
from tests.support import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]

MARKUP = "<img src=x onerror=alert(1)>"
TALKING = f"""
import time
print("\\033[31mEarly Needle\\033[0m {MARKUP}", *(f"{{line:>99}}" for line in range(10_000)), sep="\\n", flush=True)
time.sleep(600)
"""
TRAINING = """
import time, jupyter_deque
for step in range(1, 1200):
    jupyter_deque.report(loss=1 / step)
    time.sleep(0.5)
"""


def open_running(window, job):
    window.show_panel()
    window.row(job, "Running").click()
    return window.tab(job)


def test_a_running_jobs_whole_log_is_searched(lab, window):
    lab.write("talk.py", TALKING)
    tab = open_running(window, lab.submit(file="talk.py", name=MARKUP))
    expect(tab.get_by_role("log")).to_contain_text("9999")
    assert tab.get_by_role("log").inner_text().split()[-5000:] == [str(line) for line in range(5000, 10_000)]
    window.audit(tab)
    tab.get_by_label("Search the log").fill("early needle")
    expect(tab.get_by_role("log")).to_have_text(f"1Early Needle {MARKUP}")
    window.audit(tab)
    expect(window.page.locator('img[src="x"]')).to_have_count(0)


def test_a_running_job_shows_its_time_left_its_charts_and_its_settings(lab, window):
    lab.write("train.py", TRAINING)
    tab = open_running(window, lab.submit(file="train.py", name=MARKUP, resources={"gpus": 1}, time_limit="1h"))
    expect(window.panel).to_contain_text(re.compile(r"5\dm( \d+s)? left · 1 GPU"))
    expect(tab).to_contain_text("loss")
    expect(tab).not_to_contain_text("Idle time left")
    tab.get_by_role("tab", name="Log").press("ArrowRight")
    for chart in ("loss: at most", "CPU cores: at most", "Memory: at most"):
        expect(tab.get_by_role("img", name=chart)).to_be_visible()
    window.audit(tab)
    window.page.keyboard.press("End")
    expect(tab.get_by_role("row", name="resources.gpus")).to_have_text("resources.gpus1")
    window.audit(tab)
    expect(window.page.locator('img[src="x"]')).to_have_count(0)


def test_a_running_jobs_output_is_copied_into_the_workspace(lab, window):
    tab = open_running(window, lab.submit(command='touch "$DEQUE_OUTPUT/model.txt"; sleep 600'))
    tab.get_by_role("button", name="Copy model.txt into the workspace").click()
    wait_for(lambda: list(lab.root.glob("deque-outputs/*/model.txt")), "the copy")


def test_a_terminal_opens_inside_a_running_job(lab, window):
    job = lab.submit(command="sleep 600")
    open_running(window, job).get_by_role("button", name="Open terminal").click()
    terminal = window.page.locator(".jp-Terminal")
    expect(terminal).to_be_visible()
    note = lab.root / "inside"

    def answered():
        terminal.get_by_role("textbox").press_sequentially(f"echo $DEQUE_JOB_ID >{note}\n")
        return note.exists() and note.read_text().strip() == str(job)

    wait_for(answered, "the terminal to be inside the job")


def test_an_old_jobs_tab_fills_though_other_jobs_change_faster_than_the_answer_comes(lab, throwaway_window):
    window = throwaway_window
    old = lab.submit(name="forgotten", command="true", hold=True)
    lab.api("POST", "jobs", {"command": "true {a}", "sweep": ["a=1..100"], "hold": True})
    window.reload()
    window.show_panel()
    with window.slow(f"jobs/{old}") as held:
        tab = window.open_job(old)
        window.wait_for_request(held)
        expect(window.row(lab.submit(command="true"), "Succeeded")).to_be_visible()
        held.pop(0).continue_()
        expect(tab).to_contain_text("forgotten")


def test_a_long_list_is_paged_searched_and_filtered_and_stays_live(lab, throwaway_window):
    window = throwaway_window
    oldest = lab.submit(name="marathon", command="sleep 600", resources={"gpus": 2})
    lab.submit(name="patient", command="true", resources={"gpus": 1})
    held = [lab.submit(name=f"held-{number}", command="true", hold=True) for number in range(110)]
    sweep = lab.api("POST", "jobs", {"command": "true {a}", "sweep": ["a=1..3"], "hold": True}).json[0]["id"]
    panel = window.panel
    rows = panel.get_by_role("list", name="Jobs").get_by_role("listitem")
    window.show_panel()
    expect(rows.first).to_contain_text("marathon")
    expect(rows.nth(1)).to_contain_text("patient")
    expect(panel.get_by_role("button", name=f"Sweep s{sweep},")).to_have_count(1)
    expect(window.row(held[0])).to_have_count(0)
    window.audit(panel)
    press(panel, "Filter jobs")
    overflow = "nodes => nodes.map(node => node.scrollWidth - node.clientWidth)"
    assert panel.locator(".jp-deque-SectionBody").evaluate_all(overflow) == [0, 0, 0]
    panel.get_by_role("search").evaluate("node => node.style.marginRight = '15px'")  # this browser hides scrollbars
    for menu in panel.get_by_role("combobox").all():
        width = menu.bounding_box()["width"]
        menu.evaluate("node => Object.assign(node.style, {flex: 'none', width: 'max-content'})")
        assert width >= menu.bounding_box()["width"], "its words are clipped"
    for page in ("Page 2", "Page 3"):
        expect(panel.get_by_role("button", name="Older")).to_be_enabled()
        panel.get_by_role("button", name="Older").click()
        expect(panel).to_contain_text(page)
    lab.api("POST", f"jobs/{held[0]}/release")
    expect(window.row(held[0], "Succeeded")).to_be_visible()

    for page in ("Page 2", "Page 1"):
        press(panel, "Newer")
        expect(panel).to_contain_text(page)
    expect(rows.first).to_contain_text("marathon")

    panel.get_by_label("Search jobs").fill("HELD-10")
    expect(rows).to_have_count(11)
    panel.get_by_label("State").select_option(label="Running")
    expect(panel).to_contain_text("No job matches")
    panel.get_by_label("Search jobs").fill(str(oldest))
    panel.get_by_label("Whose jobs").select_option("mine")
    expect(rows).to_have_count(1)
    press(panel, "Select")
    panel.get_by_label(f"Select {oldest}").check()
    expect(panel.get_by_role("button", name="TensorBoard")).to_be_visible()
    window.audit(panel)

    # Closing the filters drops them, and the selection outlasts a search.
    press(panel, "Filter jobs")
    panel.get_by_label("Search jobs").fill(f"s{sweep}")
    panel.get_by_label(f"Select s{sweep}").check()
    expect(panel).to_contain_text("2 selected")
    panel.get_by_label(f"Select s{sweep}").uncheck()
    expect(panel).to_contain_text("1 selected")
    press(panel, "Done")
    expect(panel.get_by_role("checkbox")).to_have_count(0)


def test_a_search_finds_each_kind_of_job_set_by_its_id(lab, throwaway_window):
    panel = throwaway_window.panel
    swept = {"command": "true {a}", "sweep": {"a": [1, 2]}}
    lab.write("flow.yaml", json.dumps({"steps": {"only": swept}}))
    sweep = lab.api("POST", "jobs", swept | {"hold": True}).json[0]["id"]
    flow = lab.submit(file="flow.yaml", hold=True)
    assert lab.api("POST", "services?name=demo", {"command": "sleep 600"}).status == 201
    service = wait_for(lambda: (job := lab.newest_job())["spec"]["kind"] == "service" and job["sweep"], "a replica")
    throwaway_window.show_panel()
    for typed, row in ((f"s{sweep}", sweep), (f"F{flow}", flow), (f"#s{service}", service)):
        with throwaway_window.page.expect_response(re.compile(f"search=[sf]{row}")) as asked:
            panel.get_by_label("Search jobs").fill(typed)
        assert asked.value.json(), "the controller finds it, however old it is"
        expect(panel.get_by_role("list", name="Jobs").get_by_role("listitem")).to_have_text([re.compile(f"^[sf]{row}")])


def test_a_click_reuses_the_preview_tab_until_it_is_kept(lab, window):
    jobs = [lab.submit(name="held", command="true", hold=True) for _ in range(5)]
    titles = window.page.get_by_role("main").get_by_role("tab", name=re.compile(r"^Job \d+"))

    def expect_tabs(*places, preview):
        expect(titles).to_have_count(len(places))
        for place in places:
            label = titles.get_by_text(f"Job {jobs[place]}: held")
            expect(label).to_have_css("font-style", "italic" if place == preview else "normal")

    window.show_panel()
    for place in (0, 1):
        window.row(jobs[place]).click()
        expect_tabs(place, preview=place)
    titles.dblclick()
    expect_tabs(1, preview=None)
    window.row(jobs[2]).dblclick()
    expect_tabs(1, 2, preview=None)
    window.row(jobs[3]).click()
    window.tab(jobs[3]).get_by_role("tab", name="Settings").click()
    window.row(jobs[4]).click()
    expect_tabs(1, 2, 3, 4, preview=4)

    wait_for(
        lambda: f"deque-jobs:{jobs[4]}" in str(window.saved().get("layout-restorer:data")), "the layout to be saved"
    )
    window.reload()
    expect_tabs(1, 2, 3, 4, preview=4)
    window.show_panel()
    window.row(jobs[0]).click()
    expect_tabs(0, 1, 2, 3, preview=0)


def test_a_job_is_deleted_from_its_tab(lab, window):
    job = lab.submit(command="true")
    window.show_panel()
    window.row(job, "Succeeded").click()
    window.tab(job).get_by_role("button", name="Delete").click()
    window.fill({f"Type {job} to confirm": str(job)})
    window.press("Delete")
    expect(window.tab(job)).to_have_count(0)
    assert lab.api("GET", f"jobs/{job}").status == 404
