"""The route that signs a browser in to an app."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.apps.sign_in import SignIn
from jupyter_deque.protocol.gateway import Ticket, TicketRequest


@dataclass
class AppTicketRoutes:
    sign_in: SignIn

    @route("POST", "app-tickets")
    async def create_app_ticket(self, call: Call, body: TicketRequest) -> Ticket:
        """Get a one-time address that signs your browser in to a service, or to a job's dashboard or editor."""
        app = f"{body.page}-{body.job}"
        if body.service:
            app = body.service if "/" in body.service else f"{call.caller.name}/{body.service}"
        return await self.sign_in.ticket(call.caller, app, body.path, body.from_host)
