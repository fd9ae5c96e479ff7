"""The controller's routes, behind Jupyter's authentication."""

import asyncio
from urllib.parse import parse_qsl, urlencode

from jupyter_server.auth.decorator import authorized
from tornado.iostream import StreamClosedError
from tornado.web import authenticated

from jupyter_deque.jupyter import upstream
from jupyter_deque.jupyter.handler import API_PREFIX, DequeHandler
from jupyter_deque.model.errors import Unreachable
from jupyter_deque.transport.http import Response

BACKGROUND_HEADER = "Deque-Background"
"""On a request that no one asked for: it starts no controller, and is answered 204 when none runs."""

REQUEST_HEADERS = ("Content-Type", "Idempotency-Key", "Last-Event-Id")
JUPYTER_ARGUMENTS = ("token", "_xsrf", "no_track_activity")
INERT_TYPES = ("application/json", "text/event-stream", "text/plain")
BYTES_TYPE = "application/octet-stream"


class ProxyHandler(DequeHandler):
    _passing: asyncio.Task[None] | None = None

    @property
    def content_security_policy(self) -> str:
        return f"{super().content_security_policy}; sandbox allow-downloads"

    @authenticated
    @authorized
    async def get(self, *_: str) -> None:
        self._passing = asyncio.create_task(self.pass_on())
        await asyncio.wait([self._passing])
        if not self._passing.cancelled():
            self._passing.result()

    post = put = patch = delete = get

    def on_connection_close(self) -> None:
        super().on_connection_close()
        if self._passing and self.request.method == "GET":
            self._passing.cancel()

    def content_type(self, answer: Response) -> str:
        """Nothing that a browser would run, since this is Jupyter's origin."""
        given = answer.headers.get("Content-Type", "")
        return given if given.partition(";")[0] in INERT_TYPES else BYTES_TYPE

    async def pass_on(self) -> None:
        request = self.request
        path = request.path.removeprefix(self.base_url + API_PREFIX)
        query = urlencode([pair for pair in parse_qsl(request.query) if pair[0] not in JUPYTER_ARGUMENTS])
        headers = {name: request.headers[name] for name in REQUEST_HEADERS if name in request.headers}
        background = BACKGROUND_HEADER in request.headers
        target = f"{path}?{query}" if query else path
        try:
            async with upstream.ask(str(request.method), target, headers, request.body, start=not background) as answer:
                await self.relay(answer)
        except StreamClosedError:
            pass  # the browser left
        except Unreachable:
            if not background:
                raise
            self.set_status(204)  # Jupyter would log each 503 as an error

    async def relay(self, answer: Response) -> None:
        self.set_status(answer.status)
        self.set_header("Content-Type", self.content_type(answer))
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Accel-Buffering", "no")  # or nginx holds the stream back
        for name, value in answer.headers.get_all():
            if name.startswith("Deque-"):
                self.set_header(name, value)
        await self.flush()
        try:
            async for chunk in answer.chunks():
                self.write(chunk)
                await self.flush()
        except ConnectionError:
            # Too late for a status. Hanging up keeps half a file from passing for a whole one.
            self.detach().close()


class OutputHandler(ProxyHandler):
    """A job's files are whatever it wrote, so they are only ever downloaded."""

    def content_type(self, answer: Response) -> str:
        if answer.status != 200:
            return super().content_type(answer)
        self.set_header("Content-Disposition", "attachment")
        return BYTES_TYPE
