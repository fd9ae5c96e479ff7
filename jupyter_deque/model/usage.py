"""Who has had what. These rows outlive their jobs."""

from typing import NamedTuple

from jupyter_deque.model.base import Model


class UsedAttempt(NamedTuple):
    job: int
    user: str
    queue: str
    template: str | None
    gpus: int
    millicpus: int
    submitted_at: float
    wait_s: float
    """Since the job was submitted, or since its last attempt ended."""
    started_at: float
    ended_at: float
    outcome: str | None
    busy: float | None
    """How busy its GPUs were, from 0 to 1."""
    price: float = 0
    """For an hour."""

    def cost(self, since: float = 0) -> float:
        return self.price * max(self.ended_at - max(self.started_at, since), 0) / 3600


class Usage(Model):
    user: str | None = None
    queue: str | None = None
    template: str | None = None
    jobs: int
    gpu_hours: float
    """Held."""
    gpu_hours_used: float | None
    """Held, times how busy the GPUs were, of the hours for which that is known. Null if it is for none."""
    gpu_hours_measured: float
    """The hours for which it is known."""
    mean_wait_s: float
    longest_wait_s: float
    cost: float = 0
    """On nodes that have a price."""


class PastJob(Model):
    submit_s: float
    gpus: int
    run_s: float
    user: str
