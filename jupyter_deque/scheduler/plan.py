"""One pass of the scheduler. docs/scheduling.md has the rules, with their reasons."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.node_states import NodeState, NodeStates, Search, Seat, with_room
from jupyter_deque.scheduler.occupancy import occupancies_of
from jupyter_deque.scheduler.preemption import Cost, choose_victims, freed
from jupyter_deque.scheduler.snapshot import Booking, Need, Running, Shape, Snapshot, Waiting
from jupyter_deque.scheduler.turns import Turns

STUCK_AFTER_S = 60
"""A job that is still stopping this long after its grace is no longer counted on to leave."""


class Start(NamedTuple):
    job: int
    shape: Shape
    choice: int
    """Which of the job's templates."""
    booking: Booking
    on_loan: bool
    others: tuple[Booking, ...] = ()

    def running(self, now: float) -> Running:
        return Running(self.job, self.shape, self.booking, now, self.on_loan, others=self.others)


class Preempt(NamedTuple):
    job: int
    for_job: int
    recalls_loan: bool


class Reservation(NamedTuple):
    job: int
    node: str
    ready_at: float
    gpu_ids: tuple[str, ...] = ()


@dataclass
class Plan:
    starts: list[Start] = field(default_factory=list)
    preempts: list[Preempt] = field(default_factory=list)
    claims: dict[int, str] = field(default_factory=dict)
    """The node that each job will have as soon as the jobs that are stopping there have gone."""
    reservations: list[Reservation] = field(default_factory=list)
    limited: dict[Shape, Literal["quota", "cap"]] = field(default_factory=dict)
    wake_at: float | None = None
    """When to plan again even if nothing happens."""
    is_partial: bool = False
    """It reached `most_starts`, so the jobs further back have had no turn."""


def _worst(seats: Sequence[Seat]) -> tuple[Any, ...]:
    return max(seat.rank_by for seat in seats)


def plan(snapshot: Snapshot, now: float) -> Plan:
    return _Pass(snapshot, now).run() if snapshot.waiting else Plan()


