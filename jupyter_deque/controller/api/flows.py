"""Routes for flows. One is submitted as a job's file is, with `POST jobs`."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.api.sweeps import LATEST_SWEEPS, SweepFilter
from jupyter_deque.controller.job_sets.flows import Flows
from jupyter_deque.controller.jobs.actions import Actions
from jupyter_deque.controller.jobs.submissions import Submissions
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.origin import FlowRerun
from jupyter_deque.protocol.api import Flow, Move


@dataclass
class FlowRoutes:
    jobs: JobRepository
    flows: Flows
    submissions: Submissions
    actions: Actions
    wakeup: Wakeup

    async def _changed(self, call: Call) -> Flow:
        await self.wakeup.next_tick()
        return self.show_flow(call)

    @route("GET", "flows")
    async def list_flows(self, call: Call, query: SweepFilter) -> list[Flow]:
        """List the latest 100 flows, or those asked for, newest first."""
        ids = sorted(set(query.ids), reverse=True) or self.jobs.set_table.latest_flows(LATEST_SWEEPS)
        return [self.flows.shown(flow) async for flow in paced(map(self.jobs.find_flow, ids)) if flow]

    @route("GET", "flows/{id}")
    def show_flow(self, call: Call) -> Flow:
        """Show a flow, with its steps in an order in which they can run."""
        flow = call.flow(self.jobs)
        return self.flows.in_full(flow) if call.caller.may_manage(flow.user) else self.flows.shown(flow)

    @route("POST", "flows/{id}/rerun", status=201)
    async def rerun_flow(self, call: Call, body: FlowRerun) -> Flow:
        """Submit a new flow from this one's file, with the given fields changed in every step."""
        flow_id = await self.submissions.rerun_flow(call.caller, call.flow(self.jobs), body, call.idempotency_key)
        await self.wakeup.next_tick()
        return self.flows.in_full(self.jobs.get_flow(flow_id))

    @route("POST", "flows/{id}/cancel")
    async def cancel_flow(self, call: Call) -> Flow:
        """Cancel all its steps that have not ended."""
        await self.flows.cancel(call.own_flow(self.jobs), f"Cancelled by {call.caller.name}.")
        return await self._changed(call)

    @route("POST", "flows/{id}/hold")
    async def hold_flow(self, call: Call) -> Flow:
        """Hold all its waiting jobs."""
        await self.actions.hold(call.caller, self.flows.refs(call.own_flow(self.jobs)))
        return await self._changed(call)

    @route("POST", "flows/{id}/release")
    async def release_flow(self, call: Call) -> Flow:
        """Release all its held jobs."""
        await self.actions.release(call.caller, self.flows.refs(call.own_flow(self.jobs)))
        return await self._changed(call)

    @route("POST", "flows/{id}/move")
    async def move_flow(self, call: Call, body: Move) -> Flow:
        """Move all its waiting jobs to another queue."""
        await self.actions.move(call.caller, self.flows.refs(call.own_flow(self.jobs)), body.queue)
        return await self._changed(call)

    @route("DELETE", "flows/{id}", status=204)
    async def delete_flow(self, call: Call) -> None:
        """Delete all its jobs, once they have ended, but for those that it reused."""
        await self.flows.delete(call.own_flow(self.jobs))
