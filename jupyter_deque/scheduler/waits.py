"""Why a job that could run is not running, in a sentence."""

from collections import Counter
from functools import cached_property

from jupyter_deque.model.text import count, listing
from jupyter_deque.model.units import rough_size
from jupyter_deque.scheduler.capacity import Capacity, gangs_in, suits
from jupyter_deque.scheduler.explain import gpus_in_words
from jupyter_deque.scheduler.forecast import Forecast
from jupyter_deque.scheduler.lending import as_borrower
from jupyter_deque.scheduler.occupancy import capacities_of
from jupyter_deque.scheduler.plan import Plan, plan
from jupyter_deque.scheduler.snapshot import Need, Shape, Snapshot, Waiting


class Outlook:
    """Answers for any number of jobs from one snapshot, which must not change meanwhile."""

    def __init__(self, snapshot: Snapshot, now: float, known_plan: Plan | None = None) -> None:
        self._snapshot = snapshot
        self.now = now
        self._known_plan = known_plan
        self._capacities = capacities_of(snapshot)
        self._shortages: dict[tuple[Need, int | None], str] = {}
        self._nearest: dict[Need, list[Capacity]] = {}
        self._free: dict[Need, int] = {}
        self.forecast = Forecast(snapshot, now)

    def lines_grew(self) -> None:
        """The one change that it can follow: jobs have joined behind others of their shape that can't start."""
        self.forecast = Forecast(self._snapshot, self.now)

    @cached_property
    def plan(self) -> Plan:
        return self._known_plan or plan(self._snapshot, self.now)

    def free(self, need: Need) -> int:
        """How many such jobs fit in what is free now."""
        if need not in self._free:
            self._free[need] = gangs_in([c for c in self._capacities.values() if c.node.is_for(need.user)], need)
        return self._free[need]

    def why_waiting(self, waiting: Waiting, shape: Shape) -> str:
        if node := self.plan.claims.get(waiting.job):
            return f"{'Resumes' if shape.turn else 'Starts'} on {node} as soon as the jobs in its way have stopped."
        need = as_borrower(shape.needs[0], shape, is_preemptible=self._snapshot.queues[shape.queue].preemptible)
        parts = [self._limit(shape) or self._shortage_of(need, waiting)]
        parts += [f"{r.node} is reserved for it" for r in self.plan.reservations if r.job == waiting.job]
        if ahead := self.forecast.place(waiting, shape) - 1:
            parts.append(f"{count(ahead, 'job')} {'is' if ahead == 1 else 'are'} ahead")
        return f"{'; '.join(parts)}."

    def _limit(self, shape: Shape) -> str | None:
        match self.plan.limited.get(shape):
            case "cap" if shape.cap:
                return f"Its sweep runs at most {count(shape.cap.most, 'job')} at once"
            case "quota":
                quota = self._snapshot.queues[shape.queue].max_gpus_per_user or 0
                if quota < shape.needs[0].total_gpus:
                    return f"Needs more GPUs than queue {shape.queue} now allows a user ({quota}), so move or cancel it"
                own = (job for job in self._snapshot.running if job.shape.user == shape.user)
                held = sum(job.gpus_in_quota for job in own if job.shape.queue == shape.queue)
                return f"Queue {shape.queue} allows each user {count(quota, 'GPU')}, and {shape.user} holds {held}"
        return None

    def _shortage_of(self, need: Need, waiting: Waiting) -> str:
        """Jobs that need the same lack the same, unless it is reserved for one of them."""
        key = need, next((kept.job for kept in self.plan.reservations if kept.job == waiting.job), None)
        if key not in self._shortages:
            self._shortages[key] = self._shortage(need, waiting)
        return self._shortages[key]

    def _nearest_first(self, need: Need) -> list[Capacity]:
        """By how near they come to fitting it."""

        def nearness(capacity: Capacity) -> tuple[bool, int, int]:
            gpus = min(capacity.count_gpus(need), need.gpus)
            return gpus == need.gpus and capacity.fits(need), gpus, capacity.millicpus

        if (size := need.size()._replace(time_limit_s=0, grace_s=0)) not in self._nearest:
            self._nearest[size] = sorted(self._capacities.values(), key=nearness, reverse=True)
        return self._nearest[size]

    def _shortage(self, need: Need, waiting: Waiting) -> str:
        is_eligible = self._snapshot.is_eligible or (lambda *_: True)
        eligible = (one for one in self._nearest_first(need.of_rank(0)) if is_eligible(need, one.node))
        if not (capacity := next((one for one in eligible if Capacity(one.node, ideal=True).fits(need)), None)):
            nodes = (node for node in self._snapshot.nodes if node.is_for(need.user))
            big_enough = [node for node in nodes if Capacity(node, ideal=True).fits(need)]
            if big_enough and not any(node.lasts(need.longest_s, self.now) for node in big_enough):
                return f"Waits for a new node: {big_enough[0].name} has too little time left"
            away = [f"{node.name} is {node.state}" for node in big_enough if node.state != "online"]
            if big_enough and not away:
                return "No node that is big enough has its account and its folder"
            return f"Waits for a node: {listing(away, 3)}" if away else "Needs more than any node offers now"
        if need.nodes > 1:
            fitting = [one for one in self._capacities.values() if one.fits(need) and is_eligible(need, one.node)]
            if not gangs_in(fitting, need):
                most = max(Counter(one.node.pool for one in fitting).values(), default=0)
                each = gpus_in_words(need) if need.gpus else count(need.millicpus / 1000, "CPU")
                have = f"{most} {'has' if most == 1 else 'have'}"
                lead = ", but none for its master too" if most >= need.nodes else ""
                return f"Needs {need.nodes} nodes of one pool with {each} each; {have} enough free{lead}"
        need = need.of_rank(0)
        if capacity.node.planned and not capacity.fits(need):
            return f"Pool {capacity.node.pool} is waiting for as many new nodes as it may have"
        name, free_gpus = capacity.node.name, capacity.count_gpus(need)
        if free_gpus < need.gpus:
            troubles = [str(gpu.trouble) for gpu in capacity.node.gpus if suits(gpu, need)]
            troubles += ["lent"] * (len(capacity.gpus.intersection(capacity.lent)) if not need.borrows else 0)
            words = {"outside": "used from outside", "lost": "not answering", "lent": "kept for idle kernels"}
            notes = "".join(f", {n} {text}" for kind, text in words.items() if (n := troubles.count(kind)))
            if need.gpu_ids:
                return (
                    f"Needs its own {'GPUs' if need.gpus > 1 else 'GPU'}; {name} has {free_gpus} of those free{notes}"
                )
            together = " on one node" if need.gpus > 1 else ""
            return f"Needs {gpus_in_words(need)}{together}; {name} has {free_gpus} free{notes}"
        for resource, number in need.units:
            if (free_units := len(capacity.free_units(resource))) < number:
                return f"Needs {number} of {resource}; {name} has {free_units} free"
        if capacity.millicpus < need.millicpus:
            return f"Needs {count(need.millicpus / 1000, 'CPU')}; {name} has {max(capacity.millicpus, 0) / 1000:g} free"
        if capacity.memory_bytes < need.memory_bytes:
            free = rough_size(max(capacity.memory_bytes, 0))
            return f"Needs {rough_size(need.memory_bytes)} of memory; {name} has {free} free"
        if claiming := [job for job, node in self.plan.claims.items() if node == name]:
            return f"What is free on {name} is held for job {claiming[0]}"
        if kept := [r.job for r in self.plan.reservations if r.node == name and r.job != waiting.job]:
            return f"What is free on {name} is reserved for job {kept[0]}, and only a shorter job could use it first"
        return "About to start"
