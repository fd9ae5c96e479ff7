"""The gateway's questions to the controller."""

import asyncio
import itertools
import socket

from jupyter_deque.model.errors import TooFast, Unreachable, error_from_json
from jupyter_deque.protocol.apps import Traffic
from jupyter_deque.protocol.gateway import FromGateway, Question, Reply
from jupyter_deque.transport.line import Line

CHECKS_AT_ONCE, CHECK_PAUSE_S = 8, 0.02
"""So strangers' tokens cost the controller at most 400 questions a second."""
MAX_UNCHECKED, CONNECTS_AT_ONCE = 1000, 32


class Controller:
    def __init__(self, line: Line) -> None:
        self._line, self._numbers = line, itertools.count(1)
        self._asked: dict[int, asyncio.Future[tuple[Reply, socket.socket | None]]] = {}
        self._checks, self._checks_again = asyncio.Semaphore(CHECKS_AT_ONCE), asyncio.Semaphore(CHECKS_AT_ONCE)
        self._pages, self._unchecked = asyncio.Semaphore(CONNECTS_AT_ONCE), 0

    def report(self, service_id: int, traffic: Traffic) -> None:
        self._line.send(FromGateway(traffic=(service_id, traffic)))

    async def catch_up(self) -> None:
        """A client that the API has told of a service or a token may be here before the controller's word of it."""
        while self._line.has_unread():
            await asyncio.sleep(0)

    def hear(self, reply: Reply, given: socket.socket | None) -> None:
        if not (asked := self._asked.pop(reply.number)).done():
            asked.set_result((reply, given))
        elif given:
            given.close()

    async def _ask(self, question: Question) -> tuple[Reply, socket.socket | None]:
        asked = self._asked[number := next(self._numbers)] = asyncio.get_running_loop().create_future()
        self._line.send(FromGateway(question=question.but(number=number)))
        reply, given = await asked
        if reply.error:
            raise error_from_json(reply.error)
        return reply, given

    async def check(self, question: Question, *, was_good: bool = False) -> Reply:
        """Raises the controller's refusal, as does `connect`. What was good before never waits behind strangers."""
        turns = self._checks_again if was_good else self._checks
        if not was_good and self._unchecked >= MAX_UNCHECKED:
            raise TooFast("Too many tokens wait to be checked. Try again in a moment.")
        self._unchecked += 1
        try:
            await turns.acquire()
        finally:
            self._unchecked -= 1
        try:
            return (await self._ask(question))[0]
        finally:
            asyncio.get_running_loop().call_later(CHECK_PAUSE_S, turns.release)

    async def connect(self, question: Question) -> socket.socket:
        if question.kind == "tunnel":  # one for each replica, and never behind pages
            _, given = await self._ask(question)
        else:
            async with self._pages:
                _, given = await self._ask(question)
        if not given:
            raise Unreachable("The gateway has too many files open. Try again later.")
        return given
