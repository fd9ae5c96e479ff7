"""A real JupyterLab server on loopback, with a home and a root folder of its own."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any

import nbformat

from tests.support import wait_for
from tests.support.ports import free_port

HUB_BASE_URL = "/user/a%40b/"
"""As under JupyterHub, with an escape in it."""
# In a file, so that it also holds for a JupyterLab that runs as a job.
OFFLINE = """
c.LabApp.news_url = None
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.extension_manager = "readonly"
"""
NOT_NEEDED = (
    "conda",
    "mamba",
    "micromamba",
    "docker",
    "podman",
    "kubectl",
    "nvidia-smi",
    "node",
    "nodejs",
    "npm",
    "npx",
)
# Declared, so that every machine behaves the same.
CONFIGURATION = "c.Controller.gpu_ids = ['0', '1']\nc.Controller.cpus = 4\n"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def bare_path(folder: Path) -> str:
    """A PATH with the system's programs, less those that Deque must do without."""
    folder.mkdir()
    for program in (path for system in os.defpath.split(os.pathsep) for path in Path(system).iterdir()):
        if program.name not in NOT_NEEDED and not (folder / program.name).is_symlink():
            (folder / program.name).symlink_to(program)
    return str(folder)


@dataclass
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Lab:
    def __init__(self, folder: Path, *options: str, base_url: str = "/", python: str = sys.executable) -> None:
        self.root, self.cwd, self.home = folder / "home/root", folder / "cwd", folder / "home"
        self.deque_home, self.log = folder / "deque", folder / "jupyter.log"
        for made in (self.home, self.root, self.cwd, self.deque_home):
            made.mkdir(mode=0o700, parents=True)
        (self.deque_home / "deque_config.py").write_text(CONFIGURATION)
        self.set_up("@jupyterlab/apputils-extension/notification", {"fetchNews": "false"})
        (self.home / ".jupyter/jupyter_lab_config.py").write_text(OFFLINE)
        port = free_port()
        self.token = secrets.token_hex(16)
        self.url = f"http://127.0.0.1:{port}{base_url}"
        self.python = python
        self.variables = {
            "PATH": bare_path(folder / "bin"),
            "HOME": str(self.home),
            "DEQUE_HOME": str(self.deque_home),
            "JUPYTER_CONFIG_DIR": str(self.home / ".jupyter"),
            "JUPYTER_DATA_DIR": str(self.home / ".local/share/jupyter"),
            "JUPYTER_TOKEN": self.token,
            "LANG": "C.UTF-8",
        }
        self._command = [
            *(python, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
            *(
                "--LabApp.expose_app_in_browser=True",
                "--ServerApp.port_retries=0",
                f"--ServerApp.base_url={base_url}",
                f"--ServerApp.root_dir={self.root}",
            ),
            *options,
        ]
        self._server: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Lab:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop()
        except subprocess.TimeoutExpired:  # stopped amid a request, Jupyter waits for ever on an AnyIO thread
            warnings.warn(f"JupyterLab did not stop and was killed. See {self.log}", stacklevel=2)
        try:
            if self.deque("status").returncode == 0:
                self.end_jobs()
        finally:
            self.deque("stop")

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        """Afterwards, the jobs, files and named things that were added meanwhile are gone."""
        before = self._named()
        try:
            yield
        finally:
            for service in self.api("GET", "services").json:  # or it would replace its jobs
                assert self.api("DELETE", f"services/{service['name']}").status == 204
            self.end_jobs()
            assert self.api("POST", "deletions", {"older_than": "0s"}).status == 200
            for kind, name in self._named() - before:
                query = f"?confirm={name}" if kind == "pools" else ""
                assert self.api("DELETE", f"{kind}/{name}{query}").status == 204
            for path in self.root.iterdir():
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()

    def _named(self) -> set[tuple[str, str]]:
        kinds = ("templates", "environments", "datasets", "schedules", "queues", "pools")
        return {(kind, entry["name"]) for kind in kinds for entry in self.api("GET", kind).json}

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._server = subprocess.Popen(
                self._command,
                cwd=self.cwd,
                env=self.variables,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_for(self._answers, "JupyterLab to answer", timeout=90)

    def stop(self) -> None:
        if self._server:
            self._server.terminate()
            try:
                self._server.wait(30)
            finally:
                self._server.kill()
                self._server = None

    @property
    def pid(self) -> int:
        assert self._server
        return self._server.pid

    def open_sockets(self) -> int:
        """How many sockets the server holds, those to the controller included."""
        # is_socket is false, not an error, for one that has closed since it was listed.
        return sum(fd.is_socket() for fd in Path(f"/proc/{self.pid}/fd").iterdir())

    def set_up(self, plugin: str, settings: dict[str, object]) -> None:
        path = self.home / ".jupyter/lab/user-settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(settings))

    def write(self, path: str, text: str) -> None:
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def write_notebook(self, path: str, *cells: str, parameters: str = "", kernel: str = "python3") -> None:
        new_cell = nbformat.v4.new_code_cell
        first = [new_cell(parameters, metadata={"tags": ["parameters"]})] if parameters else []
        metadata = {"kernelspec": {"name": kernel, "display_name": kernel, "language": "python"}}
        notebook = nbformat.v4.new_notebook(cells=[*first, *map(new_cell, cells)], metadata=metadata)
        self.write(path, nbformat.writes(notebook))

    def deque(self, *words: str) -> subprocess.CompletedProcess[str]:
        command = [str(Path(self.python).with_name("deque")), *words]
        return subprocess.run(command, cwd=self.root, env=self.variables, capture_output=True, text=True, timeout=90)

    def open(self, method: str, path: str, body: object = None, **headers: str) -> Any:
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Authorization": f"token {self.token}"} | {k.replace("_", "-"): v for k, v in headers.items()}
        try:
            return OPENER.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=60)
        except urllib.error.HTTPError as refusal:
            return refusal

    def request(self, method: str, path: str, body: object = None, **headers: str) -> Reply:
        with self.open(method, path, body, **headers) as response:
            return Reply(response.status, response.headers, response.read())

    def api(self, method: str, path: str, body: object = None, **headers: str) -> Reply:
        return self.request(method, f"deque/api/v1/{path}", body, **headers)

    def submit(self, **spec: object) -> int:
        reply = self.api("POST", "jobs", spec)
        assert reply.status == 201, reply.body
        return int(reply.json["id"])

    def newest_job(self) -> Any:
        return self.api("GET", "jobs?all=1&limit=1").json[0]

    def log_of(self, job: int) -> str:
        """The whole log, once the job has ended."""
        return self.api("GET", f"jobs/{job}/logs?follow=1").body.decode()

    def end_jobs(self) -> None:
        jobs = json.loads(self.deque("list", "--json").stdout)
        if active := [str(job["id"]) for job in jobs if not job["ended_at"]]:
            self.deque("cancel", *active)
            self.deque("wait", *active)

    def _answers(self) -> bool:
        assert self._server
        assert self._server.poll() is None, self.log.read_text()
        try:
            return self.request("GET", "api/status").status == 200
        except OSError:
            return False