class _Pass:
    def __init__(self, snapshot: Snapshot, now: float) -> None:
        self._snapshot, self._now, self._queues = snapshot, now, snapshot.queues
        self._plan = Plan()
        self._sites = NodeStates(occupancies_of(snapshot))
        self._reserved_pools: set[str] = set()
        self._started: set[int] = set()
        self._gpus_held: Counter[tuple[str, str]] = Counter()
        self._sweeps: Counter[int] = Counter()
        has_quotas = any(queue.max_gpus_per_user is not None for queue in self._queues.values())
        for job in snapshot.running if has_quotas or any(shape.cap for shape in snapshot.waiting) else ():
            self._count(job.shape, sum(booking.need.gpus for booking in job.held))
        preemptible = {name for name, queue in self._queues.items() if queue.preemptible}
        for site in self._sites.by_name.values():
            if site.occupancy.has_stopping or not preemptible.isdisjoint(site.occupancy.queues):
                self._see_who_may_leave(site)

    def _see_who_may_leave(self, site: NodeState) -> None:
        site.staying = ()
        for job in site.occupancy.jobs:
            if job.stopping and self._now < job.ends_by + STUCK_AFTER_S:
                site.soon = freed(site.soon, [job])
                self._wake(job.ends_by + STUCK_AFTER_S)
                continue
            site.staying += (job,)
            if (queue := self._queues[job.shape.queue]).preemptible:
                site.yields_to = min(site.yields_to, queue.priority + (not job.on_loan))

    def run(self) -> Plan:
        turns = Turns(self._snapshot)
        for waiting, shape in turns:
            if len(self._plan.starts) == self._snapshot.most_starts:
                self._plan.is_partial = True
                self._wake(self._now)
                break
            choices = list(self._allowed_choices(shape))
            if need := self._start(waiting, shape, choices) or self._claim(waiting, shape, choices):
                self._count(shape, need.total_gpus)
                turns.served(need)
            elif choices:
                self._reserve(waiting, shape, choices)
        return self._plan

    def _count(self, shape: Shape, gpus: int) -> None:
        self._gpus_held[shape.queue, shape.user] += gpus
        if shape.cap:
            self._sweeps[shape.cap.sweep] += 1

    def _wake(self, at: float) -> None:
        self._plan.wake_at = min(at, self._plan.wake_at or at)

    def _allowed_choices(self, shape: Shape) -> Iterator[tuple[int, Need]]:
        if shape.cap and self._sweeps[shape.cap.sweep] >= shape.cap.most:
            self._plan.limited[shape] = "cap"
            return
        quota = self._queues[shape.queue].max_gpus_per_user
        for choice, need in enumerate(shape.needs):
            if (
                quota is None
                or not need.total_gpus
                or self._gpus_held[shape.queue, shape.user] + need.total_gpus <= quota
            ):
                yield choice, need
            elif choice == 0:
                self._plan.limited[shape] = "quota"

    def _is_open_to(self, need: Need, site: NodeState) -> bool:
        built, is_eligible = self._snapshot.built, self._snapshot.is_eligible
        has_built = not need.build or built is None or (site.name, need.build) in built
        return has_built and (not is_eligible or is_eligible(need, site.node))

    def _ends_by(self, need: Need) -> float:
        return self._now + need.time_limit_s + need.grace_s

    def _seats(self, need: Need, search: Search) -> list[Seat]:
        """The best one for each rank, all in one pool, or none at all."""
        leads = (seat for seat in self._sites.seats(search, need.of_rank(0)) if self._is_open_to(need, seat.site))
        if need.nodes == 1:
            return list(islice(leads, 1))
        gangs: dict[str, list[Seat]] = {}
        for seat in leads:
            gangs.setdefault(seat.site.node.pool, [seat])
        for seat in self._sites.seats(search, need) if gangs else ():
            gang = gangs.get(seat.site.node.pool)
            if gang and len(gang) < need.nodes and seat.site is not gang[0].site and self._is_open_to(need, seat.site):
                gang.append(seat)
        return min((gang for gang in gangs.values() if len(gang) == need.nodes), key=_worst, default=[])

    def _start(self, waiting: Waiting, shape: Shape, choices: Sequence[tuple[int, Need]]) -> Need | None:
        may_borrow = shape.may_borrow and not shape.interactive and self._queues[shape.queue].preemptible

        def judge(site: NodeState, need: Need) -> Seat | None:
            if not site.now.fits(need):
                return None
            within = site.within(self._ends_by(need))
            on_loan = within is not None and not (site.now & within).fits(need)
            seat = Seat((on_loan, _packing(site, need), site.name), site, None if on_loan else within)
            return seat if may_borrow or not on_loan else None

        for choice, need in choices:
            if seats := self._seats(need, Search(("start", may_borrow), with_room, judge)):
                on_loan, bookings = _worst(seats)[0], []
                for rank, (_, site, within, *_) in enumerate(seats):
                    bookings.append(booking := (site.now & within).choose(need.of_rank(rank), sparing=site.left))
                    site.take(booking)
                    if within:
                        within.take(booking)
                    site.staying += (Running(waiting.job, shape, booking, self._now, on_loan),)
                self._sites.changed(seat.site for seat in seats)
                self._plan.starts.append(Start(waiting.job, shape, choice, bookings[0], on_loan, tuple(bookings[1:])))
                self._started.add(waiting.job)
                return need
        return None

    def _may_stop(self, site: NodeState, shape: Shape, *, recalling: bool) -> list[Running]:
        """Only the job whose reservation it is may recall a loan."""
        priority = self._queues[shape.queue].priority
        return [
            job
            for job in site.staying
            if (queue := self._queues[job.shape.queue]).preemptible
            and (queue.priority < priority or (recalling and job.on_loan and queue.priority == priority))
            and not job.stopping
            and not job.shape.interactive
            and job.job not in self._started
        ]

    def _cost(self, jobs: Sequence[Running]) -> Cost:
        lost = sum((job.booking.need.total_gpus or 0.01) * (self._now - job.started_at) for job in jobs)
        return len(jobs), max((self._queues[job.shape.queue].priority for job in jobs), default=0), lost

    def _claim(self, waiting: Waiting, shape: Shape, choices: Sequence[tuple[int, Need]]) -> Need | None:
        """Holds what is being freed for this job, after stopping as little more as it needs."""
        priority = self._queues[shape.queue].priority
        has_waited = self._now >= waiting.since + self._snapshot.reserve_after_s

        def sift(sites: Collection[NodeState], need: Need) -> list[NodeState]:
            in_flux = [site for site in sites if site.soon is not site.now or site.yields_to <= priority]
            return in_flux if need.nodes == 1 else list({*in_flux, *with_room(sites, need)})

        def judge(site: NodeState, need: Need) -> Seat | None:
            would_reserve = has_waited and site.node.pool not in self._reserved_pools
            candidates = self._may_stop(site, shape, recalling=would_reserve)
            if not candidates and site.soon is site.now and need.nodes == 1:
                return None
            # It starts only after their grace, and so ends that much later.
            delay_s = max((job.booking.need.grace_s for job in site.staying), default=0)
            within = site.within(self._ends_by(need) + delay_s)
            victims = choose_victims(need, site.soon, within, candidates, self._cost)
            return None if victims is None else Seat((self._cost(victims), site.name), site, within, victims)

        search = Search(("claim", priority, has_waited), sift, judge)
        options = [(choice, need, seats) for choice, need in choices if (seats := self._seats(need, search))]
        if not options:
            return None
        _, need, seats = min(options, key=lambda option: (any(s.victims for s in option[2]), option[0]))
        victims = {job.job: job for seat in seats for job in seat.victims}
        # A gang that is stopped on one node leaves them all.
        nodes = {booking.node for job in victims for booking in self._running[job].held}
        vacated = list(filter(None, map(self._sites.by_name.get, nodes)))
        for site in vacated:
            site.soon = freed(site.soon, [job for job in site.staying if job.job in victims])
            site.staying = tuple(job for job in site.staying if job.job not in victims)
        for rank, (_, site, within, *_) in enumerate(seats):
            site.soon = site.soon.copy()
            booking = (site.soon & within).choose(need.of_rank(rank), sparing=site.now)
            for room in filter(None, (site.soon, within)):
                room.take(booking)
            site.now &= site.soon
            site.staying += (
                Running(waiting.job, shape, booking, self._now, stopping=True, stops_by=self._ends_by(need)),
            )
        self._sites.changed([*vacated, *(seat.site for seat in seats)])
        self._plan.claims[waiting.job] = seats[0].site.name
        self._plan.preempts += [Preempt(job.job, waiting.job, job.on_loan) for job in victims.values()]
        return need

    @cached_property
    def _running(self) -> dict[int, Running]:
        return {job.job: job for job in self._snapshot.running}

    def _reserve(self, waiting: Waiting, shape: Shape, choices: Sequence[tuple[int, Need]]) -> None:
        """Keeps the nodes that will be ready first."""
        if self._now < (due_at := waiting.since + self._snapshot.reserve_after_s):
            self._wake(due_at)
            return

        def sift(sites: Collection[NodeState], need: Need) -> list[NodeState]:
            return [site for site in sites if site.node.pool not in self._reserved_pools]

        def judge(site: NodeState, need: Need) -> Seat | None:
            ready = self._when_ready(site, shape, need)
            return Seat((ready[0], site.name), site, ready[1]) if ready else None

        def guess(site: NodeState, need: Need) -> tuple[float, str]:
            return max(self._now, 0 if site.yields_to <= priority else site.lacks_gpus_until(need.gpus)), site.name

        priority = self._queues[shape.queue].priority
        search = Search(("reserve", priority), sift, judge, guess)
        if not (options := [(need, seats) for _, need in choices if (seats := self._seats(need, search))]):
            return
        need, seats = min(options, key=lambda option: _worst(option[1])[0])
        self._reserved_pools.add(pool := seats[0].site.node.pool)
        self._sites.changed(site for site in self._sites.by_name.values() if site.node.pool == pool)
        for rank, (_, site, room, *_) in enumerate(seats):
            assert room
            room.take(booking := room.choose(need.of_rank(rank), sparing=site.now))
            site.left, site.ready_at = room, _worst(seats)[0]
            self._plan.reservations.append(Reservation(waiting.job, site.name, site.ready_at, booking.gpu_ids))

    def _when_ready(self, site: NodeState, shape: Shape, need: Need) -> tuple[float, Capacity] | None:
        """When the job would fit if each job there ran to its limit, and what would be free then."""
        may_yield = site.yields_to <= self._queues[shape.queue].priority
        stoppable = self._may_stop(site, shape, recalling=True) if may_yield else []
        room, ready_at = freed(site.soon, stoppable), self._now
        for ends_by, _, job in sorted([(j.ends_by, j.job, j) for j in site.staying if j not in stoppable]):
            if ends_by > ready_at:
                if len(room.gpus) >= need.gpus and room.fits(need):
                    return ready_at, room
                ready_at = ends_by
            room.give_back(job.booking)
        return (ready_at, room) if room.fits(need) else None


def _packing(site: NodeState, need: Need) -> tuple[float, ...]:
    """Lowest is best. GPU jobs fill the nodes that are in use, and CPU jobs keep off those with GPUs."""
    if not need.gpus:
        return site.node.planned, bool(site.node.gpus), site.now.millicpus
    return site.node.planned, len(site.now.gpus) == len(site.node.gpus), len(site.now.gpus)
