"""Routes that suspend and resume a job."""

from collections.abc import Callable
from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.api.views.jobs import JobViews
from jupyter_deque.controller.job_sets import executor
from jupyter_deque.controller.jobs import suspending
from jupyter_deque.controller.reconcile.idling import Idling
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.job import Job, JobRecord


def _why_not_suspendable(job: JobRecord) -> str | None:
    if job.spec.kind in ("batch", "worker"):
        return "only a kernel, a shell, a JupyterLab or a VS Code can be"
    if job.spec.kind == "service":
        return "a replica sleeps when its service is idle"
    if job.state not in ("running", "suspended"):
        return f"it is {job.state.replace('_', ' ')}"
    if job.can_suspend or job.spec.kind == "cell":  # a worker ends instead
        return None
    return job.tenure.refusal or "it is distributed, in a pod, or on a machine of an elastic pool"


@dataclass
class SuspensionRoutes:
    jobs: JobRepository
    idling: Idling
    views: JobViews
    wakeup: Wakeup
    clock: Callable[[], float]

    async def _changed(self, call: Call) -> Job:
        await self.wakeup.next_tick()
        return self.views.for_caller(call.caller).job(call.job(self.jobs))

    @route("POST", "jobs/{id}/suspend")
    async def suspend_job(self, call: Call) -> Job:
        """Freeze a kernel, a shell, a JupyterLab or a VS Code, and give its GPUs back to the pool."""
        job = call.own_job(self.jobs)
        if why_not := _why_not_suspendable(job):
            raise Conflict(f"Job {job.id} cannot be suspended: {why_not}.")
        if job.suspension:
            self.jobs.commit([suspending.end_loan(suspending.withdraw(job))])
        else:
            self.jobs.commit([suspending.suspend(job, "asked", self.clock())])
        return await self._changed(call)

    @route("POST", "jobs/{id}/resume")
    async def resume_job(self, call: Call) -> Job:
        """Have a suspended job go on as soon as it has GPUs. For a running one, this counts as activity."""
        if not (job := call.own_job(self.jobs)).ended:
            self.idling.wake(job, self.clock())
        return await self._changed(call)

    @route("DELETE", "jobs/{id}/worker")
    async def dismiss_worker(self, call: Call) -> Job:
        """End a `%%deque` job that is suspended between cells, or an executor's worker. One that ran has succeeded."""
        job = call.own_job(self.jobs)
        if job.spec.kind == "worker":
            self.jobs.change([job.id], lambda worker: executor.dismissed(worker, self.clock()))
        elif job.spec.kind != "cell":
            raise Conflict(f"Job {job.id} is no cell. End it with: deque cancel {job.id}")
        elif job.suspension and not job.suspension.wanted_at and not job.stop:
            self.jobs.commit([suspending.cull(job, "", self.clock())])
        return await self._changed(call)

    @route("DELETE", "jobs/{id}/resume")
    async def withdraw_resumption(self, call: Call) -> Job:
        """Take a suspended job out of the line again."""
        self.jobs.change([call.own_job(self.jobs).id], suspending.withdraw)
        return await self._changed(call)
