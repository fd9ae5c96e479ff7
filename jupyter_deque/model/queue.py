"""A queue is where jobs wait, and the rules that they wait under."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from jupyter_deque.model.access import Access
from jupyter_deque.model.base import Count, Label, Name, lower_case
from jupyter_deque.model.spec import DEFAULT_QUEUE, PositiveDuration, Spec

Policy = Annotated[Literal["fifo", "fair"], BeforeValidator(lower_case)]


class QueueSettings(Access):
    title: Label = ""
    priority: Annotated[int, Field(ge=-1_000_000, le=1_000_000)] = 0
    """Higher goes first."""
    preemptible: bool = False
    """Its jobs may be stopped for those of a higher priority, and may borrow reserved GPUs."""
    policy: Policy = "fifo"
    """`fair` puts first whoever has had the fewest GPU-hours lately."""
    max_time: PositiveDuration | None = None
    """The longest time limit of a batch job."""
    max_interactive_time: PositiveDuration | None = None
    """The same for interactive work."""
    idle_timeout: PositiveDuration | None = None
    """For interactive work that sets none, and the longest that any may set."""
    max_gpus_per_user: Count | None = None
    """How many one user's running jobs in this queue may hold."""


class Queue(QueueSettings):
    name: Name

    def longest_for(self, spec: Spec) -> float | None:
        return self.max_interactive_time if spec.is_interactive else self.max_time


def built_in_queues(*, shared: bool) -> dict[str, Queue]:
    limits = {"max_time": "3d", "max_interactive_time": "2h"} if shared else {}
    queues = (
        {"name": DEFAULT_QUEUE, "title": "Jobs run in turn and are never stopped"},
        {"name": "spare", "title": "Jobs use what is free, and give way", "priority": -1, "preemptible": True},
    )
    return {queue.name: queue for queue in (Queue.parse(given | limits) for given in queues)}
