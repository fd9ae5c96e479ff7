"""Each kind of app, with its real framework, through `deque service up` and the gateway. And VS Code."""

import http.client
import importlib.util
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.jupyter.browser import PATIENCE_MS, chromium
from tests.rig.code_server import code_server
from tests.support import need, wait_for
from tests.support.engines import OFFLINE
from tests.support.notebooks import notebook

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("apps")]
NO_WAY_OUT = OFFLINE | {"NO_PROXY": "localhost,127.0.0.1"}

STREAMLIT = """
import streamlit as st
from neighbour import shout
text = st.text_input("Text", "hello")
if st.button("Shout"):
    st.write(shout(text))
"""
GRADIO = """
import gradio as gr
from neighbour import shout
def keep(text):
    open("kept.txt", "w").write(text)
    return "kept.txt"
with gr.Blocks() as page:
    text, answer = gr.Textbox("hello"), gr.Markdown()
    gr.Button("Shout").click(shout, text, answer)
    gr.Button("Keep").click(keep, text, gr.File())
if __name__ == "__main__":
    page.launch(share=True, server_name="0.0.0.0", server_port=7860)
"""
DASH = """
from dash import Dash, Input, Output, html
from neighbour import shout
app = Dash(__name__)
app.layout = html.Div([html.Button("Shout", id="button"), html.P(id="answer")])
app.callback(Output("answer", "children"), Input("button", "n_clicks"))(lambda clicks: clicks and shout("hello"))
if __name__ == "__main__":
    app.run(debug=True, port=8050)
"""
VOILA = """
import ipywidgets
from neighbour import shout
button, answer = ipywidgets.Button(description="Shout"), ipywidgets.Label()
button.on_click(lambda _: setattr(answer, "value", shout(text)))
display(button, answer)  # and logo.png
"""
MODEL = """
import asyncio, os, sys, threading
LOADED_ON = threading.current_thread()
print("loaded")

async def words(text):
    for word in text.split():
        await asyncio.sleep(0)
        yield {"word": word, "size": 1 / len(word.strip("!"))}

async def predict(how, text=""):
    assert threading.current_thread() is LOADED_ON
    if how == "fail":
        raise ValueError(f"no luck with {os.environ['KEY']}")
    return words(text) if how == "stream" else sys.exit(3) if how == "exit" else {"nan": float("nan")}

if __name__ == "__main__":
    raise SystemExit("This is not for a service.")
"""


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


@contextmanager
def serving(deque, *words):
    """Yields the id of its replica."""
    try:
        yield deque.json("service", "up", "it", "--wait", "--json", *words, env=NO_WAY_OUT)["replicas"][0]["job"]
    finally:
        deque.call("service", "down", "it")
        wait_for(lambda: not deque.api("GET", "jobs?state=running"), "its replica to end")


class Client:
    def __init__(self, deque):
        self.url, self.token = deque.json("service", "show", "it")["url"], deque("service", "token", "it").strip()
        self._connection = http.client.HTTPConnection("127.0.0.1", urlsplit(self.url).port, timeout=100)
        self.close = self._connection.close

    def open(self, body, method="POST", **headers):
        headers |= {"Authorization": f"Bearer {self.token}", "Host": urlsplit(self.url).netloc}
        self._connection.request(method, urlsplit(self.url).path, body, headers)
        return self._connection.getresponse()

    def __call__(self, body, method="POST"):
        answer = self.open(json.dumps(body) if isinstance(body, dict) else body, method)
        return answer.status, json.load(answer)


def processes_of(deque, job_id):
    return [one for one in deque.processes() if one.info["environ"].get("DEQUE_JOB_ID") == str(job_id)]


def listeners(deque, job_id):
    """The command line of each of a job's processes that has a TCP port."""
    own = processes_of(deque, job_id)
    assert len(own) >= 2
    return [one.cmdline() for one in own if any(c.status == psutil.CONN_LISTEN for c in one.net_connections("tcp"))]


@pytest.mark.parametrize(
    ("framework", "file", "text"),
    [
        pytest.param("streamlit", "app.py", STREAMLIT, id="streamlit"),
        pytest.param("gradio", "app.py", GRADIO, id="gradio"),
        pytest.param("dash", "app.py", DASH, id="dash"),
        pytest.param("voila", "app.ipynb", notebook(("text = 'no'", "parameters"), VOILA), id="voila"),
    ],
)
def test_an_unchanged_app_answers_a_click_and_has_no_port(common, page, framework, file, text):
    if not importlib.util.find_spec(framework):
        pytest.skip(f"needs {framework}")
    common.write(f"{framework}/neighbour.py", "def shout(text): return text.upper() + '!'")
    path = common.write(f"{framework}/{file}", text)
    with serving(common, *(["-p", "text=hello"] if framework == "voila" else []), path) as job_id:
        assert common.job(job_id)["spec"]["service"]["app"] == framework
        path.write_text("An edit changes nothing until the next `up`.")
        page.goto(common("service", "open", "it").strip())
        page.get_by_role("button", name="Shout").click()
        expect(page.get_by_text("HELLO!")).to_be_visible()
        # ipykernel has one for the output of forked processes, which takes nothing without its key.
        assert [line for line in listeners(common, job_id) if "ipykernel_launcher" not in line] == []
        assert "Only those whom Deque lets in" in common.log(job_id)
        if framework == "gradio":
            assert "share=True is left out" in common.log(job_id)
            assert _kept_by_gradios_client(Client(common), common.work) == "with a token"
        if framework == "voila":
            fetch = "name => fetch(`/voila/files/${name}`).then(answer => answer.status)"
            images = [common.write(f"voila/{name}.png", "").name for name in ("logo", "private")]
            assert [page.evaluate(fetch, name) for name in images] == [200, 403]


