"""Runs the controller until it is told to stop."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import re
import resource
import signal
import socket
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tornado.httpserver import HTTPServer

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.backends.local import LocalBackend
from jupyter_deque.backends.registry import Backends
from jupyter_deque.controller import housekeeping
from jupyter_deque.controller.api.listeners import bind_port
from jupyter_deque.controller.jobs.submissions import Gather
from jupyter_deque.controller.parts import build
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.database import FILE_NAME, Database
from jupyter_deque.controller.store.migrations import TLS_BY_DEFAULT
from jupyter_deque.controller.wakeup import Wakeup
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


log = logging.getLogger(__name__)


def serve(flags: Json | None, gather: Gather) -> int:
    """Without `flags` it is started on demand, and goes by those of the last `deque serve` in its home."""
    path = Path(default_home())
    systemd = os.environ.pop("NOTIFY_SOCKET", "")  # nothing that we start may speak for us
    os.umask(0o077)  # whatever others may reach is opened to them by name
    try:
        settings = load_settings(Controller, path, remembered_flags(path) if flags is None else flags)
        start_logging(settings.json_logs, settings.node_name)
        allow_many_files()
        gc.set_threshold(700, 1, 10_000)  # a collection holds up all callers, so keep it small, and the full one rare
        sys.setswitchinterval(0.001)  # after each system call the loop waits this long for a thread that computes
        home = Home(path, shared=settings.shared, runs_others=bool(settings.listen or settings.hub_api_url))
        asyncio.run(_serve(home, settings, flags, gather, systemd))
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


def restore_home(file: str, former_home: str | None, *, keep_access: bool) -> Restored:
    from jupyter_deque.controller.store.backup import restore

    os.umask(0o077)
    return restore(file, Path(default_home()), Path(former_home) if former_home else None, keep_access=keep_access)


def describe_settings() -> str:
    return Controller.class_config_section()


async def _serve(home: Home, settings: Controller, flags: Json | None, gather: Gather, systemd: str) -> None:
    with ExitStack() as stack:
        database = stack.enter_context(closing(Database(home.path / FILE_NAME)))
        listener = home.listen(settings.socket)  # callers queue up on it while we read the hardware
        stack.callback(home.leave)
        port = bind_port(home.path, settings, tls_by_default=bool(database.note(TLS_BY_DEFAULT)))
        if flags is not None:
            remember_flags(home.path, flags)

        wakeup, machine = Wakeup(), settings.machine(settings.log_cap, settings.start_deadline)
        own_host = LocalBackend(home.path, database.id, machine, wakeup, offered=settings.local)
        backends = Backends(database.id, own_host, AgentsBackend(database.id, wakeup, lost_after_s=settings.lost_after))
        stack.callback(backends.close)
        parts = build(home, settings, database, port, backends, wakeup, gather)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, parts.stopping.set)
        await own_host.start()
        parts.loop.start()
        gc.freeze()  # all that exists now stays, so collections needn't look at it

        tasks = [spawn(work()) for work in (parts.loop.run, *parts.beside)]
        tasks.append(spawn(_keep_socket(home, settings, parts.listeners.local)))
        parts.listeners.open(listener)
        for node in own_host.nodes():
            log.info("Node %s offers %s and %s.", node.name, count(len(node.gpus), "GPU"), count(node.cpus, "CPU"))
        also = f" and {port.public_url}" if port.public_url else ""
        log.info("Listening on unix://%s%s, with its home in %s.", home.socket_path, also, home.path)
        if systemd:
            _say_ready(systemd)
        await parts.stopping.wait()
        parts.loop.scaler.close()
        await parts.listeners.close()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        log.info("Stopped. Running jobs go on.")


def _say_ready(systemd: str) -> None:
    """So that `systemctl start` returns when commands work."""
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        line.sendto(b"READY=1", re.sub("^@", "\0", systemd))


async def _keep_socket(home: Home, settings: Controller, server: HTTPServer) -> None:
    """Cleaners of /tmp remove what is old."""
    while True:
        await asyncio.sleep(housekeeping.EVERY_S)
        try:
            if not home.socket_path.exists():
                server.add_socket(home.listen(settings.socket))
        except (DequeError, OSError) as error:
            log.error("%s", error)
