"""Keeps the user's kernels in step with their templates. A shared controller can't write in their folder."""

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from jupyter_deque.client.connection import Connection
from jupyter_deque.formats.kernel_specs import sync_kernel_specs
from jupyter_deque.jupyter.proxy import ProxyHandler
from jupyter_deque.model.errors import DequeError
from jupyter_deque.transport.http import Response

PAUSE_S = 5
# No `catalog` event tells of new hardware, of a user's new groups, or of a log-in to another controller.
START_OVER_AFTER_S = 60
_syncing = threading.Lock()


def keep_kernels_in_step() -> None:
    def follow() -> None:
        while True:
            with suppress(DequeError, OSError):
                for templates in changing_templates(Connection()):
                    _sync(templates)
                    time.sleep(PAUSE_S)  # one reading serves all the changes of this time
            time.sleep(PAUSE_S)

    threading.Thread(target=follow, daemon=True).start()


def changing_templates(connection: Connection) -> Iterator[list[dict[str, Any]]]:
    """The templates now, and again whenever they may have changed. It starts no controller."""

    def read() -> list[dict[str, Any]]:
        return list(connection.open("GET", "templates", start=False).json())

    until = time.monotonic() + START_OVER_AFTER_S
    with closing(connection.open("GET", "events?kind=catalog", start=False)) as events:
        for number, chunk in enumerate(events.chunks()):  # the first says that nothing is missed from now on
            if not number or b"data:" in chunk:
                yield read()
            if time.monotonic() > until:
                return


class TemplatesHandler(ProxyHandler):
    """By the time that the panel hears of a template, its kernel is there."""

    async def relay(self, answer: Response) -> None:
        if self.request.method != "GET" or answer.status != 200:
            return await super().relay(answer)
        templates = await answer.json()
        await asyncio.to_thread(_sync, templates)
        self.set_header("Cache-Control", "no-store")
        return await self.answer(templates)


def _sync(templates: list[dict[str, Any]]) -> None:
    with _syncing, suppress(OSError):
        sync_kernel_specs({template["name"]: template["spec"] for template in templates})
