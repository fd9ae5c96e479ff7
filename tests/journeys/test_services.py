"""A service's life, with real replicas behind the real gateway. test_conformance.py has it in other places."""

import os
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest

from jupyter_deque import Client, DequeError
from tests.support import wait_for
from tests.support.mounts import serve
from tests.support.services import MODEL, Served, check_that_replicas_share_their_state
from tests.support.team import team

pytestmark = pytest.mark.slow


@contextmanager
def under_load(served, callers=3):
    """Gives the answers so far. A request that fails, fails the test."""
    answers, is_over = [], threading.Event()

    def call():
        while not is_over.wait(0.01):
            answers.append(served(x=1))

    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(call) for _ in range(callers)]
        try:
            wait_for(lambda: answers, "a first answer")
            yield answers
        finally:
            is_over.set()
        for one in calls:
            one.result()


def test_it_sleeps_gives_its_gpus_back_and_wakes_with_its_model_loaded(deque):
    served = Served(deque, "scorer", "--gpus", 2, "--idle-timeout", "1s")
    first = served(x=21)
    assert first["y"] == 42
    served.until("asleep")
    other = deque.submit("--gpus", 2, "--", deque.gate("other"))
    deque.until(other, "running")
    with ThreadPoolExecutor() as pool:
        held = pool.submit(served, x=2)
        assert "GPU" in wait_for(lambda: served.until("waking")["reason"], "a reason")
        deque.open("other")
        assert held.result() == first | {"y": 4}
    assert deque("service", "logs", "scorer").count("loaded") == 1
    deque("service", "down", "scorer")
    deque.until(first["job"], "cancelled")
    assert sum(row["gpu_hours"] for row in deque.json("usage")) > 0


@pytest.mark.parametrize("gpus", [1, 2], ids=["with room", "on a full pool"])
def test_no_request_fails_through_a_good_update_and_a_bad_one(deque, gpus):
    served = Served(deque, "scorer", "--gpus", gpus)
    with under_load(served) as answers:
        good = served.up(3, "--wait")
        assert (good.stdout.strip(), "must stop first" in good.stderr) == (served.url, gpus == 2)
        wait_for(lambda: answers[-1]["y"] == 3, "the new version")
        bad = served.up(None, "--wait")
        assert (bad.returncode, "\nno weights" in bad.stderr) == (1, True), bad
        count = len(answers)
        wait_for(lambda: len(answers) > count + 10, "more answers")
    assert (answers[0]["y"], answers[-1]["y"], served.show()["errors"]) == (2, 3, 0)


def test_replicas_follow_the_load_and_renew_with_no_failed_request(deque):
    served = Served(deque, "scorer", "--replicas", "1..2", "--concurrency", 1)
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(served, gate=str(deque.work / "go.open")) for _ in range(3)]
        wait_for(lambda: served.show()["ready"] == 2, served.show)
        assert served(x=1)["job"] != served.show()["replicas"][0]["job"]
        deque.open("go")
        assert [call.result()["y"] for call in calls] == [0, 0, 0]
    deque("service", "up", "scorer", "--replicas", 1, "--time", "14s", "--wait")
    with under_load(served, 1) as answers:
        wait_for(lambda: len({answer["job"] for answer in answers}) >= 2, "a renewal")
    assert deque.until(answers[0]["job"])["state"] == "succeeded"


def test_it_comes_back_after_a_crash_and_restarts_of_the_controller_and_its_node(idle):
    with team(idle) as lab:
        agent = lab.agent("one")
        served = Served(idle, "scorer", "--gpus", 1, "--replicas", 1)
        first = served(x=1)
        with pytest.raises(urllib.error.HTTPError, match="502"):
            served(die=True)
        second = served(x=1)
        assert (second["job"] > first["job"], "code 3" in idle.job(first["job"])["reason"]) == (True, True)

        lab.restart_controller()
        served.until("ready")
        assert served(x=1) == second

        agent.kill()  # and all that ran there, as in a reboot
        for process in idle.processes():
            if process.info["environ"].get("DEQUE_HOME") == str(agent.home) or "DEQUE_TASK" in process.info["environ"]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        agent.start()
        idle.until(second["job"])
        assert served(x=1)["job"] > second["job"]


