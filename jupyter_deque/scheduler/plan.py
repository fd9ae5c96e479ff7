"""One pass of the scheduler. docs/scheduling.md has the rules, with their reasons."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

from jupyter_deque.model.node import Node
from jupyter_deque.scheduler.allowance import Allowance
from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.lending import as_borrower, in_the_way_of, may_recall, would_make_way
from jupyter_deque.scheduler.node_states import NodeState, NodeStates, Search, Seat, might_fit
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

    def within(self, allowance: Allowance, nodes: Mapping[str, Node]) -> Allowance | None:
        """What it leaves of that. None if it does not fit."""
        own = [nodes[booking.node] for booking in (self.booking, *self.others)]
        return allowance.after(own, self.booking.need.longest_s)


class Preempt(NamedTuple):
    job: int
    for_job: int
    recalls_loan: bool


class MakeWay(NamedTuple):
    job: int
    for_job: int
    is_recall: bool = False
    """It has a GPU that the other lent."""


class Reservation(NamedTuple):
    job: int
    node: str
    ready_at: float
    gpu_ids: tuple[str, ...] = ()


@dataclass
class Plan:
    starts: list[Start] = field(default_factory=list)
    preempts: list[Preempt] = field(default_factory=list)
    suspends: list[MakeWay] = field(default_factory=list)
    culls: list[MakeWay] = field(default_factory=list)
    """Suspended jobs whose memory is needed."""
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
        self._snapshot = snapshot
        self._now = now
        self._queues = snapshot.queues
        self._plan = Plan()
        self._states = NodeStates(occupancies_of(snapshot))
        self._reserved_pools: set[str] = set()
        self._started: set[int] = set()
        self._gpus_held: Counter[tuple[str, str]] = Counter()
        self._sweeps: Counter[int] = Counter()
        has_quotas = any(queue.max_gpus_per_user is not None for queue in self._queues.values())
        if has_quotas or any(shape.cap for shape in snapshot.waiting):
            for job in snapshot.running:
                self._count(job.shape, job.gpus_in_quota)
        preemptible = {name for name, queue in self._queues.items() if queue.preemptible}
        for state in self._states.by_name.values():
            if state.occupancy.has_stopping or not preemptible.isdisjoint(state.occupancy.queues):
                self._see_who_may_leave(state)
            if state.occupancy.has_suspended or (snapshot.idle and any(j.job in snapshot.idle for j in state.staying)):
                state.yields_to = -math.inf

    def _see_who_may_leave(self, state: NodeState) -> None:
        state.staying = ()
        for job in state.occupancy.jobs:
            if job.stopping and self._now < job.ends_by + STUCK_AFTER_S:
                state.soon = freed(state.soon, [job])
                self._wake(job.ends_by + STUCK_AFTER_S)
                continue
            state.staying += (job,)
            if (queue := self._queues[job.shape.queue]).preemptible:
                state.yields_to = min(state.yields_to, queue.priority + (not job.on_loan))

    def run(self) -> Plan:
        returning = [self._running.get(shape.resumes) for shape in self._snapshot.waiting if shape.resumes]
        for lender in sorted((job for job in returning if job and job.booking.lends), key=lambda job: job.seniority):
            self._take_back(lender)
        turns = Turns(self._snapshot)
        for waiting, shape in turns:
            if shape.resumes and (waiting.job in self._started or waiting.job in self._plan.claims):
                continue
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

    def _take_back(self, lender: Running) -> None:
        """It waits for no turn, and for no CPU: those are only shared, and its memory is still its own."""
        if not (state := self._states.by_name.get(lender.booking.node)):
            return
        need, gpu_ids = lender.shape.needs[0], lender.booking.lends
        booking, holders = Booking(state.name, need, gpu_ids), in_the_way_of(lender, state.staying)
        # Others will do, unless they may have been freed or reserved for someone who waits.
        if not state.now.gpus.issuperset(gpu_ids) and state.now.fits(need) and len(self._snapshot.waiting) == 1:
            booking, holders = state.now.choose(need), []
        if state.now.gpus.issuperset(booking.gpu_ids):
            state.take(booking)
            self._plan.starts.append(Start(lender.job, lender.shape, 0, booking, on_loan=False))
            self._started.add(lender.job)
        elif may_recall(lender, holders) and freed(state.soon, holders).gpus.issuperset(gpu_ids):
            victims = [
                job._replace(keeps=job.booking.suspended(lending=True)) if job.shape.yields else job for job in holders
            ]
            # One that is being resumed, or has not stopped in good time, can only be waited for.
            self._stop([job for job in victims if not job.stopping and not job.is_resuming], lender.job, is_recall=True)
            state.soon = state.soon.copy()
            state.soon.take(booking)
            state.now &= state.soon
            self._plan.claims[lender.job] = state.name
        else:
            return
        state.staying += (lender._replace(booking=booking, is_suspended=False, stops_by=self._ends_by(need)),)
        self._states.changed([state])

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
        queue = self._queues[shape.queue]
        quota = queue.max_gpus_per_user
        if shape.resumes and self._lends(shape.resumes):
            quota = None  # what it has lent is counted already
        for choice, need in enumerate(shape.needs):
            if (
                quota is None
                or not (gpus := need.total_gpus)
                or self._gpus_held[shape.queue, shape.user] + gpus <= quota
            ):
                yield choice, as_borrower(need, shape, is_preemptible=queue.preemptible)
            elif choice == 0:
                self._plan.limited[shape] = "quota"

    def _lends(self, job_id: int) -> bool:
        return job_id in self._running and bool(self._running[job_id].booking.lends)

    def _within(self, state: NodeState, need: Need, delay_s: float = 0) -> Capacity | None:
        """A kernel that joined those who share a reserved GPU could put the reservation off for ever."""
        is_shared = state.left and (state.now.lent or any(job.job in self._snapshot.idle for job in state.staying))
        return state.within(math.inf if is_shared and need.borrows == "suspended" else self._ends_by(need) + delay_s)

    def _is_open_to(self, need: Need, state: NodeState) -> bool:
        built, is_eligible = self._snapshot.built, self._snapshot.is_eligible
        has_built = not need.build or built is None or (state.name, need.build) in built
        return has_built and (not is_eligible or is_eligible(need, state.node))

    def _ends_by(self, need: Need) -> float:
        return self._now + need.time_limit_s + need.grace_s

    def _seats(self, need: Need, search: Search) -> list[Seat]:
        """The best one for each rank, all in one pool, or none at all."""
        leads = (seat for seat in self._states.seats(search, need.of_rank(0)) if self._is_open_to(need, seat.state))
        if need.nodes == 1:
            return list(islice(leads, 1))
        gangs: dict[str, list[Seat]] = {}
        for seat in leads:
            gangs.setdefault(seat.state.node.pool, [seat])
        if not gangs:
            return []
        for seat in self._states.seats(search, need):
            gang = gangs.get(seat.state.node.pool, [])
            if 0 < len(gang) < need.nodes and seat.state is not gang[0].state and self._is_open_to(need, seat.state):
                gang.append(seat)
        return min((gang for gang in gangs.values() if len(gang) == need.nodes), key=_worst, default=[])

    def _start(self, waiting: Waiting, shape: Shape, choices: Sequence[tuple[int, Need]]) -> Need | None:
        may_borrow = shape.may_borrow and not shape.interactive and self._queues[shape.queue].preemptible

        def judge(state: NodeState, need: Need) -> Seat | None:
            if not state.now.fits(need):
                return None
            within = self._within(state, need)
            on_loan = within is not None and not (state.now & within).fits(need)
            rank_by = on_loan, state.now.must_borrow(need), _packing(state, need), state.name
            seat = Seat(rank_by, state, None if on_loan else within)
            return seat if may_borrow or not on_loan else None

        for choice, need in choices:
            if seats := self._seats(need, Search(("start", may_borrow), might_fit, judge)):
                on_loan, bookings = _worst(seats)[0], []
                for rank, (_, state, within, *_) in enumerate(seats):
                    bookings.append(booking := (state.now & within).choose(need.of_rank(rank), sparing=state.left))
                    state.take(booking)
                    if within:
                        within.take(booking)
                    state.staying += (Running(waiting.job, shape, booking, self._now, on_loan),)
                self._states.changed(seat.state for seat in seats)
                self._plan.starts.append(Start(waiting.job, shape, choice, bookings[0], on_loan, tuple(bookings[1:])))
                self._started.add(waiting.job)
                return need
        return None

    def _may_stop(self, state: NodeState, shape: Shape, *, recalling: bool) -> list[Running]:
        """Only the job whose reservation it is may recall a loan."""
        priority = self._queues[shape.queue].priority
        return [
            job
            for job in state.staying
            if (queue := self._queues[job.shape.queue]).preemptible
            and (queue.priority < priority or (recalling and job.on_loan and queue.priority == priority))
            and not job.stopping
            and not job.shape.interactive
            and not job.is_suspended
            and job.job not in self._plan.claims
            and job.job not in self._started
        ]

    def _cost(self, jobs: Sequence[Running]) -> Cost:
        costs = list(map(self._cost_of, jobs))
        return len(jobs), max((rank for rank, _ in costs), default=0), sum(lost for _, lost in costs)

    def _cost_of(self, job: Running) -> tuple[float, float]:
        """Lending loses nothing, and the longest idle is least likely to be back. Culling comes last."""
        if job.keeps:
            return -math.inf, self._snapshot.idle[job.job]
        if job.is_suspended:
            return math.inf, job.ends_by
        lost = (job.booking.need.total_gpus or 0.01) * (self._now - job.started_at)
        return self._queues[job.shape.queue].priority, lost

    def _claim(self, waiting: Waiting, shape: Shape, choices: Sequence[tuple[int, Need]]) -> Need | None:
        """Holds what is being freed for this job, after stopping as little more as it needs."""
        priority = self._queues[shape.queue].priority
        has_waited = self._now >= waiting.since + self._snapshot.reserve_after_s

        def sift(states: Collection[NodeState], need: Need) -> list[NodeState]:
            in_flux = [state for state in states if state.soon is not state.now or state.yields_to <= priority]
            return in_flux if need.nodes == 1 else list({*in_flux, *might_fit(states, need)})

        def judge(state: NodeState, need: Need) -> Seat | None:
            would_reserve = has_waited and state.node.pool not in self._reserved_pools
            candidates = self._may_stop(state, shape, recalling=would_reserve)
            candidates += would_make_way(state.staying, need, self._snapshot)
            if not candidates and state.soon is state.now and need.nodes == 1:
                return None
            # It starts only after their grace, and so ends that much later.
            delay_s = max((job.booking.need.grace_s for job in state.staying), default=0)
            within = self._within(state, need, delay_s)
            victims = choose_victims(need, state.soon, within, candidates, self._cost)
            return None if victims is None else Seat((self._cost(victims), state.name), state, within, victims)

        search = Search(("claim", priority, has_waited), sift, judge)
        options = [(choice, need, seats) for choice, need in choices if (seats := self._seats(need, search))]
        if not options:
            return None
        _, need, seats = min(options, key=lambda option: (any(s.victims for s in option[2]), option[0]))
        self._stop([job for seat in seats for job in seat.victims], waiting.job)
        for rank, (_, state, within, *_) in enumerate(seats):
            state.soon = state.soon.copy()
            booking = (state.soon & within).choose(need.of_rank(rank), sparing=state.now)
            for capacity in filter(None, (state.soon, within)):
                capacity.take(booking)
            state.now &= state.soon
            state.staying += (
                Running(waiting.job, shape, booking, self._now, stopping=True, stops_by=self._ends_by(need)),
            )
        self._states.changed(seat.state for seat in seats)
        self._plan.claims[waiting.job] = seats[0].state.name
        return need

    def _stop(self, jobs: Sequence[Running], for_job: int, *, is_recall: bool = False) -> None:
        victims = {job.job: job for job in jobs}
        # A gang that is stopped on one node leaves them all.
        nodes = {booking.node for job in victims for booking in self._running[job].held}
        for state in filter(None, map(self._states.by_name.get, nodes)):
            leaving = [job._replace(keeps=victims[job.job].keeps) for job in state.staying if job.job in victims]
            state.soon = freed(state.soon, leaving)
            state.staying = tuple(job for job in state.staying if job.job not in victims)
            self._states.changed([state])
        for job in victims.values():
            if job.keeps:
                self._plan.suspends.append(MakeWay(job.job, for_job, is_recall))
            elif job.is_suspended:
                self._plan.culls.append(MakeWay(job.job, for_job))
            else:
                self._plan.preempts.append(Preempt(job.job, for_job, job.on_loan))

    @cached_property
    def _running(self) -> dict[int, Running]:
        return {job.job: job for job in self._snapshot.running}

    def _reserve(self, waiting: Waiting, shape: Shape, choices: Sequence[tuple[int, Need]]) -> None:
        """Keeps the nodes that will be ready first."""
        if self._now < (due_at := waiting.since + self._snapshot.reserve_after_s):
            self._wake(due_at)
            return

        def sift(states: Collection[NodeState], need: Need) -> list[NodeState]:
            return [state for state in states if state.node.pool not in self._reserved_pools]

        def judge(state: NodeState, need: Need) -> Seat | None:
            ready = self._when_ready(state, shape, need)
            return Seat((ready[0], state.name), state, ready[1]) if ready else None

        def guess(state: NodeState, need: Need) -> tuple[float, str]:
            return max(self._now, 0 if state.yields_to <= priority else state.lacks_gpus_until(need.gpus)), state.name

        priority = self._queues[shape.queue].priority
        search = Search(("reserve", priority), sift, judge, guess)
        if not (options := [(need, seats) for _, need in choices if (seats := self._seats(need, search))]):
            return
        need, seats = min(options, key=lambda option: _worst(option[1])[0])
        self._reserved_pools.add(pool := seats[0].state.node.pool)
        self._states.changed(state for state in self._states.by_name.values() if state.node.pool == pool)
        for rank, (_, state, capacity, *_) in enumerate(seats):
            assert capacity
            capacity.take(booking := capacity.choose(need.of_rank(rank), sparing=state.now))
            state.left, state.ready_at = capacity, _worst(seats)[0]
            self._plan.reservations.append(Reservation(waiting.job, state.name, state.ready_at, booking.gpu_ids))

    def _when_ready(self, state: NodeState, shape: Shape, need: Need) -> tuple[float, Capacity] | None:
        """When the job would fit if each job there ran to its limit, and what would be free then."""
        may_yield = state.yields_to <= self._queues[shape.queue].priority
        stoppable = self._may_stop(state, shape, recalling=True) if may_yield else []
        capacity, ready_at = freed(state.soon, stoppable), self._now
        for ends_by, _, job in sorted([(j.ends_by, j.job, j) for j in state.staying if j not in stoppable]):
            if ends_by > ready_at:
                if len(capacity.gpus) >= need.gpus and capacity.fits(need):
                    return ready_at, capacity
                ready_at = ends_by
            capacity.give_back(job.booking)
        return (ready_at, capacity) if capacity.fits(need) else None


def _packing(state: NodeState, need: Need) -> tuple[float, ...]:
    """Lowest is best. GPU jobs fill the nodes that are in use, and CPU jobs keep off those with GPUs."""
    if not need.gpus:
        return state.node.planned, bool(state.node.gpus), state.now.millicpus
    return state.node.planned, len(state.now.gpus) == len(state.node.gpus), len(state.now.gpus)
