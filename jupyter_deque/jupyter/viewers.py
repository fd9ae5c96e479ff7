"""TensorBoard and MLflow's UI. Each is started by the first request that finds it gone."""

import asyncio
import socket
from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlsplit

from jupyter_server.auth.decorator import authorized
from tornado.web import authenticated

from jupyter_deque.client.connection import Connection
from jupyter_deque.client.viewers import Viewer, start_viewer
from jupyter_deque.jupyter.foreign import ForeignHandler, Inner
from jupyter_deque.jupyter.handler import DequeHandler
from jupyter_deque.model.errors import Conflict

VIEWER = r"deque/viewers/(tensorboard|mlflow)/(s?\d{1,18}(?:,s?\d{1,18})*)"

_running: dict[tuple[str, str], Viewer] = {}
_starting: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)


async def _reach(tool: str, ids: str) -> Inner | str:
    async with _starting[tool, ids]:  # a page sends many requests at once
        if (viewer := _running.get((tool, ids))) and (inner := await asyncio.to_thread(_connect, viewer)):
            return inner
        viewer = await asyncio.to_thread(lambda: start_viewer(Connection(), tool, ids.split(","), detached=False))
        if not viewer.process:
            return viewer.url
        _running[tool, ids] = viewer
        if inner := await asyncio.to_thread(_connect, viewer):
            return inner
        raise Conflict(f"{tool} stopped as soon as it had started. Try again.")


def _connect(viewer: Viewer) -> Inner | None:
    url = urlsplit(viewer.url)
    if viewer.process and viewer.process.poll() is None:  # or else its port may be another program's by now
        with suppress(OSError):
            return Inner(socket.create_connection((url.hostname, url.port or 0)), url.path)
    return None


class ViewerHandler(ForeignHandler):
    async def reach(self, *names: str) -> Inner | str:
        return await _reach(*names)


class StartViewerHandler(DequeHandler):
    """Lets the panel show the wait, and a refusal, in its own way."""

    @authenticated
    @authorized
    async def post(self, tool: str, ids: str) -> None:
        if isinstance(reached := await _reach(tool, ids), Inner):
            reached.connection.close()
        await self.answer({"elsewhere": isinstance(reached, str)})
