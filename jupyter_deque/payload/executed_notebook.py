"""A notebook with the outputs that its kernel has sent so far. They go to the log as well."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections import defaultdict

from .masking import Masker, masked, own_masker
from .output_area import Json, OutputArea
from .widgets import Widgets

SAVE_EVERY_S = 0.5
BAR_EVERY_S = 5
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_FIELDS = {
    "stream": ("name", "text"),
    "display_data": ("data", "metadata"),
    "execute_result": ("data", "metadata", "execution_count"),
    "error": ("ename", "evalue", "traceback"),
}
_MASKED = ("data", "metadata", "evalue", "traceback")


def log(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace"))
    sys.stdout.buffer.flush()


class ExecutedNotebook:
    def __init__(self, notebook: Json, path: str) -> None:
        self.notebook, self.path = notebook, path
        folder, name = os.path.split(path)
        self._draft = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.saving")  # jobs may share the folder
        self.widgets = Widgets()
        self._cells: dict[str, tuple[Json, OutputArea]] = {}  # by the request that ran each
        self._latest = ""
        self._maskers: dict[str, Masker] = defaultdict(own_masker)  # by stream
        self._changed = True
        self._save_at = 0.0
        self._bar, self._bar_logged_at = "", 0.0

    @property
    def has_begun(self) -> bool:
        return bool(self._cells)

    def note(self, **metadata: Json) -> None:
        self.notebook["metadata"].update(metadata)
        self._changed = True

    def begin(self, cell: Json, request: str) -> None:
        self._cells[request], self._latest = (cell, OutputArea(cell["outputs"], redraws=True)), request

    def end_cell(self) -> None:
        """Its last characters begin no secret after all."""
        for name, masker in self._maskers.items():
            if text := masker.flush_text():
                log(text)
                self._cells[self._latest][1].add({"output_type": "stream", "name": name, "text": text})

    def so_far(self, cells: list[Json]) -> Json:
        """What these cells, which have run, have put in the notebook."""
        areas = {id(cell): area for cell, area in self._cells.values()}
        shown = [
            {"outputs": cell["outputs"], "count": cell["execution_count"], "displays": areas[id(cell)].display_places()}
            for cell in cells
        ]
        return {"cells": shown, "widgets": self.widgets.saved_states()}

    def put_back(self, cells: list[Json], so_far: Json) -> None:
        """In the first of these cells, from an earlier attempt."""
        for index, shown in enumerate(so_far["cells"]):
            cells[index].update(outputs=shown["outputs"], execution_count=shown["count"])
            self.begin(cells[index], f"earlier-{index}")
            self._cells[self._latest][1].note_displays(shown["displays"])
        self.widgets.earlier = so_far["widgets"]
        self._changed = True

    def take(self, message: Json) -> None:
        """What a thread prints late goes to the cell that it answers, and what answers no cell to the latest."""
        self._changed = True
        kind = message["msg_type"]
        content = message["content"]
        if kind == "stream":
            content = content | {"text": self._maskers[content["name"]].feed_text(content["text"])}
        else:
            content = content | {field: masked(content[field]) for field in _MASKED if field in content}
        request = message["parent_header"].get("msg_id")
        cell, own_area = self._cells.get(request) or self._cells[self._latest]
        if display_id := (content.get("transient") or {}).get("display_id"):
            for _, area in self._cells.values():
                area.update(display_id, content)
        if kind == "execute_input" and request in self._cells:
            cell["execution_count"] = content["execution_count"]
        elif kind in ("comm_open", "comm_msg"):
            if state := self.widgets.take(content["comm_id"], content.get("data"), message["buffers"]):
                self._log_progress_bar(state, is_new=kind == "comm_open")
        elif kind == "clear_output":
            (self.widgets.catch(request) or own_area).clear(wait=bool(content.get("wait")))
        elif kind in _FIELDS and content.get("text") != "":
            given = {"metadata": {}} | content
            output = {"output_type": kind} | {field: given[field] for field in _FIELDS[kind] if field in given}
            log(_as_text(output))
            (self.widgets.catch(request) or own_area).add(output, display_id)

    def _log_progress_bar(self, state: Json, *, is_new: bool) -> None:
        """A widget's bar, such as tqdm.auto's, would otherwise leave the log silent."""
        if str(state["_model_name"]).endswith("ProgressModel") and not is_new:
            line = f"{state.get('value')} of {state.get('max')}\n".replace(".0 ", " ").replace(".0\n", "\n")
            due = time.monotonic() > self._bar_logged_at + BAR_EVERY_S or state.get("value") == state.get("max")
            if due and line != self._bar:
                self._bar, self._bar_logged_at = line, time.monotonic()
                log(f"[progress] {line}")

    def save(self, *, now: bool = False) -> None:
        began_at = time.monotonic()
        if not self._changed or (began_at < self._save_at and not now):
            return
        self.notebook["metadata"].update(self.widgets.metadata())
        try:
            with open(self._draft, "w", encoding="utf-8", errors="replace") as file:
                file.write(json.dumps(self.notebook, indent=1, ensure_ascii=False, default=str) + "\n")
            os.replace(self._draft, self.path)
            self._changed = False
        except OSError as error:
            if now:
                log(f"[deque] Could not save {self.path}: {error.strerror}.\n")
        # A large notebook is saved less often, so that saving takes a tenth of the time at most.
        self._save_at = began_at + max(SAVE_EVERY_S, 10 * (time.monotonic() - began_at))


def _as_text(output: Json) -> str:
    if output["output_type"] == "error":
        return _COLOURS.sub("", "\n".join(output["traceback"])) + "\n"
    text = output.get("data", {}).get("text/plain")
    return str(output.get("text", "") if text is None else f"{text}\n")
