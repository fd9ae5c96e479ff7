"""What a service learns from a replica that gets ready, stays so, or ends. Pure functions."""

from jupyter_deque.controller.jobs.lifecycle import backoff
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.service import Failure, ServiceRecord, Version

CRASH_LOOP = 3
"""So many failures in a row."""
STEADY_S = 60


def is_failing(service: ServiceRecord) -> bool:
    return bool(service.refusal) or service.failures >= (CRASH_LOOP if service.current.ready_at else 1)


def after_ready(service: ServiceRecord, job: JobRecord, now: float) -> ServiceRecord:
    """An update becomes the current version with its first replica that is."""
    replica = service.replicas[job.id]
    service = service.but(replicas=service.replicas | {job.id: replica.but(ready_at=now)})

    def proved(version: Version) -> Version:
        return version.but(ready_at=version.ready_at or now, start_s=max(now - job.attempts[-1].placed_at, 0))

    if service.next and service.next.number == replica.version:
        return service.but(current=proved(service.next), next=None, failures=0, retry_at=0, failure=None)
    return service.but(current=proved(service.current)) if service.current.number == replica.version else service


def steady_at(service: ServiceRecord, ready: list[int]) -> float | None:
    """When its failures are forgiven. Only a replica that came after the last one can show that they are over."""
    if not service.failures or not service.failure:
        return None
    replicas = (service.replicas[job_id] for job_id in ready)
    times = [one.ready_at or 0 for one in replicas if one.version == service.current.number]
    since = min((at for at in times if at >= service.failure.at), default=None)
    return since and since + min(STEADY_S, service.current.idle_timeout_s / 2)


def forgiven(service: ServiceRecord) -> ServiceRecord:
    """An update that failed is still told of, until the next."""
    is_its_own = service.failure and service.failure.version == service.current.number
    return service.but(failures=0, retry_at=0, failure=None if is_its_own else service.failure)


def after_end(
    service: ServiceRecord, job_id: int, job: JobRecord | None, backoff_s: float, now: float
) -> ServiceRecord:
    """`job` is None if it has been deleted."""
    replica = service.replicas[job_id]
    service = service.but(replicas={other: one for other, one in service.replicas.items() if other != job_id})
    reason = (job and job.reason) or "It ended."
    failure = Failure(job=job_id, version=replica.version, reason=reason, at=round(now, 3) - 0.001)
    if service.next and service.next.number == replica.version:
        return service.but(next=None, failure=failure)
    is_crash = job and (job.state == "failed" or (job.state == "timed_out" and not replica.ready_at))
    if not is_crash or replica.version != service.current.number:
        return service
    if service.failures and now < service.retry_at:  # replicas that fail together have one cause
        return service.but(failure=failure)
    failures = service.failures + 1
    return service.but(failures=failures, failure=failure, retry_at=now + backoff(failures, backoff_s))
