"""One list and watch, on a thread of its own."""

import asyncio
import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from jupyter_deque.backends.kubernetes.api import Api, Refused, chunks_of
from jupyter_deque.model.base import Json

T = TypeVar("T")
PAGE = 100  # parsing a page holds up the event loop too
WATCH_FOR_S = 40
STALLED_AFTER_S = WATCH_FOR_S + 10  # a stream can fall silent and outlast its own time-out
LONGEST_PAUSE_S = 5


class Watch(Generic[T]):
    """`items` is by namespace and name, and belongs to the event loop."""

    def __init__(
        self,
        api: Api,
        path: str,
        read: Callable[[Json], T],
        on_change: Callable[[T | None, T | None], None],
        on_status: Callable[[], None],
    ) -> None:
        self.items: dict[tuple[str, str], T] = {}
        self.is_listed = False
        self.trouble: str | None = "it has not answered yet"
        self._api = api
        self._path = path
        self._read = read
        self._on_change, self._on_status = on_change, on_status
        self._loop, self._closed = asyncio.get_running_loop(), threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _post(self, change: Callable[..., None], *args: object) -> None:
        self._loop.call_soon_threadsafe(lambda: None if self._closed.is_set() else change(*args))

    def _put(self, key: tuple[str, str], item: T | None) -> None:
        before = self.items.pop(key, None)
        if item is not None:
            self.items[key] = item
        if item != before:
            self._on_change(before, item)

    def _replace(self, items: dict[tuple[str, str], T]) -> None:
        for key in self.items.keys() | items.keys():  # what the list lacks was deleted unseen
            self._put(key, items.get(key))
        self.is_listed, self.trouble = True, None
        self._on_status()

    def _set_trouble(self, trouble: str | None) -> None:
        before, self.trouble = self.trouble, trouble
        if before != trouble:
            self._on_status()

    def _run(self) -> None:
        version, failures = "", 0
        with suppress(RuntimeError):  # the loop has closed
            while not self._closed.wait(min(0.1 * 2**failures, LONGEST_PAUSE_S) if failures or version else 0):
                try:
                    self._version = version = version or self._list()
                    try:
                        self._watch()
                    finally:
                        # A line that brought news before it broke is no sign of trouble: proxies cut long ones.
                        version, failures = self._version, failures if self._version == version else 0
                    failures = 0
                except (ConnectionError, Refused, ValueError, KeyError) as error:
                    failures = min(failures + 1, 10)
                    # 410: its history no longer reaches back that far. After many failures it may be a new server.
                    if getattr(error, "status", None) == 410 or failures > 1:
                        version = ""
                    if failures > 1 and getattr(error, "status", None) != 410:
                        self._post(self._set_trouble, str(error))

    def _list(self) -> str:
        items, more = dict[tuple[str, str], T](), dict[str, Any]()
        while True:
            page = self._api.read("GET", self._path, limit=PAGE, **more)
            items |= {_key(item): self._read(item) for item in page["items"] or ()}
            if not (token := page["metadata"].get("continue")):
                self._post(self._replace, items)
                return str(page["metadata"]["resourceVersion"])
            more = {"continue": token}

    def _watch(self) -> None:
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": WATCH_FOR_S}
        response = self._api.open(
            "GET", self._path, None, patience_s=STALLED_AFTER_S, resourceVersion=self._version, **query
        )
        rest = b""
        for chunk in chunks_of(response):
            *lines, rest = (rest + chunk).split(b"\n")
            for event in map(json.loads, lines):
                item = event["object"]
                if event["type"] == "ERROR":
                    raise Refused(item.get("code", 500), item.get("message", ""))
                self._version = item["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._post(self._put, _key(item), None if event["type"] == "DELETED" else self._read(item))
            if self._closed.is_set():
                return


def _key(item: Json) -> tuple[str, str]:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]
