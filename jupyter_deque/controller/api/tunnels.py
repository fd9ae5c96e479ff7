"""Routes that reach into a running job. They are for its owner alone, not even for admins."""

from __future__ import annotations

import os
from functools import partial

from jupyter_deque.controller.api.routing import Call, Routes, Tunnel
from jupyter_deque.model.errors import Conflict, Forbidden
from jupyter_deque.model.job import JobRecord
from jupyter_deque.protocol.api import Terminal

routes = Routes()


def _callers_own(call: Call) -> JobRecord:
    if (job := call.job()).user != call.caller.name:
        raise Forbidden(f"Job {job.id} is {job.user}'s, and only they can reach into it.")
    return job


@routes.add("GET", "jobs/{id}/tunnels/{target}", status=101)
async def open_tunnel(call: Call) -> Tunnel:
    """With `Upgrade: deque-tunnel`, become a byte stream to one of the job's sockets, or to a port on its node."""
    job, tunnels = _callers_own(call), call.core.tunnels
    return Tunnel(partial(tunnels.carry, job.id, await tunnels.connect(job.id, call.path["target"])))


@routes.add("POST", "jobs/{id}/terminals")
async def open_terminal(call: Call) -> Terminal:
    """Start a terminal within a running job. Reach it through the tunnel that the answer names."""
    job, name = _callers_own(call), f"terminal-{os.urandom(4).hex()}"
    if job.state != "running" or not await call.core.tunnels.open_terminal(job, name):
        raise Conflict(f"Job {job.id} is {job.state.replace('_', ' ')}, and only a running job can be entered.")
    return Terminal(tunnel=name)
