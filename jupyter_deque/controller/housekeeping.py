"""The chores that are done every half minute, away from the loop."""

import asyncio
import logging
import time
from contextlib import suppress
from dataclasses import dataclass

from jupyter_deque.backends.kubernetes.clusters import Clusters
from jupyter_deque.backends.registry import Backends
from jupyter_deque.controller.auth.identity import owner
from jupyter_deque.controller.catalog.snapshots import Snapshots
from jupyter_deque.controller.catalog.templates import Templates
from jupyter_deque.controller.fleet.lost_attempts import LostAttempts
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.probes import Probes
from jupyter_deque.controller.jobs.deletion import Deleter
from jupyter_deque.controller.jobs.disk import DiskWatch
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.active_jobs import ActiveJobs
from jupyter_deque.controller.store.database import Database
from jupyter_deque.controller.store.events import Events
from jupyter_deque.controller.store.origins import Receipts
from jupyter_deque.controller.telemetry.charts import Charts
from jupyter_deque.controller.telemetry.usage import UsageReports
from jupyter_deque.formats.kernel_specs import sync_kernel_specs
from jupyter_deque.model.errors import DequeError
from jupyter_deque.protocol.api import Event

EVERY_S = 30
log = logging.getLogger(__name__)


@dataclass
class Housekeeping:
    settings: Controller
    database: Database
    events: Events
    active: ActiveJobs
    usage: UsageReports
    charts: Charts
    snapshots: Snapshots
    backends: Backends
    clusters: Clusters
    probes: Probes
    lost: LostAttempts
    disk: DiskWatch
    deleter: Deleter

    async def run(self) -> None:
        while True:
            try:
                await self._once()
            except (DequeError, OSError) as error:
                log.error("%s", error)
            await asyncio.sleep(EVERY_S)

    async def _once(self) -> None:
        self.disk.set_space_aside()
        await self.disk.look()
        if self.settings.retention:
            await self.deleter.delete_older(None, self.settings.retention, dry_run=False)
        await self.deleter.expire_parks()
        await self.disk.measure_ended(most_s=1)
        self.database.write(self.events.prune)
        self.database.write(Receipts(self.database).prune)
        await self.snapshots.prune()
        self.probes.prune()
        self.lost.expire(time.time())
        self.charts.keep_only(self.active.running)
        self.clusters.remember_nodes()
        for backend in list(self.backends.by_name.values()):
            await backend.tidy(self.settings.leftovers_s)
        await self.usage.sum_up(most_s=5)


@dataclass
class OwnersKernels:
    """Keeps its owner's templates as kernels in every Jupyter client, with no server extension running."""

    templates: Templates
    nodes: Nodes
    events: Events
    _names: list[str] | None = None
    _generation: int = 0

    async def run(self) -> None:
        self.events.listen(self._on_event)
        self._sync()

    def _on_event(self, event: Event) -> None:
        if event.kind == "catalog" or self._generation != self.nodes.generation:
            self._sync()

    def _sync(self) -> None:
        self._generation = self.nodes.generation
        if (names := list(self.templates.usable_by(owner()))) != self._names:
            with suppress(OSError):
                sync_kernel_specs(names)
                self._names = names
