"""Jobs as the API shows them. Reasons are worked out here, for the jobs asked about."""

from __future__ import annotations

import dataclasses
import operator
import time
from collections.abc import Callable, Sequence
from functools import cached_property

from pydantic_core import to_json

from jupyter_deque.controller.api.views.base import View
from jupyter_deque.controller.store.queue_entry import shape_of, turn_of
from jupyter_deque.model.base import Json
from jupyter_deque.model.environment import MASK
from jupyter_deque.model.job import Job, JobFacts, JobRecord
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import listing
from jupyter_deque.model.units import rough_duration
from jupyter_deque.protocol.api import Offer, Preview
from jupyter_deque.scheduler.capacity import Capacity
from jupyter_deque.scheduler.forecast import MAX_PLACE
from jupyter_deque.scheduler.snapshot import Need
from jupyter_deque.scheduler.waits import Outlook
from jupyter_deque.transport.messages import SILENCE_S

MAX_SHOWN = 5000


def _without_secrets(spec: Spec) -> Spec:
    return spec.but(environment=spec.environment.but(variables=dict.fromkeys(spec.environment.variables, MASK)))


def _for_others(job: Job) -> Job:
    """Everyone sees who holds what. What a job runs, and what it said, are its owner's."""
    spec = (
        Spec()
        .but(
            **{
                name: getattr(job.spec, name)
                for name in ("name", "kind", "queue", "resources", "placement", "time_limit")
            }
        )
        .but(distributed=job.spec.distributed.but(conf=""))
    )
    reason = "" if job.state == "failed" else job.reason
    attempts = [attempt.but(reason="") for attempt in job.attempts]
    return job.but(
        spec=spec,
        reason=reason,
        attempts=attempts,
        output=None,
        variables_folder="",
        commit=None,
        tracking_url=None,
        progress=None,
        metrics={},
        point={},
        warnings=[],
    )


def _prospects(job: JobRecord, outlook: Outlook, max_place: int, building: str | None = None) -> Json:
    if job.held and job.held_by:
        return {"reason": f"Held by {job.held_by}. Only an admin can release it.", "held_by": job.held_by}
    if job.held:
        return {"reason": f"Held. Let it go with: deque release {job.id}"}
    if job.unattended:
        return {"reason": "Waits for its Jupyter server or terminal to come back."}
    if job.waits_for:
        others = listing(map(str, sorted(job.waits_for)), 5)
        return {"reason": f"Waits for {'jobs' if job.waits_for[1:] else 'job'} {others} to end."}
    if job.retry_at:
        pause = rough_duration(job.retry_at - time.time())
        cause = job.reason.rstrip(".") or f"Attempt {len(job.attempts)} did not succeed"
        return {"reason": f"{cause}, so it queues again in {pause}."}
    turn, shape = turn_of(job), shape_of(job)
    place = outlook.forecast.place(turn, shape)
    if building:
        return {"reason": building, "place": place}
    story = f"{job.attempts[-1].reason} " if job.attempts and job.attempts[-1].outcome == "preempted" else ""
    start = outlook.forecast.start(turn, shape, max_place)
    return {"reason": story + outlook.why_waiting(turn, shape), "place": place, "estimated_start": start}


