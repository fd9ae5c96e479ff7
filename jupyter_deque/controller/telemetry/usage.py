"""Reports on who has had what. They read the attempts in slices, so that a long past holds up no other caller."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from statistics import fmean
from typing import TYPE_CHECKING

from jupyter_deque.model.usage import PastJob, Usage, UsedAttempt
from jupyter_deque.protocol.api import UsageTimeline

if TYPE_CHECKING:
    from jupyter_deque.controller.auth.identity import Caller
    from jupyter_deque.controller.core import Core

PERIODS_S = (60, 600, 3600, 6 * 3600, 86400, 7 * 86400)
MAX_PERIODS = 60
SLICE = 1000


async def _attempts(core: Core, since: float) -> AsyncIterator[UsedAttempt]:
    """Those that have ended since then, and those that run, as they stand now."""
    running = core.accounting.running()
    for some in core.store.used_attempts(since, SLICE):
        for used in some:
            yield used
        await asyncio.sleep(0)
    for used in running:
        yield used


@dataclass
class _Total:
    held: float = 0
    used: float | None = None
    measured: float = 0
    waits: dict[int, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, attempt: UsedAttempt, since: float) -> None:
        hours = attempt.gpus * max(attempt.ended_at - max(attempt.started_at, since), 0) / 3600
        self.held += hours
        self.waits[attempt.job] += attempt.wait_s
        if attempt.busy is not None:
            self.used, self.measured = (self.used or 0) + hours * attempt.busy, self.measured + hours


async def totals(core: Core, caller: Caller, since: float, by: Sequence[str]) -> list[Usage]:
    """Running attempts count up to now, and one that began before `since` counts from then."""
    groups = defaultdict[tuple[str | None, ...], _Total](_Total)
    getters: list[Callable[[UsedAttempt], str | None]] = []
    name_template = core.templates.names_for(caller)
    for name in by:
        getters.append(
            (lambda used: name_template(used.template, used.user)) if name == "template" else attrgetter(name)
        )
    async for used in _attempts(core, since):
        groups[tuple([get(used) for get in getters])].add(used, since)
    rows = [
        Usage(
            **dict(zip(by, key, strict=True)),
            jobs=len(total.waits),
            gpu_hours=round(total.held, 6),
            gpu_hours_used=total.used and round(total.used, 6),
            gpu_hours_measured=round(total.measured, 6),
            mean_wait_s=round(fmean(total.waits.values()), 3),
            longest_wait_s=round(max(total.waits.values()), 3),
        )
        for key, total in groups.items()
    ]
    return sorted(rows, key=lambda row: -row.gpu_hours)


async def timeline(core: Core, since: float) -> UsageTimeline:
    now = time.time()
    if not since:
        since = now
        async for used in _attempts(core, 0):
            since = min(since, used.started_at)
    period_s = next((s for s in PERIODS_S if (now - since) / s <= MAX_PERIODS), (now - since) / MAX_PERIODS)
    first = since // period_s * period_s
    starts = [first + index * period_s for index in range(int((now - first) // period_s) + 1)]
    hours = defaultdict[str, list[float]](lambda: [0.0] * len(starts))
    async for used in _attempts(core, since):
        if used.gpus:
            row, began_at = hours[used.user], max(used.started_at, since)
            last = min(int((used.ended_at - first) // period_s), len(starts) - 1)
            for index in range(int((began_at - first) // period_s), last + 1):
                overlap_s = min(used.ended_at, starts[index] + period_s) - max(began_at, starts[index])
                row[index] += used.gpus * max(overlap_s, 0) / 3600
    return UsageTimeline(starts=starts, period_s=period_s, gpu_hours=dict(hours))


async def history(core: Core, since: float) -> list[bytes]:
    """Each job that has ended, as JSON, with the run time of all its attempts but those that were preempted."""
    jobs: dict[int, tuple[float, int, float, str]] = {}
    active = set(core.ledger.active)
    async for used in _attempts(core, since):
        if used.outcome != "preempted" and used.job not in active:
            run_s = max(used.ended_at - used.started_at, 0) + (jobs[used.job][2] if used.job in jobs else 0)
            jobs[used.job] = used.submitted_at, used.gpus, run_s, used.user
    first, rows = min(jobs.values(), default=(0,))[0], list[bytes]()
    for job_id in sorted(jobs):
        submit_s, gpus, run_s, user = jobs.pop(job_id)
        job = PastJob(submit_s=round(submit_s - first, 3), gpus=gpus, run_s=round(run_s, 3), user=user)
        rows.append(job.model_dump_json().encode())
        if not len(rows) % SLICE:
            await asyncio.sleep(0)
    return rows
