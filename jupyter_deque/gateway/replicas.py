"""Connections to an app: through a replica's one tunnel, or each by itself to a job's page."""

import asyncio
import time
from contextlib import suppress

from jupyter_deque.gateway.controller import Controller
from jupyter_deque.model.errors import DequeError
from jupyter_deque.payload.multiplex import Multiplexer
from jupyter_deque.protocol.apps import Target
from jupyter_deque.protocol.gateway import Question
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.wire import Wire

IDLE_S = 1
"""Servers close an idle connection after two seconds or more, and a request must not cross with that."""
DIAL_TIMEOUT_S, REST_S = 5, 0.1


class Idle:
    """Connections that wait for another request."""

    def __init__(self) -> None:
        self._wires: list[tuple[Wire, float]] = []
        self._timer: asyncio.TimerHandle | None = None

    def take(self) -> Wire | None:
        while self._wires:
            wire, since = self._wires.pop()
            if not wire.has_ended and not wire.unread and time.monotonic() < since + IDLE_S:
                return wire
            wire.close()
        return None

    def put(self, wire: Wire) -> None:
        self._wires.append((wire, time.monotonic()))
        self._timer = self._timer or asyncio.get_running_loop().call_later(IDLE_S, self._close_old)

    def close(self) -> None:
        while self._wires:
            self._wires.pop()[0].close()

    def _close_old(self) -> None:
        while self._wires and self._wires[0][1] + IDLE_S <= time.monotonic():
            self._wires.pop(0)[0].close()
        self._timer = asyncio.get_running_loop().call_later(IDLE_S, self._close_old) if self._wires else None


class Replica:
    def __init__(self, target: Target, controller: Controller) -> None:
        self.target, self._controller = target, controller
        self.requests = self.streams = 0
        self.chosen_at = self.rests_until = 0.0
        self.idle = Idle()
        self._multiplexer: Multiplexer | None = None
        self._is_settled = asyncio.Event()
        self._holding = spawn(self._hold_tunnel())

    async def _hold_tunnel(self) -> None:
        pause_s, question = REST_S, Question(kind="tunnel", target=self.target)
        while True:
            self._is_settled.clear()
            with suppress(DequeError), await self._controller.connect(question) as tunnel:
                self._multiplexer = Multiplexer(tunnel.fileno(), tunnel.fileno())
                self._is_settled.set()
                opened_at = time.monotonic()
                try:
                    await self._multiplexer.closed.wait()
                finally:
                    self._multiplexer.close()
                pause_s = REST_S if time.monotonic() > opened_at + DIAL_TIMEOUT_S else pause_s
            self._is_settled.set()
            await asyncio.sleep(pause_s)
            pause_s = min(pause_s * 2, 2)

    async def dial(self) -> Wire | None:
        """None if the app took no connection. It is then passed over for a while, and longer if that took long."""
        began_at = time.monotonic()
        with suppress(OSError):
            async with asyncio.timeout(DIAL_TIMEOUT_S):
                await self._is_settled.wait()
                if self._multiplexer:
                    return Wire(await self._multiplexer.dial())
        self.rests_until = time.monotonic() + max(REST_S, time.monotonic() - began_at)
        return None

    def close(self) -> None:
        self._holding.cancel()
