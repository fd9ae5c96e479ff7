"""Bounds the saving of each variable, which runs the object's own code and so may never return."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
Tick = Callable[[int], None]
"""Work calls it with the bytes that it has just got through. It raises once nobody waits for that work."""
_LOOK_S = 0.05


class Abandoned(BaseException):
    """Ends a whole save, and leaves the last one as it is."""


class Watch:
    def __init__(
        self,
        *,
        seconds: float = math.inf,
        patience_s: float = math.inf,
        on_progress: Callable[[int], None] | None = None,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> None:
        """`seconds` is for all the work, and `patience_s` for a step of it that makes no progress.

        `on_progress` gets the bytes so far, about once a second, also while a step is given its patience.
        """
        self._deadline = time.monotonic() + seconds
        self._patience_s = patience_s
        self._on_progress = on_progress
        self._is_wanted = is_wanted
        self._bytes = 0
        self._reported_at = -math.inf

    def run(self, work: Callable[[Tick], T]) -> T:
        """Raises TimeoutError if it is given up. Its thread is then left to itself."""
        results: list[T] = []
        errors: list[BaseException] = []
        is_over = False

        def tick(size: int) -> None:
            if is_over:
                raise Abandoned
            self._bytes += size

        def attempt() -> None:
            try:
                results.append(work(tick))
            except BaseException as error:
                errors.append(error)

        self._check()
        thread = threading.Thread(target=attempt, name="deque-save", daemon=True)
        thread.start()
        try:
            self._wait_for(thread)
        finally:
            is_over = True
        if errors:
            raise errors.pop()
        return results.pop()

    def check_wanted(self) -> None:
        if not self._is_wanted():
            raise Abandoned

    def _check(self) -> None:
        self.check_wanted()
        if time.monotonic() > self._deadline:
            raise TimeoutError("there was no time left to save it")

    def _wait_for(self, thread: threading.Thread) -> None:
        # Looks are counted, not seconds, since another thread may keep the GIL from both of ours.
        seen, looks = self._bytes, 0
        while True:
            thread.join(_LOOK_S)
            if self._bytes != seen:
                seen, looks = self._bytes, 0
            self._report()
            if not thread.is_alive():
                return
            self._check()
            if (looks := looks + 1) * _LOOK_S > self._patience_s:
                raise TimeoutError(f"saving it made no progress for {self._patience_s:.2g} s")

    def _report(self) -> None:
        if self._on_progress and time.monotonic() >= self._reported_at + 1:
            self._reported_at = time.monotonic()
            self._on_progress(self._bytes)


class Unwatched(Watch):
    """In the caller's own thread. During an import, another thread would wait for the module's lock for ever."""

    def run(self, work: Callable[[Tick], T]) -> T:
        return work(lambda _: None)
