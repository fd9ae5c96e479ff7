"""Routes for the controller itself and what it offers."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field

from jupyter_deque.controller.api.routing import Call, Encoded, Stream, encoded, route
from jupyter_deque.controller.api.views.cluster import ClusterViews
from jupyter_deque.controller.api.views.status import StatusView
from jupyter_deque.controller.telemetry.event_stream import EventStream
from jupyter_deque.model.base import Model, comma_list
from jupyter_deque.protocol.api import EventKind, GpuUse, Status


class EventRange(Model):
    after: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """Replay the stored events after this sequence number first."""
    kind: Annotated[list[EventKind], BeforeValidator(comma_list)] = []
    """Only these, and `reset`."""


@dataclass
class ClusterRoutes:
    status: StatusView
    views: ClusterViews
    events: EventStream
    stopping: asyncio.Event

    @route("GET", "status")
    def show_status(self, call: Call) -> Status:
        """Show the controller."""
        return self.status.of(call.caller)

    @route("POST", "stop", status=202)
    def stop_controller(self, call: Call) -> Status:
        """Stop the controller. Running jobs go on."""
        call.caller.require_admin("stop the controller")
        asyncio.get_running_loop().call_soon(self.stopping.set)
        return self.status.of(call.caller)

    @route("GET", "gpus")
    async def list_gpus(self, call: Call) -> Encoded[list[GpuUse]]:
        """List every GPU: who has it, how busy it is, and until when."""
        return encoded(await self.views.gpus())

    @route("GET", "events", media_type="text/event-stream")
    def follow_events(self, call: Call, query: EventRange) -> Stream:
        """Follow what happens, as server-sent events. Each `data` is an Event."""
        return Stream(self.events.follow(query.after, query.kind), {"X-Accel-Buffering": "no"})
