"""An IPython kernel that parks its variables when it is stopped, and restores those that were parked before."""

from __future__ import annotations

import os
import sys
from typing import Any

from . import stop_signal
from .parking import Parking
from .reporting import tell_deque


def _mark(name: str) -> bool:
    """Returns whether it was there already."""
    was_there = os.path.exists(path := os.path.join(os.environ["DEQUE_SOCKETS"], name))
    open(path, "w").close()
    return was_there


def _suspend() -> None:
    """The host sees the mark once the cell is done."""
    _mark("suspend")


def _add_magic(shell: Any) -> None:
    def deque(line: str) -> Any:
        if line.strip() == "park":
            return shell.deque_park()
        if line.strip() == "suspend":
            return shell.deque_suspend()
        shell.extension_manager.load_extension("jupyter_deque")
        return shell.run_line_magic("deque", line)

    shell.register_magic_function(deque, "line")


def _fail_cells_at_the_limit(shell: Any) -> None:
    """IPython takes an interrupted `!command` for a finished one, and later cells would use its half-made results."""
    mark = os.path.join(os.environ["DEQUE_SOCKETS"], "at-limit")

    def after_cell(result: Any) -> None:
        if result and result.success and os.path.exists(mark):
            result.error_in_exec = KeyboardInterrupt("The kernel has reached its time limit.")

    shell.events.register("post_run_cell", after_cell)


def main() -> None:
    is_restart = _mark("kernel-started")
    try:
        from ipykernel.kernelapp import IPKernelApp
    except ImportError as error:
        tell_deque(failure=f"A kernel needs ipykernel, which cannot be loaded there: {error}.")
        raise
    app: Any = IPKernelApp.instance()
    app.initialize(sys.argv[1:])
    shell, shut_down = app.shell, app.kernel.do_shutdown
    parking = Parking(shell)

    def do_shutdown(restart: bool) -> Any:
        """It is called while a cell runs too, and the host may kill us before that ends."""
        parking.discard()
        return shut_down(restart)

    app.kernel.do_shutdown = do_shutdown
    shell.deque_park = parking.park
    shell.deque_save = parking.save
    shell.deque_suspend = _suspend
    shell.enable_tip = False  # each request for the banner would draw from `random`, whose state is restored
    _add_magic(shell)
    _fail_cells_at_the_limit(shell)
    parking.start(is_restart=is_restart)
    stop_signal.exit_after(parking.save_at_stop)
    app.start()
    parking.discard()  # after `exit()`
