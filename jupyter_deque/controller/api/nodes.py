"""Routes for nodes."""

import asyncio
from dataclasses import dataclass

from pydantic_core import to_json

from jupyter_deque.content.folder_id import folder_id_of
from jupyter_deque.controller.api.routing import Call, Encoded, encoded, route
from jupyter_deque.controller.api.views.cluster import ClusterViews
from jupyter_deque.controller.auth.tokens import Tokens
from jupyter_deque.controller.fleet.health import Health
from jupyter_deque.controller.fleet.membership import Membership
from jupyter_deque.controller.fleet.nodes import Nodes
from jupyter_deque.controller.pacing import paced
from jupyter_deque.controller.settings import Controller
from jupyter_deque.controller.store.jobs import JobRepository
from jupyter_deque.controller.store.named import check_revision
from jupyter_deque.controller.wakeup import Wakeup
from jupyter_deque.model.base import Model
from jupyter_deque.model.node import NodeSettings
from jupyter_deque.protocol.agents import Examination
from jupyter_deque.protocol.api import Basis, Examined, NodeFindings, NodeUse
from jupyter_deque.transport.background import in_thread


class Removal(Model):
    force: bool = False
    """Even while it runs jobs, whose attempts are then lost."""


class Checking(Model):
    gpu: bool = False
    """With the GPU self-test. Only an admin runs it anew: others get its last report."""


@dataclass
class NodeRoutes:
    settings: Controller
    jobs: JobRepository
    tokens: Tokens
    nodes: Nodes
    membership: Membership
    health: Health
    views: ClusterViews
    wakeup: Wakeup

    @route("GET", "nodes")
    async def list_nodes(self, call: Call) -> Encoded[list[NodeUse]]:
        """List the nodes and what they offer."""
        return encoded(
            [to_json(self.views.node(call.caller, node)) async for node in paced(self.nodes.all) if not node.planned]
        )

    @route("GET", "nodes/{name}")
    def show_node(self, call: Call) -> NodeUse:
        """Show a node."""
        return self.views.node(call.caller, self.nodes.get(call.path["name"]))

    @route("PUT", "nodes/{name}")
    def set_node(self, call: Call, query: Basis, body: NodeSettings) -> NodeUse:
        """Override the given fields of a node. Null gives a field back to the node."""
        call.caller.require_admin("change a node")
        node = self.show_node(call)
        check_revision("node", node.name, node.settings, query.revision)
        self.membership.set(call.path["name"], body.given())
        return self.show_node(call)

    @route("POST", "nodes/{name}/drain")
    def drain_node(self, call: Call) -> NodeUse:
        """Start no more jobs on a node. Those that run there go on."""
        call.caller.require_admin("drain a node")
        self.membership.drain(call.path["name"], drained=True)
        return self.show_node(call)

    @route("POST", "nodes/{name}/resume")
    def resume_node(self, call: Call) -> NodeUse:
        """Start jobs on a drained node again."""
        call.caller.require_admin("resume a node")
        self.membership.drain(call.path["name"], drained=False)
        return self.show_node(call)

    @route("DELETE", "nodes/{name}", status=204)
    async def remove_node(self, call: Call, query: Removal) -> None:
        """Remove a node. Its agent ends its tasks and exits, now or when it is next heard from."""
        call.caller.require_admin("remove a node")
        self.membership.remove(call.path["name"], force=query.force)
        await self.wakeup.next_tick()

    @route("GET", "nodes/{name}/health")
    def show_node_health(self, call: Call) -> Examined:
        """A node's log of checks, and its recent use."""
        return self.views.checks(call.caller, "node", self.show_node(call).name)

    @route("POST", "nodes/{name}/check")
    async def check_node(self, call: Call, query: Checking) -> NodeUse:
        """Check a node now."""
        call.caller.require_admin("check a node")
        await self.health.check_node(self.show_node(call).name, test_gpus=query.gpu)
        return self.show_node(call)

    @route("POST", "doctor")
    async def examine_nodes(self, call: Call, query: Checking) -> list[NodeFindings]:
        """Check accounts, shared folders, the engine and the clock on each machine. A user sees only their account."""
        caller = call.caller
        tokens = [token.user for token in self.tokens.visible_to(caller) if token.user]
        own = [] if self.settings.shared else [caller.name]  # with no user named, a node checks for any account
        users = sorted({*own, *self.jobs.table.recent_users(), *tokens}) if caller.admin else [caller.name]
        mounts = [mount for pool in self.nodes.defined_pools() if not pool.kubernetes for mount in pool.bind_mounts]
        paths = [*self.settings.mount_roots, *(mount.host_path or "" for mount in mounts)]
        folders = {path.partition("{user}")[0].rstrip("/") for path in paths if path.startswith("/")} - {""}
        folder_ids = await in_thread(lambda: {folder: folder_id_of(folder) for folder in sorted(folders)})
        what = Examination(thorough=True, users=users, folders=folder_ids)
        if query.gpu:
            what = what.but(self_test="run" if caller.admin else "report")
        names = [node.name for node in self.nodes.all if self.nodes.is_machine(node.name)]
        results = await asyncio.gather(*(self.health.examine(name, what) for name in names))
        return [NodeFindings(node=name, findings=findings) for name, findings in zip(names, results, strict=True)]
