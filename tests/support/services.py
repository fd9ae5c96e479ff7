"""A small service, and calls to it."""

import json
import urllib.request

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
        with open("notes.txt", "w") as file: file.write(note)
        os.system("touch ../beyond")
    return [raw("booster.json"), raw("w.onnx"), len(os.listdir("many")), int(os.environ["DEQUE_JOB_ID"])]
"""


def check_that_a_container_keeps_to_its_version(deque, image):
    def replaced(before):
        """The next replica's job."""
        assert "takes its place" in deque.until(before)["reason"]
        *answer, job_id = served()
        assert answer == ["old", "old", 301]
        return job_id

    for name in ("booster.json", "w.onnx", *(f"many/{number}" for number in range(301))):
        deque.write(name, "old")
    served = Served(deque, "late", "--image", image, "--replicas", 1, "--wait", model=LOADS_LATE)
    first = served()[-1]
    deque.write("booster.json", "new")
    second = replaced(first)
    deque.write("booster.json", "newer")  # beneath a mount, which a rename takes away
    assert served() == ["old", "old", 301, second]
    deque.write("draft", "new").rename(deque.work / "w.onnx")
    third = replaced(second)
    (deque.work / "booster.json").unlink()  # nothing can be mounted there, so the next works among copies
    deque("cancel", third)
    deque.until(third)
    fourth = served(note="a")[-1]
    assert "It works in a copy" in deque.log(fourth)
    wait_for(lambda: [file.read_text() for file in deque.work.glob("notes.txt")] == ["a"], "the notes at home")
    deque.write("many/7", "new")
    assert "One of many/* has changed" in deque.until(fourth)["reason"]
    assert "Read-only file system" in deque.log(fourth)
    served.down()