class JobView(View):
    @cached_property
    def _name_template(self) -> Callable[[str | None, str], str | None]:
        return self._core.templates.names_for(self._caller)

    def _template_names(self, record: JobRecord) -> dict[str | None, str | None]:
        """The caller's names for its templates, by its owner's. Empty where there is nothing to rename."""
        if not record.template or record.user == self._caller.name:
            return {}
        return {choice.template: self._name_template(choice.template_for_all, record.user) for choice in record.choices}

    def job(self, record: JobRecord, *, max_place: int = MAX_PLACE) -> Job:
        """Only a job up to `max_place` gets an estimate."""
        loop = self._core.loop
        job = Job(
            **{name: getattr(record, name) for name in JobFacts.model_fields},
            spec=_without_secrets(record.spec),
            deadline=record.deadline,
            output=str(self._core.outputs.folder(record)),
            variables_folder=record.variables_folder,
        )
        if names := self._template_names(record):
            attempts = [attempt.but(template=names.get(attempt.template)) for attempt in job.attempts]
            job = job.but(template=names[job.template], attempts=attempts)
        mine = self._caller.may_manage(record.user)
        if record.is_in_line and record.user in self._core.disk.turned_away:
            job = job.but(
                reason=f"Waits for room on the controller's disk. {record.user} takes too much: deque storage"
            )
        elif record.state == "pending":
            job = job.but(**_prospects(record, loop.outlook(), max_place, self._held_up(record, mine)))
            job = job.but(reason=self._core.nodes.lost.why_held(record) or job.reason)
        elif record.attempt and (report := loop.reports.get(record.id)):
            job = job.but(progress=report.progress, metrics=job.metrics | report.metrics)
            job = job.but(
                gpu_percent=self._core.charts.gpu_percent(record),
                gpus_idle_since=self._core.charts.gpus_idle_since(record),
                idle_deadline=loop.culling.idle_deadline(record),
                dashboard=report.dashboard if record.user == self._caller.name else None,
                url=report.url if record.user == self._caller.name else None,
            )
        if record.attempt and (note := self._note(record, mine)):
            job = job.but(reason=f"{record.reason} {note}".strip())
        return job if mine else _for_others(job)

    def job_as_json(self, record: JobRecord) -> bytes:
        """A long list is mostly running jobs of which nothing has changed since the last."""
        core, attempt = self._core, record.attempt
        if not attempt or record.spec.is_interactive or core.charts.is_idling(record):
            return to_json(self.job(record))
        sources = record, core.loop.reports.get(record.id), *(core.nodes.by_name.get(t.node) for t in attempt.tasks)
        key = record.id, self._caller.admin, record.user == self._caller.name, *self._template_names(record).values()
        if not (known := core.shown.jobs.get(key)) or any(map(operator.is_not, known[0], sources)):
            if len(core.shown.jobs) >= MAX_SHOWN:
                core.shown.jobs.clear()
            known = core.shown.jobs[key] = sources, to_json(self.job(record))
        return known[1]

    def _held_up(self, job: JobRecord, mine: bool) -> str | None:
        """By something other than the queue."""
        core, need = self._core, Need.of_choice(job.choice)
        for node in (node for node in core.nodes.planned if need.travels and Capacity(node).fits(need)):
            if visit := core.visits.of_new_nodes(need.probe, node.pool):
                if not any(core.visits.welcome(need, other) for other in core.nodes.able(need)):
                    return f"Pool {node.pool} adds no node for it. {visit.problem} Then: deque pool set {node.pool}"
            elif core.elastic.is_growing(node.pool):
                return core.elastic.why_waiting(node.pool)
        return core.loop.builds.why_waiting(job, in_full=mine)

    def _note(self, job: JobRecord, mine: bool) -> str:
        report = self._core.loop.reports.get(job.id)
        if node := self._core.nodes.silent_node_of(job):
            if time.time() < self._core.started_at + SILENCE_S:
                return f"The controller has just started, and has yet to hear from {node}."
            if report and report.collecting:
                return f"It has ended, but its output is on {node}, which is not answering."
            return f"Its node, {node}, is not answering. It keeps what it holds, and its time limit still applies."
        if report and report.note and mine:
            return report.note
        return "Its output is on its way back." if report and report.collecting else ""

    def preview(self, jobs: Sequence[JobRecord]) -> Preview:
        job, now = jobs[0], time.time()
        turn, shape, snapshot = turn_of(job), shape_of(job), self._core.loop.snapshot()
        line = {shape: [*snapshot.waiting.get(shape, ()), turn]} if job.is_in_line else {}
        outlook = Outlook(dataclasses.replace(snapshot, waiting={**snapshot.waiting, **line}, built=None), now)
        prospects: Json = {"reason": job.reason} if job.ended else _prospects(job, outlook, MAX_PLACE)
        if start := next((start for start in outlook.plan.starts if start.job == job.id), None):
            job = job.but(template=job.choices[start.choice].template)
            prospects = {"reason": "It would start now.", "estimated_start": now}
            if (first := self._core.nodes.by_name[start.booking.node]).planned:
                prospects, start = {"reason": f"It would wait for pool {first.pool} to add a node."}, None
        elif node := outlook.plan.claims.get(job.id):
            prospects["reason"] = f"It would start on {node} once the jobs in its way had stopped."
        return Preview(
            **{"place": None, "estimated_start": None} | prospects,
            jobs=len(jobs),
            starts_now=start is not None,
            template=job.template,
            queue=job.queue,
            preempts=[order.job for order in outlook.plan.preempts if order.for_job == job.id],
            offers=[
                Offer(template=c.template, free=outlook.free(need))
                for c, need in zip(job.choices, shape.needs, strict=True)
            ],
            spec=_without_secrets(job.spec),
            warnings=job.warnings,
        )
