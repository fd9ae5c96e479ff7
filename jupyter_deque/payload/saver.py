"""When a kernel saves: on request, and between cells in a small share of its time.

The saves between cells are all that is left after a crash, or a native call that keeps the GIL until the kill.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import NamedTuple

from .kernel_state import Outcome
from .watch import Abandoned

SHARE_OF_TIME = 0.05
IDLE_S = 1.0
LONGEST_CREDIT_S = 600
UNNOTICED_S = 0.15
"""A cell may always wait this long for a save, while the share lasts."""
Save = Callable[[bool, Callable[[], bool]], Outcome]
"""Gets whether it was asked for, and a function that says whether it is still wanted."""


class _Request(NamedTuple):
    is_asked_for: bool
    cells: int
    result: Future[Outcome]


class Saver:
    """One thread does all the saves, so none overlap, and a signal's handler may wait for one."""

    def __init__(self, save: Save) -> None:
        self._save = save
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._cells = 0  # how many have begun
        self._saved_cells = 0
        self._saved_at = 0.0  # a burst of instant cells has little to lose, so it is not slowed by a save for each
        self._cell_began_at: float | None = None
        self._unsaved_run_s = 0.0
        self._due_at: float | None = None
        self._cost_s = 0.0  # of the last save between cells
        self._spent_until = time.monotonic() - 2 * UNNOTICED_S / SHARE_OF_TIME
        """The time by which the share will have paid for those so far."""
        self._asking = 0
        threading.Thread(target=self._serve, name="deque-saver", daemon=True).start()

    @property
    def is_in_a_cell(self) -> bool:
        return self._cell_began_at is not None

    def save_now(self) -> Outcome:
        self._asking += 1
        try:
            return self._request(is_asked_for=True).result()
        finally:
            self._asking -= 1

    def before_cell(self) -> None:
        """Cells that follow each other leave no idle time, so one waits for a save if that is quick."""
        credit_s = (time.monotonic() - self._spent_until) * SHARE_OF_TIME
        allowed_s = min(credit_s, UNNOTICED_S + self._unsaved_run_s * SHARE_OF_TIME)
        try:
            is_due = self._saved_cells != self._cells and time.monotonic() > self._saved_at + UNNOTICED_S
            if is_due and allowed_s > self._cost_s:
                wait([self._request(is_asked_for=False)], allowed_s)
        finally:
            self._due_at = None
            self._cells += 1  # so a save that has not ended is given up
            self._cell_began_at = time.monotonic()

    def after_cell(self) -> None:
        if self._cell_began_at is not None:
            self._unsaved_run_s += time.monotonic() - self._cell_began_at
        self._cell_began_at = None
        self._due_at = max(time.monotonic() + IDLE_S, self._spent_until)
        self._requests.put(None)

    def _request(self, *, is_asked_for: bool) -> Future[Outcome]:
        self._requests.put(request := _Request(is_asked_for, self._cells, Future()))
        return request.result

    def _serve(self) -> None:
        while True:
            cells, due_at = self._cells, self._due_at
            try:
                request = self._requests.get(timeout=None if due_at is None else max(due_at - time.monotonic(), 0))
            except queue.Empty:
                request = _Request(False, cells, Future())
            if request:
                self._answer(request)

    def _answer(self, request: _Request) -> None:
        def is_wanted() -> bool:
            is_due = self._saved_cells != request.cells == self._cells and not self.is_in_a_cell
            return self._asking > 0 if request.is_asked_for else is_due and not self._asking

        if request.cells == self._cells:
            self._due_at = None
        if not is_wanted():
            request.result.set_exception(Abandoned())
            return
        began_at = time.monotonic()
        try:
            saved = self._save(request.is_asked_for, is_wanted)
        except BaseException as error:  # whoever waits must hear of it, and this thread must last
            self._charge(request, began_at, is_done=False)
            request.result.set_exception(error)
        else:
            self._saved_cells, self._saved_at = request.cells, time.monotonic()
            self._unsaved_run_s = 0.0
            self._charge(request, began_at, is_done=True)
            request.result.set_result(saved)

    def _charge(self, request: _Request, began_at: float, *, is_done: bool) -> None:
        if not request.is_asked_for:
            took_s = time.monotonic() - began_at
            self._cost_s = took_s if is_done else max(self._cost_s, 2 * took_s)
            self._spent_until = max(self._spent_until, began_at - LONGEST_CREDIT_S) + took_s / SHARE_OF_TIME
