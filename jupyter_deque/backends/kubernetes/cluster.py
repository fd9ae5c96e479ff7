"""What all of a pool's tasks share."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass, field

from jupyter_deque.backends.kubernetes.api import Api
from jupyter_deque.backends.kubernetes.manifests import ClusterContext
from jupyter_deque.backends.kubernetes.nodes import Nodes
from jupyter_deque.backends.kubernetes.pods import Pods
from jupyter_deque.backends.kubernetes.program import Program


@dataclass(frozen=True, kw_only=True)
class Cluster:
    context: ClusterContext
    api: Api
    pods: Pods
    nodes: Nodes
    packing: Awaitable[Program]
    lost_after_s: float
    is_listed: asyncio.Event = field(default_factory=asyncio.Event)

    async def program(self) -> Program:
        return await asyncio.shield(self.packing)
