"""The nodes in the course of a pass, and what has been worked out about them."""

import bisect
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.occupancy import Occupancy
from jupyter_deque.scheduler.snapshot import Booking, Need, Running

_RANK = attrgetter("rank_by")


class NodeState:
    __slots__ = ("left", "name", "node", "now", "occupancy", "ready_at", "soon", "staying", "yields_to")

    def __init__(self, name: str, occupancy: Occupancy) -> None:
        self.name = name
        self.node = occupancy.node
        self.occupancy = occupancy
        self.now = occupancy.free
        """Shared at first, so it is replaced, never changed."""
        self.staying = occupancy.jobs
        self.soon = occupancy.free
        """With what the stopping jobs hold, less what has been claimed."""
        self.left: Capacity | None = None
        """What the reservation will leave over, once it is met at `ready_at`."""
        self.ready_at = 0.0
        self.yields_to = float("inf")
        """No job of a lower priority than this may stop one here."""

    def take(self, booking: Booking) -> None:
        before, self.now = self.now, self.now.copy()
        self.now.take(booking)
        if self.soon is before:
            self.soon = self.now
        else:
            self.soon.take(booking)

    def within(self, ends_by: float) -> Capacity | None:
        """What a job that ends then must keep within, so as not to delay the reservation."""
        return self.left if ends_by > self.ready_at else None

    def lacks_gpus_until(self, number: int) -> float:
        """It has fewer until then at least, unless a job is stopped."""
        free_at = self.occupancy.gpus_free_at
        return free_at[min(number, len(free_at) - 1)] if self.soon is self.occupancy.free else 0


class Seat(NamedTuple):
    """A node that would do for one task."""

    rank_by: tuple[Any, ...]
    """Lowest is best."""
    state: NodeState
    capacity: Capacity | None
    """What the task must keep within; for a reservation, what will be free."""
    victims: Sequence[Running] = ()
    is_guess: bool = False


class Search(NamedTuple):
    """One way to find a seat."""

    key: Hashable
    """All that it depends on, but for the need and the node."""
    sift: Callable[[Collection[NodeState], Need], list[NodeState]]
    """Quickly drops nodes that `judge` would turn down."""
    judge: Callable[[NodeState, Need], Seat | None]
    guess: Callable[[NodeState, Need], tuple[Any, ...]] | None = None
    """A quick rank that is never worse than the judge's. A node is then judged only when it comes up."""


def might_fit(states: Iterable[NodeState], need: Need) -> list[NodeState]:
    """A sift: those that might fit the need now."""
    gpus, millicpus = need.gpus, min(need.millicpus, need.pod_millicpus or need.millicpus)
    return [state for state in states if len(state.now.gpus) >= gpus and state.now.millicpus >= millicpus]


class NodeStates:
    """Many shapes ask the same of a node, so a node is judged once for them all, and again only when it changes."""

    def __init__(self, occupancies: Mapping[str, Occupancy]) -> None:
        self.by_name = {name: NodeState(name, occupancy) for name, occupancy in occupancies.items()}
        self._changed: list[NodeState] = []
        self._found: dict[tuple[Hashable, Need], tuple[list[Seat], int]] = {}

    def changed(self, states: Iterable[NodeState]) -> None:
        self._changed += states

    def seats(self, search: Search, need: Need) -> Iterator[Seat]:
        """Best first."""
        key = search.key, (size := need.size())
        seats, seen = self._found.get(key, ([], -1))
        if seen < 0:
            seats = sorted(_judged(self.by_name.values(), search, size), key=_RANK)
        elif changed := set(self._changed[seen:]):
            seats = [seat for seat in seats if seat.state not in changed]
            for seat in _judged(changed, search, size):
                bisect.insort(seats, seat, key=_RANK)
        self._found[key] = seats, len(self._changed)
        index = 0
        while index < len(seats):
            if not seats[index].is_guess:
                yield seats[index]
                index += 1
            elif judged := search.judge(seats.pop(index).state, size):
                bisect.insort(seats, judged, lo=index, key=_RANK)


def _judged(states: Collection[NodeState], search: Search, need: Need) -> list[Seat]:
    if search.guess:
        return [Seat(search.guess(state, need), state, None, is_guess=True) for state in search.sift(states, need)]
    return [seat for state in search.sift(states, need) if (seat := search.judge(state, need))]
