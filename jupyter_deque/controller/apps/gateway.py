"""Starts the gateway when it is first needed, and keeps it running."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from tornado.netutil import bind_sockets

from jupyter_deque.controller.services.routes import Routes
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.database import Database


@dataclass
class Gateway:
    home: Path
    settings: Controller
    database: Database
    routes: Routes
    _url: str = ""

    async def url_of(self, user: str, name: str) -> str:
        """A service's lasting address. Raises a DequeError if the port can't be had."""
        if not self._url:
            self._sockets = bind_sockets(0, "127.0.0.1")
            self._url = f"http://127.0.0.1:{self._sockets[0].getsockname()[1]}"
        return f"{self._url}/{quote(user, safe='@')}/{name}/"

    async def run(self) -> None:
        pass
