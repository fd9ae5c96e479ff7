"""Runs the scheduler, and keeps its last plan for as long as that holds."""

import bisect
import dataclasses
import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from jupyter_deque.controller.catalog.queues import Queues
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.jobs import lifecycle, suspending
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.reconcile.builds import Builds
from jupyter_deque.controller.reconcile.idling import Idling
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.telemetry.accounting import Accounting
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.node import Node
from jupyter_deque.protocol.api import Event
from jupyter_deque.scheduler.allowance import Allowance
from jupyter_deque.scheduler.lending import starved_by
from jupyter_deque.scheduler.occupancy import Occupancy
from jupyter_deque.scheduler.plan import Plan, Start, plan
from jupyter_deque.scheduler.snapshot import Known, Need, Snapshot
from jupyter_deque.scheduler.waits import Outlook

STARTS_PER_TICK = 25
"""A freed cluster fills over many ticks, between which the API and the agents are heard."""
OUTLOOK_GOOD_FOR_S = 10.0
DRIFT_WAITS_FOR, MAX_DRIFT_S = 30, 1
"""Times as long as the last pass took. News that is unlikely to change the plan waits so long."""
PLAN_STANDS_FOR, MAX_AGE_S = 300, 10
"""The same without any news. Time alone changes who has used least."""
UNHURRIED_S = 0.25


@dataclass
class _Cached:
    """What is left of the last plan once it is stored, and what has been worked out from that."""

    plan: Plan | None = None
    made_at: float = 0
    outlook: Outlook | None = None
    has_drifted: bool = False
    """Something has happened that is unlikely to change the plan, such as a task's start."""


