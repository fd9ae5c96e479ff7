"""The pools: those that an admin has defined, and those that a node names."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from jupyter_deque.controller.store.named import Catalog, check_revision, look_up
from jupyter_deque.formats.yaml_file import check_yaml
from jupyter_deque.model.base import Json
from jupyter_deque.model.environment import unmasked
from jupyter_deque.model.errors import Conflict, DequeError, Invalid, refuse
from jupyter_deque.model.health import Finding
from jupyter_deque.model.pool import Pool, PoolChange
from jupyter_deque.model.text import count
from jupyter_deque.protocol.api import Clone
from jupyter_deque.transport.background import spawn

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core

log = logging.getLogger(__name__)


class Pools:
    def __init__(self, core: Core, catalog: Catalog[Pool]) -> None:
        self._core, self._catalog = core, catalog
        self._changing = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self.problems: dict[str, str] = {}

    def all(self) -> dict[str, Pool]:
        names = {node.pool for node in self._core.nodes.all} | self._catalog.entries.keys()
        return {name: self.settings_of(name) for name in sorted(names)}

    async def examine(self, name: str) -> list[Finding]:
        """What is the pool's own, apart from its machines' health."""
        if backend := self._core.clusters.backends.get(name):
            return await backend.examine_pool()
        return self._core.elastic.findings(self.settings_of(name))

    def get(self, name: str) -> Pool:
        return look_up("pool", name, self.all())

    def settings_of(self, name: str) -> Pool:
        return self._catalog.entries.get(name) or Pool.model_construct(name=name)

    def entry(self, name: str) -> Pool | None:
        return self._catalog.entries.get(name)

    def defined(self) -> list[Pool]:
        return list(self._catalog.entries.values())

    async def set(self, name: str, changes: Json, by: str, revision: str | None = None) -> Pool:
        async with self._changing[name]:
            check_revision("pool", name, self.all().get(name), revision)
            return await self._set(name, changes, by)

    async def _set(self, name: str, changes: Json, by: str) -> Pool:
        core, old = self._core, self.settings_of(name)
        changes, kubeconfig = {k: v for k, v in changes.items() if k != "kubeconfig"}, changes.get("kubeconfig")
        check_yaml(kubeconfig or "", "The kubeconfig")
        before = (old if old.added_at else old.but(added_by=by, added_at=time.time())).model_dump(mode="json")
        if "variables" in changes:
            changes["variables"] = unmasked(changes["variables"], old.variables)
        if kubeconfig or old.kubernetes:
            changes["kubernetes"] = (before["kubernetes"] or {}) | (changes.get("kubernetes") or {})
        pool = Pool.parse(before | changes | {"name": name})
        for mount in pool.bind_mounts:
            if not (mount.host_path or "").startswith("/") and not (mount.claim and pool.kubernetes):
                raise refuse(
                    "bind_mounts", f"A pool's mount needs an absolute host_path, which {mount.container_path} lacks."
                )
        pool = pool.but(bind_mounts=list({mount.container_path: mount for mount in pool.bind_mounts}.values()))
        _check_growth(pool)
        if pool.add_command and not core.public_url:
            raise Conflict("New nodes could not join. Start the controller with --listen HOST:PORT.")
        if not pool.kubernetes:
            self._catalog.put(name, pool)
            core.elastic.changed(pool)
            return pool
        if not old.kubernetes and any(node.pool == name for node in core.nodes.all):
            raise Conflict(f"Pool {name} has machines. Give the cluster a pool of its own.")
        pool, record = await core.clusters.check(old, pool, kubeconfig)
        anew = core.clusters.store(record)
        self._catalog.put(name, pool)
        await core.clusters.use(pool, anew=anew)
        await core.health.check_pool(name)
        return pool

    def configure(self) -> None:
        """Sets the pools that the configuration names. Their clusters may come up later than the controller."""
        for name, given in self._core.settings.pools.items():
            spawn(self._configure(Clone.parse({"name": name}).name, PoolChange.parse(given).given()))

    async def _configure(self, name: str, changes: Json) -> None:
        while True:
            try:
                await self.set(name, changes, "the configuration")
                self.problems.pop(name, None)
                return
            except DequeError as error:
                if self.problems.get(name) != (problem := f"Pool {name} cannot be set up. {error}"):
                    log.error("%s", problem)
                self.problems[name] = problem
                await asyncio.sleep(10)

    async def delete(self, name: str, *, confirm: str | None, force: bool) -> None:
        core, pool = self._core, self.get(name)
        if pool.kubernetes and (jobs := core.clusters.jobs_in(name)) and not force:
            them = "them" if len(jobs) > 1 else "it"
            raise Conflict(
                f"Pool {name} runs {count(len(jobs), 'job')}. Let {them} end, or add --force to lose {them}."
            )
        if pool.kubernetes and confirm != name:
            raise Conflict(
                f"This forgets the pool's credentials. Confirm it by its name: --confirm {name}", confirm=name
            )
        if not pool.kubernetes and (nodes := [node.name for node in core.nodes.all if node.pool == name]):
            raise Conflict(f"Pool {name} still has the node {nodes[0]}. Move that to another pool first.")
        if members := core.elastic.members(name):
            raise Conflict(f"Pool {name} has yet to remove {members[0].name}. Set --min-nodes 0, and wait for that.")
        self._catalog.put(name, None)
        core.health.forget("pool", name)
        if pool.kubernetes:
            await core.clusters.remove(name)


def _check_growth(pool: Pool) -> None:
    if pool.min_nodes > pool.max_nodes:
        raise refuse(
            "max_nodes",
            f"The pool's minimum, {pool.min_nodes}, is above its maximum, {pool.max_nodes}. Raise --max-nodes.",
        )
    if pool.kubernetes and (pool.add_command or pool.remove_command or pool.min_nodes):
        raise Invalid("A cluster's own autoscaler adds and removes its nodes. Give only --shape and --max-nodes.")
    if pool.kubernetes and bool(pool.shapes) != bool(pool.max_nodes):
        raise refuse(
            "max_nodes" if pool.shapes else "shapes", "A cluster that grows needs both --shape and --max-nodes."
        )
    if pool.kubernetes:
        return
    parts = {"--add-command": pool.add_command, "--remove-command": pool.remove_command, "--shape": pool.shapes}
    if (pool.max_nodes or pool.add_command) and (missing := [flag for flag, value in parts.items() if not value]):
        field = {"--shape": "shapes"}.get(missing[0], missing[0][2:].replace("-", "_"))
        raise refuse(field, f"A pool that grows also needs {' and '.join(missing)}. See: deque pool add --help")
