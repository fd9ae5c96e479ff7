"""How the rest of the controller asks for a tick of the loop, without knowing the loop."""

import asyncio
import math

from jupyter_deque.backends.base import TaskId


class Wakeup:
    """Many calls in one turn of the event loop make one tick."""

    def __init__(self) -> None:
        self.nodes_are_stale = True
        self.plan_is_stale = False
        self.changed_tasks: set[TaskId] = set()
        self._due_at, self._rests_until = math.inf, 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._is_due = asyncio.Event()
        self._ticked = asyncio.Event()

    def wake(self, after_s: float = 0) -> None:
        loop = asyncio.get_running_loop()
        if (due_at := loop.time() + after_s) < self._due_at:
            self._due_at = due_at
            self._set_timer()

    def replan(self) -> None:
        """Something that the scheduler reads has changed, and no event says so."""
        self.plan_is_stale = True
        self.wake()

    def nodes_changed(self) -> None:
        self.nodes_are_stale = True
        self.wake()

    def tasks_changed(self, *tasks: TaskId) -> None:
        self.changed_tasks.update(tasks)
        self.wake()

    async def next_tick(self) -> None:
        """Waits for the tick that is due, if one is, so that an answer shows what a request has set off."""
        if self._due_at <= asyncio.get_running_loop().time():
            self._is_due.set()  # someone waits, so the loop's rest is cut short
            await self._ticked.wait()

    # The loop's side

    async def until_due(self) -> None:
        await self._is_due.wait()
        self._is_due.clear()
        self._due_at = math.inf
        self._set_timer()

    def ticked(self, rest_s: float) -> None:
        self._rests_until = asyncio.get_running_loop().time() + rest_s
        self._set_timer()
        self._ticked.set()
        self._ticked = asyncio.Event()

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._due_at != math.inf:
            self._timer = asyncio.get_running_loop().call_at(max(self._due_at, self._rests_until), self._is_due.set)
