"""Copies what a task reports from its node to the controller. The copy's size says how far that has come."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import aclosing, suppress
from pathlib import Path

from jupyter_deque.backends.file_client import OpenFileServer, request, rest_of
from jupyter_deque.model.errors import DequeError, NotFound
from jupyter_deque.model.history import MAX_HISTORY_BYTES
from jupyter_deque.node.job_folder import append_to, size_of
from jupyter_deque.node.keeper.log import is_crowding
from jupyter_deque.transport.background import spawn

RETRY_S = 0.5


class HistoryCopy:
    def __init__(
        self, theirs: str, ours: Path, open_file_server: OpenFileServer, on_growth: Callable[[], None]
    ) -> None:
        self._theirs, self._ours = theirs, ours
        self._open_file_server, self._on_growth = open_file_server, on_growth
        self._following: asyncio.Task[None] | None = None

    @property
    def is_full(self) -> bool:
        return size_of(self._ours) >= MAX_HISTORY_BYTES or is_crowding(self._ours)

    def follow(self) -> None:
        self._following = self._following or spawn(self._follow())

    def close(self) -> None:
        if self._following:
            self._following.cancel()
            self._following = None

    async def finish(self) -> None:
        """Takes the rest, once the task has ended. Raises ConnectionError if it should be tried again."""
        self.close()
        folder, name = os.path.split(self._theirs)
        with suppress(NotFound):  # the job has removed it
            channel, offset = await self._open_file_server(), size_of(self._ours)
            answer = await request(channel, "read_output", path=folder, name=name, offset=offset)
            await self._take(channel)
            if size_of(self._ours) < offset + answer["size"] and not self.is_full:
                raise ConnectionError("its history was cut short")

    async def _follow(self) -> None:
        while not self.is_full:
            with suppress(OSError, DequeError), await self._open_file_server() as channel:
                await request(channel, "follow", path=self._theirs, offset=size_of(self._ours))
                await self._take(channel)
            await asyncio.sleep(RETRY_S)

    async def _take(self, channel: socket.socket) -> None:
        async with aclosing(rest_of(channel)) as chunks:
            async for data in chunks:
                if self.is_full:
                    return
                append_to(self._ours, data)
                self._on_growth()
                await asyncio.sleep(0)
