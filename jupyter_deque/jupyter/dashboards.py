"""The page of a job's framework, such as the Spark UI, through the job's tunnel."""

import asyncio

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.tunnel import open_tunnel
from jupyter_deque.jupyter.foreign import ForeignHandler, Inner
from jupyter_deque.model.errors import Forbidden, NotFound


class DashboardHandler(ForeignHandler):
    async def reach(self, *names: str) -> Inner:
        return await asyncio.to_thread(_reach, *names)


def _reach(job_id: str) -> Inner:
    connection = Connection()
    job, status = (connection.open("GET", path, start=False).json() for path in (f"jobs/{job_id}", "status"))
    # Not even for an admin: the job's code makes the page, which can then act as whoever looks at it.
    if job["user"] != status["user"]:
        raise Forbidden(f"Job {job_id} is {job['user']}'s, and only they can open its dashboard.")
    if not job["dashboard"]:
        raise NotFound(f"Job {job_id} has no dashboard now. It has one while its Spark context or Ray cluster is up.")
    return Inner(open_tunnel(connection, job_id, "dashboard", start=False))
