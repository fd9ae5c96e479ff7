"""A pool's cache of data sets, on its claim. A pod without GPUs serves it, for just as long as somebody calls there."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from weakref import WeakSet

from jupyter_deque.backends.file_client import OpenFileServer
from jupyter_deque.backends.kubernetes import manifests, verdicts
from jupyter_deque.backends.kubernetes.api import Refused
from jupyter_deque.backends.kubernetes.cluster import Cluster
from jupyter_deque.backends.kubernetes.forward import forward
from jupyter_deque.backends.kubernetes.pod_session import News, PodOrder, attend
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.resources import Placement
from jupyter_deque.model.units import format_duration
from jupyter_deque.transport.background import start
from jupyter_deque.transport.streams import hang_up

LOOK_EVERY_S = 0.2
VERDICT_PATIENCE_S = 10
"""From a broken connection until the cluster says why the pod has ended."""


class ClaimCache:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.name = f"the claim {cluster.context.settings.claim} of pool {cluster.nodes.pool.name}"
        self.pod_names: set[str] = set()
        """Any other, such as one from before a restart, is cleared away."""
        self._server: _Server | None = None

    @property
    def note(self) -> str:
        return self._server.note if self._server else ""

    @asynccontextmanager
    async def opened(self, placement: Placement) -> AsyncIterator[OpenFileServer]:
        server = self._server = self._server or _Server(self._cluster, placement)
        self.pod_names.add(server.name)
        server.callers += 1
        try:
            await asyncio.wait([server.life, server.is_up], return_when=asyncio.FIRST_COMPLETED)
            if server.life.done():
                server.life.result()
            yield server.open_file_server
        except ConnectionError:
            self._retire(server)
            await asyncio.wait([server.life], timeout=VERDICT_PATIENCE_S)
            if server.life.done():  # one that ended by itself, as for want of memory, would do so each time
                server.life.result()
            raise
        finally:
            server.callers -= 1
            if not server.callers or server.life.done():
                self._retire(server)
            if not server.callers:
                server.life.cancel()
                self.pod_names.remove(server.name)
                if pod := self._cluster.pods.known.get(server.name):
                    self._cluster.pods.clear_away(pod)

    def _retire(self, server: "_Server") -> None:
        if self._server is server:
            self._server = None


class _Server:
    """One pod. Its `life` ends only by raising: a ConnectionError if another pod may do better."""

    def __init__(self, cluster: Cluster, placement: Placement) -> None:
        self._cluster = cluster
        self._channels = WeakSet[socket.socket]()
        # Never an earlier one's name, since a pod on a dead node may not go for hours.
        self.name = f"deque-{cluster.context.store_id}-data-{os.urandom(4).hex()}"
        self.note, self.callers = "", 0
        self.is_up: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.life = start(self._live(placement))

    async def open_file_server(self) -> socket.socket:
        self._channels.add(channel := await forward(self._cluster.api, self.name, manifests.FILE_SERVER_PORT))
        return channel

    def _say(self, note: str) -> None:
        self.note = note

    async def _live(self, placement: Placement) -> None:
        context, pods, nodes = self._cluster.context, self._cluster.pods, self._cluster.nodes
        try:
            await pods.create("pods", manifests.data_pod_of(context, self.name, placement), self._say)
        except Refused as error:
            raise Conflict(f"the cluster refused the pod that fetches them: {str(error).rstrip('.')}") from None
        since, node = time.monotonic(), None
        while (pod := await pods.fetch(self.name, self._say)) and not pod.is_done and not pod.deleting:
            if pod.running and not self.is_up.done():
                with suppress(ConnectionError):
                    await self._attend()
            if not self.is_up.done():
                why = verdicts.why_not_running(pod, None, context.settings, waits_for_node=False)
                self.note = "Its pod cannot be reached." if pod.running else why
                # A full cluster is no fault: its jobs would wait for it anyway.
                if verdicts.is_outbid(pod) or not nodes.is_answering or pod.node != node:
                    since, node = time.monotonic(), pod.node
                patience_s = context.start_deadline_s if pod.node else nodes.pool.join_timeout
                if time.monotonic() > since + patience_s:
                    in_time = f"within {format_duration(patience_s)}"
                    raise Conflict(f"the pod that fetches them did not start {in_time}. {self.note.rstrip('.')}")
            await asyncio.sleep(LOOK_EVERY_S)
        raise verdicts.end_of_data_pod(pod)

    async def _attend(self) -> None:
        """Without this line, the pod ends by itself."""
        line, _ = await attend(await self._cluster.program(), self.open_file_server)
        try:
            line.send(PodOrder())
            self.note = ""
            self.is_up.set_result(None)
            while True:
                await line.receive(News)
        finally:
            line.close()
            for channel in list(self._channels):  # those to a dead node would hang
                hang_up(channel)
