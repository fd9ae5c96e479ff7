"""Routes for nodes and pools."""

from __future__ import annotations

import asyncio

from jupyter_deque.backends.names import AGENTS, LOCAL
from jupyter_deque.content.folder_id import folder_id_of
from jupyter_deque.controller.api.routing import Call, Routes
from jupyter_deque.controller.store.named import check_revision
from jupyter_deque.model.base import Model
from jupyter_deque.model.node import NodeSettings
from jupyter_deque.model.pool import PoolChange
from jupyter_deque.protocol.agents import Examination
from jupyter_deque.protocol.api import Basis, Examined, NodeFindings, NodeUse, PoolUse
from jupyter_deque.transport.background import in_thread

routes = Routes()


class Removal(Model):
    force: bool = False
    """Even while it runs jobs, whose attempts are then lost."""


class Confirmation(Removal):
    confirm: str | None = None
    """For a Kubernetes pool, its name again."""


def _node(call: Call) -> NodeUse:
    return call.cluster_view.nodes([call.core.nodes.get(call.path["name"])])[0]


@routes.add("GET", "nodes")
def list_nodes(call: Call) -> list[NodeUse]:
    """List the nodes and what they offer."""
    return call.cluster_view.nodes([node for node in call.core.nodes.all if not node.planned])


@routes.add("GET", "nodes/{name}")
def show_node(call: Call) -> NodeUse:
    """Show a node."""
    return _node(call)


@routes.add("PUT", "nodes/{name}")
def set_node(call: Call, query: Basis, body: NodeSettings) -> NodeUse:
    """Override the given fields of a node. Null gives a field back to the node."""
    call.caller.require_admin("change a node")
    node = _node(call)
    check_revision("node", node.name, node.settings, query.revision)
    call.core.nodes.set(call.path["name"], body.given())
    return _node(call)


@routes.add("POST", "nodes/{name}/drain")
def drain_node(call: Call) -> NodeUse:
    """Start no more jobs on a node. Those that run there go on."""
    call.caller.require_admin("drain a node")
    call.core.nodes.drain(call.path["name"], drained=True)
    return _node(call)


@routes.add("POST", "nodes/{name}/resume")
def resume_node(call: Call) -> NodeUse:
    """Start jobs on a drained node again."""
    call.caller.require_admin("resume a node")
    call.core.nodes.drain(call.path["name"], drained=False)
    return _node(call)


@routes.add("DELETE", "nodes/{name}", status=204)
def remove_node(call: Call, query: Removal) -> None:
    """Remove a node. Its agent ends its tasks and exits, now or when it is next heard from."""
    call.caller.require_admin("remove a node")
    call.core.nodes.remove(call.path["name"], force=query.force)
    call.core.loop.tick()


@routes.add("GET", "nodes/{name}/health")
def show_node_health(call: Call) -> Examined:
    """A node's log of checks, and its recent use."""
    return call.cluster_view.examined("node", _node(call).name)


@routes.add("POST", "nodes/{name}/check")
async def check_node(call: Call) -> NodeUse:
    """Check a node now."""
    call.caller.require_admin("check a node")
    await call.core.health.check_node(_node(call).name)
    return _node(call)


@routes.add("POST", "doctor")
async def examine_nodes(call: Call) -> list[NodeFindings]:
    """Check accounts, shared folders, the engine and the clock on each machine. A user sees their own account alone."""
    core, caller = call.core, call.caller
    tokens = [token.user for token in core.tokens.visible_to(caller) if token.user]
    own = [] if core.settings.shared else [caller.name]  # with no user named, a node checks for any account
    users = sorted({*own, *core.store.recent_users(), *tokens}) if caller.admin else [caller.name]
    mounts = [
        mount.host_path or "" for pool in core.pools.defined() if not pool.kubernetes for mount in pool.bind_mounts
    ]
    folders = {
        path.partition("{user}")[0].rstrip("/") for path in (*core.settings.mount_roots, *mounts) if path[:1] == "/"
    } - {""}
    folder_ids = await in_thread(lambda: {folder: folder_id_of(folder) for folder in sorted(folders)})
    what = Examination(thorough=True, users=users, folders=folder_ids)
    names = [node.name for node in core.nodes.all if core.nodes.backend_of(node.name) in (LOCAL, AGENTS)]
    results = await asyncio.gather(*(core.health.examine(name, what) for name in names))
    return [NodeFindings(node=name, findings=findings) for name, findings in zip(names, results, strict=True)]


@routes.add("GET", "pools")
def list_pools(call: Call) -> list[PoolUse]:
    """List the pools."""
    return [call.cluster_view.pool(pool) for pool in call.core.pools.all().values()]


@routes.add("GET", "pools/{name}")
def show_pool(call: Call) -> PoolUse:
    """Show a pool, with its variables masked."""
    return call.cluster_view.pool(call.core.pools.get(call.path["name"]))


@routes.add("PUT", "pools/{name}")
async def set_pool(call: Call, query: Basis, body: PoolChange) -> PoolUse:
    """Create a pool, or replace the given fields of one. A cluster must answer, and grant the rights needed."""
    call.caller.require_admin("change a pool")
    pool = await call.core.pools.set(call.name(), body.given(), call.caller.name, query.revision)
    call.core.loop.tick()
    return call.cluster_view.pool(pool)


@routes.add("DELETE", "pools/{name}", status=204)
async def delete_pool(call: Call, query: Confirmation) -> None:
    """Delete a Kubernetes pool, or one that has no machines."""
    call.caller.require_admin("delete a pool")
    await call.core.pools.delete(call.path["name"], confirm=query.confirm, force=query.force)


@routes.add("GET", "pools/{name}/health")
def show_pool_health(call: Call) -> Examined:
    """A pool's log of checks, and its recent use."""
    return call.cluster_view.examined("pool", call.core.pools.get(call.path["name"]).name)


@routes.add("POST", "pools/{name}/check")
async def check_pool(call: Call) -> PoolUse:
    """Check a pool now."""
    call.caller.require_admin("check a pool")
    await call.core.health.check_pool(call.core.pools.get(call.path["name"]).name)
    return show_pool(call)
