"""What is stored by name: templates, environments, queues, pools, nodes and tokens."""

import hashlib
import time
from collections.abc import Mapping
from typing import Generic, TypeVar

from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.model.base import Model
from jupyter_deque.model.errors import Conflict, NotFound, TooLarge
from jupyter_deque.model.text import listing, suggest
from jupyter_deque.protocol.api import NEW, Event

T = TypeVar("T")
M = TypeVar("M", bound=Model)
MAX_ENTRIES = 5000


class NamedRepository(Generic[M]):
    """One kind of them, by name. Reads come from memory. Many hold credentials, so all are stored encrypted."""

    def __init__(self, model: type[M], database: Database, events: Events, key: str = "name") -> None:
        self._kind, self._database, self._events = model.__name__, database, events
        rows = database.execute("SELECT body FROM catalog WHERE kind = ?", [self._kind])
        entries = (model.model_validate_json(database.key.unseal(body)) for (body,) in rows)
        self.entries: dict[str, M] = {getattr(entry, key): entry for entry in entries}

    def put(self, name: str, entry: M | None) -> None:
        """None deletes it."""
        database = self._database
        if entry is not None:
            database.require_space()
            if name not in self.entries and len(self.entries) >= MAX_ENTRIES:
                raise TooLarge(f"There are {MAX_ENTRIES} of these already. Delete some.")

        def write() -> Event:
            database.erase("DELETE FROM catalog WHERE kind = ? AND name = ?", [self._kind, name])
            if entry is not None:
                body = database.key.seal(entry.model_dump_json())
                database.execute("INSERT INTO catalog VALUES (?, ?, ?)", [self._kind, name, body])
            return self._events.add(Event(kind="catalog", time=time.time()))

        event = database.write(write)
        self.entries.pop(name, None)
        if entry is not None:
            self.entries[name] = entry
        self._events.publish(event)


def revision_of(entry: Model) -> str:
    return hashlib.sha256(entry.model_dump_json().encode()).hexdigest()[:16]


def check_revision(noun: str, name: str, entry: Model | None, revision: str | None) -> None:
    """Refuses a change that was made to an older state of `entry`. Without a revision, it is for any state."""
    if revision is None or revision == (revision_of(entry) if entry else NEW):
        return
    if revision == NEW:
        message = f'There is {"an" if noun[0] in "aeiou" else "a"} {noun} "{name}" already. Choose another name.'
        raise Conflict(message, fields={"name": message})
    raise Conflict(
        f'{noun.capitalize()} "{name}" was {"changed" if entry else "deleted"} while you edited it, so nothing was '
        "saved. Open it again, and make your change to what it is now."
    )


def look_up(noun: str, name: str, known: Mapping[str, T]) -> T:
    if name not in known:
        raise NotFound(f'There is no {noun} "{name[:80]}".{suggest(name, known)} There are: {listing(known)}.')
    return known[name]
