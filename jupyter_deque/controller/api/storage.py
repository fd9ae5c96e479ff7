"""Routes for what takes the disk, and for freeing it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.jobs.deletion import Deleter
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.model.base import Duration, Label, Model
from jupyter_deque.model.storage import Deletion, Storage


class StorageFilter(Model):
    user: Label | None = None
    """Unset: the caller, or for an admin everyone."""
    limit: Annotated[int, Field(ge=1, le=1000)] = 50


class Age(Model):
    older_than: Duration
    """Since the job's end."""
    user: Label | None = None
    """Unset: the caller, even for an admin."""
    all_users: bool = False
    dry_run: bool = False


@dataclass
class StorageRoutes:
    disk: DiskWatch
    deleter: Deleter

    @route("GET", "storage")
    async def show_storage(self, call: Call, query: StorageFilter) -> Storage:
        """Show what takes the controller's disk, largest first."""
        user = query.user or (None if call.caller.admin else call.caller.name)
        if user != call.caller.name:
            call.caller.require_admin("see what takes up another user's storage")
        return await self.disk.report(call.caller, user, query.limit)

    @route("POST", "deletions")
    async def delete_old_jobs(self, call: Call, body: Age) -> Deletion:
        """Delete the jobs that ended longer ago than this, with their logs and outputs."""
        user = None if body.all_users else body.user or call.caller.name
        if user != call.caller.name:
            call.caller.require_admin("delete other users' jobs")
        return await self.deleter.delete_older(user, body.older_than, dry_run=body.dry_run)
