"""The parts of a running controller, wired together."""

from __future__ import annotations

import asyncio
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from jupyter_deque.backends.agents import AgentsBackend
from jupyter_deque.backends.base import Backend
from jupyter_deque.backends.local import LocalBackend
from jupyter_deque.backends.names import AGENTS, LOCAL
from jupyter_deque.controller.api.views.base import Shown
from jupyter_deque.controller.api.views.metrics import Metrics
from jupyter_deque.controller.auth.identity import Caller, owner
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.catalog.environments import Environments
from jupyter_deque.controller.catalog.owned import OwnedCatalog, is_known_admin
from jupyter_deque.controller.catalog.queues import Queues
from jupyter_deque.controller.catalog.snapshots import Snapshots
from jupyter_deque.controller.catalog.templates import Templates
from jupyter_deque.controller.fleet.clusters import Clusters
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.pools import Pools
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.fleet.provisioner import Elastic
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.jobs.outputs import Outputs
from jupyter_deque.controller.jobs.predecessors import Predecessors
from jupyter_deque.controller.jobs.tunnels import Tunnels
from jupyter_deque.controller.jobs.user_paths import UserPaths
from jupyter_deque.controller.reconcile.loop import Loop
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.database import Store
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.jobs import Ledger
from jupyter_deque.controller.store.named import Catalog
from jupyter_deque.controller.telemetry.accounting import Accounting
from jupyter_deque.controller.telemetry.charts import Charts
from jupyter_deque.controller.telemetry.event_stream import EventStream
from jupyter_deque.controller.telemetry.notifications.outbox import Outbox
from jupyter_deque.formats.kernel_specs import sync_kernel_specs
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.node import NodeRecord
from jupyter_deque.model.pool import ClusterRecord, Pool
from jupyter_deque.model.queue import Queue
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.template import Template
from jupyter_deque.model.token import Token
from jupyter_deque.node.home import Home
from jupyter_deque.node.job_folder import JobFolder
from jupyter_deque.protocol.api import Event
from jupyter_deque.protocol.tasks import Place


class Core:
    def __init__(self, home: Home, settings: Controller) -> None:
        self.home, self.settings = home, settings
        self.started_at = time.time()
        self._kernels: list[str] | None = None
        self.stopping = asyncio.Event()
        self.public_url: str | None = None
        """What agents and remote clients dial."""
        self.admit_relayed: Callable[[socket.socket, Caller], None]
        """Serves the API on a connection that an agent has passed on."""
        self.shown = Shown()
        self.store = Store(home.path / "deque.sqlite")
        self.events = Events()
        self.feed = EventStream(self.events, self.store)
        self.ledger = Ledger(self.store, self.events)
        self.loop: Loop = Loop(self)
        machine = settings.machine(settings.log_cap, settings.start_deadline)
        self.local = LocalBackend(home.path, self.store.id, machine, self.loop, offered=settings.local)
        self.agents = AgentsBackend(self.store.id, self.loop, lost_after_s=settings.lost_after)
        self.backends: dict[str, Backend] = {LOCAL: self.local, AGENTS: self.agents}
        self.pools: Pools = Pools(self, Catalog(Pool, self.store, self.events))
        self.nodes: Nodes = Nodes(self, Catalog(NodeRecord, self.store, self.events))
        self.clusters: Clusters = Clusters(self, Catalog(ClusterRecord, self.store, self.events))
        self.tokens = Tokens(Catalog(Token, self.store, self.events))
        is_admin = partial(is_known_admin, settings, self.tokens)
        self.environments = Environments(OwnedCatalog(NamedEnvironment, self.store, self.events, is_admin), settings)
        self.templates = Templates(OwnedCatalog(Template, self.store, self.events, is_admin), self.nodes, settings)
        self.snapshots = Snapshots(home.path, self.store, settings)
        self.queues = Queues(Catalog(Queue, self.store, self.events), shared=settings.shared)
        self.accounting = Accounting(self.store, self.ledger)
        self.outbox = Outbox(self.store, self.ledger, settings)
        self.user_paths = UserPaths()
        self.disk: DiskWatch = DiskWatch(self)
        self.visits: Probes = Probes(self)
        self.charts: Charts = Charts(self)
        self.outputs: Outputs = Outputs(self)
        self.predecessors: Predecessors = Predecessors(self)
        self.tunnels: Tunnels = Tunnels(self)
        self.health: Health = Health(self)
        self.elastic: Elastic = Elastic(self)
        self.metrics: Metrics = Metrics(self)
        self.events.listen(self._sync_kernels)

    def backend(self, name: str) -> Backend:
        if name not in self.backends:
            raise ConnectionError("it has been removed")
        return self.backends[name]

    def _sync_kernels(self, event: Event) -> None:
        """So that its owner's templates are kernels in every Jupyter client, with no server extension running."""
        if event.kind in ("catalog", "nodes"):
            self.sync_kernels()

    def sync_kernels(self) -> None:
        if (names := list(self.templates.usable_by(owner()))) != self._kernels:
            with suppress(OSError):
                sync_kernel_specs(names)
                self._kernels = names

    def change(self, jobs: Sequence[JobRecord], also: Callable[[], None] = lambda: None) -> None:
        """Store the jobs and act on them, both before the caller is answered."""
        with self.store.together():
            self.ledger.commit(jobs, also)
            self.loop.tick()

    def folder(self, job_id: int) -> JobFolder:
        return JobFolder(self.home.path, self.store.id, Place("jobs", str(job_id)))

    def close(self) -> None:
        self.health.close()
        self.outbox.close()
        self.loop.close()
        self.store.close()
