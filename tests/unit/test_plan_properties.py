"""Random arrivals, ends, cancels and node changes, with the books kept apart from the scheduler's own."""

import random
from collections import Counter

import pytest

from jupyter_deque.formats.trace import Row
from jupyter_deque.model.queue import Queue
from jupyter_deque.scheduler import plan as planning
from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.occupancy import Occupancy
from jupyter_deque.scheduler.simulate import simulate
from jupyter_deque.scheduler.snapshot import Cap, Need, Running, Shape, Snapshot, Waiting, Where
from tests.support.scheduling import HOUR, QUEUES, node

NODES = [
    node("a", 4, cpus=8, model="A100", units={"rig": ["x", "y"]}),
    node("b", 8, cpus=12, model="L4"),
    node("c", 2, cpus=4, model="L4", pool="other"),
]


def amounts(need):
    return Counter(gpus=need.gpus, cpus=need.millicpus, memory=need.memory_bytes, **dict(need.units))


def capacity(node):
    return Counter(
        gpus=len(node.gpus), cpus=node.cpus * 1000, memory=node.memory_bytes, rig=len(node.units.get("rig", []))
    )


class Cluster:
    def __init__(self, seed):
        self.rng, self.now, self.nodes = random.Random(seed), 0, list(NODES)
        self.waiting, self.running, self.ends, self.lost_loans = {}, {}, {}, set()
        self.seen = Counter()

    def random_need(self):
        choose = self.rng.choice
        while True:
            need = Need(
                gpus=choose([0, 1, 1, 1, 2, 4, 8]), millicpus=choose([500, 1000, 4000]),
                memory_bytes=choose([0, 0, 24]),
                gpu_model=choose([None, None, "l4"]), units=choose([(), (), (), (("rig", 1),)]),
                where=Where(pool=choose([None, None, "other"])), time_limit_s=choose([1, 4, 24]) * HOUR, grace_s=30,
            )  # fmt: skip
            if any(Capacity(node).fits(need) for node in NODES):
                return need

    def arrive(self, job):
        needs = tuple(self.random_need() for _ in range(self.rng.choice([1, 1, 2])))
        queue = self.rng.choice([name for name in QUEUES if name != "capped" or needs[0].gpus <= 2])
        cap = self.rng.choice([None, None, Cap(1, 2)])
        self.waiting[job] = Waiting(job, self.now), Shape(needs, queue, self.rng.choice("uv"), cap=cap)

    def disturb(self):
        dice = self.rng.random()
        if dice < 0.08 and self.waiting:
            del self.waiting[self.rng.choice(list(self.waiting))]
        elif dice < 0.16 and self.running:
            self.stop(self.rng.choice(list(self.running)), returns=False)
        elif dice < 0.24:
            index = self.rng.randrange(len(NODES))
            troubled = [NODES[index].gpus[0].but(trouble="lost"), *NODES[index].gpus[1:]]
            self.nodes[index] = NODES[index].but(**self.rng.choice([{}, {}, {"state": "drained"}, {"gpus": troubled}]))

    def stop(self, job, *, returns):
        self.ends[job] = min(self.ends[job][0], self.now + 30), returns
        self.running[job] = self.running[job]._replace(stopping=True, stops_by=self.now + 30)

    def snapshot(self):
        lines = {}
        for _, (waiting, shape) in sorted(self.waiting.items()):
            lines.setdefault(shape, []).append(waiting)
        return Snapshot(nodes=self.nodes, queues=QUEUES, running=list(self.running.values()), waiting=lines)

    def decide(self):
        decided = planning.plan(self.snapshot(), self.now)
        self.check_preemptions(decided)
        for start in decided.starts:
            self.check_start(start)
            del self.waiting[start.job]
            self.running[start.job] = Running(start.job, start.shape, start.booking, self.now, start.on_loan)
            self.ends[start.job] = self.now + self.rng.random() * start.booking.need.time_limit_s, False
        for order in decided.preempts:
            assert not (order.recalls_loan and order.job in self.lost_loans), "a loan is lost twice"
            self.lost_loans |= {order.job} if order.recalls_loan else set()
            self.stop(order.job, returns=True)
        self.check_books()
        self.seen.update(preempts=len(decided.preempts), loans=sum(start.on_loan for start in decided.starts))

    def check_start(self, start):
        (node,) = [node for node in self.nodes if node.name == start.booking.node]
        need, cards = start.booking.need, [gpu for gpu in node.gpus if gpu.id in start.booking.gpu_ids]
        assert (node.state, len(cards), need) == ("online", need.gpus, start.shape.needs[start.choice])
        assert all(not gpu.trouble and need.gpu_model in (None, gpu.model.lower()) for gpu in cards)
        assert need.where.pool in (None, node.pool)
        assert not start.on_loan or QUEUES[start.shape.queue].preemptible

    def check_preemptions(self, decided):
        for order in decided.preempts:
            victim, (_, shape) = self.running[order.job], self.waiting[order.for_job]
            queue, priority = QUEUES[victim.shape.queue], QUEUES[shape.queue].priority
            assert queue.preemptible
            assert queue.priority < priority or (victim.on_loan and queue.priority == priority)
        alone = len(decided.claims) == 1 and not decided.starts and not decided.reservations
        if decided.preempts and alone and len(self.waiting[decided.preempts[0].for_job][1].needs) == 1:
            # With all its victims gone the job fits, and with any one of them spared it doesn't.
            victims, ((job, name),) = {order.job for order in decided.preempts}, decided.claims.items()
            fits = [self.would_fit(job, name, gone) for gone in (victims, *(victims - {one} for one in victims))]
            assert fits == [True] + [False] * len(victims), "a job is stopped needlessly"
            self.seen.update(checked=1)

    def would_fit(self, job, name, gone):
        capacity, shape = Capacity(next(node for node in self.nodes if node.name == name)), self.waiting[job][1]
        for other in self.running.values():
            if other.booking.node == name and not other.stopping and other.job not in gone:
                capacity.take(other.booking)
        return capacity.fits(shape.needs[0])

    def check_books(self):
        jobs = self.running.values()
        held = Counter((job.booking.node, item) for job in jobs for item in (*job.booking.gpu_ids, *job.booking.units))
        assert max(held.values(), default=1) == 1, "something is booked twice"
        for each in NODES:
            assert sum((amounts(j.booking.need) for j in jobs if j.booking.node == each.name), Counter()) <= capacity(
                each
            )
        for user in "uv":
            assert sum(j.booking.need.gpus for j in jobs if (j.shape.queue, j.shape.user) == ("capped", user)) <= 2
        assert sum(job.shape.cap is not None for job in jobs) <= 2

    def advance(self, to):
        self.now = min([to, *(end for end, _ in self.ends.values())])
        for job in [job for job, (end, _) in self.ends.items() if end <= self.now]:
            shape, (_, returns) = self.running.pop(job).shape, self.ends.pop(job)
            if returns:
                self.waiting[job] = Waiting(job, 0), shape._replace(may_borrow=job not in self.lost_loans)
        self.decide()

    def run(self, jobs):
        for job in range(jobs):
            next_at = self.now + self.rng.expovariate(1 / HOUR)
            self.arrive(job)
            self.disturb()
            while self.now < next_at:
                self.advance(next_at)
        self.nodes = list(NODES)
        self.decide()
        for _ in range(20 * jobs):
            self.advance(self.now + 24 * HOUR)
            if not self.running:
                break
        assert not self.waiting, "a feasible job never started"


