"""The real CLI and controller, on a home of their own."""

import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import psutil

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import Unreachable
from tests.support.forking import Fork, can_fork
from tests.support.waiting import PATIENCE_S, alive, wait_for

BIN = Path(sys.executable).parent
MARK = "TEST_MARK"


class Deque:
    """`env` is what the CLI gets. Each process that inherits it is ended by `close`."""

    may_fork = False  # tests turn it on. A benchmark times and weighs a controller that is started as users start it

    def __init__(self, folder, **variables):
        self.home = Path(folder) / "home"
        self.work = Path(folder) / "work"
        self.work.mkdir(parents=True, exist_ok=True)
        left_out = ("DEQUE_", "PYTEST_")  # ipykernel behaves differently when it sees pytest's
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(left_out)} | {
            "DEQUE_HOME": str(self.home),
            "DOCKER_HOST": f"unix://{folder}/no-engine",  # health checks must not reach this machine's own
            "DEQUE_ETC": str(Path(folder) / "etc"),
            "JUPYTER_CONFIG_DIR": str(Path(folder) / "jupyter-config"),
            "JUPYTER_DATA_DIR": str(Path(folder) / "jupyter-data"),
            "PATH": f"{BIN}:{os.environ['PATH']}",
            MARK: uuid.uuid4().hex,
            **variables,
        }
        self.connection = Connection()
        self.connection.url, self.connection.home = None, str(self.home)
        self.command = [BIN / "deque"]
        self.account = {}  # subprocess settings that run the command as someone else
        self._children = []

    # The CLI

    def start(self, *words, env=None, cwd=None, **settings):
        settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | self.account | settings
        command = [*self.command, *map(str, words)]
        self._children.append(subprocess.Popen(command, env=self.env | (env or {}), cwd=cwd or self.work, **settings))
        return self._children[-1]

    def call(self, *words, **settings):
        """Run a command that may fail, but never with a traceback."""
        process = self.start(*words, **settings)
        stdout, stderr = process.communicate(timeout=200)
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def __call__(self, *words, **settings):
        """The output of a command that must succeed."""
        result = self.call(*words, **settings)
        assert result.returncode == 0, result
        return result.stdout

    def json(self, *words, **settings):
        return json.loads(self(*words, "--json", **settings))

    def submit(self, *words, **settings):
        return int(self("submit", *words, **settings))

    def refused(self, *words, **settings):
        """What a command says when it is refused, which must store no job."""
        before = [job["id"] for job in self.api("GET", "jobs?all=1")]
        result = self.call(*words, **settings)
        assert (result.returncode != 0, result.stdout) == (True, ""), result
        assert [job["id"] for job in self.api("GET", "jobs?all=1")] == before
        return result.stderr

    # The controller

    def configure(self, **settings):
        self.home.mkdir(exist_ok=True)
        (self.home / "deque_config.json").write_text(json.dumps({"Controller": settings}))

    def serve(self, *flags):
        log, self.flags = self.work.parent / "serve.log", flags
        if self.may_fork and self.command == [BIN / "deque"] and not self.account and can_fork(self.env):
            self._children.append(process := Fork(["serve", *flags], self.env, self.work, log))
        else:
            with log.open("a") as file:
                process = self.start("serve", *flags, stdout=file, stderr=file)
        wait_for(lambda: self.pid() == process.pid or process.poll() is not None, "the controller to answer")
        assert process.poll() is None, log.read_text()
        return self

    def pid(self):
        try:
            return self.api("GET", "status")["pid"]
        except Unreachable:
            return None

    def kill_controller(self):
        os.kill(pid := self.pid(), signal.SIGKILL)
        wait_for(lambda: not alive(pid), "the controller to die")

    def api(self, method, path, body=None, **settings):
        return self.connection.open(method, path, body, start=False, **settings).json()

    # Jobs

    def job(self, job_id):
        return self.api("GET", f"jobs/{job_id}")

    def log(self, job_id):
        return b"".join(self.connection.open("GET", f"jobs/{job_id}/logs", start=False).chunks()).decode()

    def until(self, job_id, *states, timeout=PATIENCE_S):
        """The job, once it is in one of these states; with none named, once it has ended."""

        def reached():
            job = self.job(job_id)
            assert not job["ended_at"] or not states or job["state"] in states, (job, self.log(job_id))
            return job if job["state"] in states or job["ended_at"] else None

        return wait_for(reached, lambda: f"{states or 'the end'} of {self.job(job_id)}\n{self.log(job_id)}", timeout)

    def until_logged(self, job_id, text, timeout=PATIENCE_S):
        wait_for(
            lambda: text in self.log(job_id),
            lambda: f"{text!r} in {self.log(job_id)!r} of {self.job(job_id)}",
            timeout,
        )

    def succeed(self, *words, **settings):
        """Submit a job, see it succeed, and return its log."""
        job_id = self.submit(*words, **settings)
        self.until(job_id, "succeeded", timeout=200)
        return self.log(job_id)

    def write(self, name, content):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def files_with(self, text):
        """Those of the homes and the work folder."""
        files = (file for file in self.work.parent.rglob("*") if file.is_file())
        return [file for file in files if text.encode() in file.read_bytes()]

    def gate(self, name):
        """A shell line that waits until `open(name)`."""
        return f"until [ -e {self.work}/{name}.open ]; do sleep 0.1; done"

    def open(self, name):
        (self.work / f"{name}.open").touch()

    def processes(self):
        """Everything alive that this instance started."""
        everything = psutil.process_iter(["environ", "name"])
        marked = [process for process in everything if (process.info["environ"] or {}).get(MARK) == self.env[MARK]]
        return [process for process in marked if alive(process.pid)]

    def close(self):
        def all_gone():
            for process in (left := self.processes()):
                try:
                    process.kill()
                except psutil.NoSuchProcess:
                    continue
            return not left

        if self.pid():
            self.api("POST", "stop")
            wait_for(lambda: not (self.home / "controller.json").exists(), "the controller to stop")
        for child in self._children:
            with child:  # closes its pipes and reaps it
                child.kill()
        wait_for(all_gone, "every process of this test to end")
        for log in (*self.work.parent.glob("*.log"), self.home / "controller.log", self.home / "keepers.log"):
            assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()