@dataclass
class Planner:
    jobs: JobRepository
    events: Events
    queues: Queues
    nodes: Nodes
    probes: Probes
    allowance: Callable[[], Allowance]
    builds: Builds
    idling: Idling
    accounting: Accounting
    disk: DiskWatch
    wakeup: Wakeup
    reserve_after_s: float
    clock: Callable[[], float]
    pass_s: float = 0
    started: int = 0
    """How many attempts it has placed."""
    _cached: _Cached = field(default_factory=_Cached)
    _generation: int = 0
    _outside_changes: int = 0
    _occupancies: dict[str, tuple[object, Node, Occupancy]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.events.listen(self._on_event)

    def _on_event(self, event: Event) -> None:
        if event.kind in ("progress", "health", "job_deleted"):
            return
        if event.kind == "nodes" and self._generation == self.nodes.generation:
            self._cached.has_drifted |= self._outside_changes != self.nodes.outside_changes
            self._outside_changes = self.nodes.outside_changes
        elif (event.previous_state, event.state) == ("starting", "running"):
            self._cached.has_drifted = True
        elif event.job and not event.previous_state and self._changes_nothing(event.job):
            if self._cached.outlook:
                self._cached.outlook.lines_grew()
            self.wakeup.wake(UNHURRIED_S)  # more jobs may still want more builds, or more nodes
        else:
            self._generation = self.nodes.generation
            self.wakeup.replan()

    def _changes_nothing(self, job_id: int) -> bool:
        """Whether a new job has joined its line behind one of its shape that can't start."""
        entry, last_plan = self.jobs.active.entries.get(job_id), self._current().plan
        if not entry or not entry.is_in_line or not last_plan:
            return False
        line = self.jobs.active.waiting[entry.shape]
        place = bisect.bisect_left(line, (job_id,))
        return place > 0 and line[place - 1].job not in last_plan.claims

    def _current(self) -> _Cached:
        if self.wakeup.plan_is_stale:
            self._cached, self.wakeup.plan_is_stale = _Cached(), False
        return self._cached

    def snapshot(self) -> Snapshot:
        active, queues, away = self.jobs.active, self.queues.all(), self.disk.turned_away
        is_fair = any(queue.policy == "fair" for queue in queues.values())
        known = Known(self.nodes.all, active.running.values(), self._occupied())
        allowance = self.allowance()

        def is_eligible(need: Need, node: Node) -> bool:
            return allowance.covers(node, need.longest_s, need.nodes) and self.probes.is_eligible(need, node)

        return Snapshot(
            known=known,
            nodes=known.nodes,
            queues=queues,
            running=known.running,
            waiting={s: line for s, line in active.waiting.items() if s.turn or s.user not in away}
            if away
            else active.waiting,
            reserve_after_s=self.reserve_after_s,
            shares=self.accounting.shares(self.clock()) if is_fair else {},
            built=self.builds.built,
            is_eligible=is_eligible if allowance.spare_s else self.probes.is_eligible,
            allowance=allowance,
            idle=self.idling.would_lend,
            unparkable=self.idling.unparkable,
            most_starts=STARTS_PER_TICK,
        )

    def _occupied(self) -> dict[str, Occupancy]:
        """Worked out anew only for the nodes on which something has changed."""
        before, self._occupancies = self._occupancies, {}
        active = self.jobs.active
        for name, node in self.nodes.by_name.items():
            held, known = active.on_node.get(name), before.get(name)
            if known and known[0] is held and known[1] is node:
                self._occupancies[name] = known
            elif node.state == "online":
                jobs = ((active.running[job_id], booking) for job_id, booking in held or ())
                self._occupancies[name] = held, node, Occupancy(node, jobs)
        return {name: occupancy for name, (_, _, occupancy) in self._occupancies.items()}

    def outlook(self) -> Outlook:
        """Shared by all who ask, until something changes."""
        cached, now = self._current(), self.clock()
        if cached.outlook is None or now > cached.outlook.now + OUTLOOK_GOOD_FOR_S:
            cached.outlook = Outlook(self.snapshot(), now, cached.plan)
        return cached.outlook

    def advance(self, now: float) -> list[float]:
        """Stores the scheduler's decisions, and returns when to plan again."""
        cached, began_at = self._current(), time.monotonic()
        if cached.plan and cached.made_at <= now:
            times = [cached.plan.wake_at] if cached.plan.wake_at else []
            if cached.has_drifted:
                times.append(cached.made_at + min(DRIFT_WAITS_FOR * self.pass_s, MAX_DRIFT_S))
            if now < min([*times, cached.made_at + min(PLAN_STANDS_FOR * self.pass_s, MAX_AGE_S)]):
                return times
        decided = self._plan(now) if self.jobs.active.waiting else Plan()
        self.pass_s = time.monotonic() - began_at
        placed = [self._place(start, now) for start in decided.starts]
        self.jobs.commit(list({job.id: job for job in (*self._making_way(decided, now), *placed)}.values()))
        self.started += len(placed)
        self._current()  # the plan allows for its own changes
        self._cached = _Cached(
            plan=None
            if decided.is_partial
            else dataclasses.replace(decided, starts=[], preempts=[], suspends=[], culls=[]),
            made_at=now,
            outlook=cached.outlook if decided == cached.plan and not cached.has_drifted else None,
        )
        return [decided.wake_at] if decided.wake_at else []

    def _plan(self, now: float) -> Plan:
        decided = plan(snapshot := self.snapshot(), now)
        allowance = snapshot.allowance
        for index, start in enumerate(decided.starts if allowance.spare_s else ()):
            if not (left := start.within(allowance, self.nodes.by_name)):  # the next pass knows what these have taken
                return Plan(starts=decided.starts[:index], is_partial=True, wake_at=now)
            allowance = left
        return decided

    def _making_way(self, decided: Plan, now: float) -> Iterator[JobRecord]:
        for preempt in decided.preempts:
            yield lifecycle.preempt(self.jobs.get(preempt.job), preempt, now)
        for job_id, for_job, is_recall in decided.suspends:
            yield self.idling.make_way(job := self.jobs.get(job_id), for_job, now, is_recall=is_recall)
            jobs = self._occupancies[job.attempts[-1].tasks[0].node][2].jobs
            starved = starved_by(self.jobs.active.running[job_id], jobs, now - self.reserve_after_s)
            if starved and not is_recall:
                yield suspending.ahead_of(self.jobs.get(starved.job), job)
        for job_id, for_job, _ in decided.culls:
            yield suspending.cull(self.jobs.get(job_id), f"It was suspended, and job {for_job} needed its memory.", now)

    def _place(self, start: Start, now: float) -> JobRecord:
        if (job := self.jobs.get(start.job)).suspension:
            return suspending.resume(job, start.booking, self.nodes.by_name[start.booking.node], now)
        job = lifecycle.place(job, start, self.nodes.by_name, now)
        bindings = dict(job.bindings)
        for task in job.attempts[-1].tasks:
            ready, _ = self.builds.progress(job.choice, task.node)
            bindings[task.node] = self.probes.binding(job.choice, task.node, ready)
        secret = job.secret if job.driver else secrets.token_hex(32) if job.spec.distributed.is_on else ""
        return job.but(secret=secret, token_secret=secrets.token_hex(24), bindings=bindings)
