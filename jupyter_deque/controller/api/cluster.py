"""Routes for the controller itself and what it offers."""

from __future__ import annotations

import asyncio
from typing import Annotated

from pydantic import BeforeValidator, Field

from jupyter_deque.controller.api.routing import Call, Routes, Stream
from jupyter_deque.model.base import Model, comma_list
from jupyter_deque.protocol.api import EventKind, GpuUse, Status

routes = Routes()


class EventRange(Model):
    after: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """Replay the stored events after this sequence number first."""
    kind: Annotated[list[EventKind], BeforeValidator(comma_list)] = []
    """Only these, and `reset`."""


@routes.add("GET", "status")
def show_status(call: Call) -> Status:
    """Show the controller."""
    return call.cluster_view.status()


@routes.add("POST", "stop", status=202)
def stop_controller(call: Call) -> Status:
    """Stop the controller. Running jobs go on."""
    call.caller.require_admin("stop the controller")
    asyncio.get_running_loop().call_soon(call.core.stopping.set)
    return call.cluster_view.status()


@routes.add("GET", "gpus")
def list_gpus(call: Call) -> list[GpuUse]:
    """List every GPU: who has it, how busy it is, and until when."""
    return call.cluster_view.gpus()


@routes.add("GET", "events", media_type="text/event-stream")
def follow_events(call: Call, query: EventRange) -> Stream:
    """Follow what happens, as server-sent events. Each `data` is an Event."""
    return Stream(call.core.feed.follow(query.after, query.kind), {"X-Accel-Buffering": "no"})
