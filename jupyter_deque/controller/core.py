"""The parts of a running controller, wired together."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from jupyter_deque.backends.base import Backend
from jupyter_deque.backends.local import LocalBackend
from jupyter_deque.controller.accounting import Accounting
from jupyter_deque.controller.catalog import Catalog
from jupyter_deque.controller.events import Events
from jupyter_deque.controller.home import Home
from jupyter_deque.controller.identity import Caller
from jupyter_deque.controller.ledger import Ledger
from jupyter_deque.controller.loop import Loop
from jupyter_deque.controller.notices.outbox import Outbox
from jupyter_deque.controller.pools import Pools
from jupyter_deque.controller.queues import Queues
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.snapshots import Snapshots
from jupyter_deque.controller.store import Store
from jupyter_deque.controller.templates import Templates
from jupyter_deque.controller.tunnels import Tunnels
from jupyter_deque.machine.accounts import account_of_uid
from jupyter_deque.machine.job_folder import JobFolder
from jupyter_deque.machine.machine import Machine
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.template import Template
from jupyter_deque.wire.kernel_specs import sync_kernel_specs
from jupyter_deque.wire.messages import Event
from jupyter_deque.wire.tasks import Place


class Core:
    def __init__(self, home: Home, settings: Controller) -> None:
        self.home, self.settings = home, settings
        self.started_at = time.time()
        self._kernels: list[str] | None = None
        self.stopping = asyncio.Event()
        self.store = Store(home.path / "deque.sqlite")
        self.events = Events()
        self.ledger = Ledger(self.store, self.events)
        self.pools = Pools(Catalog(Pool, self.store, self.events), lambda: self.loop.nodes)
        self.environments = Catalog(NamedEnvironment, self.store, self.events)
        self.templates = Templates(Catalog(Template, self.store, self.events), lambda: self.loop.nodes, settings)
        self.snapshots = Snapshots(home.path / "snapshots", self.store)
        self.queues = Queues(Catalog(Queue, self.store, self.events), shared=settings.shared)
        self.accounting = Accounting(self.store, self.ledger)
        self.outbox = Outbox(self.store, self.ledger, settings)
        self.tunnels = Tunnels(self)
        self.events.listen(self._sync_kernels)
        self.loop: Loop = Loop(self, self._make_backend)

    def _make_backend(self, on_change: Callable[[], None]) -> Backend:
        machine = Machine(self.home.path, self.store.id, self.settings.machine(), on_change)
        return LocalBackend(machine, offered=self.settings.local)

    def _sync_kernels(self, event: Event) -> None:
        """So that its owner's templates are kernels in every Jupyter client, with no server extension running."""
        if event.kind in ("catalog", "nodes"):
            self.sync_kernels()

    def sync_kernels(self) -> None:
        owner = Caller(account=account_of_uid(os.geteuid()), admin=True)
        if (names := list(self.templates.usable_by(owner))) != self._kernels:
            with suppress(OSError):
                sync_kernel_specs(names)
                self._kernels = names

    def change(self, jobs: Sequence[JobRecord]) -> None:
        """Store the jobs and act on them, both before the caller is answered."""
        self.ledger.commit(jobs)
        self.loop.tick()

    def folder(self, job_id: int) -> JobFolder:
        return JobFolder(self.home.path, self.store.id, Place("jobs", str(job_id)))

    def output_folder(self, job: JobRecord) -> Path:
        return Path(job.spec.output) if job.spec.output else self.folder(job.id).output

    def close(self) -> None:
        self.outbox.close()
        self.loop.close()
        self.store.close()
