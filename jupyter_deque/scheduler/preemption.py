"""Which jobs to stop: the fewest that suffice, then those of the lowest priority, then those that lose least."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.snapshot import Need, Running

MAX_TRIES = 500  # enough to try every set among eight jobs
Cost = tuple[int, float, float]


def freed(capacity: Capacity, jobs: Iterable[Running]) -> Capacity:
    capacity = capacity.copy()
    for job in jobs:
        capacity.give_back(job.booking)
        if job.keeps:
            capacity.take(job.keeps)
    return capacity


def choose_victims(
    need: Need,
    capacity: Capacity,
    within: Capacity | None,
    candidates: Sequence[Running],
    cost: Callable[[Sequence[Running]], Cost],
) -> Sequence[Running] | None:
    """None if stopping all the candidates would not free enough. What the job gets must be free in `within` too."""

    def suffice(jobs: Iterable[Running]) -> bool:
        return (freed(capacity, jobs) & within).fits(need)

    if not suffice(candidates):
        return None
    tries, lacking = 0, need.gpus - len(capacity.gpus)
    held = sorted((len(job.booking.gpu_ids) for job in candidates), reverse=True)
    for size in range(len(candidates) + 1):
        if (tries := tries + math.comb(len(candidates), size)) > MAX_TRIES:
            break
        if sum(held[:size]) >= lacking:
            for jobs in sorted(combinations(candidates, size), key=cost):
                if suffice(jobs):
                    return jobs
    # Too many to try every set: spare each job that isn't needed, the small and the dear ones first.
    victims = list(candidates)
    for job in sorted(candidates, key=lambda job: (-job.booking.need.gpus, cost([job])), reverse=True):
        if suffice(rest := [other for other in victims if other is not job]):
            victims = rest
    return victims