@pytest.mark.parametrize("seeds", [range(start, start + 10) for start in range(0, 40, 10)], ids=str)
def test_the_promises_hold_through_random_histories(seeds):
    seen = Counter()
    for seed in seeds:
        (cluster := Cluster(seed)).run(80)
        seen += cluster.seen
    assert min(seen["preempts"], seen["loans"], seen["checked"]) > 0, "these histories tried too little"


@pytest.mark.parametrize(
    ("name", "broken", "caught"),
    [
        (
            "choose_victims",
            lambda need, capacity, within, jobs, cost: jobs if planning.freed(capacity, jobs).fits(need) else None,
            "needlessly",
        ),
        ("occupancies_of", lambda s: {n.name: Occupancy(n, ()) for n in s.nodes if n.state == "online"}, "twice|<="),
    ],
)
def test_the_checks_catch_a_broken_scheduler(monkeypatch, name, broken, caught):
    monkeypatch.setattr(planning, name, broken)
    with pytest.raises(AssertionError, match=caught):
        [Cluster(seed).run(80) for seed in range(10)]


@pytest.mark.parametrize("preemptible", [False, True])
def test_a_stream_of_small_jobs_cannot_starve_a_big_one(preemptible):
    rows = [Row(second, 1, 350) for second in range(0, 50_000, 100)] + [Row(1050, 4, 10)]
    rules = {"time_limit_s": 400, "reserve_after_s": 1800}
    big = simulate(rows, [4], Queue(name="q", preemptible=preemptible), **rules)["jobs"][-1]
    assert 1800 < big["end_s"] - big["submit_s"] <= 1800 + 400 + 10
