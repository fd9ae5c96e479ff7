"""A search: a sweep that learns from its jobs. `trials.py` stops the poor ones, and a sampler may choose the next."""

from collections.abc import Mapping
from itertools import takewhile

from jupyter_deque.controller.job_sets import sweep
from jupyter_deque.controller.store.queue_entry import QueueEntry
from jupyter_deque.model.job_set import Action, JobSet, Propose


def random_trials(search: JobSet) -> int:
    """So many come first, at the points that were drawn at submission. The sampler has those to learn from."""
    return min(10, max(4, search.size // 3))


def advance(search: JobSet, jobs: Mapping[int, QueueEntry], now: float) -> list[Action]:
    """A point is proposed as late as can be, so that the most is known by then."""
    if search.sampler == "random":
        return sweep.advance(search, jobs, now)
    if made_alone := [job_id for job_id, job in jobs.items() if job.awaits_point]:
        return [Propose(job_id, at_random=True) for job_id in made_alone]
    if not search.unmade or not (pattern := search.unmade.pattern).but(awaits_point=False).is_in_line:
        return []
    if first := list(takewhile(lambda job_id: job_id < search.id + random_trials(search), search.unmade.ids())):
        return [Propose(job_id, at_random=True) for job_id in first]
    under_way = sum(job.state != "pending" or job.retry_at is not None for job in jobs.values())
    if any(job.is_in_line for job in jobs.values()) or under_way >= (pattern.spec.max_running or search.size):
        return []
    return [Propose(next(search.unmade.ids()))]
