"""One Kubernetes pool: a pod for each task, and a watch that tells each task of its pod."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import PurePath

from jupyter_deque.backends.base import Assignment, Backend, Cache, Listener, TaskId
from jupyter_deque.backends.file_client import request
from jupyter_deque.backends.kubernetes.api import Api
from jupyter_deque.backends.kubernetes.capacity import is_planned
from jupyter_deque.backends.kubernetes.claim_cache import ClaimCache
from jupyter_deque.backends.kubernetes.cluster import Cluster
from jupyter_deque.backends.kubernetes.manifests import ClusterContext
from jupyter_deque.backends.kubernetes.nodes import Nodes
from jupyter_deque.backends.kubernetes.objects import Pod, read_pod
from jupyter_deque.backends.kubernetes.pod_task import PodTask
from jupyter_deque.backends.kubernetes.pods import PODS, Pods
from jupyter_deque.backends.kubernetes.program import Program
from jupyter_deque.backends.kubernetes.rights import examine_cluster
from jupyter_deque.backends.kubernetes.watch import Watch
from jupyter_deque.launch.pod import POD_PATHS
from jupyter_deque.model.environment import USER
from jupyter_deque.model.health import Finding
from jupyter_deque.model.node import Node, Paths
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.probe import Capabilities, Probe, ProbeResult, why_data_is_missed, why_inputs_are_missed
from jupyter_deque.node.task import ended
from jupyter_deque.protocol.agents import Examination
from jupyter_deque.protocol.tasks import Report
from jupyter_deque.transport.background import spawn

CHECK_EVERY_S = 1.0
_TRAVELLING, _IN_ITS_OWN = ProbeResult(), ProbeResult(sees=True)
_NO_CONDA = ProbeResult(
    problem="A pod has none of your conda or virtual environments. Use --image, a project, or: deque environment set"
)


class KubernetesBackend(Backend):
    """It touches only pods with its own label."""

    kind = "kubernetes"
    can = Capabilities(sees_submitters_folder=False, task_is_container=True, keeps_files=False)

    def __init__(
        self,
        pool: Pool,
        context: ClusterContext,
        api: Api,
        program: Awaitable[Program],
        listener: Listener,
        *,
        seen: list[Node],
        lost_after_s: float,
        on_status: Callable[[], None],
    ) -> None:
        self.name, self.pool = f"kubernetes:{pool.name}", pool.name
        self.context, self._listener, self._on_status = context, listener, on_status
        self._tasks: dict[TaskId, PodTask] = {}
        self._by_pod: dict[str, PodTask] = {}
        self._assigned: Mapping[TaskId, Assignment] | None = None
        self._reports: dict[TaskId, Report] = {}
        self._trouble: str | None = None
        self._checking: asyncio.Task[None] | None = None
        self._pods = Pods(api)
        self._nodes = Nodes(
            pool,
            context,
            api,
            self._tasks.values(),
            seen=seen,
            on_change=listener.nodes_changed,
            on_status=self._status_changed,
        )
        self._cluster = Cluster(
            context=context, api=api, pods=self._pods, nodes=self._nodes, packing=program, lost_after_s=lost_after_s
        )
        self._cache = ClaimCache(self._cluster)
        self.can = self.can.but(mounts_data=bool(context.settings.claim))
        self.is_listed = self._cluster.is_listed
        path = PODS if context.settings.capacity else "/api/v1/pods"
        self._watch = Watch(api, path, read_pod, self._pod_changed, self._status_changed)

    def close(self) -> None:
        self._watch.close()
        self._nodes.close()
        self._pods.close()
        if self._checking:
            self._checking.cancel()
        for task in self._tasks.values():
            task.close(for_good=False)

    def set_pool(self, pool: Pool) -> None:
        """For changes that need no new connection."""
        self._nodes.pool = pool
        self._nodes.look_again()

    async def delete_pods(self) -> None:
        await self._pods.delete_all()

    # What the watches say

    def _status_changed(self) -> None:
        watches = [watch for watch in (self._watch, self._nodes.watch) if watch]
        if all(watch.is_listed for watch in watches):
            self.is_listed.set()
        for task in self._tasks.values():
            task.pod_changed()
        before, self._trouble = self._trouble, next((watch.trouble for watch in watches if watch.trouble), None)
        self._nodes.set_status(is_listed=self.is_listed.is_set(), is_answering=not self._trouble)
        if bool(before) != bool(self._trouble):
            self._on_status()

    def _pod_changed(self, before: Pod | None, pod: Pod | None) -> None:
        latest = pod or before
        assert latest
        if before:
            self._nodes.count(before, is_outside=False)
        is_ours = latest.owner == self.context.owner
        if is_ours and pod:
            self._pods.known[pod.name] = pod
        elif is_ours:
            self._pods.known.pop(latest.name, None)
        if is_ours and (task := self._by_pod.get(latest.name)):
            task.pod_changed(latest)
        elif pod:
            self._nodes.count(pod, is_outside=not pod.ended)
            if is_ours and self._assigned is not None and pod.name not in self._cache.pod_names:
                self._pods.clear_away(pod)

    # Nodes

    def nodes(self) -> list[Node]:
        return self._nodes.all()

    def paths(self, node: str) -> Paths:
        return POD_PATHS

    def has_built(self, node: str, build: str) -> bool:
        return True  # a pod builds for itself

    def cache_of(self, node: str) -> Cache | None:
        return self._cache if self.can.mounts_data else None

    def probe(self, node: str, probe: Probe) -> ProbeResult:
        """A folder that the submitter lacks is the image's, or a mount's."""
        if probe.required:
            return _NO_CONDA
        mounted = [*probe.mounted, *(mount.container_path for mount in self._nodes.pool.bind_mounts)]
        for path in probe.data_in_place:
            if not any(PurePath(path).is_relative_to(top.replace(USER, probe.user)) for top in mounted):
                return ProbeResult(problem=why_data_is_missed("A pod", path), lacks_inputs=True)
        if probe.inputs and not probe.has_input_copies:
            return ProbeResult(problem=why_inputs_are_missed("A pod", probe.inputs[0]), lacks_inputs=True)
        result = _IN_ITS_OWN if probe.has_folder and probe.folder not in probe.folder_ids else _TRAVELLING
        return result.but(lacks_inputs=True) if probe.inputs else result

    async def examine(self, node: str, what: Examination) -> list[Finding]:
        if self._trouble or any(known.name == node and known.state == "offline" for known in self.nodes()):
            raise ConnectionError(self._trouble or "its cluster says that it is not ready")
        return []

    async def examine_pool(self) -> list[Finding]:
        findings = await examine_cluster(self._cluster.api, self.context.settings)
        if self.context.settings.prometheus_url and findings[0].level == "ok":
            trouble = self._nodes.use_trouble
            message = f"It does not answer: {trouble}." if trouble else "It answers."
            findings.append(Finding(check="Prometheus", level="error" if trouble else "ok", message=message))
        return findings

    def why_not_removable(self, node: str) -> str:
        return "Its cluster decides"

    # Tasks

    async def open_file_server(self, task: TaskId) -> socket.socket:
        if task not in self._tasks:
            raise ConnectionError("its pod is gone")
        return await self._tasks[task].open_file_server()

    async def open_terminal(self, task: TaskId, name: str) -> bool:
        with await self.open_file_server(task) as channel:
            return bool((await request(channel, "terminal", name=name))["done"])

    def sync(self, assignments: Mapping[TaskId, Assignment]) -> None:
        before, self._assigned = self._assigned, assignments
        for task_id in (before or {}).keys() - assignments.keys():
            self._reports.pop(task_id, None)
            if task := self._tasks.pop(task_id, None):
                self._let_go(task)
        for task_id, assignment in assignments.items():
            if before and before.get(task_id) is assignment:
                continue
            if task_id in self._tasks:
                self._tasks[task_id].reassign(assignment)
            elif assignment.staging and assignment.pod:
                self._take(assignment)
            else:
                result = ended("lost", "it could not be launched")
                self._reports[task_id] = Report(place=assignment.order.place, result=result)
                self._listener.tasks_changed(task_id)
        if before is None:  # until now, any pod might have been a task's
            for name in self._pods.known.keys() - self._by_pod.keys() - self._cache.pod_names:
                self._pods.clear_away(self._pods.known[name])
        if self._tasks and not self._checking:
            self._checking = spawn(self._keep_checking())

    def _take(self, assignment: Assignment) -> None:
        task = self._tasks[assignment.id] = PodTask(self._cluster, assignment, self._reported)
        for name in task.pod_names:
            self._by_pod[name] = task
            if pod := self._pods.known.get(name):
                self._nodes.count(pod, is_outside=False)
        if is_planned(assignment.order.node):
            self._nodes.look_again()
        task.check(time.time())

    def _let_go(self, task: PodTask) -> None:
        task.close(for_good=True)
        for name in task.pod_names:
            del self._by_pod[name]
            if pod := self._pods.known.get(name):
                self._pod_changed(None, pod)
        self._nodes.forget(task)

    async def _keep_checking(self) -> None:
        while self._tasks:
            await asyncio.sleep(CHECK_EVERY_S)
            for index, task in enumerate(list(self._tasks.values())):
                task.check(time.time())
                if index % 500 == 499:
                    await asyncio.sleep(0.05)
        self._checking = None

    def _reported(self, task: PodTask) -> None:
        if self._tasks.get(task.assignment.id) is task:
            self._reports[task.assignment.id] = task.report
            self._listener.tasks_changed(task.assignment.id)

    def reports(self) -> Mapping[TaskId, Report]:
        return self._reports