def _kept_by_gradios_client(client, folder):
    code = """if True:
        import sys, gradio_client
        client = gradio_client.Client(sys.argv[1], headers={"Authorization": f"Bearer {sys.argv[2]}"}, verbose=False)
        print(open(client.predict("with a token", api_name="/keep")).read(), end="")
    """
    quiet = NO_WAY_OUT | {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}
    variables = os.environ | quiet | {"GRADIO_TEMP_DIR": str(folder / "downloads")}
    return subprocess.check_output([sys.executable, "-c", code, client.url, client.token], env=variables, text=True)


def test_a_function_is_an_endpoint(common):
    common.api("PUT", "secrets/KEY", {"value": "a-secret-of-some-length"})
    with serving(common, "--secret", "KEY", f"{common.write('model.py', MODEL)}:predict") as job_id:
        with closing(Client(common)) as call:
            assert call({"how": "plain"}) == call(iter([b'{"how"', b': "in chunks"}'])) == (200, {"nan": None})
            assert [one["name"] for one in call(None, "GET")[1]["parameters"]] == ["how", "text"]
            assert [call(body)[0] for body in (b"{how", b"[NaN]", b"\xff", {}, {"how": "exit"})] == [400] * 3 + [
                422,
                500,
            ]
            assert call({"how": "fail"}) == (500, {"error": "no luck with ***", "type": "ValueError"})
            lines = call.open(json.dumps({"how": "stream", "text": "a bb"})).read().splitlines()
            assert list(map(json.loads, lines)) == [{"word": "a", "size": 1}, {"word": "bb", "size": 0.5}]
            broken = call.open(json.dumps({"how": "stream", "text": "a !"}), Accept="text/event-stream")
            with pytest.raises(http.client.IncompleteRead) as cut:
                broken.read()
        assert cut.value.partial.startswith(b'data: {"word": "a", "size": 1.0}\n\nevent: error\ndata: {"error"')
        common.until_logged(job_id, "ZeroDivisionError")
        assert (common.log(job_id).count("loaded\n"), listeners(common, job_id)) == (1, [])
        assert 'raise ValueError(f"no luck' in common.log(job_id)


def test_the_sample_is_served_from_a_job_file_and_wakes_as_the_same_process(common):
    common("sample", "languages")
    job_file = "file: model.py\nresources: {gpus: 1}\nidle_timeout: 1s\nservice: {function: predict}"
    with serving(common, common.write("languages/job.yaml", job_file)) as job_id, closing(Client(common)) as call:
        common.until(job_id, "suspended")
        assert call({"text": "Où est la bibliothèque ?"})[1]["language"] == "French"
        assert [replica["job"] for replica in common.json("service", "show", "it")["replicas"]] == [job_id]


def test_a_script_that_fails_says_how(common):
    common.write("bad.py", "import absent; f = 1")
    said = common.start("service", "up", "bad", "--wait", "bad.py:f").communicate()[1]
    common("service", "down", "bad")
    assert "bad.py failed with ModuleNotFoundError: No module named 'absent'" in said


def test_without_code_server_vs_code_says_what_to_install(common):
    result = common.call("code", env={"PATH": "/nowhere"})
    assert (result.returncode, "conda-forge's package code-server" in result.stderr) == (1, True)


@contextmanager
def kept_awake(deque, job_id):
    """However slowly the browser starts."""

    def poke():
        while not done.wait(0.5):
            deque.api("POST", f"jobs/{job_id}/resume")

    done = threading.Event()
    with ThreadPoolExecutor() as threads:
        threads.submit(poke)
        try:
            yield
        finally:
            done.set()


def test_vs_code_saves_a_file_and_is_culled_with_its_tab_open(common, page, tmp_path):
    notes = common.write("project/notes.txt", "")
    variables = {"PATH": f"{common.env['PATH']}:{code_server()}", "HOME": str(tmp_path), "EXTENSIONS_GALLERY": "{}"}
    options = ("--gpus", "1", "--idle-timeout", "5s", "--cull-after", "1s")
    job = common.json("code", *options, env=variables | NO_WAY_OUT, cwd=notes.parent)
    with kept_awake(common, job_id := job["id"]):
        page.clock.install()
        page.goto(job["url"])
        page.get_by_role("button", name="Yes, I trust").click()
        page.get_by_role("treeitem", name="notes.txt").dblclick()
        page.locator(".editor-instance .view-lines").click()
        page.keyboard.type("written")
        page.keyboard.press("Control+s")
        wait_for(lambda: notes.read_text() == "written", "the file to be saved")
        assert listeners(common, job_id) == []
        reports = Path(processes_of(common, job_id)[-1].info["environ"]["DEQUE_REPORTS"])
        wait_for(lambda: '{"active_at":' in reports.read_text(), "the extension to tell of the typing")

        page.keyboard.press("Control+Backquote")
        page.locator(".xterm-screen").click()
        page.keyboard.type(f"sh -c '{common.gate('command')}'\n")
        wait_for(lambda: not common.job(job_id)["idle_deadline"], "the terminal to count as busy")
    for _ in range(4):  # VS Code takes a minute without a key to call its user inactive
        page.clock.fast_forward("00:31")
    common.open("command")
    assert common.until(job_id)["state"] == "culled"
    assert (tmp_path / ".local/share/code-server/extensions/extensions.json").exists()
