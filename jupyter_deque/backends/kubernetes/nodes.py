"""A cluster's nodes as the scheduler sees them, kept up to date from a watch or from the pool's stated capacity."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Protocol

from jupyter_deque.backends.kubernetes.api import Api
from jupyter_deque.backends.kubernetes.capacity import is_planned, planned_nodes, shape_of, stated_nodes, with_use
from jupyter_deque.backends.kubernetes.gpu_use import gpu_use
from jupyter_deque.backends.kubernetes.manifests import ClusterContext
from jupyter_deque.backends.kubernetes.objects import Pod, read_node
from jupyter_deque.backends.kubernetes.selection import (
    NoSelection,
    Selection,
    has_wrong_gpus,
    like_node,
    like_shape,
    only,
)
from jupyter_deque.backends.kubernetes.watch import Watch
from jupyter_deque.model.node import Node
from jupyter_deque.model.pool import Pool
from jupyter_deque.protocol.tasks import PodRequest
from jupyter_deque.transport.background import spawn

GPU_USE_EVERY_S = 15


class Booked(Protocol):
    """A task of ours."""

    name: str
    """Its pod's."""

    @property
    def booking(self) -> tuple[str, list[str]]:
        """Its node, by Deque's name, and its GPUs there."""

    def is_on(self, node: str) -> bool:
        """Whether the cluster has placed its pod there."""


