"""Deque as it is installed beside this Python: the real CLI and controller, with default settings."""

import json
import os
import subprocess
import sysconfig
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path

import psutil

from benchmarks.adapter import Adapter, wait_for
from jupyter_deque.client.api import Client
from jupyter_deque.model.errors import Conflict
from jupyter_deque.transport.home import read_note

CLI = Path(sysconfig.get_path("scripts")) / "deque"


def installation() -> str:
    """An editable install starts at another speed than a wheel, so a report names which it timed."""
    installed = distribution("jupyter-deque")
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    kind = "editable" if origin.get("dir_info", {}).get("editable") else "regular"
    return f"Deque {installed.version}, {kind} install"


def _has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Deque(Adapter):
    """A slot is one declared GPU."""

    name = "deque"
    client: Client
    controller: psutil.Popen | None = None

    def start(self, slots: int) -> None:
        home, log = self.folder / "home", self.folder / "serve.log"
        # pip compiles a wheel's modules. Without a cache, each call of an editable install would do so again.
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("DEQUE_") and name != "PYTHONDONTWRITEBYTECODE"
        } | {
            "DEQUE_HOME": str(home),
            "JUPYTER_CONFIG_DIR": str(self.folder / "config"),
            "JUPYTER_DATA_DIR": str(self.folder / "data"),
        }
        gpu_ids = ",".join(map(str, range(slots)))
        with log.open("w") as output:
            self.controller = controller = psutil.Popen(
                [CLI, "serve", "--gpu-ids", gpu_ids, "--cpus", str(slots)],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # after Ctrl-C it must still be there to cancel the jobs
            )

        def socket_path() -> str | None:
            if controller.poll() is not None:
                raise RuntimeError(f"deque serve ended:\n{log.read_text()}")
            return read_note(str(home)).get("socket")

        self.client = Client(f"unix://{wait_for(socket_path, 'the controller to listen', 60)}")

    def stop(self) -> None:
        controller, self.controller = self.controller, None
        if controller is None or controller.poll() is not None:
            return
        family = controller.children(recursive=True)
        try:
            # Jobs outlive the controller. Newest first, so that no waiting one starts meanwhile.
            for job in reversed(self.client.jobs(all=True)):
                if not job.ended:
                    with suppress(Conflict):  # it has just ended
                        job.cancel()
            self.wait_until_empty(timeout_s=60)
        finally:
            controller.terminate()
            controller.wait(60)
        wait_for(lambda: all(map(_has_ended, family)), "the controller's processes to end", 60)

    def submit(self, argv: list[str]) -> None:
        self.run(CLI, "submit", "--gpus", "1", "--", *argv)

    def busy(self) -> bool:
        return not all(job.ended for job in self.client.jobs())
