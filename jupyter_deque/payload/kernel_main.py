"""An IPython kernel that parks its variables when it is stopped, and restores those that were parked before."""

from __future__ import annotations

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

from . import saves, variables
from .kernel_state import KernelState
from .reporting import tell_deque
from .watch import Watch


class Parking:
    def __init__(self, shell: Any) -> None:
        self._shell, self._pid = shell, os.getpid()
        self._sockets = os.environ["DEQUE_SOCKETS"]
        self._state = KernelState(shell)

    def save(self, seconds: float) -> str:
        saved = self._state.save(saves.own_folder(), watch=Watch(patience_s=seconds / 3))
        return variables.summary("Saved", saved.names, saved.skipped)

    def on_sigterm(self, *_: object) -> None:
        """The keeper's SIGKILL bounds this, so a save that hangs or fails never holds the GPU."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            if os.getpid() == self._pid:  # a forked worker has this handler too
                self.save(0.9 * float(os.environ["DEQUE_GRACE_SECONDS"]))
        finally:
            os._exit(128 + signal.SIGTERM)

    def park(self) -> None:
        """By hand, once the cell is done."""
        self._shell.events.register("post_run_cell", self._park_now)

    def _park_now(self, _: object) -> None:
        """The host sees the mark when the cell's reply has gone, and ends the job."""
        print(self.save(float("inf")), "Parked. The next cell that you run queues again.", sep="\n")
        open(f"{self._sockets}/parked", "w").close()
        # A cell that was sent already must wait for the next kernel.
        self._shell.events.register("pre_execute", threading.Event().wait)

    def restore(self) -> None:
        """Only what this kernel's last job parked. A new kernel starts empty, whatever its output folder holds."""
        if (folder := os.environ.get("DEQUE_PARKED_FOLDER")) is None:
            return
        path = os.path.join(os.environ["DEQUE_OUTPUT"], folder, saves.FILE)
        try:
            with open(path, "rb") as file:
                # The top of a named output folder is everyone's, so another user may have parked there since.
                is_common = folder != os.environ.get("DEQUE_VARIABLES_FOLDER", "")
                if is_common and os.fstat(file.fileno()).st_uid != os.geteuid():
                    return
            restored = self._state.restore(os.path.dirname(path))
            said = variables.summary("Restored", restored.names, restored.skipped)
        except (FileNotFoundError, PermissionError):
            return
        except ValueError:
            said = "The variables could not be saved."
        saves.remove(os.path.dirname(path))  # so that a restart starts clean
        if folder:
            with suppress(OSError):
                os.rmdir(os.path.dirname(path))
        with open(f"{self._sockets}/notice", "w", encoding="utf-8") as notice:
            notice.write(said or "There were no variables to restore.")


def main() -> None:
    try:
        from ipykernel.kernelapp import IPKernelApp
    except ImportError as error:
        tell_deque(failure=f"A kernel needs ipykernel, which cannot be loaded there: {error}.")
        raise
    app: Any = IPKernelApp.instance()
    app.initialize(sys.argv[1:])
    shell, parking = app.shell, Parking(app.shell)

    def deque(line: str) -> Any:
        if line.strip() == "park":
            return parking.park()
        shell.extension_manager.load_extension("jupyter_deque")
        return shell.run_line_magic("deque", line)

    shell.deque_park = parking.park
    shell.register_magic_function(deque, "line")
    parking.restore()
    signal.signal(signal.SIGTERM, parking.on_sigterm)
    app.start()
