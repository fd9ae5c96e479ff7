"""Other programs' pages as tabs: the real TensorBoard and MLflow, and a stand-in for a framework's dashboard."""

import http.client
import importlib.util
import json
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.support import command_of, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("panel")]

BOARD = """
import os, sys, time
from tensorboard.summary import Writer
writer = Writer(os.environ["DEQUE_TENSORBOARD_DIR"])
for step in range(3):
    writer.add_scalar("loss", float(sys.argv[1]) + 0.125 * step, step)
writer.flush()
print("logged", flush=True)
time.sleep(600)
"""
ECHO = """
import http.server, json
from jupyter_deque.payload.frameworks.dashboard import offer_dashboard

class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/noise":
            return self.wfile.write(b"noise\\r\\n\\r\\n")
        self.send_response(302 if self.path == "/" else 200)
        self.send_header("Location", f"http://{self.headers['Host']}/jobs/")
        self.send_header("Set-Cookie", "_xsrf=theirs; Path=/")
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(json.dumps([self.path, self.headers.items()]).encode())
    do_POST = do_GET

server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page)
offer_dashboard("Spark UI", "127.0.0.1", server.server_port, "its-own")
server.serve_forever()
"""


def ask(lab, path, method="GET", **headers):
    """Follows no redirect, and sends only these headers."""
    url = urlsplit(lab.url)
    connection = http.client.HTTPConnection(url.netloc, timeout=90)
    connection.request(method, url.path + path, headers=headers)
    with connection.getresponse() as answer:
        answer.body = answer.read()
    connection.close()
    return answer


def viewers(lab):
    children = psutil.Process(lab.pid).children()
    return [child for child in children if "jupyter_deque.client.viewers" in command_of(child)]


def test_tensorboard_shows_a_running_sweep_and_a_selection_and_comes_back_after_it_stopped(lab, window):
    (lab.root / "board.py").write_text(BOARD)
    spec = {"file": "board.py", "args": ["{a}"], "sweep": ["a=31,57"], "tracking": "tensorboard"}
    first, second = (job["id"] for job in lab.api("POST", "jobs", spec).json)
    for job in (first, second):
        wait_for(lambda job=job: b"logged" in lab.api("GET", f"jobs/{job}/logs").body, "the job to log", timeout=120)
    window.show_panel()
    window.panel.get_by_role("button", name=f"Sweep s{first},").click()
    sweep = window.region(f"Sweep s{first}")
    window.audit(sweep)
    sweep.get_by_role("button", name="TensorBoard").click()
    tab = window.region(f"TensorBoard: s{first}")
    for text in (f"{first}-board", "31.25", "57.25"):
        expect(tab.frame_locator("iframe").locator("scalar-card")).to_contain_text(text)
    window.audit(tab)

    path, token = f"deque/viewers/tensorboard/s{first}", {"Authorization": f"token {lab.token}"}
    assert ask(lab, path, **token).headers["Location"] == f"/user/a%40b/{path}/"
    assert "/login" in ask(lab, f"{path}/data/runs").headers["Location"]
    (viewer,) = viewers(lab)
    viewer.terminate()
    wait_for(lambda: not viewer.is_running(), "the viewer to end")
    assert ask(lab, f"{path}/data/runs", **token).status == 200

    window.page.get_by_role("tab", name=f"Sweep s{first}").click()
    sweep.get_by_label(f"Select {second}").check()
    sweep.get_by_role("button", name="TensorBoard").click()
    card = window.region(f"TensorBoard: {second}").frame_locator("iframe").locator("scalar-card")
    expect(card).to_contain_text("57.25")
    expect(card).not_to_contain_text("31.25")


@pytest.mark.skipif(not importlib.util.find_spec("mlflow"), reason="needs mlflow, from `make frameworks`")
def test_mlflow_opens_at_the_jobs_run(lab, window):
    (lab.root / "flow.py").write_text("import mlflow\nmlflow.log_metric('accuracy', 0.875)")
    quiet = {"variables": {"MLFLOW_DISABLE_TELEMETRY": "true"}}
    job = lab.submit(file="flow.py", tracking="mlflow", environment=quiet)
    window.show_panel()
    window.row(job, "Succeeded").click()
    window.tab(job).get_by_role("button", name="MLflow", exact=True).click()
    tab = window.region(f"MLflow: {job}")
    expect(tab.frame_locator("iframe").get_by_role("row").filter(has_text="accuracy")).to_contain_text("0.875")
    window.audit(tab)


def test_a_dashboard_opens_and_learns_none_of_jupyters_credentials(lab, window):
    (lab.root / "echo.py").write_text(ECHO)
    job = lab.submit(file="echo.py")
    window.show_panel()
    window.row(job).click()
    button, tab = window.tab(job).get_by_role("button", name="Spark UI"), window.region(f"Spark UI: {job}")
    with window.page.context.expect_page() as opened:
        button.click()
    with opened.value as own_origin:
        expect(own_origin.locator("pre")).to_contain_text('["/jobs/"')
        assert not own_origin.url.startswith(lab.url)
    with window.without_apps():
        button.click()
        expect(tab).to_be_visible()
    page = tab.frame_locator("iframe").locator("pre")
    path, fields = json.loads(page.inner_text())
    assert (path, dict(fields)["X-Forwarded-Context"]) == ("/jobs/", f"/user/a%40b/deque/dashboards/{job}")
    assert "Cookie" not in dict(fields)

    route = f"deque/dashboards/{job}/a%2Fb?q=1"
    answer = ask(lab, f"{route}&token={lab.token}", Authorization=f"token {lab.token}")
    assert json.loads(answer.body)[0] == "/a%2Fb?q=1"
    assert (answer.body.count(b"Authorization"), lab.token.encode() in answer.body) == (1, False)
    assert "theirs" not in str(answer.headers)
    assert ask(lab, f"deque/dashboards/{job}/noise?token={lab.token}").status == 502
    cookies = "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in window.page.context.cookies())
    for origin, status in ((f"http://{urlsplit(lab.url).netloc}", 200), ("http://127.0.0.1:1", 403)):
        assert ask(lab, route, "POST", Cookie=cookies, Origin=origin).status == status

    lab.end_jobs()
    tab.get_by_role("button", name="Reload").click()
    expect(tab).to_contain_text("has no dashboard now")
