"""A job whose processes are frozen, and whose GPUs others may have meanwhile."""

from typing import Literal

from jupyter_deque.model.base import Model, Time

Cause = Literal["lent", "idle", "limit", "asked", "recalled"]
"""`lent`: it was idle, and someone waited. `recalled`: it ran on a loan, and the owner came back."""


class Suspension(Model):
    """From when it is ordered until the job runs again. The job holds GPUs in each phase but `away`."""

    cause: Cause
    phase: Literal["leaving", "away", "returning"] = "leaving"
    since: Time
    for_job: int | None = None
    lends_until: Time | None = None
    """Until then its GPUs are only lent. Null: they have gone back to the pool."""
    wanted_at: Time | None = None
    """Since when it has had work to do."""
    behind: int = 0
    """Its turn comes after that of the job with this id."""


class Tenure(Model):
    """How an attempt has held its GPUs across its suspensions."""

    since: float | None = None
    """When it came to them. It can take them back from whoever came later. Null: at its placement."""
    placed_at: float | None = None
    """When it last got them."""
    waited_s: float = 0
    """For them, that last time."""
    away_s: float = 0
    """How long it had been suspended by then, in all."""
    used_s: float = 0
    """Of its time limit, before that."""
    switches: int = 0
    """How many suspensions and resumptions have been ordered."""
    is_bound: bool = False
    """It can go on only on the same GPUs."""
    leave_s: float = 0
    return_s: float = 0
    """How long CUDA last took to move it off them, and back."""
    is_hurried: bool = False
    """It is leaving or stopping, and the owner of its GPUs waits for that."""
    refusal: str = ""
    """Why its node could not suspend it. It is not asked again."""


class Suspended(Model):
    """A suspension as the API shows it."""

    cause: Cause
    since: Time
    is_waiting: bool
    """It has work to do, and waits for GPUs."""
    is_bound: bool
    """It can go on only on the same GPUs."""
    lends_until: Time | None
    """Until then its GPUs are only lent. Null: they have gone back to the pool."""
    borrowers: list[int]
    """The jobs that have them now."""
    way_back_s: float | None
    """How long it would take to get them back, at most. Null: it must wait for its turn."""
    culled_at: Time | None
    """If nothing wakes it."""
