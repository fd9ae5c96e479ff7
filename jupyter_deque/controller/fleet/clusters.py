"""The Kubernetes pools: checking one before it is stored, and keeping a backend for each."""

from __future__ import annotations

import asyncio
import hashlib
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from jupyter_deque.backends.kubernetes.api import Api, Refused
from jupyter_deque.backends.kubernetes.backend import KubernetesBackend
from jupyter_deque.backends.kubernetes.manifests import ClusterContext
from jupyter_deque.backends.kubernetes.pods import until_none_is_left
from jupyter_deque.backends.kubernetes.program import pack_program
from jupyter_deque.backends.kubernetes.rights import examine_cluster
from jupyter_deque.backends.names import KUBERNETES
from jupyter_deque.controller.store.named import Catalog
from jupyter_deque.model.errors import Conflict, DequeError, Invalid
from jupyter_deque.model.node import Node
from jupyter_deque.model.pool import ClusterRecord, Pool
from jupyter_deque.model.text import count
from jupyter_deque.transport.background import Once, in_thread, spawn

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

FIRST_LIST_PATIENCE_S = 20
PODS_GONE_PATIENCE_S = 600
MAX_SEEN = 30


class Clusters:
    def __init__(self, core: Core, catalog: Catalog[ClusterRecord]) -> None:
        self._core, self._catalog = core, catalog
        self._scratch = core.home.path / "kubernetes"
        self.backends: dict[str, KubernetesBackend] = {}
        self._program = Once(partial(pack_program, self._scratch))

    def start(self) -> None:
        for pool in self._core.pools.defined():
            if pool.kubernetes:
                self._connect(pool)

    def _connect(self, pool: Pool) -> None:
        assert pool.kubernetes
        core, record, settings = self._core, self._catalog.entries[pool.name], self._core.settings
        if old := self.backends.get(pool.name):
            old.close()
        site = ClusterContext(
            settings=pool.kubernetes,
            store_id=core.store.id,
            owner=f"{core.store.id}-{hashlib.sha256(pool.name.encode()).hexdigest()[:8]}",
            node_prefix=record.node_prefix,
            start_deadline_s=settings.start_deadline,
            build_time_limit_s=settings.build_time_limit,
            log_cap_bytes=settings.log_cap,
        )
        core.backends[KUBERNETES + pool.name] = self.backends[pool.name] = KubernetesBackend(
            pool,
            site,
            Api(record.kubeconfig, pool.kubernetes, self._scratch),
            self._program,
            core.loop,
            seen=record.seen,
            lost_after_s=settings.lost_after,
            on_status=partial(core.health.check_pool_soon, pool.name),
        )

    def jobs_in(self, name: str) -> list[int]:
        active = (self._core.ledger.active[job_id] for job_id in self._core.ledger.running)
        backends = {job.id: {job.binding_on(task.node).backend for task in job.attempts[-1].tasks} for job in active}
        return [job_id for job_id, used in backends.items() if KUBERNETES + name in used]

    async def check(self, old: Pool, pool: Pool, kubeconfig: str | None) -> tuple[Pool, ClusterRecord]:
        """The pool with its namespace settled. Raises a refusal that names what is missing."""
        assert pool.kubernetes
        known = self._catalog.entries.get(pool.name)
        if known and pool.kubernetes == old.kubernetes and kubeconfig is None:
            return pool, known
        kubeconfig = None if pool.kubernetes.in_cluster else kubeconfig or (known.kubeconfig if known else None)
        if not kubeconfig and not pool.kubernetes.in_cluster:
            raise Invalid(
                "A Kubernetes pool needs --kubeconfig FILE, or --in-cluster.",
                fields={"kubeconfig": "this is required."},
            )
        api = Api(kubeconfig, pool.kubernetes, self._scratch)
        if errors := [f.message for f in await examine_cluster(api, pool.kubernetes) if f.level == "error"]:
            raise Invalid(f"{' '.join(errors)} Nothing was changed.")
        credentials = await in_thread(api.credentials)
        has_moved = (
            known
            and old.kubernetes
            and (known.server, old.kubernetes.namespace) != (credentials.server, credentials.namespace)
        )
        if has_moved and (jobs := self.jobs_in(pool.name)):
            raise Conflict(f"Pool {pool.name} runs {count(len(jobs), 'job')}. Let them end before it moves elsewhere.")
        record = known or ClusterRecord(name=pool.name, server="", node_prefix=f"{pool.name}." if self.backends else "")
        pool = pool.but(kubernetes=pool.kubernetes.but(namespace=credentials.namespace))
        return pool, record.but(kubeconfig=kubeconfig, server=credentials.server)

    def store(self, record: ClusterRecord) -> bool:
        """Whether it differs from what was stored."""
        if is_new := record != self._catalog.entries.get(record.name):
            self._catalog.put(record.name, record)
        return is_new

    async def use(self, pool: Pool, *, anew: bool) -> None:
        """Returns when its nodes are known, so that its templates are there."""
        backend = self.backends.get(pool.name)
        if backend and not anew and backend.site.settings == pool.kubernetes:
            backend.set_pool(pool)
            return
        self._connect(pool)
        self._core.loop.tick()
        with suppress(TimeoutError):
            async with asyncio.timeout(FIRST_LIST_PATIENCE_S):
                await self.backends[pool.name].is_listed.wait()
        self.remember_nodes()

    def remember_nodes(self) -> None:
        for name, backend in self.backends.items():
            if backend.is_listed.is_set() and not backend.site.settings.capacity:
                nodes = sorted((node for node in backend.nodes() if not node.planned), key=lambda node: node.name)
                kinds = {_kind_of(node): node for node in nodes}
                seen = [node.at_rest().but(state="offline") for node in list(kinds.values())[:MAX_SEEN]]
                self.store(self._catalog.entries[name].but(seen=seen))

    async def remove(self, name: str) -> None:
        self._core.nodes.lost.hold_retries(jobs := self.jobs_in(name), f"pool {name}")
        backend = self.backends.pop(name)
        api = Api(self._catalog.entries[name].kubeconfig, backend.site.settings, self._scratch)
        del self._core.backends[KUBERNETES + name]
        self._catalog.put(name, None)
        self._core.store.forget_history()
        backend.close()
        self._core.loop.tick()
        with suppress(TimeoutError):
            async with asyncio.timeout(FIRST_LIST_PATIENCE_S):
                await backend.delete_pods()
        if jobs:
            spawn(self._release_retries(name, api, backend.site))

    async def _release_retries(self, name: str, api: Api, site: ClusterContext) -> None:
        """Once the pods of a deleted pool are gone."""
        with suppress(TimeoutError, Refused, DequeError):
            async with asyncio.timeout(PODS_GONE_PATIENCE_S):
                await until_none_is_left(api, site)
            self._core.nodes.lost.nothing_runs_on(f"pool {name}")


def _kind_of(node: Node) -> tuple[object, ...]:
    models = [gpu.model for gpu in node.gpus[:1]]
    return node.cpus, node.memory_bytes >> 30, len(node.gpus), *models, *node.taints, *node.units
