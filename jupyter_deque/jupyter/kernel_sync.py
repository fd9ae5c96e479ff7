"""Keeps the user's kernels in step with their templates. A shared controller can't write in their folder."""

from __future__ import annotations

import asyncio
import json
import threading
import time
from contextlib import suppress
from typing import Any

from jupyter_deque.client.connection import Connection
from jupyter_deque.jupyter import upstream
from jupyter_deque.jupyter.proxy import ProxyHandler
from jupyter_deque.model.errors import DequeError
from jupyter_deque.wire.kernel_specs import sync_kernel_specs

SYNC_EVERY_S = 5
_syncing = threading.Lock()


def keep_kernels_in_step() -> None:
    def follow() -> None:
        while True:
            with suppress(DequeError, OSError):
                _sync(Connection().open("GET", "templates", start=False).json())
            time.sleep(SYNC_EVERY_S)

    threading.Thread(target=follow, daemon=True).start()


class TemplatesHandler(ProxyHandler):
    """By the time that the panel hears of a template, its kernel is there."""

    async def relay(self, answer: upstream.Answer) -> None:
        if self.request.method != "GET" or answer.status != 200:
            return await super().relay(answer)
        templates = json.loads(await answer.read())
        await asyncio.to_thread(_sync, templates)
        self.set_header("Cache-Control", "no-store")
        return await self.answer(templates)


def _sync(templates: list[dict[str, Any]]) -> None:
    with _syncing, suppress(OSError):
        sync_kernel_specs(template["name"] for template in templates)
