"""The agent's calls to the controller. It only ever dials out, so a node needs no open port."""

from __future__ import annotations

import asyncio
import json
import socket
from urllib.parse import urlsplit

from jupyter_deque.model.errors import Invalid, error_from_json
from jupyter_deque.transport.background import in_thread
from jupyter_deque.transport.dialing import CONNECT_TIMEOUT_S, Dialer
from jupyter_deque.transport.home import API_PREFIX, TOKEN_PREFIX, UPGRADE


class Uplink:
    def __init__(self, url: str, token: str, address: str = "") -> None:
        self._address = address
        self.addresses: tuple[str, str] | None = None
        self.url, self._token = url.strip(), token.strip()
        try:
            self._dialer, self._parts = Dialer(self.url, self._token), urlsplit(self.url)
        except ValueError:
            self.url = ""
        if not self.url.startswith(("http://", "https://")) or not self.url.isprintable():
            what = f'"{url[:100]}" is not a controller\'s address' if url else "An agent needs its controller's address"
            raise Invalid(f"{what}. Give --url, like https://head:8470.")
        if not self._token.startswith(TOKEN_PREFIX) or not self._token.isprintable():
            raise Invalid("An agent needs a whole token. Give --token what this prints: deque token create --agent")

    async def open(self, route: str) -> socket.socket:
        """A byte stream to that route. Raises the controller's refusal, or OSError."""
        connection = await in_thread(self._dialer.connect)
        self.addresses = self._address or connection.getsockname()[0], connection.getpeername()[0]
        if self._dialer.secure:
            connection, _ = await self._dialer.secured(connection)
        try:
            connection.setblocking(False)
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                await self._upgrade(connection, route)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _upgrade(self, connection: socket.socket, route: str) -> None:
        loop = asyncio.get_running_loop()
        fields = {"Host": self._parts.netloc, "Authorization": f"Bearer {self._token}", **UPGRADE}
        lines = [f"GET {self._parts.path.rstrip('/')}{API_PREFIX}{route} HTTP/1.0"]
        lines += [f"{name}: {text}" for name, text in fields.items()]
        await loop.sock_sendall(connection, "\r\n".join([*lines, "", ""]).encode())
        head = b""
        while not head.endswith(b"\r\n\r\n"):  # byte by byte, since what follows is the stream's
            if not (byte := await loop.sock_recv(connection, 1)):
                raise ConnectionResetError("it closed the connection; check whether the URL needs https")
            head += byte
        if head.split()[1:2] == [b"101"]:
            return
        body = b""
        while len(body) < 2**16 and (data := await loop.sock_recv(connection, 2**16)):
            body += data
        try:
            refusal = error_from_json(json.loads(body))
        except (ValueError, TypeError):
            raise ConnectionError("the answer was not a controller's") from None
        raise refusal
