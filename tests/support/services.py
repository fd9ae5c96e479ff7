"""A small service, and calls to it."""

import json
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import PATIENCE_S, wait_for

MODEL = """
import os, time, uuid

LOADED = uuid.uuid4().hex
print("loaded", flush=True)


def predict(x=0, gate=None, die=False):
    if die:
        os._exit(3)
    while gate and not os.path.exists(gate):
        time.sleep(0.02)
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"y": x * %d, "loaded": LOADED, "job": int(os.environ["DEQUE_JOB_ID"]), "gpus": gpus}
"""
BROKEN = "import os\nprint('no weights', flush=True)\nos._exit(1)\ndef predict(): ..."


class Served:
    """It multiplies by 2, and by what `up` is given later."""

    def __init__(self, deque, name, *options, model=None):
        self.deque, self.name, self._options, self._model = deque, name, options, model
        self.url = self.up(2).stdout.strip()
        self.token = deque("service", "token", name).strip()

    def up(self, factor, *more):
        self.deque.write(f"{self.name}.py", self._model or (MODEL % factor if factor else BROKEN))
        return self.deque.call("service", "up", self.name, *self._options, *more, f"{self.name}.py:predict")

    def __call__(self, **body):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request, timeout=2 * PATIENCE_S) as answer:
            return json.load(answer)

    def down(self):
        self.deque("service", "down", self.name)
        for job in self.deque.api("GET", "jobs?all=1"):
            if job["name"] == self.name:
                self.deque.until(job["id"])

    def show(self):
        return self.deque.api("GET", f"services/{self.name}")

    def until(self, state):
        return wait_for(lambda: (shown := self.show())["state"] == state and shown, lambda: f"{state}: {self.show()}")


LOADS_LATE = """
import os
def raw(name): return os.read(os.open(name, os.O_RDONLY), 9).decode()
def predict(note=""):
    if note:
        os.system(f"printf {note} >notes.txt; touch ../beyond")
    return [raw("booster.json"), raw("w.onnx"), len(os.listdir("many")), int(os.environ["DEQUE_JOB_ID"])]
"""


def check_that_a_container_keeps_to_its_version(deque, image):
    def replaced(before):
        """The next replica's job."""
        assert "takes its place" in deque.until(before, "cancelled")["reason"]
        *answer, job_id = served()
        assert answer == ["old", "old", 301]
        return job_id

    for name in ("booster.json", "w.onnx", *(f"many/{number}" for number in range(301))):
        deque.write(name, "old")
    served = Served(deque, "late", "--image", image, "--replicas", 1, "--wait", model=LOADS_LATE)
    first = served()[-1]
    deque.write("draft", "new").rename(deque.work / "w.onnx")  # which takes its mount away
    second = replaced(first)
    deque.write("draft", "newer").rename(deque.work / "w.onnx")
    assert served(note="a") == ["old", "old", 301, second]
    wait_for(lambda: [file.read_text() for file in deque.work.glob("notes.txt")] == ["a"], "the notes at home")
    deque.until_logged(second, "Read-only file system")
    deque.write("booster.json", "new")
    third = replaced(second)
    deque.write("many/7", "new")
    assert "One of many/* has changed" in deque.until(third, "failed")["reason"]
    served.down()


COUNTS = """
import contextlib, glob, os, shutil, tempfile
@contextlib.contextmanager
def alone(make, remove):
    while True:
        with contextlib.suppress(FileExistsError):
            make("lock")
            break
    yield
    remove("lock")
LOCKS = [(os.mkdir, os.rmdir), (lambda name: open(name, "x").close(), os.remove)]
def predict(tidy=False, lock=0):
    with alone(*LOCKS[lock]):
        if tidy:
            os.rename("inbox/a", "done/a")
            shutil.rmtree("inbox")
        count = int(open("count.txt").read()) + 1
        with open("count.txt", "w") as file: file.write(str(count))
        with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file: file.write(open("index").read() + "x")
        os.replace(file.name, "index")
        return [count, len(open("index").read()), glob.glob("tables/*.csv"), int(os.environ["DEQUE_JOB_ID"])]
"""


def check_that_replicas_share_their_state(deque, *options):
    def call_both(counted):
        wait_for(lambda: show()["ready"] == 2, show)
        jobs = [one["job"] for one in show()["replicas"]]
        with ThreadPoolExecutor(4) as pool:
            answers = sorted(pool.map(lambda _: served(lock=counted % 2), range(8)))
        assert [one[:3] for one in answers] == [[n, n, ["tables/t.csv"]] for n in range(counted + 1, counted + 9)]
        return jobs

    def show():
        return deque.json("service", "show", "counts")

    before, deque.work = deque.work, deque.work / "repository/service"
    try:
        for name in ("count.txt", "index", "tables/t.csv", "inbox/a", "inbox/b", "done/.keep"):
            deque.write(name, "" if name == "index" else "0")
        subprocess.run(["git", "init", "-q", deque.work.parent], check=True)
        subprocess.run(["chown", "-R", f"--reference={before}", deque.work.parent], check=True)
        served = Served(deque, "counts", *options, "--replicas", 2, "--wait", model=COUNTS)
        jobs = call_both(0)
        (deque.work / "tables/t.csv").unlink()
        assert all("takes its place" in deque.until(job)["reason"] for job in jobs)
        jobs = call_both(8)
        served(tidy=True)
        assert call_both(17) == jobs
        served.down()
        left = {str(path.relative_to(deque.work)) for path in deque.work.rglob("[!._]*") if "__" not in str(path)}
        assert left == {"count.txt", "counts.py", "done", "done/a", "index", "tables"}
    finally:
        deque.work = before
