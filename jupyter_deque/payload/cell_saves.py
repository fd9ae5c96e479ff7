"""The runner's side of `--resume-cells`: when to save, and whether a save can be gone on from.

Beside what `saves.py` describes, the folder has:

outputs-TOKEN.json  the outputs of the cells so far. The manifest names it
unsaved             why the state after the latest cell is not saved
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress

from . import saves, variables
from .executed_notebook import ExecutedNotebook, log
from .output_area import Json
from .save_budget import SaveBudget

UNSAVED = "unsaved"
_TOO_SLOW = "saving would take over 5 % of the run time"
# As in start.py. The kernel's Python need not have Deque, and the user's variables must not show ours.
_LOAD = """
import importlib, sys, types, IPython
sys.modules.setdefault("deque_payload", types.ModuleType("deque_payload")).__path__ = [folder]
shell = IPython.get_ipython()
shell.deque_cells = importlib.import_module("deque_payload.cell_state").CellState(shell, places, notebook)
"""


class CellSaves:
    def __init__(
        self, settings: Json, cells: list[Json], executed: ExecutedNotebook, run: Callable[[str], Json], scratch: str
    ) -> None:
        """`cells` are those that are to run. `run` runs code in the kernel, silently, and gives the reply."""
        self._settings = settings
        self._cells = cells
        self._executed = executed
        self._run = run
        self._request_file = os.path.join(scratch, "request.json")
        self._output = os.environ["DEQUE_OUTPUT"]
        self._folder = os.path.join(self._output, settings["folder"])
        self._budget = SaveBudget()
        self._earning_since = time.monotonic()
        self._can_save = False
        self._last_problem = ""

    def attach(self) -> None:
        """To a kernel that has just started."""
        places = {"output": self._output, "folder": os.getcwd()}
        if self._settings["copy"]:
            places["copy"] = self._settings["copy"]
        given = {"folder": os.path.dirname(__file__), "places": places, "notebook": self._executed.path}
        reply = self._run(f"exec({_LOAD!r}, {given!r})")
        self._can_save = reply["status"] == "ok"
        if not self._can_save:
            log(f"[deque] This kernel's state cannot be saved or restored: {reply.get('evalue')}.\n")

    # Going on

    def find(self) -> saves.Manifest | None:
        """The save to go on from. If an earlier run has left none, the log says why."""
        earlier = self._settings["earlier_folder"]
        if not earlier:
            self.discard()
            return None
        if not os.path.exists(self._folder) and _is_ours(old := os.path.join(self._output, earlier)):
            os.rename(old, self._folder)
        manifest = saves.manifest_in(self._folder) if _is_ours(self._folder) and self._can_save else None
        if not manifest:
            self.start_from_the_top(self._why_unsaved() or "No cell's state had been saved.")
        elif manifest["code"] != self._code_of(manifest["cells"]):
            self.start_from_the_top(f"The code or the parameters have changed, up to {manifest['after']}.")
        else:
            return manifest
        return None

    def restore(self, manifest: saves.Manifest) -> bool:
        """After False, the kernel may hold a part of it."""
        try:
            with open(os.path.join(self._folder, manifest["outputs"])) as file:
                outputs = json.load(file)
        except (OSError, ValueError):
            problem = "its outputs cannot be read"
        else:
            problem = self._ask(do="restore", folder=self._folder, manifest=manifest)["problem"]
        if problem:
            self.start_from_the_top(f"The state after {manifest['after']} could not be restored: {problem}.")
            return False
        self._executed.put_back(self._cells, outputs)
        log(f"[deque] It goes on after {manifest['after']}. {self._why_unsaved()}".rstrip() + "\n")
        return True

    def start_from_the_top(self, why: str) -> None:
        log(f"[deque] It starts from the top. {why}\n")
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _why_unsaved(self) -> str:
        with suppress(OSError), open(os.path.join(self._folder, UNSAVED), encoding="utf-8") as file:
            return file.read(2000)
        return ""

    def _code_of(self, count: int) -> str:
        return hashlib.sha256(json.dumps([cell["source"] for cell in self._cells[:count]]).encode()).hexdigest()

    # Saving

    def save(self, count: int, after: str) -> None:
        """So many of the cells have run, and people call the last of them `after`."""
        if not self._can_save:
            return
        began_at = time.monotonic()
        seconds = self._budget.earn(began_at - self._earning_since)
        answer: Json = {"ran_out": True}
        try:
            if seconds:
                answer = self._save(count, after, began_at + seconds)
        except OSError as error:
            answer = {"problem": variables.in_words(error)}
        self._note(after, _TOO_SLOW if answer.get("ran_out") else answer["problem"])
        self._earning_since = time.monotonic()
        if seconds:
            self._budget.spend(self._earning_since - began_at, ran_out=bool(answer.get("ran_out")))

    def _save(self, count: int, after: str, give_up_at: float) -> Json:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        if not _is_ours(self._folder):
            return {"problem": f"{self._folder} is another user's"}
        name = f"outputs-{os.urandom(8).hex()}.json"
        try:
            with open(os.path.join(self._folder, name), "w") as file:
                file.write(json.dumps(self._executed.so_far(self._cells[:count]), default=str))
                file.flush()
                os.fsync(file.fileno())
            return self._ask(
                do="save",
                folder=self._folder,
                seconds=give_up_at - time.monotonic(),
                limit=self._settings["park_limit"] or math.inf,
                later_cells=[cell["source"] for cell in self._cells[count:]],
                facts={"cells": count, "after": after, "code": self._code_of(count), "outputs": name},
            )
        finally:
            needed = (saves.manifest_in(self._folder) or {}).get("outputs")
            for other in os.listdir(self._folder):
                if other.startswith("outputs-") and other != needed:
                    os.unlink(os.path.join(self._folder, other))

    def _note(self, after: str, problem: str) -> None:
        """For the next attempt. What its user can mend goes in the log at once too."""
        sentence = problem and f"The state after {after} was not saved: {problem}."
        if problem not in ("", _TOO_SLOW, self._last_problem):
            log(f"[deque] {sentence}\n")
            self._last_problem = problem
        with suppress(OSError):
            os.makedirs(self._folder, 0o700, exist_ok=True)
            if _is_ours(self._folder):
                with open(os.path.join(self._folder, UNSAVED), "w", encoding="utf-8", errors="replace") as file:
                    file.write(sentence)

    def _ask(self, **request: object) -> Json:
        """By a file, since cells may have changed how the kernel prints and displays."""
        with open(self._request_file, "w") as file:
            json.dump(request, file)
        reply = self._run(f"__import__('IPython').get_ipython().deque_cells.answer({self._request_file!r})")
        if reply["status"] != "ok":
            return {"problem": reply.get("evalue") or reply.get("ename") or "the kernel refused"}
        with open(self._request_file) as file:
            return dict(json.load(file))


def _is_ours(folder: str) -> bool:
    """Others may write in a named output folder, and loading a save runs what is in it."""
    return os.path.lexists(folder) and os.lstat(folder).st_uid == os.geteuid()