SLOW_TO_DIE = """
import http.server, os
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + os.environ["DEQUE_JOB_ID"].encode())
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if b"die" in body:
            os.close(self.connection.detach())
            self.server.socket.accept()[0].recv(1)  # it stands for a port that is open a moment longer
            os._exit(3)
        return None if b"drop" in body else self.do_GET()
http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


@pytest.mark.parametrize("how", ["die", "drop"])
def test_after_a_dropped_request_the_next_goes_only_to_an_app_that_lives(deque, how):
    served = Served(deque, "scorer")
    deque.write("server.py", SLOW_TO_DIE)
    deque("service", "up", "scorer", "--wait", "--replicas", 1, "--app", "command", "--", "python", "server.py")
    wait_for(lambda: len(served.show()["replicas"]) == 1, "the new version alone")
    first = served()
    with pytest.raises(urllib.error.HTTPError, match="502"):
        served(**{how: True})
    assert (served() == first) is (how == "drop")
    deque("service", "down", "scorer")


def test_from_python_and_what_is_mistyped(deque, monkeypatch):
    monkeypatch.chdir(deque.work)
    monkeypatch.setattr(os, "environ", deque.env)
    deque.write("model.py", MODEL % 2)
    client = Client()
    service = client.service_up("counter", "model.py:predict", replicas=1, allow=["nobody"], wait=True)
    assert (service["state"], service["app"], service["allow"]) == ("ready", "function", ["nobody"])
    token = client.service_token("counter")
    client.revoke_service_token("counter", token)
    assert [client.set_service("counter", allow=[])[field] for field in ("allow", "tokens")] == [[], []]
    with pytest.raises(DequeError, match="code 7"):
        client.service_up("counter", "exit 7", wait=True)
    assert "Put it before the file" in deque.refused("service", "up", "x", "model.py", "--allow", "ada")
    assert 'Did you mean "counter"' in deque.refused("service", "show", "conter")
    client.service_down("counter")
    assert client.services() == []


LOADS = "import os\nMODEL = open('out/model.pkl').read(5).strip('\\0')\ndef predict(): return [MODEL, os.getpid()]"


@pytest.mark.parametrize("options", [[], ["--snapshot"]], ids=["in place", "in a snapshot"])
def test_a_later_replica_has_the_model_of_its_version_or_does_not_start(deque, options):
    def next_replica():
        deque("cancel", job := served.until("ready")["replicas"][0]["job"])
        deque.until(job, "cancelled")

    def up(text, size=5):
        os.truncate(deque.write("out/model.pkl", text), size)
        deque("service", "up", "scorer", "--wait", "--replicas", 1, *options, "loads.py:predict")
        wait_for(lambda: len(served.show()["replicas"]) == 1 and served()[0] == text, "the new version alone")

    served = Served(deque, "scorer")
    deque.write("loads.py", LOADS)
    up("first")
    deque.write("out/model.pkl", "later")
    next_replica()
    assert served()[0] == "first"

    up("large", 2**28 + 1)
    deque.write("out/model.pkl", "later")
    if options:  # its copy only links to that file
        wait_for(lambda: "out/model.pkl has changed since" in str(served.show()["failure"]), served.show)
    else:
        next_replica()
        assert served()[0] == "large"
    deque("service", "down", "scorer")


READS = """
import glob, mmap, os, pathlib
def mapped(descriptor): return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
file = open("w.npy", "rb")
MAPS = [mapped(file.fileno()), mapped(os.open("w.safetensors", os.O_RDONLY))]
def predict():
    with open("calls.txt", "a") as calls: calls.write("x")
    pathlib.Path(f"ck/{os.getpid()}.own").touch()
    last = [sorted(glob.glob("ck/*.pkl"))[-1], max(pathlib.Path("ck").glob("*.pkl"))]
    found = [open(name).read() for name in ("scaler.json", *last)] + [one[:].decode() for one in MAPS]
    return ["".join(found), len(glob.glob("ck/*.own")), os.path.getsize("scaler.json"), len(open("log.csv").read())]
"""


def test_retraining_changes_no_replica_and_what_the_service_writes_stays_live(deque):
    def train(number):
        for name in ("w.npy", "w.safetensors", "scaler.json", "log.csv", f"ck/e{number}.pkl"):
            deque.write(name, str(number) * number)

    served = Served(deque, "scorer")
    train(1)
    deque.write("calls.txt", "")
    deque.write("reads.py", READS)
    up = deque.call("service", "up", "scorer", "--wait", "--replicas", 1, "reads.py:predict")
    assert "goes on reading log.csv as of now, and doesn't see files that you add later to *.pkl" in up.stderr
    wait_for(lambda: len(served.show()["replicas"]) == 1, "the new version alone")
    train(2)
    assert served() == ["11111", 1, 1, 1]
    deque("cancel", job := served.until("ready")["replicas"][0]["job"])
    deque.until(job, "cancelled")
    assert served() == ["11111", 2, 1, 1]
    assert (deque.work / "calls.txt").read_text() == "xx"
    deque("service", "down", "scorer")


LATE = """
import os
def raw(name): return os.read(os.open(name, os.O_RDONLY), 9).decode()
def predict(name=None):
    if name: return open(name).read()
    return [raw("booster.json"), raw("w.onnx"), len(os.listdir("many"))]
