"""Routes that reach into a running job. They are for its owner alone, not even for admins."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import Field

from jupyter_deque.controller.api.routing import Call, Tunnel, route
from jupyter_deque.controller.jobs.tunnels import Tunnels
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.model.base import Model
from jupyter_deque.model.errors import Conflict, Forbidden
from jupyter_deque.model.job import JobRecord
from jupyter_deque.protocol.api import Terminal


class Destination(Model):
    attempt: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    """Refuse once this attempt has ended or is being cancelled, rather than wait for the next."""


@dataclass
class TunnelRoutes:
    jobs: JobRepository
    tunnels: Tunnels

    def _callers_own(self, call: Call) -> JobRecord:
        if (job := call.job(self.jobs)).user != call.caller.name:
            raise Forbidden(f"Job {job.id} is {job.user}'s, and only they can reach into it.")
        return job

    @route("GET", "jobs/{id}/tunnels/{target}", status=101)
    async def open_tunnel(self, call: Call, query: Destination) -> Tunnel:
        """With `Upgrade: deque-tunnel`, become a byte stream to one of the job's sockets, or to a port on its node."""
        job, tunnels = self._callers_own(call), self.tunnels
        inner = await tunnels.connect(job.id, call.path["target"], query.attempt)
        return Tunnel(partial(tunnels.carry, job.id, inner))

    @route("POST", "jobs/{id}/terminals")
    async def open_terminal(self, call: Call) -> Terminal:
        """Start a terminal within a running job. Reach it through the tunnel that the answer names."""
        job, name = self._callers_own(call), f"terminal-{os.urandom(4).hex()}"
        if job.suspension and not job.stop:
            raise Conflict(f"Job {job.id} is suspended. Wake it first with: deque resume {job.id}")
        if job.state != "running" or not await self.tunnels.open_terminal(job, name):
            raise Conflict(f"Job {job.id} is {job.state.replace('_', ' ')}, and only a running job can be entered.")
        return Terminal(tunnel=name)
