"""One request to the controller, read as a stream without blocking Jupyter's event loop."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from jupyter_deque.client.connection import ANSWER_TIMEOUT_S, Connection
from jupyter_deque.model.errors import TooFast, Unreachable
from jupyter_deque.transport.http import Response, exchange

BROKE_OFF = "The controller stopped answering. Try again; if this goes on, run: deque doctor"


async def raise_refusal(answer: Response) -> None:
    if answer.status >= 400:
        not_ours = Unreachable(f"The answer was not a controller's (HTTP {answer.status}). Check DEQUE_URL.")
        raise await answer.refusal() or not_ours


@contextlib.asynccontextmanager
async def ask(
    method: str, path: str, headers: dict[str, str] | None = None, body: bytes = b"", *, start: bool = True
) -> AsyncIterator[Response]:
    """`path` follows `/api/v1/`. Leaving the block closes the connection. Raises Unreachable if that breaks.

    Told that it asks too often, it waits its turn, so that a user's own script can't take the panel down.
    """
    controller, since = await asyncio.to_thread(Connection), time.monotonic()
    request = controller.head(method, path, {**(headers or {}), "Content-Length": str(len(body))}) + body
    while True:
        with await asyncio.to_thread(controller.connect, start) as connection:
            try:
                async with asyncio.timeout(ANSWER_TIMEOUT_S):
                    answer = await exchange(connection, request)
            except OSError:
                raise Unreachable(BROKE_OFF) from None
            try:
                if answer.status != TooFast.status:
                    yield answer
                    return
                try:
                    await raise_refusal(answer)
                except TooFast as refusal:
                    await asyncio.sleep(refusal.pause_s(time.monotonic() - since, ANSWER_TIMEOUT_S))
            except ConnectionError:
                raise Unreachable(BROKE_OFF) from None
