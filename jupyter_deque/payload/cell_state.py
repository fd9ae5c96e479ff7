"""The kernel's side of `--resume-cells`: saves its state between cells, and restores that. Whole, or not at all."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from typing import Any

from . import saves, variables, written_files
from .history import result_needed_by
from .kernel_state import KernelState
from .module_changes import modules
from .moved_paths import Moves
from .pickling import cloudpickle
from .watch import Abandoned, Watch

Json = dict[str, Any]


class CellState:
    def __init__(self, shell: Any, places: dict[str, str], notebook: str) -> None:
        """`places` are the job's folders, by what they are for. `notebook` is the path of the executed one."""
        self._shell = shell
        self._places = places
        self._notebook = notebook
        self._state = KernelState(shell)
        self._first_path = list(sys.path)
        self._began_at = time.time()
        self._written_before: written_files.Written = {}
        cloudpickle()  # now, or the first save would pay for loading it

    def answer(self, file: str) -> None:
        """Replaces the request in that file with its answer, which has a "problem" unless all went well."""
        with open(file) as stream:
            request = json.load(stream)
        is_a_save = request.pop("do") == "save"
        answer: Json = {}
        try:
            answer["problem"] = self._save(**request) if is_a_save else self._restore(**request)
        except Abandoned:
            answer["ran_out"] = True
        except Exception as error:  # the variables' own code has run
            answer["problem"] = variables.in_words(error)
        with open(file, "w") as stream:
            json.dump(answer, stream)

    def _save(self, *, folder: str, seconds: float, limit: float, later_cells: list[str], facts: Json) -> str:
        give_up_at = time.monotonic() + seconds
        watch = Watch(is_wanted=lambda: time.monotonic() < give_up_at)
        if name := result_needed_by(later_cells, self._shell.transform_cell):
            return f"a later cell reads {name}, and cells' results are not saved"
        # A folder that the job runs in, in place, outlasts the node.
        travelling = [self._places[role] for role in ("output", "copy") if role in self._places]
        written = {path: second for path, second in self._written_before.items() if os.path.lexists(path)}
        written |= written_files.written_since(self._began_at, travelling, watch.check_wanted)
        written.pop(self._notebook, None)
        facts |= {"places": self._places, "first_path": self._first_path, "written": written}
        return _in_words(self._state.save(folder, watch=watch, most_bytes=limit, only_whole=True, **facts).skipped)

    def _restore(self, *, folder: str, manifest: Json) -> str:
        moves = Moves(manifest["places"], self._places)
        self._written_before = {moves.moved(path): second for path, second in manifest["written"].items()}
        if lacking := written_files.lacking(self._written_before):
            return f"files that the earlier cells wrote are missing or older here: {', '.join(sorted(lacking)[:5])}"
        with tempfile.TemporaryDirectory() as view:  # the save itself stays true to the paths that are in it
            os.symlink(os.path.join(folder, saves.PIECES), os.path.join(view, saves.PIECES))
            with open(os.path.join(view, saves.FILE), "w") as file:
                json.dump(manifest | self._surroundings(manifest, moves), file)
            restored = self._state.restore(view, checks_files=True)
        stuck = []
        if moves and restored.is_whole:
            values = self._shell.user_ns | modules.find([], {})
            stuck = moves.apply(values, values.keys() & restored.names)
            stuck += modules.take(values, [])
            self._shell.user_ns.update(values)
        why = "it holds a path of the last attempt's, which cannot be changed there"
        return _in_words(restored.skipped | dict.fromkeys(stuck, why))

    def _surroundings(self, manifest: Json, moves: Moves) -> Json:
        """As they are to be here, where Python too may have other paths."""
        path = [entry for entry in manifest["path"] if entry in sys.path or entry not in manifest["first_path"]]
        path = [moves.moved(entry) for entry in path]
        path += [entry for entry in sys.path if entry not in path and entry not in manifest["first_path"]]
        changes = manifest["environment"].items()
        environment = {name: parts and [moves.moved(part) for part in parts] for name, parts in changes}
        os.makedirs(folder := moves.moved(manifest["folder"]), exist_ok=True)
        return {"path": path, "environment": environment, "folder": folder}


def _in_words(skipped: dict[str, str]) -> str:
    more = f" and {len(skipped) - 5} more" if len(skipped) > 5 else ""
    return ", ".join(f"{variables.as_typed(name)} ({why})" for name, why in sorted(skipped.items())[:5]) + more
