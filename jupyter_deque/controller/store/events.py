"""Stores events, and hands them to whoever listens. A slow listener holds nobody up."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jupyter_deque.controller.store.database import Database
from jupyter_deque.protocol.api import Event

MAX_BACKLOG = 1000
KEPT_EVENTS = 100_000


class Events:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._listeners: list[Callable[[Event], None]] = []
        self._queues: dict[int | None, list[asyncio.Queue[Event]]] = {}

    def add(self, event: Event) -> Event:
        """Call it within the transaction of its change, and publish what it returns after that."""
        cursor = self._database.execute("INSERT INTO events (body) VALUES (?)", [event.model_dump_json()])
        return event.but(sequence=cursor.lastrowid)

    def last_sequence(self) -> int:
        return self._database.last_id("events")

    def after(self, sequence: int, limit: int) -> list[Event]:
        rows = self._database.execute("SELECT * FROM events WHERE sequence > ? ORDER BY 1 LIMIT ?", [sequence, limit])
        return [Event.model_validate_json(body).but(sequence=number) for number, body in rows]

    def prune(self) -> None:
        self._database.execute("DELETE FROM events WHERE sequence <= ?", [self.last_sequence() - KEPT_EVENTS])

    def listen(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)

    @property
    def followed(self) -> int:
        """How many jobs have a subscriber."""
        return len(self._queues)

    def publish(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)
        jobs = self._queues if event.kind == "reset" else [event.job]
        for queue in (queue for job in jobs for queue in self._queues.get(job, ())):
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
