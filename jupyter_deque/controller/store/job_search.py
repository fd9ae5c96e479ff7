"""Finds the ids for a list of jobs, made or not. It reads indexes alone, and a long search in slices."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeVar

from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.job import END_STATES

T = TypeVar("T")
ROWS_AT_A_TIME = 40_000
IDS_AT_A_TIME = 200


class Found(NamedTuple):
    id: int
    job_set: int | None


@dataclass(frozen=True)
class Wanted:
    user: str | None = None
    search: str | None = None
    """Part of a name, or an id."""

    def tests(self) -> str:
        whose = "" if self.user is None else "AND user = :user"
        if not self.search:
            return whose
        by_id = "OR id = :id" if self.job_id else "OR sweep = :set" if self.set_id else ""
        if re.fullmatch("f[1-9][0-9]{0,17}", self.search):
            steps = f"SELECT ref FROM flow_steps WHERE flow = {self.search[1:]}"
            by_id = f"OR coalesce('s' || sweep, '' || id) IN ({steps})"
        return rf"{whose} AND (name LIKE :pattern ESCAPE '\' {by_id})"

    def values(self) -> dict[str, object]:
        pattern = re.sub(r"[%_\\]", r"\\\g<0>", self.search or "")
        return {"user": self.user, "pattern": f"%{pattern}%", "id": self.job_id, "set": self.set_id}

    @property
    def job_id(self) -> int | None:
        return int(self.search) if self.search and re.fullmatch("[1-9][0-9]{0,17}", self.search) else None

    @property
    def set_id(self) -> int | None:
        return int(self.search[1:]) if self.search and re.fullmatch("s[1-9][0-9]{0,17}", self.search) else None


@dataclass
class JobSearch:
    database: Database
    jobs: JobRepository

    async def newest(self, wanted: Wanted, states: Collection[str], before: int, limit: int, fold: bool) -> list[Found]:
        """With `fold`, only the newest of each set."""
        found = await _first(self._made(wanted, states, before, min(limit, IDS_AT_A_TIME), fold), limit)
        oldest = found[-1].id if len(found) == limit else 0
        unmade: list[Found] = []
        async for set_id in paced(self._sets(wanted, states, before, "id")):
            ids = (job_id for job_id in self._unmade(set_id, wanted) if job_id < before)
            unmade += [Found(job_id, set_id) for job_id in islice(ids, 1 if fold else limit)]
            if len(unmade) >= limit or set_id < oldest:
                break
        return folded(sorted({*found, *unmade}, reverse=True), fold)[:limit]

    def _made(
        self, wanted: Wanted, states: Collection[str], before: int, size: int, fold: bool
    ) -> Iterator[list[Found]]:
        index = "jobs_by_state" if wanted.user is None else "jobs_by_user"
        select = f"""
            SELECT id, sweep FROM jobs INDEXED BY {index}
            WHERE state IN ({", ".join(map(repr, states))}) AND id < :before AND id >= :least {wanted.tests()}
            ORDER BY id DESC LIMIT {size}
        """
        before = min(before, self.jobs.table.next_id())
        while before > 0:
            least = before - ROWS_AT_A_TIME if wanted.search else 0  # a search may read all and find none
            rows = self.database.execute(select, wanted.values() | {"before": before, "least": least}).fetchall()
            yield folded(page := list(map(Found._make, rows)), fold)
            before = page[-1].id if len(page) == size else least
            if fold and page and page[-1].job_set:
                before = min(before, self.before_set(page[-1]))

    def before_set(self, last: Found) -> int:
        """Where a folded list goes on. A set's ids follow each other, but for a service's."""
        job_set = self.jobs.find_set(last.job_set) if last.job_set else None
        return job_set.id if job_set and job_set.kind != "service" else last.id

    async def last_ended(self, wanted: Wanted, limit: int) -> list[Found]:
        ends = await _first(self._made_ends(wanted, limit), limit)
        unmade: list[tuple[float, Found]] = []
        async for set_id in paced(self._sets(wanted, END_STATES, 2**63 - 1, "ended_at")):
            job_set = self.jobs.find_set(set_id)
            ended_at = (job_set and job_set.unmade and job_set.unmade.pattern.ended_at) or 0
            if len(unmade) >= limit or (len(ends) == limit and ended_at < ends[-1][0]):
                break
            unmade += [(ended_at, Found(job_id, set_id)) for job_id in islice(self._unmade(set_id, wanted), limit)]
        return [found for _, found in sorted({*ends, *unmade}, reverse=True)[:limit]]

    def _made_ends(self, wanted: Wanted, limit: int) -> Iterator[list[tuple[float, Found]]]:
        index = "jobs_by_end" if wanted.user is None else "jobs_by_users_end"
        rows = f"FROM jobs INDEXED BY {index} WHERE ended_at < :before"
        edge = f"SELECT ended_at {rows} {Wanted(wanted.user).tests()} ORDER BY 1 DESC LIMIT 1 OFFSET {ROWS_AT_A_TIME}"
        select = (
            f"SELECT ended_at, id, sweep {rows} AND ended_at >= :least {wanted.tests()} ORDER BY 1 DESC LIMIT {limit}"
        )
        before = float("inf")
        while before:
            values = wanted.values() | {"before": before}
            row = self.database.execute(edge, values).fetchone() if wanted.search else None
            before = row[0] if row else 0
            yield [(at, Found(*rest)) for at, *rest in self.database.execute(select, values | {"least": before})]

    def _sets(self, wanted: Wanted, states: Collection[str], before: int, order: str) -> list[int]:
        """Those with unmade jobs in one of these states, the latest first."""
        select = f"""
            SELECT id FROM job_sets INDEXED BY job_sets_by_state
            WHERE state IS NOT NULL AND state IN ({", ".join(map(repr, states))}) AND id < :before
            {Wanted(wanted.user).tests()} ORDER BY {order} DESC
        """
        return [set_id for (set_id,) in self.database.execute(select, {"user": wanted.user, "before": before})]

    def _unmade(self, set_id: int, wanted: Wanted) -> Iterator[int]:
        """Those that the search finds, newest first."""
        job_set = self.jobs.find_set(set_id)
        if not job_set or not job_set.unmade:
            return iter(())
        ids = (job_id for start, stop in reversed(job_set.unmade.ranges) for job_id in reversed(range(start, stop)))
        if not wanted.search or wanted.set_id == set_id:
            return ids
        by_name = r"SELECT 1 FROM job_set_points WHERE id = :set_id AND names LIKE :pattern ESCAPE '\'"
        if not self.database.execute(by_name, wanted.values() | {"set_id": set_id}).fetchone():
            return iter([wanted.job_id] if wanted.job_id and job_set.unmade.has(wanted.job_id) else [])
        names, part, wanted_id = self.jobs.set_table.names(set_id), wanted.search.lower(), wanted.job_id
        return (job_id for job_id in ids if job_id == wanted_id or part in names[job_id - set_id].lower())


def folded(jobs: list[Found], fold: bool) -> list[Found]:
    """Of each set, the first in the list."""
    if not fold:
        return jobs
    firsts: dict[int, Found] = {}
    for job in jobs:
        firsts.setdefault(job.job_set or job.id, job)
    return list(firsts.values())


async def _first(pages: Iterator[list[T]], limit: int) -> list[T]:
    found: list[T] = []
    async for page in paced(pages):
        found += page
        if len(found) >= limit:
            break
    return found[:limit]
