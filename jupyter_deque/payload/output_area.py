"""The outputs of one cell, or of one Output widget, as JupyterLab keeps them."""

from __future__ import annotations

import re
from typing import Any

Json = dict[str, Any]
MAX_STREAM_CHARS = 1_000_000  # for all of an area's streams together; the log has it all
CHARS_PER_OUTPUT = 100  # about what its JSON adds, so that many small ones count too
CUT = "[Earlier output is in the job's log.]\n"
_MOVES = re.compile("(\r|\n|\b+)")


def typed(text: str, back: int, more: str) -> tuple[str, int]:
    """`text` after `more` was written with the cursor `back` characters before its end, and where that is then."""
    if not back and "\r" not in more and "\b" not in more:
        return text + more, 0
    start = text.rfind("\n") + 1
    done, line = [text[:start]], text[start:]
    column = max(len(line) - back, 0)
    for piece in _MOVES.split(more):
        if piece == "\n":
            done.append(f"{line}\n")
            line, column = "", 0
        elif piece == "\r":
            column = 0
        elif piece.startswith("\b"):
            left = max(column - len(piece), 0)
            line, column = line[:left] + line[column:], left
        else:
            line, column = line[:column] + piece + line[column + len(piece) :], column + len(piece)
    return "".join(done) + line, len(line) - column


def _is_stream(output: Json) -> bool:
    return output.get("output_type") == "stream" and isinstance(output.get("text"), str)


def _weight(output: Json) -> int:
    return len(output["text"]) + CHARS_PER_OUTPUT if _is_stream(output) else 0


class OutputArea:
    """It changes `outputs` in place. Without `redraws`, text is kept as it was sent for as long as it fits."""

    def __init__(self, outputs: list[Json], *, redraws: bool) -> None:
        self.outputs, self._redraws = outputs, redraws
        self._displays: dict[str, list[Json]] = {}
        self._clears_next = False
        self._back = 0
        self._weight = sum(map(_weight, outputs))

    def clear(self, *, wait: bool = False) -> None:
        self._clears_next = wait
        if not wait:
            self.outputs.clear()
            self._displays.clear()
            self._weight = 0

    def display_places(self) -> dict[str, list[int]]:
        """Which of the outputs each display is."""
        places = {id(output): place for place, output in enumerate(self.outputs)}
        return {name: [places[id(output)] for output in outputs] for name, outputs in self._displays.items()}

    def note_displays(self, places: dict[str, list[int]]) -> None:
        self._displays = {name: [self.outputs[place] for place in some] for name, some in places.items()}

    def update(self, display_id: str, content: Json) -> None:
        for output in self._displays.get(display_id, []):
            output.update(data=content["data"], metadata=content.get("metadata", {}))

    def add(self, output: Json, display_id: str | None = None) -> None:
        if self._clears_next:
            self.clear()
        if not _is_stream(output):
            self.outputs.append(output)
            if display_id:
                self._displays.setdefault(display_id, []).append(output)
            return
        self._write(output["name"], output["text"])
        if self._weight > MAX_STREAM_CHARS and not self._redraws:
            self._redraw_all()
        if self._weight > MAX_STREAM_CHARS:
            self._cut()

    def _write(self, name: str, text: str) -> None:
        if not (self.outputs and _is_stream(self.outputs[-1]) and self.outputs[-1].get("name") == name):
            self.outputs.append({"output_type": "stream", "name": name, "text": ""})
            self._weight, self._back = self._weight + CHARS_PER_OUTPUT, 0
        last = self.outputs[-1]
        before = last["text"]
        last["text"], self._back = typed(before, self._back, text) if self._redraws else (before + text, 0)
        self._weight += len(last["text"]) - len(before)

    def _redraw_all(self) -> None:
        for output in filter(_is_stream, self.outputs):
            output["text"], self._back = typed("", 0, output["text"])
        self._redraws, self._weight = True, sum(map(_weight, self.outputs))

    def _cut(self) -> None:
        """Keeps the newest half, so that it is seldom needed. Plots, results and errors all stay."""
        left, kept = MAX_STREAM_CHARS // 2, []
        for output in reversed(self.outputs):
            if _is_stream(output):
                if left < 0:
                    continue
                if _weight(output) > left:
                    end = output["text"][-left:] if left else ""
                    output["text"], left = CUT + (end.partition("\n")[2] or end), -1
                else:
                    left -= _weight(output)
            kept.append(output)
        self.outputs[:] = reversed(kept)
        self._weight = sum(map(_weight, self.outputs))
