"""Runs the controller until it is told to stop."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import sys
import time
from pathlib import Path

from tornado.httpserver import HTTPServer

from jupyter_deque.controller import actions
from jupyter_deque.controller.api.server import make_server
from jupyter_deque.controller.configuration import load_settings, remember_flags, remembered_flags
from jupyter_deque.controller.core import Core
from jupyter_deque.controller.home import Home, HomeTaken
from jupyter_deque.controller.settings import Controller
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.text import count
from jupyter_deque.wire.home import EXIT_HOME_TAKEN, default_home

HOUSEKEEPING_EVERY_S = 30

log = logging.getLogger(__name__)


def serve(flags: Json | None) -> int:
    """Without `flags` it is started on demand, and goes by those of the last `deque serve` in its home."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    path = Path(default_home())
    os.umask(0o077)  # whatever others may reach is opened to them by name
    try:
        settings = load_settings(path, remembered_flags(path) if flags is None else flags)
        asyncio.run(_serve(Home(path, shared=settings.shared), settings, flags))
    except (DequeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return EXIT_HOME_TAKEN if isinstance(error, HomeTaken) else 1
    return 0


def describe_settings() -> str:
    return Controller.class_config_section()


async def _serve(home: Home, settings: Controller, flags: Json | None) -> None:
    core = Core(home, settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, core.stopping.set)
    listener = home.listen(settings.socket)  # callers queue up on it while we read the hardware
    try:
        if flags is not None:
            remember_flags(home.path, flags)
        await core.loop.start()
        core.outbox.start()
        core.sync_kernels()
        server = make_server(core)
        server.add_socket(listener)
        for node in core.loop.nodes:
            log.info("Node %s offers %s and %s.", node.name, count(len(node.gpus), "GPU"), count(node.cpus, "CPU"))
        log.info("Listening on unix://%s, with its home in %s.", home.socket_path, home.path)
        housekeeping = asyncio.create_task(_keep_house(core, server))
        await core.stopping.wait()
        housekeeping.cancel()
        server.stop()
        await server.close_all_connections()
        log.info("Stopped. Running jobs go on.")
    finally:
        home.leave()
        core.close()


async def _keep_house(core: Core, server: HTTPServer) -> None:
    while True:
        try:
            old = core.store.ended_before(time.time() - core.settings.retention, limit=1000)
            kept = actions.reasons_to_keep(core, old)
            await actions.delete(core, [job for job in old if job.id not in kept])
            core.store.write(core.store.prune)
            core.snapshots.prune()
            await core.loop.backend.tidy()
            await core.loop.builds.prune(core.settings.retention)
            if not core.home.socket_path.exists():  # cleaners of /tmp remove what is old
                server.add_socket(core.home.listen(core.settings.socket))
        except (DequeError, OSError) as error:
            log.error("%s", error)
        await asyncio.sleep(HOUSEKEEPING_EVERY_S)
