"""Which jobs to stop: the fewest that suffice, then those of the lowest priority, then those that lose least."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.snapshot import Need, Running

MAX_TRIES = 500  # enough to try every set among eight jobs
Cost = tuple[int, int, float]


def freed(room: Capacity, jobs: Iterable[Running]) -> Capacity:
    room = room.copy()
    for job in jobs:
        room.give_back(job.booking)
    return room


def choose_victims(
    need: Need,
    room: Capacity,
    within: Capacity | None,
    candidates: Sequence[Running],
    cost: Callable[[Sequence[Running]], Cost],
) -> Sequence[Running] | None:
    """None if stopping all the candidates would not make room. What the job gets must be free in `within` too."""

    def suffice(jobs: Iterable[Running]) -> bool:
        return (freed(room, jobs) & within).fits(need)

    if not suffice(candidates):
        return None
    tries, lacking = 0, need.gpus - len(room.gpus)
    held = sorted((len(job.booking.gpu_ids) for job in candidates), reverse=True)
    for size in range(len(candidates) + 1):
        if (tries := tries + math.comb(len(candidates), size)) > MAX_TRIES:
            break
        if sum(held[:size]) >= lacking:
            for jobs in filter(suffice, sorted(combinations(candidates, size), key=cost)):
                return jobs
    # Too many to try every set: spare each job that isn't needed, the small and the dear ones first.
    victims = list(candidates)
    for job in sorted(candidates, key=lambda job: (-job.booking.need.gpus, cost([job])), reverse=True):
        if suffice(rest := [other for other in victims if other is not job]):
            victims = rest
    return victims
