"""A notebook's widgets, kept as a browser would: their state, and what their Output widgets catch."""

from __future__ import annotations

import base64
from typing import Any

from .output_area import Json, OutputArea

STATE_TYPE = "application/vnd.jupyter.widget-state+json"


class Widgets:
    def __init__(self) -> None:
        self._states: dict[str, Json] = {}
        self._buffers: dict[str, dict[tuple[Any, ...], bytes]] = {}
        self._areas: dict[str, OutputArea] = {}
        self._catching: dict[str, str] = {}  # for each widget, the request whose output it takes; the innermost last
        self._unsent: set[str] = set()
        self.earlier: Json = {}
        """The saved states of those that an earlier attempt showed."""

    def take(self, model_id: str, data: object, buffers: list[Any]) -> Json | None:
        """The widget's state, if the message was about that."""
        # An echo repeats what we sent, and may come after newer output.
        if not isinstance(data, dict) or not isinstance(data.get("state"), dict) or data.get("method") == "echo_update":
            return None
        change = data["state"]
        state = self._states.setdefault(model_id, {})
        state.update(change)
        if "_model_name" not in state:  # a comm that is no widget
            return None
        for index, path in enumerate((data.get("buffer_paths") or [])[: len(buffers)]):
            self._buffers.setdefault(model_id, {})[tuple(path)] = bytes(buffers[index])
        if (state.get("_model_module"), state["_model_name"]) == ("@jupyter-widgets/output", "OutputModel"):
            if "outputs" in change or model_id not in self._areas:
                self._areas[model_id] = OutputArea(state.setdefault("outputs", []), redraws=False)
                self._unsent.discard(model_id)
            if "msg_id" in change and change["msg_id"] != self._catching.get(model_id):
                self._catching.pop(model_id, None)
                if change["msg_id"]:
                    self._catching[model_id] = change["msg_id"]
        return state

    def catch(self, request: str | None) -> OutputArea | None:
        """Where this request's next output goes, if not to its cell."""
        for model_id in reversed(self._catching):
            if self._catching[model_id] == request:
                self._unsent.add(model_id)
                return self._areas[model_id]
        return None

    def updates(self) -> list[Json]:
        """The messages that tell the kernel what was caught since the last call."""
        unsent, self._unsent = sorted(self._unsent), set()
        states = {model_id: {"outputs": self._areas[model_id].outputs} for model_id in unsent}
        return [
            {"comm_id": model_id, "data": {"method": "update", "state": state, "buffer_paths": []}}
            for model_id, state in states.items()
        ]

    def saved_states(self) -> Json:
        saved = {model_id: self._saved(model_id) for model_id, state in self._states.items() if "_model_name" in state}
        return self.earlier | saved

    def metadata(self) -> Json:
        """What a notebook's metadata holds of them."""
        if not self._states and not self.earlier:
            return {}
        saved = self.saved_states()
        return {"widgets": {STATE_TYPE: {"state": saved, "version_major": 2, "version_minor": 0}}}

    def _saved(self, model_id: str) -> Json:
        state = self._states[model_id]
        saved = {key: state.get(f"_{key}") for key in ("model_name", "model_module", "model_module_version")}
        buffers = [
            {"path": list(path), "encoding": "base64", "data": base64.b64encode(data).decode()}
            for path, data in self._buffers.get(model_id, {}).items()
        ]
        return saved | {"state": state} | ({"buffers": buffers} if buffers else {})
