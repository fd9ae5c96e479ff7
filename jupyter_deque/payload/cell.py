"""Runs one cell with the variables that came with it, and saves those that it assigns or changes.

Text goes to the log. Each rich output goes to a file, which a line in the log points to.
"""

from __future__ import annotations

import base64
import itertools
import json
import os
import signal
import sys
import zipfile
from typing import Any

from . import saves, variables
from .reporting import tell_deque

DISPLAYS = "displays"
MARK = "[display "
_numbers = itertools.count(1)


def _show(**output: Any) -> None:
    os.makedirs(folder := os.path.join(saves.own_folder(), DISPLAYS), exist_ok=True)
    name = f"{os.environ['DEQUE_ATTEMPT']}-{next(_numbers)}"
    with open(f"{folder}/{name}.json", "w") as file:
        json.dump(
            output, file, default=lambda data: base64.b64encode(data).decode() if isinstance(data, bytes) else str(data)
        )
    sys.stderr.flush()
    text = " ".join(str(output.get("data", {}).get("text/plain", "")).split())[:100]
    print(f"{MARK}{name}] {text}", flush=True)


def _make_shell() -> Any:
    """Without a kernel around it, a shell starts in half the time."""
    from IPython.core.displayhook import DisplayHook
    from IPython.core.displaypub import DisplayPublisher
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Publisher(DisplayPublisher):
        def publish(self, data: Any, metadata: Any = None, *_: Any, **more: Any) -> None:
            _show(data=data, metadata=metadata, transient=more.get("transient"), update=more.get("update", False))

        def clear_output(self, wait: bool = False) -> None:
            _show(clear=True, wait=wait)

    class Hook(DisplayHook):
        def write_output_prompt(self) -> None:
            return

        def write_format_data(self, format_dict: Any, md_dict: Any = None) -> None:
            _show(data=format_dict, metadata=md_dict)

    class Shell(InteractiveShell):
        def enable_gui(self, gui: Any = None) -> None:
            return

    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    config = Config({"HistoryManager": {"enabled": False}})
    return Shell.instance(config=config, display_pub_class=Publisher, displayhook_class=Hook)


def _state(shell: Any) -> variables.Packing:
    packing = variables.Packing(shell.user_ns, to_cpu=True)
    packing.add(variables.users_names(shell.user_ns, shell.user_ns_hidden))
    return packing


def main() -> None:
    shell = _make_shell()
    with zipfile.ZipFile(sys.argv[1]) as archive:
        head = json.loads(archive.read(saves.FILE))
        sys.path[:0] = ["", *(path for path in head["path"] if path not in sys.path)]
        values, missing = saves.load(head, archive.read)
    shell.user_ns.update(values)
    if missing:
        tell_deque(failure=(problem := variables.summary("Loaded in the job", [], missing)))
        sys.exit(problem)
    first = _state(shell)
    before = {name: (shell.user_ns[name], first.fingerprint(name)) for name in first.trials}

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a stopped cell still saves what it has
    result = shell.run_cell(head["cell"], store_history=True)

    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    after = _state(shell)
    same = {
        n
        for n in after.trials
        if n in before and before[n][0] is shell.user_ns[n] and before[n][1] == after.fingerprint(n)
    }
    manifest = saves.pack(
        after,
        saves.pieces_in(saves.own_folder()),
        [group for group in after.groups() if not same.issuperset(group)],
        deleted=sorted(before.keys() - shell.user_ns.keys()),
        submodules=variables.submodules([head["cell"]]),
    )
    saves.commit(saves.own_folder(), manifest)
    if error := result.error_before_exec or result.error_in_exec:
        tell_deque(failure=f"{type(error).__name__}: {error}")
    sys.exit(0 if result.success else 1)
