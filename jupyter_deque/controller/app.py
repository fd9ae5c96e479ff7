"""Runs the controller until it is told to stop."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tornado.httpserver import HTTPServer

from jupyter_deque.controller.api.listeners import Listeners
from jupyter_deque.controller.core import Core
from jupyter_deque.controller.jobs import expiry
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.telemetry.json_logs import JsonLogs
from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.text import count
from jupyter_deque.node.configuration import load_settings, remember_flags, remembered_flags, settings_from
from jupyter_deque.node.home import Home, HomeTaken
from jupyter_deque.node.keeper.forker import OPEN_FILES
from jupyter_deque.node.logs import start_logging
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.home import EXIT_HOME_TAKEN, default_home

if TYPE_CHECKING:
    from jupyter_deque.controller.store.backup import Restored

HOUSEKEEPING_EVERY_S = 30

log = logging.getLogger(__name__)


def serve(flags: Json | None) -> int:
    """Without `flags` it is started on demand, and goes by those of the last `deque serve` in its home."""
    path = Path(default_home())
    os.umask(0o077)  # whatever others may reach is opened to them by name
    try:
        settings = load_settings(Controller, path, remembered_flags(path) if flags is None else flags)
        start_logging(settings.json_logs, settings.node_name)
        allow_many_files()
        gc.set_threshold(700, 1, 10_000)  # a collection holds up all callers, so keep it small, and the full one rare
        asyncio.run(
            _serve(
                Home(path, shared=settings.shared, runs_others=bool(settings.listen or settings.hub_api_url)),
                settings,
                flags,
            )
        )
    except (DequeError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return EXIT_HOME_TAKEN if isinstance(error, HomeTaken) else 1
    return 0


def allow_many_files() -> None:
    """Each agent, task and client has a socket. Keepers put the usual limit back for jobs."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.environ.setdefault(OPEN_FILES, str(soft))
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2**16)), hard))


def check_settings(values: Json) -> None:
    settings_from(Controller, values)


def restore_home(file: str) -> Restored:
    from jupyter_deque.controller.store.backup import restore

    os.umask(0o077)
    return restore(file, Path(default_home()))


def describe_settings() -> str:
    return Controller.class_config_section()


async def _serve(home: Home, settings: Controller, flags: Json | None) -> None:
    core = Core(home, settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, core.stopping.set)
    listener = home.listen(settings.socket)  # callers queue up on it while we read the hardware
    try:
        (doors := Listeners(core)).bind()
        if flags is not None:
            remember_flags(home.path, flags)
        chores = [spawn(JsonLogs(core).run())] if settings.json_logs else []
        core.clusters.start()
        await core.loop.start()
        core.pools.configure()
        core.outbox.start()
        core.health.start()
        core.sync_kernels()
        doors.open(listener)
        for node in core.local.nodes():
            log.info("Node %s offers %s and %s.", node.name, count(len(node.gpus), "GPU"), count(node.cpus, "CPU"))
        also = f" and {core.public_url}" if core.public_url else ""
        log.info("Listening on unix://%s%s, with its home in %s.", home.socket_path, also, home.path)
        chores.append(spawn(_keep_house(core, doors.local)))
        await core.stopping.wait()
        for chore in chores:
            chore.cancel()
        await doors.close()
        log.info("Stopped. Running jobs go on.")
    finally:
        home.leave()
        core.close()


async def _keep_house(core: Core, server: HTTPServer) -> None:
    while True:
        try:
            core.disk.set_space_aside()
            await core.disk.look()
            if core.settings.retention:
                await expiry.delete_older(core, None, core.settings.retention, dry_run=False)
            await expiry.expire_parks(core)
            await core.disk.measure_ended(most_s=1)
            core.store.write(core.store.prune)
            await core.snapshots.prune()
            core.visits.prune()
            core.nodes.lost.expire(time.time())
            core.charts.prune()
            core.clusters.remember_nodes()
            await core.local.machine.tidy(core.settings.leftovers_s)
            if not core.home.socket_path.exists():  # cleaners of /tmp remove what is old
                server.add_socket(core.home.listen(core.settings.socket))
        except (DequeError, OSError) as error:
            log.error("%s", error)
        await asyncio.sleep(HOUSEKEEPING_EVERY_S)
