"""What each attempt held, and sums of that, so that a report on a million jobs reads a few thousand rows.

An ended job is summed once, under the six-hour period that it began in. A report takes the sums of the periods that
lie wholly within it, and reads the attempts of all other jobs.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, takewhile
from typing import Any, NamedTuple

from jupyter_deque.controller.pacing import batches
from jupyter_deque.controller.store.database import Database
from jupyter_deque.model.usage import UsedAttempt

PERIOD_S = 6 * 3600
ROWS_AT_A_TIME = 500
PERIODS_AT_A_TIME = 20
_NEVER = -1
"""For a job that changed its queue or template. A report may count it once or twice, so no sum can stand for it."""
_ATTEMPT = ", ".join(UsedAttempt._fields)


class Sum(NamedTuple):
    user: str
    queue: str
    template: str | None
    jobs: int
    held_s: float
    """In GPU-seconds, like the next two."""
    used_s: float
    measured_s: float
    measured: int
    """How many attempts had their use measured."""
    wait_s: float
    cost: float
    longest_wait_s: float


def seconds_by_period(attempt: UsedAttempt, since: float, period_s: float) -> Iterator[tuple[int, float]]:
    """The GPU-seconds that it held in each period, by the number of periods since 1970."""
    began_at = max(attempt.started_at, since)
    for period in range(int(began_at // period_s), int(attempt.ended_at // period_s) + 1) if attempt.gpus else ():
        overlap_s = min(attempt.ended_at, (period + 1) * period_s) - max(began_at, period * period_s)
        yield period, attempt.gpus * max(overlap_s, 0)


@dataclass
class UsageRepository:
    database: Database

    def add(self, used: UsedAttempt) -> None:
        self.database.execute(f"INSERT INTO used_attempts VALUES ({'?, ' * len(used)} NULL)", used)

    def sum_up(self, active: Container[int]) -> Iterator[None]:
        """Sums the ended jobs that haven't been, some at each step."""
        unsummed = "FROM used_attempts INDEXED BY used_attempts_to_sum WHERE summed_in IS NULL AND job > ?1"
        last_job = f"SELECT max(job) FROM (SELECT job {unsummed} ORDER BY job LIMIT {ROWS_AT_A_TIME // 5})"
        select, after = f"SELECT {_ATTEMPT} {unsummed} AND job <= ({last_job}) ORDER BY job", 0
        while attempts := list(map(UsedAttempt._make, self.database.execute(select, [after]))):
            ended = (attempt for attempt in attempts if attempt.job not in active)
            jobs = [list(its) for _, its in groupby(ended, lambda attempt: attempt.job)]
            self.database.jot(partial(self._sum_jobs, jobs))
            after = attempts[-1].job
            yield

    def _sum_jobs(self, jobs: list[list[UsedAttempt]]) -> None:
        add = """
            INSERT INTO usage_sums VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?11) ON CONFLICT (
                began_in, user, queue, template, period
            ) DO UPDATE SET jobs = jobs + ?6, held_s = held_s + ?7, used_s = used_s + ?8, measured_s = measured_s + ?9,
                measured = measured + ?10, wait_s = wait_s + ?11, cost = cost + ?12,
                longest_wait_s = max(longest_wait_s, ?11)
        """
        note = (
            "UPDATE used_attempts INDEXED BY used_attempts_to_sum SET summed_in = ? WHERE summed_in IS NULL AND job = ?"
        )
        for attempts in jobs:
            first, began_in = attempts[0], _NEVER
            if len({(attempt.queue, attempt.template) for attempt in attempts}) == 1:
                began_in = int(min(min(one.started_at, one.ended_at) for one in attempts) // PERIOD_S)
                key = began_in, first.user, first.queue, first.template or ""
                measured = sum(attempt.busy is not None for attempt in attempts)
                wait_s, cost = sum(one.wait_s for one in attempts), sum(one.cost() for one in attempts)
                rows = [(*key, began_in, 1, 0.0, 0.0, 0.0, measured, wait_s, cost)]
                for attempt in attempts:
                    for period, held_s in seconds_by_period(attempt, 0, PERIOD_S):
                        measured_s = 0 if attempt.busy is None else held_s
                        rows.append((*key, period, 0, held_s, held_s * (attempt.busy or 0), measured_s, 0, 0, 0))
                self.database.execute_many(add, rows)
            self.database.execute(note, [began_in, first.job])

    def sums(self, first_period: int) -> Iterator[Sum]:
        """Of the jobs that began in that period or later. A user, queue and template may come several times."""
        totals = ", ".join(f"sum({name})" for name in Sum._fields[3:-1])
        select = f"SELECT user, queue, nullif(template, ''), {totals}, max(longest_wait_s)"
        return map(Sum._make, self._summed(select, "user, queue, template", first_period))

    def held_by_period(self, first_period: int) -> Iterator[tuple[str, int, float]]:
        """The same jobs' GPU-seconds, by user and period."""
        return self._summed("SELECT user, period, sum(held_s)", "user, period", first_period)

    def _summed(self, select: str, groups: str, first_period: int) -> Iterator[Any]:
        for periods in batches((p for p in self._periods() if p >= first_period), PERIODS_AT_A_TIME):
            within = f"{select} FROM usage_sums WHERE began_in BETWEEN ? AND ? GROUP BY {groups}"
            yield from self.database.execute(within, [periods[0], periods[-1]]).fetchall()

    def _periods(self) -> Iterator[int]:
        period = _NEVER
        select = "SELECT min(began_in) FROM usage_sums WHERE began_in > ?"
        while (period := self.database.execute(select, [period]).fetchone()[0]) is not None:
            yield period

    def last_row(self) -> int:
        return int(self.database.execute("SELECT coalesce(max(rowid), 0) FROM used_attempts").fetchone()[0])

    def attempts(self, since: float, last_row: int, *, but_summed_from: int | None = None) -> Iterator[UsedAttempt]:
        """Those that ended since then, less the ones that `sums` has from that period on. Writes may come between."""
        if but_summed_from is None:
            return self._attempts("used_attempts_by_end", "1", since, last_row)
        periods = [None, _NEVER, *takewhile(lambda period: period < but_summed_from, self._periods())]
        tests = ("summed_in IS NULL" if period is None else f"summed_in = {period}" for period in periods)
        return chain.from_iterable(self._attempts("used_attempts_by_sum", test, since, last_row) for test in tests)

    def _attempts(self, index: str, test: str, since: float, last_row: int) -> Iterator[UsedAttempt]:
        select = f"""
            SELECT {_ATTEMPT}, rowid FROM used_attempts INDEXED BY {index}
            WHERE {test} AND ended_at >= ?1 AND (ended_at, rowid) > (?1, ?2) AND +rowid <= ?3
            ORDER BY ended_at, rowid LIMIT {ROWS_AT_A_TIME}
        """
        after = since, 0
        while rows := self.database.execute(select, [*after, last_row]).fetchall():
            yield from (attempts := [UsedAttempt._make(row[:-1]) for row in rows])
            after = attempts[-1].ended_at, rows[-1][-1]

    def first_start(self) -> float | None:
        """Of any attempt. It is among those of the first period that has sums, or those that have none."""
        first = "SELECT min(started_at) FROM used_attempts INDEXED BY used_attempts_by_sum WHERE summed_in IS ?"
        periods = None, _NEVER, next(self._periods(), None)
        return min(filter(None, (self.database.execute(first, [p]).fetchone()[0] for p in periods)), default=None)

    def use_by_hour(self, since: float) -> list[tuple[str, float, float, float]]:
        """For each user and hour in which attempts ended: the last end, GPU-seconds and millicpu-seconds."""
        sums = ", ".join(f"sum({held} * max(ended_at - started_at, 0))" for held in ("gpus", "millicpus"))
        select = f"SELECT user, max(ended_at), {sums} FROM used_attempts WHERE ended_at >= ?"
        return self.database.execute(f"{select} GROUP BY CAST(ended_at / 3600 AS INTEGER), user", [since]).fetchall()