class Nodes:
    def __init__(
        self,
        pool: Pool,
        context: ClusterContext,
        api: Api,
        tasks: Collection[Booked],
        *,
        seen: list[Node],
        on_change: Callable[[], None],
        on_status: Callable[[], None],
    ) -> None:
        """`tasks` is a live view. `seen` stands in until the cluster has answered."""
        self.pool = pool
        self._context = context
        self._tasks = tasks
        self._seen = seen
        self._on_change = on_change
        self._is_listed = self.is_answering = False
        self._outside: dict[str, dict[tuple[str, str], Pod]] = defaultdict(dict)  # by node, and "" for unplaced ones
        self._described: dict[str, Node] = {}
        self._stale: set[str] = set()
        self._all: list[Node] | None = None
        self._use: dict[str, list[int]] = {}
        self.use_trouble: str | None = None
        settings = context.settings
        read = partial(read_node, settings.gpu_resource)
        self.watch = None if settings.capacity else Watch(api, "/api/v1/nodes", read, self._node_changed, on_status)
        self._metering = spawn(self._keep_metering(settings.prometheus_url)) if settings.prometheus_url else None

    def close(self) -> None:
        if self.watch:
            self.watch.close()
        if self._metering:
            self._metering.cancel()

    def set_status(self, *, is_listed: bool, is_answering: bool) -> None:
        self._is_listed, self.is_answering = is_listed, is_listed and is_answering
        self.look_again(*self._described)

    def look_again(self, *nodes: str) -> None:
        """By the cluster's names for them."""
        self._stale.update(nodes)
        self._all = None
        self._on_change()

    def _node_changed(self, before: Node | None, after: Node | None) -> None:
        self.look_again(*(node.name for node in (before, after) if node))

    def count(self, pod: Pod, *, is_outside: bool) -> None:
        """What an outside pod has asked for is not Deque's to hand out."""
        pods, key = self._outside[pod.node or ""], (pod.namespace, pod.name)
        was_outside = pods.pop(key, None) is not None
        if is_outside:
            pods[key] = pod
        if (was_outside or is_outside) and (pod.node or not self.watch):
            self.look_again(pod.node or "")

    def forget(self, task: Booked) -> None:
        node = task.booking[0]
        if self._use.pop(task.name, None) or self.pool.shapes:
            self.look_again(node.removeprefix(self._context.node_prefix))

    async def _keep_metering(self, url: str) -> None:
        while True:
            try:
                everyones, self.use_trouble = await gpu_use(url), None
            except ConnectionError as error:
                everyones, self.use_trouble = {}, str(error)
            use = {task.name: everyones[task.name] for task in self._tasks if task.name in everyones}
            if use != self._use:
                self._use = use
                self.look_again(*self._described)
            await asyncio.sleep(GPU_USE_EVERY_S)

    def all(self) -> list[Node]:
        if self._all is None:
            self._all = self._describe()
        return self._all

    def _describe(self) -> list[Node]:
        if self.watch and not self._is_listed:
            return [node.but(state="offline") for node in self._seen]
        ours, resource = self._gpus_in_use(), self._context.settings.gpu_resource
        away = {} if self.is_answering else {"state": "offline"}
        if not self.watch:
            everything = sum(map(_requests, self._outside.values()), Counter[str]())
            stated = stated_nodes(self.pool, everything)
            return [with_use(node, part, resource, ours[node.name]).but(**away) for node, part in stated]
        for name in self._stale:
            self._described.pop(name, None)
            if given := self.watch.items.get(("", name)):
                node = given.but(takes_pods=True, name=self._context.node_prefix + name, pool=self.pool.name, **away)
                self._described[name] = with_use(node, _requests(self._outside[name]), resource, ours[node.name])
        self._stale = set()
        real = list(self._described.values())
        if away or not self.pool.shapes:
            return real
        awaited = {name for task in self._tasks if is_planned(name := task.booking[0])}
        return [*real, *planned_nodes(self.pool, real, awaited)]

    def _gpus_in_use(self) -> dict[str, dict[str, int | None]]:
        """By node, each with its use in percent."""
        ours: dict[str, dict[str, int | None]] = defaultdict(dict)
        for task in self._tasks:
            (name, gpu_ids), figures = task.booking, self._use.get(task.name, [])
            for index, gpu_id in enumerate(gpu_ids):
                ours[name][gpu_id] = figures[index] if index < len(figures) else None
        return ours

    def is_real(self, name: str) -> bool:
        """Whether that is one of the cluster's own nodes, and no stated or planned one."""
        return self.watch is not None and not is_planned(name)

    def pinned(self, name: str) -> str | None:
        """The cluster's name for the node, if a pod that is booked there must go there."""
        is_pinned = self.is_real(name) and self._context.settings.scheduler == "deque"
        return name.removeprefix(self._context.node_prefix) if is_pinned else None

    def selection(self, name: str, request: PodRequest) -> Selection:
        """Where a pod that is booked there may go."""
        if node := self.pinned(name):
            return only(node)
        known = self.watch.items if self.watch else {}
        if shape := shape_of(self.pool, name):
            return like_shape(shape, request, self._context.settings.capacity or self.pool.shapes, known.values())
        if booked := known.get(("", name.removeprefix(self._context.node_prefix))):
            return like_node(booked, request, known.values())
        raise NoSelection("Its node left the pool before its pod was made.", may_pass=True)

    def is_misplaced(self, name: str, request: PodRequest, pod: Pod) -> bool:
        """Whether a pod that is booked there went to other GPUs than it asks for, as a new node's may prove to be."""
        if not self.watch or not pod.node or self._context.node_prefix + pod.node == name:
            return False
        node = self.watch.items.get(("", pod.node))
        return node is not None and has_wrong_gpus(node, request.resources)

    def whereabouts(self, task: Booked, pod: Pod) -> dict[str, object]:
        """Changes to its report. Where its pod went to another node than was booked, the booking follows."""
        booked, gpu_ids = task.booking
        if not pod.node or not self.watch or (name := self._context.node_prefix + pod.node) == booked:
            return {}
        has_arrived = {
            gpu_id: other.is_on(pod.node)
            for other in self._tasks
            if other.booking[0] == name
            for gpu_id in other.booking[1]
        }
        self.all()
        gpus = node.gpus if (node := self._described.get(pod.node)) else []
        best = sorted(gpus, key=lambda gpu: (has_arrived.get(gpu.id, False), bool(gpu.trouble), gpu.id in has_arrived))
        self.look_again(pod.node)
        if len(best) >= len(gpu_ids):
            gpu_ids = [gpu.id for gpu in best[: len(gpu_ids)]]
        return {"node": name, "gpu_ids": gpu_ids}


def _requests(pods: Mapping[tuple[str, str], Pod]) -> Counter[str]:
    total = Counter[str]()
    for pod in pods.values():
        total.update(pod.requests)
    return total
