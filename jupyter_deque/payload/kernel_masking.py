"""Takes a job's secrets out of its kernel's outputs, which Jupyter saves in the notebook."""

from __future__ import annotations

from .masking import masked, own_masker
from .messaging import Frames

_SHOWN = ("data", "metadata")
_FIELDS = {
    "display_data": _SHOWN,
    "update_display_data": _SHOWN,
    "execute_result": _SHOWN,
    "error": ("evalue", "traceback"),
    "execute_reply": ("evalue", "traceback", "payload"),
    "input_request": ("prompt",),
}
"""Not a widget's state, which the browser would send back to the kernel with the mask in it."""


class OutputMasker:
    def __init__(self) -> None:
        self._maskers = {"stdout": own_masker(), "stderr": own_masker()}
        self._last: dict[str, Frames] = {}  # of each stream whose end may be held back

    def feed(self, channel: str, message: Frames) -> list[Frames]:
        """What to send in its place, on the same channel."""
        if message.kind == "stream":
            return self._stream(message)
        held = self._flush() if channel == "iopub" and message.parent in self._parents() else []
        if fields := _FIELDS.get(message.kind):
            content = message.content
            message = message.with_content(content | {key: masked(content[key]) for key in fields if key in content})
        return [*held, message]

    def _parents(self) -> list[object]:
        return [message.parent for message in self._last.values()]

    def _stream(self, message: Frames) -> list[Frames]:
        content = message.content
        held = [] if message.parent in self._parents() else self._flush()
        name = "stderr" if content["name"] == "stderr" else "stdout"
        self._last[name] = message
        text = self._maskers[name].feed_text(content["text"])
        return [*held, message.with_content(content | {"text": text})] if text else held

    def _flush(self) -> list[Frames]:
        """Their last characters begin no secret after all."""
        last, self._last = self._last, {}
        texts = {name: self._maskers[name].flush_text() for name in last}
        return [last[name].followed_by("stream", {"name": name, "text": text}) for name, text in texts.items() if text]
