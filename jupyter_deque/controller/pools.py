"""The pools: those that an admin has defined, and those that a node names."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jupyter_deque.controller.catalog import Catalog, look_up
from jupyter_deque.model.base import Json
from jupyter_deque.model.environment import unmasked
from jupyter_deque.model.errors import Conflict, Invalid
from jupyter_deque.model.node import Node
from jupyter_deque.model.pool import Pool


class Pools:
    def __init__(self, catalog: Catalog[Pool], nodes: Callable[[], Sequence[Node]]) -> None:
        self._catalog, self._nodes = catalog, nodes

    def all(self) -> dict[str, Pool]:
        return {node.pool: self.settings_of(node.pool) for node in self._nodes()} | self._catalog.entries

    def get(self, name: str) -> Pool:
        return look_up("pool", name, self.all())

    def settings_of(self, name: str) -> Pool:
        return self._catalog.entries.get(name) or Pool.model_construct(name=name)

    def describe(self, nodes: Sequence[Node]) -> list[Node]:
        """The nodes, with their pool's provider and region where they have none."""
        pools = [self.settings_of(node.pool) for node in nodes]
        return [
            node.but(provider=node.provider or pool.provider, region=node.region or pool.region)
            for node, pool in zip(nodes, pools, strict=True)
        ]

    def set(self, name: str, changes: Json) -> Pool:
        old = self.settings_of(name)
        if "variables" in changes:
            changes = changes | {"variables": unmasked(changes["variables"], old.variables)}
        pool = Pool.parse(old.model_dump(mode="json") | changes | {"name": name})
        for mount in pool.bind_mounts:
            if not (mount.host_path or "").startswith("/"):
                raise Invalid(f"A pool's mount needs an absolute host_path, which {mount.container_path} lacks.")
        pool = pool.but(bind_mounts=list({mount.container_path: mount for mount in pool.bind_mounts}.values()))
        self._catalog.put(name, pool)
        return pool

    def delete(self, name: str) -> None:
        self.get(name)
        if nodes := [node.name for node in self._nodes() if node.pool == name]:
            raise Conflict(f"Pool {name} still has the node {nodes[0]}. Move that to another pool first.")
        self._catalog.put(name, None)
