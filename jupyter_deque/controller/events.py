"""Hands events to whoever listens. A slow listener holds nobody up."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jupyter_deque.wire.messages import Event

MAX_BACKLOG = 1000


class Events:
    def __init__(self) -> None:
        self._listeners: list[Callable[[Event], None]] = []

    def listen(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)

    def publish(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)

    @contextmanager
    def subscribe(self, job: int | None = None) -> Iterator[asyncio.Queue[Event]]:
        """A queue of the events from now on, or of one job's. If it fills, it restarts with a `reset`."""
        queue: asyncio.Queue[Event] = asyncio.Queue(MAX_BACKLOG)

        def put(event: Event) -> None:
            if job not in (None, event.job):
                return
            if queue.full():
                while not queue.empty():
                    queue.get_nowait()
                queue.put_nowait(Event(kind="reset", time=event.time))
            queue.put_nowait(event)

        self._listeners.append(put)
        try:
            yield queue
        finally:
            self._listeners.remove(put)


async def next_event(queue: asyncio.Queue[Event], timeout_s: float) -> Event | None:
    try:
        async with asyncio.timeout(timeout_s):
            return await queue.get()
    except TimeoutError:
        return None
