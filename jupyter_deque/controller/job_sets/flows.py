"""What is done to a flow as a whole. Its steps are ordinary jobs and sweeps, which `after` keeps in order."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from jupyter_deque.controller.job_sets.sets import JobSets
from jupyter_deque.controller.jobs import lifecycle
from jupyter_deque.controller.jobs.deletion import Deleter
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.flow import StepRecord, state_of
from jupyter_deque.model.job import Ref, flow_ref, set_id_of
from jupyter_deque.model.job_set import JobSet
from jupyter_deque.protocol.api import Flow, FlowStep


def _own(flow: JobSet) -> list[Ref]:
    return [step.ref for step in flow.steps if not step.reused]


@dataclass
class Flows:
    jobs: JobRepository
    job_sets: JobSets
    deleter: Deleter
    clock: Callable[[], float]

    def shown(self, flow: JobSet) -> Flow:
        """What everyone may see of it."""
        steps = [self._step(step) for step in flow.steps]
        states, ended = Counter(step.state for step in steps), self.jobs.flow_has_ended(flow)
        state = "cancelled" if ended and flow.cancelled else state_of(states)
        if not ended and state not in ("pending", "held"):
            state = "running"
        return Flow(id=flow.id, name=flow.name, user=flow.user, state=state, states=states, ended=ended, steps=steps)

    def in_full(self, flow: JobSet) -> Flow:
        """For its owner."""
        return self.shown(flow).but(file=self.jobs.set_table.flow_request(flow.id).file.path, warnings=flow.warnings)

    def _step(self, step: StepRecord) -> FlowStep:
        states, job, sweep = self.jobs.states_of(step.ref), None, None
        if isinstance(step.ref, int):
            job = step.ref
        else:
            sweep = set_id_of(step.ref)
        links = step.model_dump(include={"name", "after", "after_any", "reused"})
        return FlowStep(**links, job=job, sweep=sweep, state=state_of(states), states=states)

    def refs(self, flow: JobSet) -> list[Ref]:
        """Its active jobs, as `JobSets.refs` gives a sweep's."""
        parts = ([ref] if isinstance(ref, int) else self.job_sets.refs(set_id_of(ref)) for ref in _own(flow))
        return [ref for part in parts for ref in part]

    async def cancel(self, flow: JobSet, reason: str) -> None:
        """One write reaches every step, so that none starts because another has ended, even after a crash."""
        if self.jobs.flow_has_ended(flow):
            return
        active, now = self.jobs.active, self.clock()
        sweeps = [found for ref in _own(flow) if isinstance(ref, str) and (found := active.sets.get(set_id_of(ref)))]
        waiting = [
            job for one in sweeps for job in active.made.get(one.id, ()) if active.entries[job].state == "pending"
        ]
        sets = [one.but(cancelled=one.cancelled or reason) for one in (flow, *sweeps)]
        self.jobs.change([*_own(flow), *waiting], lambda job: lifecycle.cancel(job, reason, now), sets)
        for sweep in sweeps:
            await self.job_sets.cancel(sweep.id, reason)

    async def delete(self, flow: JobSet) -> None:
        """All its own jobs, or none if one must be kept. The steps that it reused stay with their own flow."""
        ref = flow_ref(flow.id)
        if not self.jobs.flow_has_ended(flow):
            raise Conflict(f"Flow {ref} has not ended. End it first with: deque cancel {ref}")
        for step in (step for step in flow.steps if not step.reused):
            if later := [flow_ref(other) for other in self.jobs.set_table.flows_with(step.ref) if other != flow.id]:
                raise Conflict(
                    f'Flow {later[-1]} reuses step "{step.name}" of {ref}. Delete {later[-1]} first, '
                    f"or only the other steps, by the ids in: deque show {ref}"
                )
            async for job_id in paced(self.jobs.ids_of(step.ref)):
                set_id = set_id_of(step.ref) if isinstance(step.ref, str) else None
                if reason := self.deleter.why_kept(job_id, flow.user, set_id):
                    raise Conflict(reason)
        async for own in paced(_own(flow)):
            if isinstance(own, int):
                await self.deleter.delete([job] if (job := self.jobs.find(own)) else [])
            elif sweep := self.jobs.find_set(set_id_of(own)):
                await self.deleter.delete_set(sweep)
        self.jobs.delete_flow(flow.id)
