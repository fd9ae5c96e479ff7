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

    def __init__(self, deque, name, *options):
        self.deque, self.name, self._options = deque, name, options
        self.url = self.up(2).stdout.strip()
        self.token = deque("service", "token", name).strip()

    def up(self, factor, *more):
        self.deque.write(f"{self.name}.py", MODEL % factor if factor else BROKEN)
        return self.deque.call("service", "up", self.name, *self._options, *more, f"{self.name}.py:predict")

    def __call__(self, **body):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request, timeout=2 * PATIENCE_S) as answer:
            return json.load(answer)

    def show(self):
        return self.deque.api("GET", f"services/{self.name}")

    def until(self, state):
        return wait_for(lambda: (shown := self.show())["state"] == state and shown, lambda: f"{state}: {self.show()}")
