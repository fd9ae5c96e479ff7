"""The one check of who may read a job's log, metrics, record and outputs."""

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.store.shares import Shares
from jupyter_deque.model.errors import Forbidden
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.share import names_of


def may_read(caller: Caller, job: JobRecord, shares: Shares) -> bool:
    """A caller's groups were looked up, on a thread, when they were identified."""
    if caller.may_manage(job.user):
        return True
    readers = shares.all_readers(job)
    return bool(readers) and not names_of(caller.name, caller.groups).isdisjoint(readers)


def require_reader(caller: Caller, job: JobRecord, shares: Shares) -> None:
    if not may_read(caller, job, shares):
        raise Forbidden(f"Job {job.id} is {job.user}'s. Ask them, or an admin, for: deque share {job.id} {caller.name}")
