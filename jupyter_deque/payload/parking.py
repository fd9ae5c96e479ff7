"""A kernel's variables from one job to the next, and a true account of them.

The save stays after a restore, until a better one replaces it. Beside it, a note says how far it can be trusted.
"""

from __future__ import annotations

import json
import math
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import libraries, saves, variables
from .history import warn_of_missing_history
from .kernel_state import KernelState, Outcome
from .module_changes import modules
from .reporting import tell_deque
from .saver import Saver
from .watch import Abandoned, Watch

BETWEEN_CELLS_BYTES = 2**30
"""Nobody has asked for those saves, so they must not fill the disk."""
EMPTY = "No variables were saved, so this kernel starts empty."
_CALLBACK = object()


class Parking:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._sockets = os.environ["DEQUE_SOCKETS"]
        self._job = os.environ["DEQUE_JOB_ID"]
        self._output = os.environ["DEQUE_OUTPUT"]
        self._folder = os.path.join(self._output, os.environ.get("DEQUE_VARIABLES_FOLDER", ""))
        self._limit = float(os.environ.get("DEQUE_PARK_LIMIT", math.inf))
        self._patience_s = max(float(os.environ["DEQUE_GRACE_SECONDS"]) / 3, 0.5)
        self._state = KernelState(shell)
        self._saver = Saver(self._save)
        self._settings = libraries.read(libraries.SETTINGS)
        self._is_current = True  # no cell has run since a save that was asked for, or since the start
        self._is_noted_as_behind = False
        self._is_discarded = False
        self._cell: object = None  # the one that is running

    def start(self, *, is_restart: bool) -> None:
        if is_restart:
            self._remove()
        elif notice := self._restore():
            with open(f"{self._sockets}/notice", "w", encoding="utf-8") as file:
                file.write(notice)
        self._settings = libraries.read(libraries.SETTINGS)
        events = self._shell.events
        events.register("pre_run_cell", self._before_cell)
        events.register("post_run_cell", self._after_cell)
        events.register("pre_execute", self._before_any_code)
        events.register("post_execute", self._after_any_code)

    # Keeping track

    def _before_cell(self, cell: object) -> None:
        """`%%capture` and `%run` run cells inside a cell. Only the outermost counts."""
        if self._cell is None:
            self._cell = cell
            self._is_current = False
            try:
                self._saver.before_cell()
            finally:
                if not self._is_noted_as_behind:
                    self._write_note(is_behind=True)

    def _after_cell(self, result: Any) -> None:
        if result is None or result.info is self._cell:
            self._cell = None
            self._settings = libraries.read(libraries.SETTINGS)
            self._saver.after_cell()

    def _before_any_code(self) -> None:
        """A widget's callback counts as a cell. What a front end runs silently does not."""
        self._after_any_code()  # a callback that raises never tells of its end
        if self._shell.kernel.get_parent("shell").get("msg_type") == "comm_msg":
            self._before_cell(_CALLBACK)

    def _after_any_code(self) -> None:
        if self._cell is _CALLBACK:
            self._after_cell(None)

    def _write_note(self, *, is_behind: bool) -> None:
        self._is_noted_as_behind = is_behind
        with suppress(OSError):  # then the note has another job's id, or is gone, and the next notice is wary
            os.makedirs(self._folder, 0o700, exist_ok=True)
            with open(os.path.join(self._folder, saves.NOTE), "w") as file:
                json.dump({"job": self._job, "is_behind": is_behind}, file)

    # Saving

    def _save(self, is_asked_for: bool, is_wanted: Callable[[], bool]) -> Outcome:
        """In the saver's thread."""
        watch = Watch(
            patience_s=self._patience_s,
            on_progress=(lambda size: tell_deque(saving=size)) if is_asked_for else None,
            is_wanted=lambda: is_wanted() and not self._is_discarded,
        )
        is_in_a_cell = self._saver.is_in_a_cell
        values, unread = self._settings
        try:
            seeds, unseeded = watch.run(lambda _: libraries.read(libraries.RANDOM))
        except TimeoutError as error:
            seeds, unseeded = {}, {"the random state": str(error)}
        try:
            saved = self._state.save(
                self._folder,
                watch=watch,
                most_bytes=self._limit if is_asked_for else min(self._limit, BETWEEN_CELLS_BYTES),
                settings=(values | seeds, unread | unseeded),
                is_in_a_cell=is_in_a_cell,
            )
            self._write_note(is_behind=False)
            if not is_wanted() or (self._saver.is_in_a_cell and not is_in_a_cell):  # a cell began just now
                self._write_note(is_behind=True)
            return saved
        finally:
            if self._is_discarded:
                self._remove()

    def save(self) -> None:
        """Returns when it is on disk. Raises OSError if it cannot be, and then the last save stays."""
        self._save_on_request()

    def _save_on_request(self) -> Outcome:
        is_in_a_cell = self._saver.is_in_a_cell
        saved = self._saver.save_now()
        if is_in_a_cell:  # the rest of which is not in it
            self._write_note(is_behind=True)
        else:
            self._is_current = True
        return saved

    def save_at_stop(self) -> None:
        """With nothing new, it touches no variable: a suspended kernel's GPU memory may be out of reach."""
        if not self._is_current:
            try:
                self._saver.save_now()
            except (Exception, Abandoned) as error:
                os.write(2, f"[deque] The variables could not be saved: {error!r}\n".encode())

    def park(self) -> None:
        """By hand, once the cell is done."""
        self._shell.events.register("post_run_cell", self._park_now)

    def _park_now(self, _: object) -> None:
        """The host sees the mark when the cell's reply has gone, and ends the job."""
        if self._cell is not None:
            return
        self._shell.events.unregister("post_run_cell", self._park_now)
        try:
            saved = self._save_on_request()
        except OSError as error:
            print(f"Not parked, since the variables cannot be saved: {variables.in_words(error)}.", file=sys.stderr)
            return
        said = variables.summary("Saved", saved.names, saved.skipped) or "There are no variables to save."
        print(said, "Parked. The next cell that you run queues again.", sep="\n")
        open(f"{self._sockets}/parked", "w").close()
        # A cell that was sent already must wait for the next kernel, and not count as run.
        self._shell.events.callbacks["pre_execute"].insert(0, threading.Event().wait)

    def discard(self) -> None:
        """The user has ended this kernel, so the next one starts clean."""
        self._is_discarded = self._is_current = True
        self._remove()

    def _remove(self) -> None:
        with suppress(OSError):
            saves.remove(self._folder)
            if not os.path.samefile(self._folder, self._output):
                os.rmdir(self._folder)

    # Restoring

    def _restore(self) -> str:
        """Only what this kernel's last job parked. A new kernel starts empty, whatever its output folder holds."""
        if int(os.environ["DEQUE_ATTEMPT"]) > 1:
            last_job, folder = self._job, self._folder
        elif last_job := os.environ.get("DEQUE_PARKED_JOB", ""):
            folder = os.path.join(self._output, os.environ["DEQUE_PARKED_FOLDER"])
        else:
            self._remove()
            return ""
        if folder != self._folder and not self._take_from(folder):
            return EMPTY
        note = _read_note(self._folder)
        is_behind = bool(note.get("is_behind"))
        self._write_note(is_behind=is_behind)  # first, in case this job is stopped while it restores
        try:
            restored = self._state.restore(self._folder)
        except FileNotFoundError:
            self._write_note(is_behind=False)
            return "Not restored: any variable (the last kernel ended before it could save)." if is_behind else EMPTY
        except (OSError, ValueError) as error:
            return f"Not restored: any variable (the save cannot be read: {variables.in_words(error)})."
        manifest = restored.manifest
        lines = [
            variables.summary("Restored", restored.names, restored.skipped) or "There were no variables to restore."
        ]
        sources = manifest.get("sources", {})
        if edited := sorted(name for name, now in modules.sources.items() if sources.get(name, now) != now):
            lines.append(f"Imported anew, with your edits since: {', '.join(edited)}.")
        warn_of_missing_history(self._shell)
        cell = manifest["count"] - 1
        when = f"{'during' if manifest.get('is_in_a_cell') else 'after'} cell {cell}"
        if is_behind:
            lines.append(f"Not restored: what later cells did. This save is from {when}, and cells have run since.")
        elif "format" in manifest and note.get("job") != last_job:
            lines.append(f"Not restored: what any cell did in job {last_job}, which left no save. This is from {when}.")
        elif manifest.get("is_in_a_cell"):
            lines.append(f"Not finished: cell {cell} was cut off, and its variables are as they stood then.")
        return "\n".join(lines)

    def _take_from(self, folder: str) -> bool:
        """Format 3 of the database parked at the top of a named output folder, where another user may have since."""
        with suppress(OSError):
            if os.stat(path := os.path.join(folder, saves.FILE)).st_uid == os.geteuid():
                os.makedirs(self._folder, 0o700, exist_ok=True)
                if os.path.isdir(pieces := os.path.join(folder, saves.PIECES)):
                    os.replace(pieces, os.path.join(self._folder, saves.PIECES))
                os.replace(path, os.path.join(self._folder, saves.FILE))
                return True
        return False


def _read_note(folder: str) -> dict[str, Any]:
    with suppress(OSError, ValueError), open(os.path.join(folder, saves.NOTE)) as file:
        return dict(json.load(file))
    return {}
