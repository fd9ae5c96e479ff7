"""Keeps the user's kernels in step with their templates. A shared controller can't write in their folder."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from jupyter_deque.client.connection import Connection
from jupyter_deque.model.errors import DequeError
from jupyter_deque.wire.kernel_specs import sync_kernel_specs

SYNC_EVERY_S = 5


def keep_kernels_in_step() -> None:
    def follow() -> None:
        while True:
            with suppress(DequeError, OSError):
                templates = Connection().open("GET", "templates", start=False).json()
                sync_kernel_specs(template["name"] for template in templates)
            time.sleep(SYNC_EVERY_S)

    threading.Thread(target=follow, daemon=True).start()
