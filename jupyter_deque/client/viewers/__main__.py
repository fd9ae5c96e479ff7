"""One viewer's process. It reads what to show from stdin, and prints its URL once it is ready."""

import hmac
import importlib
import json
import logging
import os
import re
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.following import Json
from jupyter_deque.client.viewers.mirror import Mirror
from jupyter_deque.model.errors import DequeError
from jupyter_deque.payload.mlflow_run import RUNS, moved_to

COPY_EVERY_S = 3
MAX_ARTIFACT_BYTES = 50 * 2**20


def _tensorboard(folder: Path, jobs: dict[str, str]) -> tuple[list[Mirror], WSGIApplication]:
    shown: set[Path] = set()

    def place(run: str, file: Json) -> Path | None:
        if "tfevents" not in Path(file["path"]).name:
            return None
        # A job in a copy of its code brings back the originals, whose copies are listed first.
        if file["path"].startswith("work/") and folder / run / file["path"].removeprefix("work/") in shown:
            return None
        path: Path = folder / run / file["path"].removeprefix("tensorboard/")
        shown.add(path)
        return path

    runs = {job_id: re.sub(r"[^\w.=,-]+", "_", f"{job_id}-{name}")[:100] for job_id, name in jobs.items()}
    mirrors = [Mirror(Connection(), job_id, partial(place, run)) for job_id, run in runs.items()]
    _update(mirrors)
    made: list[WSGIApplication] = []
    sys.modules["tensorboard.compat.notf"] = sys  # its sign not to import TensorFlow, which takes seconds
    board = importlib.import_module("tensorboard.program").TensorBoard(server_class=lambda app, _: made.append(app))
    # A gang's ranks and a job's attempts write several files at once.
    flags = [
        "--load_fast=false",
        f"--reload_interval={COPY_EVERY_S}",
        "--reload_multifile=true",
        "--reload_multifile_inactive_secs=-1",
    ]
    board.configure(["", "--logdir", str(folder), *flags])
    board._make_server()
    return mirrors, made[0]


def _mlflow(folder: Path, jobs: dict[str, str]) -> tuple[list[Mirror], WSGIApplication]:
    def place(file: Json) -> Path | None:
        is_wanted = file["path"].startswith(f"{RUNS}/") and file["size_bytes"] < MAX_ARTIFACT_BYTES
        return folder / file["path"] if is_wanted else None

    def edit(path: Path, content: bytes) -> bytes:
        if path.name != "meta.yaml":
            return content
        if b"run_id:" in content:
            for name in ("metrics", "params", "artifacts"):  # it hides a run without them
                (path.parent / name).mkdir(exist_ok=True)
        return moved_to(content.decode(errors="replace"), str(folder / RUNS)).encode()

    mirrors = [Mirror(Connection(), job_id, place, edit) for job_id in jobs]
    _update(mirrors)
    store = (folder / RUNS).as_uri()
    os.environ.update(
        _MLFLOW_SERVER_FILE_STORE=store,
        _MLFLOW_SERVER_REGISTRY_STORE=store,
        _MLFLOW_SERVER_ARTIFACT_ROOT=store,
        MLFLOW_ALLOW_FILE_STORE="true",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_SERVER_DISABLE_SECURITY_MIDDLEWARE="true",  # it would refuse Jupyter's host name and its frame
    )
    return mirrors, importlib.import_module("mlflow.server").app


def _update(mirrors: list[Mirror]) -> None:
    for mirror in mirrors:
        with suppress(DequeError, OSError):  # the controller or the node may be back next time
            mirror.update()


class _Guard:
    """Others on this host can reach the port, so all lies under a secret path."""

    def __init__(self, app: WSGIApplication) -> None:
        self._app = app
        self.secret = secrets.token_hex(24)
        self.used_at = time.monotonic()

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        first, slash, rest = request["PATH_INFO"].removeprefix("/").partition("/")
        if not hmac.compare_digest(first.encode(), self.secret.encode()):
            respond("403 Forbidden", [("Content-Type", "text/plain")])
            return [b"Use the whole address that Deque gave you.\n"]
        if not slash:
            respond("302 Found", [("Location", f"{self.secret}/")])
            return []
        self.used_at = time.monotonic()
        return self._app(request | {"PATH_INFO": f"/{rest}"}, respond)


def main(told: Json, folder: Path) -> None:
    answer, sys.stdout = sys.stdout, sys.stderr
    mirrors, app = {"tensorboard": _tensorboard, "mlflow": _mlflow}[told["tool"]](folder, told["jobs"])
    logging.disable(logging.WARNING)
    serving: Any = importlib.import_module("werkzeug.serving")
    server = serving.make_server("127.0.0.1", 0, guard := _Guard(app), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}/{guard.secret}/", file=answer, flush=True)
    orphaned = threading.Event()

    def await_orphaning() -> None:
        sys.stdin.read()
        orphaned.set()

    if not told["detached"]:
        threading.Thread(target=await_orphaning, daemon=True).start()
    while not orphaned.wait(min(COPY_EVERY_S, told["idle_s"])) and time.monotonic() < guard.used_at + told["idle_s"]:
        _update(mirrors)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    copy = Path(tempfile.mkdtemp(prefix="deque-viewer-"))
    try:
        main(json.loads(sys.stdin.readline()), copy)
    except Exception as error:  # the last line is shown to the user
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
    finally:
        shutil.rmtree(copy, ignore_errors=True)
        os._exit(0)  # the tools leave threads that would keep us
