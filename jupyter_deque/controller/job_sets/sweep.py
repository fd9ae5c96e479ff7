"""A sweep: its jobs are known from the start, and run in the order of their ids."""

from collections.abc import Mapping
from itertools import islice

from jupyter_deque.controller.store.queue_entry import QueueEntry
from jupyter_deque.model.job_set import Action, JobSet, Submit

MADE_AHEAD = 20


def advance(sweep: JobSet, jobs: Mapping[int, QueueEntry], now: float) -> list[Action]:
    """Makes them some at a time, so that the sweep's own row is not written for each."""
    waiting = sum(job.state == "pending" for job in jobs.values())
    if not sweep.unmade or sweep.unmade.pattern.ended or waiting > MADE_AHEAD // 2:
        return []
    return [Submit(job_id) for job_id in islice(sweep.unmade.ids(), MADE_AHEAD - waiting)]
