"""What people do to jobs that exist. A set's ref stands for the jobs that it has yet to make."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.queues import Queues, why_not_in
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.controller.pacing import batches, paced
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.queue_entry import running_of, shape_of
from jupyter_deque.model.errors import Conflict, Forbidden, Invalid
from jupyter_deque.model.job import JobRecord, Ref, set_ref
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.text import count, listing
from jupyter_deque.model.units import MAX_DURATION_S, format_duration
from jupyter_deque.scheduler.allowance import Allowance
from jupyter_deque.scheduler.plan import plan
from jupyter_deque.scheduler.snapshot import Shape, Snapshot


def require_waiting(job: JobRecord, done: str) -> JobRecord:
    if job.state != "pending":
        mend = f"deque rerun {job.id}" if job.ended else f"deque cancel {job.id}"
        raise Conflict(
            f"Job {job.id} is {job.state.replace('_', ' ')}, and only a waiting job can be {done}. Try: {mend}"
        )
    return job


def _in_queue(job: JobRecord, queue: Queue) -> JobRecord:
    return job.with_specs(queue=queue.name).but(queue=queue.name, request=job.request | {"queue": queue.name})


def _moved(job: JobRecord, queue: Queue) -> JobRecord:
    if (most_s := queue.longest_for(job.spec)) and not job.sets_time_limit:
        job = job.with_specs(time_limit=min(job.choice.time_limit_s, most_s))
    for choice in job.choices:
        if problem := why_not_in(queue, choice.spec):
            raise Invalid(problem)
    return _in_queue(job, queue)


@dataclass
class Actions:
    jobs: JobRepository
    queues: Queues
    nodes: Nodes
    clock: Callable[[], float]

    def cancel(self, caller: Caller, job_id: int) -> None:
        """Cancelling a job that has ended changes nothing, so a script needn't race it."""
        self.jobs.change([job_id], lambda job: lifecycle.cancel(job, f"Cancelled by {caller.name}.", self.clock()))

    def requeue(self, caller: Caller, job: JobRecord) -> None:
        if refusal := lifecycle.why_no_requeue(job):
            raise Conflict(refusal)
        reason = "Requeued at its own request." if caller.job == job.id else f"Requeued by {caller.name}."
        self.jobs.change([job.id], lambda job: lifecycle.requeue(job, reason, self.clock()))

    async def _change(self, refs: Iterable[Ref], how: Callable[[JobRecord], JobRecord]) -> None:
        async for batch in paced(batches(refs)):
            self.jobs.change(batch, how)

    async def hold(self, caller: Caller, refs: list[Ref]) -> None:
        """Those that wait. An owner's hold doesn't replace an admin's."""

        def held(job: JobRecord) -> JobRecord:
            held_by = job.held_by if job.user == caller.name else caller.name
            return job.but(held=True, held_by=held_by) if job.state == "pending" else job

        await self._change(refs, held)

    async def release(self, caller: Caller, refs: list[Ref]) -> None:
        """They return to their places. Releasing a job that isn't held changes nothing."""
        held: list[JobRecord] = []

        def released(job: JobRecord) -> JobRecord:
            if job.held:
                held.append(job)
            may_go = job.held and (caller.admin or not job.held_by)
            return job.but(held=False, held_by=None, released_at=self.clock()) if may_go else job

        await self._change(refs, released)
        if kept := [job for job in held if job.held_by and not caller.admin]:
            ids = sorted({job.id for job in kept})
            which = f"{'jobs' if ids[1:] else 'job'} {listing(map(str, ids), 5)}"
            others = " The others are released." if len(held) > len(kept) else ""
            raise Forbidden(f"Only an admin can release {which}, which {kept[0].held_by} has held. Ask one.{others}")

    async def move(self, caller: Caller, refs: list[Ref], queue_name: str) -> None:
        """Those that wait. If the queue doesn't allow one of them, none is moved."""
        queue = self.queues.for_job(caller, queue_name)

        def moved(job: JobRecord) -> JobRecord:
            return _moved(job, queue) if job.state == "pending" else job

        for job in self._one_of_each_kind(ref for ref in refs if isinstance(ref, int)):
            moved(job)
        await self._change(refs, moved)

    def _one_of_each_kind(self, job_ids: Iterable[int]) -> list[JobRecord]:
        entries = self.jobs.active.entries
        kinds = {id(entries[job_id]): job_id for job_id in job_ids if job_id in entries}
        return [self.jobs.get(job_id) for job_id in kinds.values()]

    def _in(self, queue: str) -> list[int]:
        return [job_id for job_id, entry in self.jobs.active.entries.items() if entry.shape.queue == queue]

    async def too_large_for(self, queue: Queue) -> list[int]:
        """Its waiting jobs that it could never start."""
        entries, verdicts, found = self.jobs.active.entries, dict[Shape, bool](), []
        async for batch in paced(batches(self._in(queue.name), 1000)):
            for job_id in (job_id for job_id in batch if job_id in entries and entries[job_id].state == "pending"):
                if (shape := entries[job_id].shape) not in verdicts:
                    verdicts[shape] = all(why_not_in(queue, choice.spec) for choice in self.jobs.get(job_id).choices)
                if verdicts[shape]:
                    found.append(job_id)
        return sorted(found)

    async def delete_queue(self, caller: Caller, name: str, move_to: str | None) -> None:
        self.queues.check_deletable(name)
        while any(found := (self._in(name), self._services_in(name))):  # more may come while these move
            ids, services = found
            if move_to is None or move_to == name:
                what = count(len(ids), "job") if ids else count(len(services), "service")
                them = "them" if len(ids or services) > 1 else "it"
                raise Conflict(f'Queue "{name}" has {what}. Let {them} end, or add --move-to QUEUE.')
            self.queues.for_job(caller, move_to)
            await self._change(
                [*services, *self.jobs.active.refs(ids)],
                lambda job: _in_queue(job, self.queues.for_job(caller, move_to)) if job.queue == name else job,
            )
        self.queues.delete(name)

    def _services_in(self, queue: str) -> list[Ref]:
        active = self.jobs.active
        return [
            set_ref(set_id)
            for set_id in active.services
            if (one := active.sets[set_id].service) and queue in (one.current.pattern.queue, one.newest.pattern.queue)
        ]

    def extend(self, job: JobRecord, seconds: float, snapshot: Snapshot) -> None:
        if job.ended or job.state == "stopping" or (job.deadline and job.deadline <= self.clock()):
            raise Conflict(f"Job {job.id} is past extending. Run it again with: deque rerun {job.id} --time …")
        most_s = self.queues.all()[job.queue].longest_for(job.spec) or MAX_DURATION_S
        if (left_s := most_s - job.choice.time_limit_s) < seconds:
            mend = f"Extend it by {format_duration(left_s)} or less." if left_s > 0 else "It has that already."
            raise Invalid(f'Queue "{job.queue}" allows a time limit of {format_duration(most_s)}. {mend}')
        choices = [
            choice.but(spec=choice.spec.but(time_limit=min(round(choice.time_limit_s + seconds, 3), most_s)))
            for choice in job.choices
        ]
        longer = job.but(choices=choices, sets_time_limit=True)
        if (spare_s := int(self._spare_s(job))) < seconds:
            mend = f"Extend it by {format_duration(spare_s)} or less." if spare_s > 0 else "Save a checkpoint."
            is_rented = any(node.rented for node in self.nodes.able(shape_of(job).needs[job.choices.index(job.choice)]))
            raise Conflict(f"Job {job.id} would outlast its {'machine' if is_rented else 'pilot'}. {mend}")
        if job.attempt:
            self._check_allowance(job, seconds, snapshot.allowance)
            self._check_reservations(longer, dataclasses.replace(snapshot, most_starts=None))
        self.jobs.commit([longer])

    def _spare_s(self, job: JobRecord) -> float:
        """How much longer than the job its nodes would last."""
        need = shape_of(job).needs[job.choices.index(job.choice)]
        if not job.attempt:
            return (self.nodes.longest_s(need) or 2 * MAX_DURATION_S) - need.longest_s
        ends_by = self.jobs.active.running[job.id].ends_by
        ends = (self.nodes.record(task.node).ends_at for task in job.attempt.tasks)
        return min((end - ends_by for end in ends if end), default=MAX_DURATION_S)

    def _check_allowance(self, job: JobRecord, seconds: float, allowance: Allowance) -> None:
        running = self.jobs.active.running[job.id]
        nodes = [node for booking in running.held if (node := self.nodes.by_name.get(booking.node))]
        if nodes and not allowance.after(nodes, running.ends_by + seconds - self.clock()):
            raise Conflict(
                f"Pool {nodes[0].pool} has too few node-hours left for that. Extend job {job.id} by less, or an admin "
                f"raises the cap with: deque pool set {nodes[0].pool} --max-node-hours N"
            )

    def _check_reservations(self, longer: JobRecord, snapshot: Snapshot) -> None:
        running, now = self.jobs.active.running, self.clock()
        extended = running | {longer.id: running_of(longer, shape_of(longer))}
        then = plan(dataclasses.replace(snapshot, running=extended.values()), now)
        ready_then = {reservation.job: reservation.ready_at for reservation in then.reservations}
        for reservation in plan(snapshot, now).reservations:
            if ready_then.get(reservation.job, float("inf")) > reservation.ready_at:
                mend = "Save a checkpoint, and run it again."
                if (left_s := int(reservation.ready_at - running[longer.id].ends_by)) > 0:
                    mend = f"Extend it by {format_duration(left_s)} or less."
                raise Conflict(
                    f"What job {longer.id} holds is reserved for job {reservation.job}, which has waited for it. {mend}"
                )
