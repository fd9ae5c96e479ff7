"""The line in a cell that says what it waits for."""

import time
from datetime import datetime

from jupyter_deque.jupyter.kernel.front import Front
from jupyter_deque.model.units import rough_duration
from jupyter_deque.payload.messaging import Frames, Json

WORTH_SAYING_S = 0.3


def _in_words(job: Json, has_begun: bool) -> str:
    suspended = job.get("suspended") or {}
    text = f"Waiting, as job {job['id']}."
    if has_begun:
        why = ", since the owner of its GPU is back" if suspended.get("cause") == "recalled" else ""
        text = f"Job {job['id']} is paused{why}."
    if job["state"] == "running":
        return f"{text} It was just being suspended."
    if suspended.get("way_back_s"):
        return f"{text} It has its GPU back within {rough_duration(suspended['way_back_s'])}."
    text += f" {job['reason']}"
    if start := job["estimated_start"]:
        left_s = (datetime.fromisoformat(start) - datetime.now().astimezone()).total_seconds()
        sooner = ", and sooner if a kernel lends its GPU" if left_s > 60 and job["spec"]["resources"]["gpus"] else ""
        text += f" It should {'go on' if suspended else 'start'} within {rough_duration(left_s)}{sooner}."
    if suspended and job["place"] and not has_begun:
        text += " To go on elsewhere from its parked variables, interrupt this cell and run: %deque park"
    return text


class WaitLine:
    def __init__(self, front: Front) -> None:
        self._front = front
        self._since: float | None = None
        self.is_interrupted = False
        self._shown: tuple[Frames, bool, str] | None = None

    def show(self, cell: Frames, job: Json, *, has_begun: bool) -> None:
        self._since = self._since or time.monotonic()
        if time.monotonic() > self._since + WORTH_SAYING_S:
            kind = "update_display_data" if self._shown else "display_data"
            self._shown = self._shown or (cell, has_begun, f"deque-{cell.header['msg_id']}-{self._since}")
            more = " It is interrupted as soon as it goes on." if self.is_interrupted else ""
            self._draw(kind, _in_words(job, has_begun) + more)

    def _draw(self, kind: str, text: str) -> None:
        assert self._shown
        cell, _, name = self._shown
        self._front.publish(
            cell, kind, {"data": {"text/plain": text}, "metadata": {}, "transient": {"display_id": name}}
        )

    def clear(self) -> None:
        """A cell that had begun keeps its output, and so a word on the pause."""
        if self._shown and self._shown[1]:
            paused_s = time.monotonic() - (self._since or 0)
            self._draw("update_display_data", f"Paused for {rough_duration(paused_s)}, without a GPU.")
        elif self._shown:
            self._front.publish(self._shown[0], "clear_output", {"wait": False})
        self._since = self._shown = None
        self.is_interrupted = False
