"""Routes for queues."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.auth.directory import Directory
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.catalog.queues import Queues
from jupyter_deque.controller.jobs.actions import Actions
from jupyter_deque.controller.store.active_jobs import ActiveJobs
from jupyter_deque.controller.store.named import revision_of
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.base import Model, Name
from jupyter_deque.model.queue import Queue, QueueSettings
from jupyter_deque.model.text import listing
from jupyter_deque.protocol.api import Basis, QueueUse


class NewQueue(Model):
    move_to: Name | None = None
    """The queue that takes over its jobs."""


@dataclass
class QueueRoutes:
    queues: Queues
    actions: Actions
    active: ActiveJobs
    directory: Directory
    wakeup: Wakeup

    def _shown(self, caller: Caller, queue: Queue) -> QueueUse:
        states = self.active.count(queue=queue.name)
        counts = {"waiting": states["pending"], "suspended": states["suspended"]}
        counts["running"] = states.total() - sum(counts.values())
        revision = revision_of(queue) if caller.admin else ""
        return QueueUse.parse(queue.model_dump(mode="json") | counts | {"revision": revision})

    @route("GET", "queues")
    def list_queues(self, call: Call) -> list[QueueUse]:
        """List the queues that the caller may use, the highest priority first."""
        return [self._shown(call.caller, queue) for queue in self.queues.usable_by(call.caller).values()]

    @route("GET", "queues/{name}")
    def show_queue(self, call: Call) -> QueueUse:
        """Show a queue."""
        return self._shown(call.caller, self.queues.get(call.caller, call.path["name"]))

    @route("PUT", "queues/{name}")
    async def set_queue(self, call: Call, query: Basis, body: QueueSettings) -> QueueUse:
        """Create a queue, or replace the given fields of one. Its jobs keep their time limits."""
        call.caller.require_admin("change a queue")
        queue = self.queues.set(call.name(), body.given(), query.revision)
        await self.wakeup.next_tick()
        warnings = await self.directory.unknown_people(queue)
        if over := await self.actions.too_large_for(queue):
            ids = listing(map(str, over))
            warnings.insert(0, f"These waiting jobs ask for more than it now allows: {ids}. Move or cancel them.")
        return self._shown(call.caller, queue).but(warnings=warnings)

    @route("DELETE", "queues/{name}", status=204)
    async def delete_queue(self, call: Call, query: NewQueue) -> None:
        """Delete a queue. One that has jobs needs `move_to`."""
        call.caller.require_admin("delete a queue")
        await self.actions.delete_queue(call.caller, call.path["name"], query.move_to)
