"""Runs one cell with the variables that came with it, and saves those that it assigns or changes.

Text goes to the log. Each rich output goes to a file, which a line in the log points to.
"""

from __future__ import annotations

import base64
import itertools
import json
import os
import sys
from typing import Any, NamedTuple

from . import cell_devices, cell_result, saves, stop_signal, variables
from .cell_changes import Variables
from .cell_environment import CellEnvironment
from .cell_random import RandomStates
from .cell_settings import CellSettings
from .masking import masked
from .module_changes import modules, take_credentials
from .module_places import is_place
from .pieces import PieceFolder
from .reporting import tell_deque
from .saves import Manifest
from .watch import Watch

DISPLAYS = "displays"
MARK = "[display "
REQUEST = "cell.json"
"""In the tree that a notebook uploads: the cell, and the manifest of its variables. The other files are pieces."""
_numbers = itertools.count(1)


class Sent(NamedTuple):
    """A variable as the cell got it."""

    value: Any
    fingerprint: str | None


def _show(**output: Any) -> None:
    os.makedirs(folder := os.path.join(saves.own_folder(), DISPLAYS), exist_ok=True)
    name = f"{os.environ['DEQUE_ATTEMPT']}-{next(_numbers)}"
    output |= {field: masked(output[field]) for field in ("data", "metadata") if field in output}
    with open(f"{folder}/{name}.json", "w") as file:
        json.dump(
            output, file, default=lambda data: base64.b64encode(data).decode() if isinstance(data, bytes) else str(data)
        )
    sys.stderr.flush()
    text = " ".join(str(output.get("data", {}).get("text/plain", "")).split())[:100]
    print(f"{MARK}{name}] {text}", flush=True)


def make_shell() -> Any:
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


def read_request(path: str) -> Manifest:
    """`path` is that of a tree in a content store, or of one file in format 1."""
    with open(path, "rb") as file:
        if isinstance(first := json.loads(file.readline()), dict):
            return first
        file.seek(0)
        digest = next(row[5] for row in map(json.loads, file) if row[0] == REQUEST)
    return dict(json.loads(pieces_beside(path).fetch(digest)))


def pieces_beside(path: str) -> PieceFolder:
    return PieceFolder(os.path.dirname(path))


def follow_path(request: Manifest) -> None:
    modules.start()
    sys.path[:0] = ["", *(path for path in request["path"] if path not in sys.path)]


def _end_if_missing(skipped: dict[str, str]) -> None:
    if skipped:
        tell_deque(failure=(problem := variables.summary("Loaded in the job", [], skipped)))
        print(problem, file=sys.stderr, flush=True)
        sys.exit(1)


def take(shell: Any, loaded: saves.Loaded) -> dict[str, Sent]:
    """Ends the job if any is missing. Places in modules wait among the variables, until the cell runs."""
    _end_if_missing(loaded.skipped)
    shell.user_ns.update(loaded.values)
    fingerprints = Variables(shell.user_ns, loaded.values).fingerprints()
    return {name: Sent(value, fingerprints[name]) for name, value in loaded.values.items()}


def run(shell: Any, request: Manifest, sent: dict[str, Sent]) -> int:
    """Returns the job's exit code."""
    groups = [group["names"] for group in request["groups"] if "format" in request]
    _end_if_missing(modules.take(shell.user_ns, groups))
    cell_devices.let_optimizers_follow()
    random = RandomStates(may_start_cuda=True)
    with cell_devices.trainers_on_this_device(one.value for one in sent.values()):
        settings, environment = CellSettings(request.get("options", {})), CellEnvironment()
        random.write(request.get("random", {}))
        random_before = random.read()
        pid, folder = os.getpid(), os.stat(".")
        with stop_signal.as_interrupt():  # so that a stopped cell still saves what it has
            result = shell.run_cell(request["cell"], store_history=True)
        if os.getpid() != pid:  # a fork that has run to the cell's end must not save over its parent
            os._exit(0 if result.success else 1)

    drawn = {name: state for name, state in random.read().items() if state != random_before.get(name)}
    options, options_before, lost_options = settings.changes()
    environ, lost_environ = environment.changes()
    manifest = _pack(shell, request, sent, result.result) | {
        "random": drawn,
        "random_before": {name: request.get("random", {}).get(name) for name in drawn},
        "options": options,
        "options_before": options_before,
        "environ": environ,
        "environ_before": {name: request.get("environ", {}).get(name) for name in environ},
    }
    manifest["skipped"] |= lost_options | lost_environ
    if not os.path.samestat(folder, os.stat(".")):
        manifest["skipped"]["the working folder"] = "change it outside the cell"
    saves.commit(saves.own_folder(), manifest)
    if error := result.error_before_exec or result.error_in_exec:
        tell_deque(failure=f"{type(error).__name__}: {error}")
    return 0 if result.success else 1


def _pack(shell: Any, request: Manifest, sent: dict[str, Sent], result: Any) -> Manifest:
    names, pieces = variables.users_names(shell.user_ns, shell.user_ns_hidden), saves.pieces_in(saves.own_folder())
    after = Variables(shell.user_ns, names, watch := Watch(on_progress=lambda size: tell_deque(saving=size)))
    cells = [shell.transform_cell(request["cell"])]
    places = modules.find(cells, shell.user_ns, watch=watch)
    for place, value in places.items():
        after.add_value(place, value)

    def is_changed(name: str) -> bool:
        if name not in sent or (not is_place(name) and sent[name].value is not shell.user_ns[name]):
            return True
        return sent[name].fingerprint != after.fingerprint(name)

    changed = set(filter(is_changed, after.trials))
    staying = take_credentials(dict(places))
    # Such as a model that its module loads on first use, which would come to the next cell on the CPU.
    staying |= {place: "it is on the job's GPU" for place in places if after.is_on_a_device(place)}
    for place in staying:
        after.trials.pop(place, None)
    after.skipped |= {place: why for place, why in staying.items() if place in changed}
    unreadable = modules.unreadable(cells, shell.user_ns)
    after.skipped |= {name: why for name, why in unreadable.items() if name not in request.get("unsent_caches", ())}
    changed -= staying.keys()
    of_imports = modules.of_imports(cells)
    for module in request.get("imports", {}).get("left", ()):  # the notebook has its own
        of_imports["left"].pop(module, None)
    manifest = saves.pack(
        after,
        pieces,
        after.groups_with(changed),
        changed=sorted(changed),
        deleted=sorted(name for name in sent.keys() - shell.user_ns.keys() if not is_place(name)),
        submodules=variables.submodules([request["cell"]]),
        imports=of_imports,
        before=request.get("before"),
        notebook=request.get("notebook"),
    )
    if result is not None and request.get("wants_result"):
        manifest |= cell_result.pack(result, shell.user_ns, names, pieces)
    return manifest


def main() -> None:
    shell = make_shell()
    follow_path(request := read_request(sys.argv[1]))
    modules.repeat(request.get("imports", {}))
    with open(sys.argv[1], "rb") as file:
        file.readline()
        sent = take(shell, saves.load(request, pieces_beside(sys.argv[1]).fetch, file))
    sys.exit(run(shell, request, sent))
