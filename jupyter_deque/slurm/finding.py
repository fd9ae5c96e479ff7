"""The jobs that ids and filters name."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jupyter_deque.client.connection import Connection, query
from jupyter_deque.client.following import get_job, get_jobs
from jupyter_deque.model.errors import Invalid, NotFound
from jupyter_deque.payload.slurm.values import hosts
from jupyter_deque.slurm.arguments import Arguments
from jupyter_deque.slurm.jobs import SlurmJob, states_named

ACTIVE = "pending,starting,running,suspended,stopping"
_PAGE = 1000


class JobId(NamedTuple):
    """`12`, which may be a whole array, `12_3` or `12_[4-9]`."""

    number: int
    indices: list[range] | None

    def has(self, job: SlurmJob) -> bool:
        return self.indices is None or any(job.index is not None and job.index in run for run in self.indices)


def ids_in(text: str) -> list[JobId]:
    ids = []
    for word in re.findall(r"(?:\[[^][]*\]|[^,\s])+", text):
        runs = r"\d{1,9}(?:-\d{1,9})?"
        if not (match := re.fullmatch(rf"(\d{{1,18}})(?:_\*|_(\d{{1,9}})|_\[((?:{runs},)*{runs})(?:%\d+)?\])?", word)):
            steps = " Steps have no ids here." if "." in word else ""
            raise Invalid(f"Invalid job id {word[:40]}. Write it like 12, 12_3 or 12_[4-9].{steps}")
        parts = [part.split("-") for part in (match[2] or match[3] or "").split(",") if part]
        ids.append(JobId(int(match[1]), [range(int(part[0]), int(part[-1]) + 1) for part in parts] or None))
    return ids


def first_job(connection: Connection, job_id: JobId) -> SlurmJob | None:
    try:
        return SlurmJob(get_job(connection, job_id.number))
    except NotFound:
        return None


def is_array(job: SlurmJob) -> bool:
    """Whether its number is also that of a whole array."""
    return job.index is not None and job.array == job.number


def jobs_of(connection: Connection, job_id: JobId) -> list[SlurmJob]:
    """Empty if there are none."""
    if not (first := first_job(connection, job_id)):
        return []
    if not is_array(first):
        return [first] if job_id.indices is None else []
    if job_id.indices and sum(map(len, job_id.indices)) == 1:
        # Most arrays count in ones, and then a long one need not be read.
        guess = JobId(first.number + max(job_id.indices[0][0] - (first.index or 0), 0), None)
        if (job := first_job(connection, guess)) and job.array == first.array and job_id.has(job):
            return [job]
    return list(filter(job_id.has, map(SlurmJob, get_jobs(connection, f"s{first.array}"))))


def jobs_of_all(connection: Connection, ids: list[JobId]) -> list[SlurmJob]:
    found = {job.number: job for job_id in ids for job in jobs_of(connection, job_id)}
    return [found[number] for number in sorted(found)]


def newest(connection: Connection, states: str | None, user: str | None = None) -> Iterator[SlurmJob]:
    """Of these of Deque's states. With None, the active jobs and the few that ended last."""
    before = None
    while True:
        page = connection.request("GET", f"jobs{query(state=states, user=user, limit=_PAGE, before=before)}")
        yield from map(SlurmJob, page)
        if len(page) < _PAGE:
            return
        before = page[-1]["id"]


def own_name(connection: Connection) -> str:
    return str(connection.request("GET", "status")["user"])


def filter_of(given: Arguments, connection: Connection) -> Callable[[SlurmJob], bool]:
    """For the options that squeue, sacct and scancel share."""
    users = [own_name(connection)] if "me" in given else given.each("user")
    names, partitions = given.each("name", "jobname"), given.each("partition")
    states, nodes = states_named(given.each("states", "state")), set(hosts(given.joined("nodelist")))
    # An empty variable in a script must not widen a filter to every job.
    wanted: list[tuple[set[str], Callable[[SlurmJob], bool]]] = [
        ({"user", "me"}, lambda job: job.user in users),
        ({"name", "jobname"}, lambda job: job.name in names),
        ({"partition"}, lambda job: job.partition in partitions),
        ({"states", "state"}, lambda job: job.state in states),
        ({"nodelist"}, lambda job: not nodes.isdisjoint(job.nodes)),
    ]
    tests = [test for options, test in wanted if options & given.keys()]
    return lambda job: all(test(job) for test in tests)
