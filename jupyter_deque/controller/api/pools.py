"""Routes for pools."""

from dataclasses import dataclass

from jupyter_deque.controller.api.routing import Call, route
from jupyter_deque.controller.api.views.cluster import ClusterViews
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.fleet.pools import Pools
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.base import Model
from jupyter_deque.model.pool import PoolChange
from jupyter_deque.protocol.api import Basis, Examined, PoolUse


class Confirmation(Model):
    force: bool = False
    """Even while it runs jobs, whose attempts are then lost."""
    confirm: str | None = None
    """For a Kubernetes pool, its name again."""


@dataclass
class PoolRoutes:
    nodes: Nodes
    pools: Pools
    health: Health
    views: ClusterViews
    wakeup: Wakeup

    def _require_keeper(self, call: Call, deed: str) -> None:
        if self.nodes.pool(call.path["name"]).owner != call.caller.name:
            call.caller.require_admin(deed)

    @route("GET", "pools")
    def list_pools(self, call: Call) -> list[PoolUse]:
        """List the pools."""
        return [self.views.pool(call.caller, pool) for pool in self.nodes.pools().values()]

    @route("GET", "pools/{name}")
    def show_pool(self, call: Call) -> PoolUse:
        """Show a pool, with its variables masked."""
        return self.views.pool(call.caller, self.pools.get(call.path["name"]))

    @route("PUT", "pools/{name}")
    async def set_pool(self, call: Call, query: Basis, body: PoolChange) -> PoolUse:
        """Create a pool, or replace the given fields of one. A cluster must answer, and grant the rights needed."""
        pool = await self.pools.set(call.name(), body.given(), call.caller, query.revision)
        await self.wakeup.next_tick()
        return self.views.pool(call.caller, pool)

    @route("DELETE", "pools/{name}", status=204)
    async def delete_pool(self, call: Call, query: Confirmation) -> None:
        """Delete a cloud, Kubernetes or Slurm pool, or one that has no machines."""
        self._require_keeper(call, "delete a pool")
        await self.pools.delete(call.path["name"], confirm=query.confirm, force=query.force)

    @route("GET", "pools/{name}/health")
    def show_pool_health(self, call: Call) -> Examined:
        """A pool's log of checks, and its recent use."""
        return self.views.checks(call.caller, "pool", self.pools.get(call.path["name"]).name)

    @route("POST", "pools/{name}/check")
    async def check_pool(self, call: Call) -> PoolUse:
        """Check a pool now."""
        self._require_keeper(call, "check a pool")
        await self.health.check_pool(self.pools.get(call.path["name"]).name)
        return self.show_pool(call)
