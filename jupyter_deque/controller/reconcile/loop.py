"""Observe, plan, store, act. It runs when something has happened, never on a poll."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from jupyter_deque.backends.base import TaskId
from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.controller.reconcile.assignments import Assignments
from jupyter_deque.controller.reconcile.builds import Builds
from jupyter_deque.controller.reconcile.culling import Culling
from jupyter_deque.controller.reconcile.gang_logs import GangLog
from jupyter_deque.controller.reconcile.late_files import LateFiles
from jupyter_deque.controller.store.queue_entry import shape_of
from jupyter_deque.controller.telemetry.notifications.compose import limit_notice_at
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.node import Node
from jupyter_deque.model.probe import Binding
from jupyter_deque.node.job_folder import layout_of
from jupyter_deque.protocol.api import Event
from jupyter_deque.protocol.tasks import Layout, Place, Report, Use, task_key
from jupyter_deque.scheduler.occupancy import Occupancy
from jupyter_deque.scheduler.plan import Plan, Start, plan
from jupyter_deque.scheduler.snapshot import Known, Snapshot
from jupyter_deque.scheduler.waits import Outlook
from jupyter_deque.transport.background import spawn

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

RETRY_S = 1.0
MERGE_EVERY_S = 0.2
OUTLOOK_GOOD_FOR_S = 10.0
BRISK_TICK_S = 0.005
"""After a tick that took longer, the loop rests, so that a storm of news leaves time for the API."""
BRISK_START_S = 0.025
"""The same for a tick that starts jobs, so that a line of short ones is not slowed."""
STARTS_PER_TICK = 50
"""A freed cluster fills over many ticks, between which the API and the agents are heard."""
UNHURRIED_S = 0.25
PLAN_STANDS_FOR = 30
"""Times as long as it took. News that is unlikely to change it, such as a node's figures, waits until then."""

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, core: Core) -> None:
        self._core, self._ledger, self._events = core, core.ledger, core.events
        self.builds = Builds(core)
        self.culling = Culling(core)
        self.late_files = LateFiles(core)
        self.reports: dict[int, Report] = {}
        """The latest from each running job."""
        self._heard: dict[TaskId, Report] = {}
        self._assignments = Assignments(core)
        self._next_tick: asyncio.TimerHandle | None = None
        self._gang_logs: dict[tuple[int, int], GangLog] = {}
        self._lagging: set[int] = set()  # gangs that have ended, but for the merging of their logs
        self._occupancies: dict[str, tuple[object, Node, Occupancy]] = {}
        self._rests_until, self._brisk_s = 0.0, BRISK_TICK_S
        self._started = False
        self._outlook: Outlook | None = None
        self._settled: Plan | None = None
        """What is left of the last plan once it is stored, until a job, a queue or a node changes."""
        self._has_drifted = False
        self._generation = 0
        self._stands_until = self.pass_s = 0.0
        core.events.listen(self._on_event)

    async def start(self) -> None:
        for backend in list(self._core.backends.values()):
            await backend.start()
        self._started = True
        self._core.nodes.refresh()
        self._act()  # first learn what became of the tasks of the controller before us
        self.tick()

    def close(self) -> None:
        self._started = False
        for backend in self._core.backends.values():
            backend.close()

    def snapshot(self) -> Snapshot:
        core, queues = self._core, self._core.queues.all()
        is_fair = any(queue.policy == "fair" for queue in queues.values())
        waiting, away = self._ledger.waiting, core.disk.turned_away
        known = Known(core.nodes.all, self._ledger.running.values(), self._occupied())
        return Snapshot(
            known=known,
            nodes=known.nodes,
            queues=queues,
            running=known.running,
            waiting={shape: line for shape, line in waiting.items() if shape.user not in away} if away else waiting,
            reserve_after_s=core.settings.reserve_after,
            shares=core.accounting.shares(time.time()) if is_fair else {},
            built=self.builds.built,
            is_eligible=core.visits.welcome,
            most_starts=STARTS_PER_TICK,
        )

    def _occupied(self) -> dict[str, Occupancy]:
        """Worked out anew only for the nodes on which something has changed."""
        before, self._occupancies, running = self._occupancies, {}, self._ledger.running
        for name, node in self._core.nodes.by_name.items():
            held, known = self._ledger.active.on_node.get(name), before.get(name)
            if known and known[0] is held and known[1] is node:
                self._occupancies[name] = known
            elif node.state == "online":
                jobs = ((running[job_id], booking) for job_id, booking in held or ())
                self._occupancies[name] = held, node, Occupancy(node, jobs)
        return {name: known[2] for name, known in self._occupancies.items()}

    def outlook(self) -> Outlook:
        """Shared by all who ask, until something changes."""
        if self._outlook is None or time.time() > self._outlook.now + OUTLOOK_GOOD_FOR_S:
            self._outlook = Outlook(self.snapshot(), time.time(), self._settled)
        return self._outlook

    def _on_event(self, event: Event) -> None:
        if event.kind == "catalog":
            self.nodes_changed()
        is_figures = event.kind == "nodes" and self._generation == self._core.nodes.generation
        if is_figures or (event.previous_state, event.state) == ("starting", "running"):
            self._has_drifted = True
        elif event.kind not in ("progress", "health"):
            self._outlook = self._settled = None
            self._generation = self._core.nodes.generation

    def take_in(self, jobs: Sequence[JobRecord], also: Callable[[], None]) -> None:
        """Stores a submission's jobs and what `also` writes, and starts those that can start."""
        settled, outlook = self._settled, self._outlook
        line = self._ledger.waiting.get(shape_of(jobs[0])) if jobs[0].is_in_line else None
        if settled and line and line[-1].job not in settled.claims:
            # Behind a job of their own shape that can't start, they change no decision.
            self._ledger.commit(jobs, also)
            self._settled, self._outlook = settled, outlook
            if outlook:
                outlook.lines_grew()
            self.wake(UNHURRIED_S)  # more jobs may still want more builds, or more nodes
        else:
            self._core.change(jobs, also)

    def nodes_changed(self) -> None:
        self._core.nodes.is_stale = True
        self.wake()

    def tasks_changed(self) -> None:
        self.wake()

    def reconsider(self) -> None:
        self._outlook = self._settled = None
        self.wake()

    def wake(self, after_s: float = 0) -> None:
        """Many calls in one turn of the event loop make one tick."""
        loop = asyncio.get_running_loop()
        at = max(loop.time() + after_s, self._rests_until)
        if not self._next_tick or at < self._next_tick.when():
            if self._next_tick:
                self._next_tick.cancel()
            self._next_tick = loop.call_at(at, self.tick)

    def tick(self) -> None:
        if self._next_tick:
            self._next_tick.cancel()
            self._next_tick = None
        if not self._started:
            return
        clock, wake_at = asyncio.get_running_loop().time, time.time() + RETRY_S  # stands only if this tick fails
        began_at, self._brisk_s = time.thread_time(), BRISK_TICK_S
        try:
            with self._core.store.together():  # so that one job's end and the next one's start wait for the disk once
                self._observe()
                due_at = self._decide()
            wake_at = due_at
        except DiskFull as error:
            log.error("%s", error)
        finally:
            if self._core.store.is_synced:
                self._act()
            if (over_s := time.thread_time() - began_at - self._brisk_s) > 0:
                self._rests_until = clock() + min(4 * over_s, RETRY_S)
            if wake_at != float("inf"):
                self.wake(max(wake_at - time.time(), 0))

    def _observe(self) -> None:
        core = self._core
        core.nodes.refresh()
        heard: dict[TaskId, Report] = {}
        for backend in core.backends.values():
            heard.update(backend.reports())
        news = [report.place for task, report in heard.items() if report is not self._heard.get(task)]
        changed, reports = [], {}
        job_ids, self._lagging = {int(place.name) for place in news if place.kind == "jobs"} | self._lagging, set()
        for job_id in job_ids & self._assignments.by_job.keys():
            job, (assigned, assignments) = self._ledger.active.get(job_id), self._assignments.by_job[job_id]
            if job and job.attempt and len(job.attempts) == len(assigned.attempts):
                ranks = [heard.get(one.id) or Report(place=one.order.place) for one in assignments]
                reports[job_id] = ranks[0] if not ranks[1:] else _as_one(ranks)
                core.charts.record(job, self.reports.get(job_id), reports[job_id])
                if (
                    ranks[1:]
                    and all(r.result and not r.collecting for r in ranks)
                    and not self._gang_log(job).merge(to_the_end=True)
                ):
                    self._lagging.add(job_id)
                    self.wake()
                elif (observed := lifecycle.observe(job, ranks, core.settings.retry_backoff)) is not job:
                    changed.append(observed)
        self._ledger.commit(changed)
        self._heard, known = heard, self.reports
        self.reports = known | reports
        for job_id in self.reports.keys() - self._ledger.running.keys():
            del self.reports[job_id]
        for job_id, report in reports.items():
            if _shown(report) != _shown(known.get(job_id) or Report(place=report.place)):
                self._events.publish(Event(kind="progress", time=time.time(), job=job_id))

    def _gang_log(self, job: JobRecord) -> GangLog:
        if (key := (job.id, len(job.attempts))) not in self._gang_logs:
            self._gang_logs[key] = GangLog(self._core.folder(job.id), key[1], len(job.attempts[-1].tasks))
            spawn(self._keep_merging(key))
        return self._gang_logs[key]

    async def _keep_merging(self, key: tuple[int, int]) -> None:
        while (
            self._started and (job := self._ledger.active.get(key[0])) and job.attempt and job.attempt.number == key[1]
        ):
            await asyncio.sleep(MERGE_EVERY_S if self._gang_logs[key].merge(to_the_end=False) else 0)
        del self._gang_logs[key]

    def _keep_time(self, now: float) -> list[float]:
        """Ends back-offs and notes nearing limits that are due, and returns the times of those that aren't."""
        jobs = self._ledger.active
        self._ledger.commit([jobs[id].but(retry_at=None) for id, at in jobs.retry_at.items() if at <= now])
        notices = {id: at for id in jobs.notifying if (at := limit_notice_at(jobs[id])) is not None}
        self._ledger.commit(
            [jobs[id].but(told_of_deadline=jobs[id].deadline) for id, at in notices.items() if at <= now]
        )
        return [at for at in (*jobs.retry_at.values(), *notices.values()) if at > now]

    def _decide(self) -> float:
        core, now = self._core, time.time()
        times = self._keep_time(now) + self.culling.cull(now) + core.visits.advance(now)
        times += self.late_files.advance(now) + core.disk.advance(now)
        self.builds.advance(self._heard)
        wake_at = self._plan(now)
        return min([*times, *core.elastic.advance(now), wake_at or float("inf")])

    def _plan(self, now: float) -> float | None:
        """Stores the scheduler's decisions, and returns when to plan again."""
        began_at, jobs = time.monotonic(), self._ledger.active
        if self._settled and began_at < self._stands_until:
            return now + self._stands_until - began_at
        decided = plan(self.snapshot(), now) if self._ledger.waiting else Plan()
        self.pass_s = time.monotonic() - began_at
        self._stands_until = began_at + min(PLAN_STANDS_FOR * self.pass_s, RETRY_S)
        if decided != self._settled or self._has_drifted:
            self._outlook, self._settled, self._has_drifted = None, None, False
        placed = [self._place(jobs[start.job], start, now) for start in decided.starts]
        stopped = [lifecycle.preempt(jobs[order.job], order, now) for order in decided.preempts]
        self._ledger.commit([*placed, *stopped])
        self._brisk_s = BRISK_START_S if placed else BRISK_TICK_S
        self._settled = None if decided.is_partial else dataclasses.replace(decided, starts=[], preempts=[])
        return decided.wake_at

    def _place(self, job: JobRecord, start: Start, now: float) -> JobRecord:
        core = self._core
        job = lifecycle.place(job, start, core.nodes.by_name, now)
        bindings = {
            task.node: core.visits.binding(job.choice, task.node, job.user).but(
                builds=self.builds.folders(job.choice, task.node)
            )
            for task in job.attempts[-1].tasks
        }
        return job.but(
            secret=secrets.token_hex(32) if job.spec.distributed.is_on else "",
            bindings=job.bindings | bindings,
            builds=bindings[start.booking.node].builds,
        )

    def _act(self) -> None:
        for job in self._assignments.update():
            if job.attempts[-1].tasks[1:]:
                self._gang_log(job)
        builds = list(self.builds.assignments())
        for name, backend in self._core.backends.items():
            backend.sync(self._assignments.by_backend[name] | {one.id: one for one in builds if one.backend == name})

    def task_id(self, job: JobRecord, rank: int = 0) -> TaskId:
        task = job.attempts[-1].tasks[rank]
        return task.booked_on or task.node, task_key(Place("jobs", str(job.id)), len(job.attempts), rank)

    def layout(self, binding: Binding, node: str, place: Place, attempt: int) -> Layout:
        return layout_of(self._core.backend(binding.backend).paths(node), self._core.store.id, place, attempt)


def _as_one(ranks: list[Report]) -> Report:
    """A gang's progress and metrics are its first rank's."""
    note = next((f"Rank {rank}: {report.note}" for rank, report in enumerate(ranks) if report.note), "")
    uses = [report.use for report in ranks if report.use and not report.result]
    use = Use(uses[0].time, round(sum(u.cpus for u in uses), 2), sum(u.memory_bytes for u in uses)) if uses else None
    return ranks[0].but(
        use=use,
        note=note,
        collecting=any(r.collecting for r in ranks),
        output_is_back=all(r.output_is_back for r in ranks),
    )


def _shown(report: Report) -> tuple[object, ...]:
    """What clients see of it. Its use changes all the time, and charts ask for that by themselves."""
    return report.progress, report.metrics, report.active_at, report.busy, report.note, report.dashboard, report.url
