"""A job's dashboard or editor. The controller makes each connection to it."""

import asyncio
import time

from jupyter_deque.gateway.controller import Controller
from jupyter_deque.gateway.pages import NotYet
from jupyter_deque.gateway.replicas import Idle
from jupyter_deque.gateway.service import PAGE_AFTER_S
from jupyter_deque.model.errors import Unreachable
from jupyter_deque.protocol.gateway import Question
from jupyter_deque.transport.wire import Wire

PATIENCE_S, PAUSE_S = 10, 0.2


class PageTurn:
    """As a service's `Turn`, with nothing counted."""

    def __init__(self, controller: Controller, app: str, idle: Idle | None, *, shows_page: bool, wakes: bool) -> None:
        self._controller, self._idle, self._shows_page = controller, idle, shows_page
        self._question = Question(kind="page", app=app, wakes=wakes and shows_page)
        self.keeps_inner, self.is_reused = bool(idle), False

    async def connect(self) -> Wire:
        wire = self._idle.take() if self._idle and not self._shows_page else None
        self.is_reused = bool(wire)
        give_up_at = time.monotonic() + (PAGE_AFTER_S if self._shows_page else PATIENCE_S)
        while not wire:
            try:
                wire = Wire(await self._controller.connect(self._question))
            except Unreachable as error:
                if time.monotonic() > give_up_at:
                    raise NotYet(error.message) if self._shows_page else error from None
                await asyncio.sleep(PAUSE_S)
        return wire

    def answered(self, status: int, *, is_stream: bool = False) -> None:
        pass

    def dropped(self) -> None:
        if self._idle:
            self._idle.close()

    def keep(self, wire: Wire) -> None:
        assert self._idle
        self._idle.put(wire)

    def close(self) -> None:
        pass
