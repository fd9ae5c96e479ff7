"""Hands events to whoever listens. A slow listener holds nobody up."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jupyter_deque.protocol.api import Event

MAX_BACKLOG = 1000


class Events:
    def __init__(self) -> None:
        self._listeners: list[Callable[[Event], None]] = []
        self._queues: dict[int | None, list[asyncio.Queue[Event]]] = {}

    def listen(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)

    @property
    def followed(self) -> int:
        """How many jobs have a subscriber."""
        return len(self._queues)

    def publish(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)
        for queue in self._queues.get(event.job, ()):
            if queue.full():
                queue.get_nowait()
            queue.put_nowait(event)

    @contextmanager
    def subscribe(self, job: int) -> Iterator[asyncio.Queue[Event]]:
        """A queue of the job's latest events from now on."""
        queues = self._queues.setdefault(job, [])
        queues.append(queue := asyncio.Queue[Event](MAX_BACKLOG))
        try:
            yield queue
        finally:
            queues.remove(queue)
            if not queues:
                del self._queues[job]


async def next_event(queue: asyncio.Queue[Event], timeout_s: float) -> Event | None:
    try:
        async with asyncio.timeout(timeout_s):
            return await queue.get()
    except TimeoutError:
        return None
