"""Has the first web server that a process starts listen on `$DEQUE_SOCKET`, whatever port it was given.

Neither Gradio nor Voila has a setting for that, and Streamlit has lost its own.
"""

from __future__ import annotations

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..imports import once_imported

BACKLOG = 1024


class PrivateSocket:
    def __init__(self) -> None:
        self._shown = os.environ["DEQUE_SOCKET"]
        self.path = f"{self._shown}.own"
        self.is_taken = self._is_hidden = False

    def listen(self) -> socket.socket:
        self.is_taken = True
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(self.path)
        listener.listen(BACKLOG)
        self._show()
        return listener

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """From the host, which would take a server that answers for one that is ready."""
        self._is_hidden = True
        yield
        self._is_hidden = False
        self._show()

    def _show(self) -> None:
        if self.is_taken and not self._is_hidden and not os.path.exists(self._shown):
            os.link(self.path, self._shown)

    def take_over_uvicorn(self) -> None:
        def patch(module: Any) -> None:
            startup = module.Server.startup

            async def privately(server: Any, sockets: list[socket.socket] | None = None) -> None:
                if not self.is_taken:
                    for given in sockets or ():
                        given.close()
                    server.config.ssl, sockets = None, [self.listen()]  # TLS ends at the gateway
                await startup(server, sockets=sockets)

            module.Server.startup = privately

        once_imported("uvicorn.server", patch)

    def take_over_tornado(self) -> None:
        def patch(module: Any) -> None:
            listen = module.TCPServer.listen

            def privately(server: Any, *args: Any, **keywords: Any) -> None:
                if self.is_taken:
                    return listen(server, *args, **keywords)  # type: ignore[no-any-return]
                server.ssl_options = None
                (listener := self.listen()).setblocking(False)
                return server.add_socket(listener)  # type: ignore[no-any-return]

            module.TCPServer.listen = privately

        once_imported("tornado.tcpserver", patch)
