"""Where each waiting job stands, and by when it should start."""

import bisect
import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice

from jupyter_deque.scheduler.simulator import Simulator
from jupyter_deque.scheduler.snapshot import Shape, Snapshot, Waiting
from jupyter_deque.scheduler.turns import Turns

MAX_PLACE = 200
"""Jobs further back get no estimate, which keeps the cost of asking flat."""
MAX_WORK = 10_000
"""Nodes and running jobs, summed over its passes. On a large cluster it sees only the next few starts."""


class Forecast:
    """Plays the queue forward with every job running to its limit and no new ones, as far as it is asked to."""

    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self._snapshot, self._now = snapshot, now
        self._places: dict[int, int] = {}
        self._ahead: dict[int, int] = {}
        self._goes_by_ids = not any(s.turn or snapshot.queues[s.queue].policy == "fair" for s in snapshot.waiting)
        self._simulator: Simulator | None = None
        self._starts: dict[int, float] = {}
        self._done, self._work = False, 0

    @cached_property
    def _order(self) -> Iterator[int]:
        def in_turn(turns: Turns) -> Iterator[int]:
            for waiting, shape in turns:
                turns.served(shape.needs[0])
                yield waiting.job

        return in_turn(Turns(self._snapshot))

    def _place_one_more(self) -> bool:
        if (job := next(self._order, None)) is not None:
            self._places[job] = len(self._places) + 1
        return job is not None

    def first(self, number: int) -> list[int]:
        """The jobs whose turn comes next."""
        while len(self._places) < number and self._place_one_more():
            pass
        return list(islice(self._places, number))

    def place(self, waiting: Waiting, shape: Shape) -> int:
        """1 is next."""
        while not self._goes_by_ids and waiting.job not in self._places and len(self._places) < 10 * MAX_PLACE:
            if not self._place_one_more():
                break
        return self._places.get(waiting.job) or max(self._by_arrival(waiting, shape), len(self._places)) + 1

    def _by_arrival(self, waiting: Waiting, shape: Shape) -> int:
        if waiting.job not in self._ahead:
            ahead, priority = 0, self._snapshot.queues[shape.queue].priority
            for other, line in self._lines:
                if other > priority or (other == priority and line[-1].job < waiting.job):
                    ahead += len(line)
                elif other == priority and line[0].job < waiting.job:
                    ahead += bisect.bisect_left(line, (waiting.job,))
            self._ahead[waiting.job] = ahead
        return self._ahead[waiting.job]

    @cached_property
    def _lines(self) -> list[tuple[int, Sequence[Waiting]]]:
        """Each with its priority."""
        queues = self._snapshot.queues
        return [(queues[shape.queue].priority, line) for shape, line in self._snapshot.waiting.items() if line]

    def start(self, waiting: Waiting, shape: Shape, max_place: int = MAX_PLACE) -> float | None:
        if waiting.job not in self._starts and self.place(waiting, shape) > max_place:
            return None
        if self._simulator is None:
            lines = {shape: line[: MAX_PLACE + 1] for shape, line in self._snapshot.waiting.items()}
            snapshot = dataclasses.replace(self._snapshot, waiting=lines, built=None)
            self._simulator = Simulator(snapshot, self._now, lambda job: job.ends_by - job.started_at)
        simulator = self._simulator
        while waiting.job not in self._starts and not self._done:
            for start in simulator.decide():
                self._starts.setdefault(start.job, simulator.now)
            time = simulator.next_time()
            self._work += len(self._snapshot.nodes) + len(simulator.running)
            self._done = time is None or self._work > MAX_WORK or len(self._starts) > 5 * MAX_PLACE
            if time is not None:
                simulator.advance(time)
        return self._starts.get(waiting.job)
