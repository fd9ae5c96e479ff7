"""Sends the browser to an app's own origin, signed in as this server's user."""

import asyncio
from html import escape

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import JupyterHandler
from tornado.web import authenticated

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import DequeError


class OpenAppHandler(JupyterHandler):
    """Any site may link here. It learns nothing by that, since only the app's origin sees the ticket."""

    auth_resource = "deque"

    @authenticated
    @authorized
    async def get(self) -> None:
        given = {name: self.get_query_argument(name, "") for name in ("service", "job", "page", "path")}
        body = {name: value for name, value in given.items() if value} | {"from_host": self.request.host_name}
        self.set_header("Cache-Control", "no-store")
        self.set_header("Referrer-Policy", "no-referrer")  # the page before may have Jupyter's token in its address
        try:
            ticket = await asyncio.to_thread(lambda: Connection().open("POST", "app-tickets", body=body).json())
        except DequeError as error:
            self.set_status(error.status)
            head = '<!doctype html><meta name="color-scheme" content="light dark"><title>Deque</title>'
            await self.finish(f"{head}<p>{escape(error.message)}</p>")
        else:
            self.redirect(ticket["url"], status=303)
