"""Routes for usage."""

import time
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator

from jupyter_deque.controller.api.routing import Call, Encoded, encoded, route
from jupyter_deque.controller.catalog.templates import Templates
from jupyter_deque.controller.telemetry.usage import UsageReports
from jupyter_deque.model.base import Duration, Model, comma_list
from jupyter_deque.model.usage import PastJob, Usage
from jupyter_deque.protocol.api import UsageTimeline

Group = Literal["user", "queue", "template"]


class Period(Model):
    since: Duration | None = None
    """How far back. Unset: from the beginning."""

    def start(self) -> float:
        return 0 if self.since is None else time.time() - self.since


class Grouping(Period):
    by: Annotated[list[Group], BeforeValidator(comma_list)] = list(get_args(Group))


@dataclass
class UsageRoutes:
    reports: UsageReports
    templates: Templates

    @route("GET", "usage")
    async def show_usage(self, call: Call, query: Grouping) -> list[Usage]:
        """GPU-hours, held and really used, with waits."""
        return await self.reports.totals(
            query.start(), list(dict.fromkeys(query.by)), self.templates.names_for(call.caller)
        )

    @route("GET", "usage/timeline")
    async def show_usage_over_time(self, call: Call, query: Period) -> UsageTimeline:
        """GPU-hours held by each user, in up to 61 periods."""
        return await self.reports.timeline(query.start())

    @route("GET", "history")
    async def show_history(self, call: Call, query: Period) -> Encoded[list[PastJob]]:
        """The jobs that have ended, as a trace for `deque simulate`."""
        return encoded(await self.reports.history(query.start()))
