"""What an executor's caller has changed in its process, since its workers import all anew."""

import math
import sys
import threading
from typing import Any

from jupyter_deque.payload import calls, libraries, variables
from jupyter_deque.payload.call_surroundings import CallersSurroundings
from jupyter_deque.payload.module_changes import modules
from jupyter_deque.payload.module_places import is_a_cache

QUICK_BYTES = 2**20
_lock = threading.Lock()

modules.start()  # now, since a program changes its modules before it makes an executor


class ModuleState:
    def __init__(self) -> None:
        self._looked_in: int | None = None  # that cell, or that script
        self.surroundings = CallersSurroundings()
        self._tried: dict[str, Any] = {}
        self._failed: dict[str, str] = {}
        self._said: set[str] = set()

    def read(self, *, quickly: bool = False) -> dict[str, Any]:
        """The places that can travel. It warns once of each of the others.

        `quickly` looks within large objects only once for each cell or script, since `submit` is called in loops.
        """
        namespace = vars(sys.modules["__main__"])
        sources = libraries.users_code()
        with _lock:
            is_new, self._looked_in = self._looked_in != len(sources), len(sources)
            places = modules.find(sources, namespace, most_bytes=QUICK_BYTES if quickly and not is_new else math.inf)
            for place, value in places.items():
                if is_new or place not in self._tried or self._tried[place] is not value:
                    self._try(place, value)
            self.surroundings.update(sources)
            lost = self._failed | self.surroundings.lost
            lost |= modules.unreadable(sources, namespace) if is_new or not quickly else {}
            for name in sorted(lost.keys() - self._said):
                print(f"warning: {variables.summary('Sent to the workers', [], {name: lost[name]})}", file=sys.stderr)
            self._said |= lost.keys()
            return {place: value for place, value in places.items() if place not in self._failed}

    def retry(self) -> dict[str, Any]:
        """After packing has failed, since one may have taken in something that can't travel."""
        self._tried.clear()
        return self.read()

    def _try(self, place: str, value: Any) -> None:
        self._tried[place] = value
        self._failed.pop(place, None)
        try:
            if len(calls.pack(value)) > QUICK_BYTES and is_a_cache(place):
                self._failed[place] = "it is private and over 1 MiB, so it is taken for a cache"
        except Exception as error:  # pickling runs the object's own code
            self._failed[place] = variables.in_words(error)