"""


@pytest.mark.parametrize("mounts", [True, False], ids=["mounts", "copies"])
def test_a_replica_never_answers_with_a_file_that_it_loads_late(idle, mounts):
    def is_put_back():
        with suppress(urllib.error.HTTPError):  # while it is replaced
            return served() == ["old", "old", 301]

    served = Served(serve(idle, mounts=mounts), "scorer")
    for name in ("booster.json", "w.onnx", "built", *(f"many/{number}" for number in range(301))):
        idle.write(name, "old")
    idle.write("late.py", LATE)
    idle("service", "up", "scorer", "--wait", "--replicas", 1, "late.py:predict")
    wait_for(lambda: len(served.show()["replicas"]) == 1 and served(name="built") == "old", "the new version alone")
    first = served.show()["replicas"][0]["job"]
    for name in ("booster.json", "built", "many/later"):
        idle.write(name, "new")
    idle.write("draft", "new").rename(idle.work / "w.onnx")
    wait_for(is_put_back, served.show)
    assert (served.show()["replicas"][0]["job"] == first) is mounts
    with pytest.raises(urllib.error.HTTPError, match="500"):
        served(name=str(idle.work / "built"))
    assert "built has changed since this version" in idle("service", "logs", "scorer")
    idle.write("many/7", "new")
    wait_for(lambda: "One of many/* has changed" in str(served.show()["failure"]), served.show)
    idle("service", "down", "scorer")


INDEXES = """
import os
MODEL = open("ck.pt").read()
def predict(word=""):
    if word == "c": os.remove("uploads/a")
    if word:
        open(f"uploads/{word}", "w").close()
        with open("index.tmp", "w") as file: file.write(open("index.json").read() + word)
        os.replace("index.tmp", "index.json")
    return [open("index.json").read(), sorted(os.listdir("uploads")), os.getcwd()]
"""


def test_what_a_replica_among_copies_writes_reaches_its_folder_and_other_replicas(deque):
    served = Served(deque, "scorer")
    for name, text in {"ck.pt": "1", "index.json": "a", "uploads/a": "", "app.py": INDEXES}.items():
        deque.write(name, text)
    deque("service", "up", "scorer", "--wait", "--replicas", 1, "app.py:predict")
    wait_for(lambda: len(served.show()["replicas"]) == 1, "the new version alone")
    job = served.until("ready")["replicas"][0]["job"]
    (deque.work / "ck.pt").unlink()
    assert "takes its place" in deque.until(job)["reason"]
    assert served(word="b")[2] != str(deque.work)
    wait_for(lambda: (deque.work / "index.json").read_text() == "ab", "the index at home")
    deque.write("draft", "ab+").rename(deque.work / "index.json")  # as another replica would
    wait_for(lambda: served()[0] == "ab+", served)
    served(word="c")
    wait_for(lambda: (deque.work / "index.json").read_text() == "ab+c", "the index at home")
    for mark in deque.home.glob("content/*/results-*"):  # another node has none
        mark.unlink()
    job = served.show()["replicas"][0]["job"]
    deque.write("ck.pt", "2")
    deque("service", "up", "scorer", "--wait")
    deque.until(job)
    assert served(word="d") == ["ab+cd", ["b", "c", "d"], str(deque.work)]
    assert [path.name for path in deque.work.glob("index*")] == ["index.json"]
    deque("service", "down", "scorer")


def test_replicas_among_copies_share_their_state_at_once(deque):
    check_that_replicas_share_their_state(deque)


def test_a_service_can_write_though_its_folder_holds_deques_home(deque):
    (folder := deque.home.parent).joinpath("noting.py").write_text(
        "def predict(): return open('notes', 'a').write('x')"
    )
    served = Served(deque, "scorer")
    deque("service", "up", "scorer", "--wait", "--replicas", 1, "noting.py:predict", cwd=folder)
    wait_for(lambda: len(served.show()["replicas"]) == 1, "the new version alone")
    assert (served(), (folder / "notes").read_text()) == (1, "x")
    deque("service", "down", "scorer")
