"""How often and how much each user may ask, so that one runaway script leaves the controller time for the others."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from jupyter_deque.model.errors import TooFast

BURST_S = 5
MAX_REQUESTS_PER_USER = 2000
"""In flight, with the logs and events that they follow."""
MAX_BODY_BYTES_PER_USER, MAX_BODY_BYTES_IN_ALL = 2**27, 2**30
SMALL_BODY_BYTES = 2**16
"""So much is always taken, so that large requests shut out no ordinary one."""


class Rates:
    """Each request uses up `1 / per_second` of a user's time, which may run `BURST_S` ahead of the clock."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._used_until: dict[str, float] = {}

    def count(self, user: str) -> None:
        """A refused request costs nothing, so waiting as long as it says is always enough."""
        if not self._per_second:
            return
        now = time.monotonic()
        used_until = max(self._used_until.get(user, now), now) + 1 / self._per_second
        if (early_s := used_until - now - BURST_S) > 0:
            raise TooFast(
                f"{user} makes more requests than the {self._per_second} a second that one user may. "
                "Slow down, or submit many jobs as one sweep. An admin can raise max_requests_per_second.",
                retry_after_s=round(early_s + 0.001, 3),
            )
        self._used_until[user] = used_until


class InFlight:
    """The requests that have yet to be answered, and the memory that their bodies take."""

    def __init__(self) -> None:
        self._requests, self._bytes = Counter[str](), Counter[str]()

    def enter(self, user: str, size: int) -> Callable[[], None]:
        """Returns what to call once it has been answered."""
        size = size if size > SMALL_BODY_BYTES else 0
        if self._requests[user] >= MAX_REQUESTS_PER_USER:
            problem = f"{user} has {MAX_REQUESTS_PER_USER} requests open, which is the most. Close some"
        elif self._bytes[user] + size > MAX_BODY_BYTES_PER_USER or self._bytes.total() + size > MAX_BODY_BYTES_IN_ALL:
            problem = "The controller holds too many large requests. Send them one after another"
        else:
            self._add(user, 1, size)
            return partial(self._add, user, -1, -size)
        raise TooFast(f"{problem}, and try again.", retry_after_s=1)

    def _add(self, user: str, requests: int, size: int) -> None:
        self._requests[user] += requests
        self._bytes[user] += size
