"""The rule for a Spark driver's extra executors, and what such a job is. Pure functions."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from jupyter_deque.model.distributed import MAX_EXECUTORS, Master
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.job_set import MAX_NAME_CHARS, Stop, WakeAt
from jupyter_deque.model.spark import Joins
from jupyter_deque.model.spec import Spec

Phase = Literal["waiting", "spare", "working", "silent", "orphaned"]
"""A spare one runs no executor, so it holds no result. An orphaned one has outlived its driver's attempt."""
NOT_NEEDED = "Its driver had no more work for it."
DRIVER_ENDED = "Its driver has ended."
_THE_DRIVERS_ALONE = (
    *("kind", "kernel_id", "output", "tracking", "slurm", "warning", "requeues", "retries", "resume_cells", "begin"),
    *("hold", "notify", "notify_to", "max_running", "metric", "goal", "max_steps"),
    *("share_after", "idle_timeout", "cull_after", "park_limit"),
)


class Seen(NamedTuple):
    job: int
    phase: Phase


class Start(NamedTuple):
    jobs: int


def extras_wanted(spec: Spec, executors: int) -> int:
    """Whatever the driver says, it stays within what was admitted."""
    least, most = spec.distributed.executor_range or (0, 0)
    return max(min(max(executors, least), most, MAX_EXECUTORS) - spec.distributed.nodes, 0)


def advance(extras: Sequence[Seen], wanted: int | None, retry_at: float, now: float) -> list[Start | Stop | WakeAt]:
    """`wanted` is None while the driver has not been heard from. Only Spark knows when an executor may go."""
    stops: list[Start | Stop | WakeAt] = [Stop(one.job, DRIVER_ENDED) for one in extras if one.phase == "orphaned"]
    if wanted is None:
        return stops
    counted = [one for one in extras if one.phase not in ("orphaned", "silent")]
    if (lacking := wanted - len(counted)) > 0:
        return [*stops, Start(lacking) if now >= retry_at else WakeAt(retry_at)]
    idle = sorted((one.phase != "waiting", -one.job) for one in counted if one.phase != "working")
    return [*stops, *(Stop(-negated, NOT_NEEDED) for _, negated in idle[:-lacking])]


def extra_of(driver: JobRecord, job_id: int, set_id: int, joins: Joins, pool: str | None, now: float) -> JobRecord:
    """A batch job with its driver's code and environment. It keeps the command, which says whose Python it is."""
    spec, name = driver.spec, f"{driver.name[: MAX_NAME_CHARS - 10]} executor"
    spec = spec.but(
        **{field: Spec.model_fields[field].default for field in _THE_DRIVERS_ALONE},
        name=name,
        placement=spec.placement.but(pool=pool or spec.placement.pool),
        distributed=spec.distributed.but(nodes=1, master=Master()),
    )
    shared = ("user", "queue", "template", "commit", "request", "origin_key", "given_at_submission", "mount_roots")
    return JobRecord(
        **{field: getattr(driver, field) for field in (*shared, "step_inputs", "secret")},
        id=job_id,
        name=name,
        submitted_at=now,
        sweep=set_id,
        driver=driver.id,
        joins=joins,
        choices=[driver.choice.but(spec=spec, output_pattern=None)],
    )
