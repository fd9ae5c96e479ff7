"""Why a job waits and when it should start. This is worked out only for the jobs that someone asks about."""

import dataclasses
import time
from dataclasses import dataclass
from datetime import datetime

from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.lost_attempts import LostAttempts
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.fleet.scaler import Scaler
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.reconcile.builds import Builds
from jupyter_deque.controller.reconcile.planner import Planner
from jupyter_deque.controller.store.active_jobs import ActiveJobs
from jupyter_deque.controller.store.queue_entry import shape_of, turn_of
from jupyter_deque.model.base import Json
from jupyter_deque.model.begin import in_words
from jupyter_deque.model.job import JobRecord, set_ref
from jupyter_deque.model.text import listing
from jupyter_deque.model.units import rough_duration
from jupyter_deque.protocol.api import Offer, Preview
from jupyter_deque.protocol.apps import Wait
from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.forecast import MAX_PLACE
from jupyter_deque.scheduler.snapshot import Need, Shape
from jupyter_deque.scheduler.waits import Outlook


def _out_of_line(job: JobRecord) -> Json:
    if job.held and job.held_by:
        return {"reason": f"Held by {job.held_by}. Only an admin can release it.", "held_by": job.held_by}
    if job.held:
        return {"reason": f"Held. Let it go with: deque release {job.id}"}
    if job.unattended:
        return {"reason": "Waits for its Jupyter server or terminal to come back."}
    if job.waits_for or job.waits_for_sets:
        groups = {"job": list(map(str, job.waits_for)), "sweep": list(map(set_ref, job.waits_for_sets))}
        others = [f"{noun}{'s' if ids[1:] else ''} {listing(ids, 5)}" for noun, ids in groups.items() if ids]
        return {"reason": f"Waits for {' and '.join(others)} to end."}
    if job.waits_to_begin:
        when = datetime.fromisoformat(str(job.spec.begin))
        return {
            "reason": f"Waits until {in_words(when)}, and queues in {rough_duration(when.timestamp() - time.time())}."
        }
    if job.awaits_point:
        return {"reason": "Its parameters are chosen when its turn nears, from the results until then."}
    pause = rough_duration((job.retry_at or 0) - time.time())
    cause = job.reason.rstrip(".") or f"Attempt {len(job.attempts)} did not succeed"
    return {"reason": f"{cause}, so it queues again in {pause}."}


def _in_line(job: JobRecord, shape: Shape, outlook: Outlook, max_place: int, building: str | None) -> Json:
    turn = turn_of(job)
    place = outlook.forecast.place(turn, shape)
    if building:
        return {"reason": building, "place": place}
    is_back = job.attempts and job.attempts[-1].outcome in ("preempted", "requeued")
    story = f"{job.attempts[-1].reason} " if is_back else ""
    start = outlook.forecast.start(turn, shape, max_place)
    return {"reason": story + outlook.why_waiting(turn, shape), "place": place, "estimated_start": start}


@dataclass
class Waits:
    active: ActiveJobs
    nodes: Nodes
    probes: Probes
    scaler: Scaler
    lost: LostAttempts
    disk: DiskWatch
    builds: Builds
    planner: Planner
    health: Health

    def of(self, job: JobRecord, max_place: int, *, in_full: bool) -> Json:
        """The fields that tell of a waiting job's prospects. Only one up to `max_place` gets an estimate."""
        if job.is_in_line and job.user in self.disk.turned_away:
            return {"reason": f"Waits for space on the controller's disk. {job.user} takes too much: deque storage"}
        if reason := self.lost.why_held(job):
            return {"reason": reason}
        if not job.is_in_line:
            return _out_of_line(job)
        shape = self.active.entries[job.id].shape
        return _in_line(job, shape, self.planner.outlook(), max_place, self._held_up(job, shape, in_full))

    def to_resume(self, job: JobRecord, max_place: int) -> Json:
        return _in_line(job, self.active.entries[job.id].shape, self.planner.outlook(), max_place, None)

    def for_visitors(self, job: JobRecord) -> Wait:
        """Of a replica that waits to start or to wake."""
        fields = self.to_resume(job, MAX_PLACE) if job.attempt else self.of(job, MAX_PLACE, in_full=False)
        return Wait(reason=f"It has to start first. {fields['reason']}", ready_at=fields.get("estimated_start"))

    def _held_up(self, job: JobRecord, shape: Shape, in_full: bool) -> str | None:
        """By something other than the queue."""
        current = shape.needs[job.choices.index(job.choice)]
        for need in dict.fromkeys([current, *shape.needs]):
            if reason := self._why_no_new_node(job, need):
                return reason
        return self.builds.why_waiting(job, shape, in_full=in_full)

    def _why_no_new_node(self, job: JobRecord, need: Need) -> str | None:
        planned = (node for node in self.nodes.planned if node.is_for(job.user) and node.lasts(need.longest_s, 0))
        for node in (node for node in planned if need.travels and Capacity(node).fits(need)):
            if refusal := self.probes.of_new_nodes(need.probe, node.pool):
                if not any(self.probes.is_eligible(need, other) for other in self.nodes.able(need)):
                    return f"Pool {node.pool} adds no node for it. {refusal.problem} Then: deque pool set {node.pool}"
            elif reason := self.scaler.why_over_cap(need, node) or self.scaler.why_waiting(node.pool):
                return reason
        return None

    def _pool_that_rents(self, shape: Shape) -> str | None:
        fitting = (node for need in shape.needs for node in self.nodes.able(need))
        return next((node.pool for node in fitting if node.planned and node.rented), None)

    async def preview(self, job: JobRecord, jobs: int) -> Preview:
        """`job` is the first of so many."""
        now = time.time()
        turn, shape, snapshot = turn_of(job), shape_of(job), self.planner.snapshot()
        line = {shape: [*snapshot.waiting.get(shape, ()), turn]} if job.is_in_line else {}
        outlook = Outlook(dataclasses.replace(snapshot, waiting={**snapshot.waiting, **line}, built=None), now)
        if job.is_in_line:
            prospects = _in_line(job, shape, outlook, MAX_PLACE, None)
        else:
            prospects = {"reason": job.reason} if job.ended else _out_of_line(job)
        if start := next((start for start in outlook.plan.starts if start.job == job.id), None):
            job = job.but(template=job.choices[start.choice].template)
            prospects = {"reason": "It would start now.", "estimated_start": now}
            if (first := self.nodes.by_name[start.booking.node]).planned:
                prospects, start = {"reason": f"It would wait for pool {first.pool} to add a node."}, None
            elif job.spec.environment.image and await self.health.is_engine_down(first.name):
                reason = f"It could not start on {first.name}, whose container engine does not answer."
                prospects, start = {"reason": reason}, None
        elif node := outlook.plan.claims.get(job.id):
            prospects["reason"] = f"It would start on {node} once the jobs in its way had stopped."
        elif job.is_in_line and not prospects.get("estimated_start") and (pool := self._pool_that_rents(shape)):
            prospects["reason"] = f"It would wait for pool {pool} to rent a machine."
        return Preview(
            **{"place": None, "estimated_start": None} | prospects,
            jobs=jobs,
            starts_now=start is not None,
            template=job.template,
            queue=job.queue,
            preempts=[order.job for order in outlook.plan.preempts if order.for_job == job.id],
            offers=[
                Offer(template=c.template, free=outlook.free(need))
                for c, need in zip(job.choices, shape.needs, strict=True)
            ],
            spec=job.spec.masked(),
            warnings=job.warnings,
        )
