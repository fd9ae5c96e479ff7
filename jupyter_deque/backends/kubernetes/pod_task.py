"""One task's pod, from its creation until it has ended and its log and output are back.

A pod does nothing until it is told to begin, and a marker file comes before that. Without the marker, the task can be
called off at once, whatever the cluster is doing. With it, the pod is never made again.
"""

from __future__ import annotations

import asyncio
import re
import socket
import time
from collections.abc import Callable
from functools import partial

from jupyter_deque.backends.base import Assignment
from jupyter_deque.backends.kubernetes import manifests, verdicts
from jupyter_deque.backends.kubernetes.api import Refused
from jupyter_deque.backends.kubernetes.capacity import is_planned
from jupyter_deque.backends.kubernetes.cluster import Cluster
from jupyter_deque.backends.kubernetes.forward import forward
from jupyter_deque.backends.kubernetes.objects import Pod, read_pod
from jupyter_deque.backends.kubernetes.pod_session import News, PodOrder, attend
from jupyter_deque.backends.kubernetes.rescue import Rescue, recover_log
from jupyter_deque.backends.kubernetes.selection import NoSelection
from jupyter_deque.backends.kubernetes.upgrade import copy_here
from jupyter_deque.backends.stager import Stager
from jupyter_deque.content.disk import why
from jupyter_deque.launch.pod import PIP_ARCHIVE
from jupyter_deque.model.errors import DequeError
from jupyter_deque.model.units import format_duration
from jupyter_deque.node.job_folder import append_to
from jupyter_deque.node.pod.host import LOG
from jupyter_deque.node.reports import with_lines
from jupyter_deque.node.task import ended
from jupyter_deque.protocol.tasks import Report, Result
from jupyter_deque.transport.background import spawn
from jupyter_deque.transport.messages import MessageStream

OUTBID_AFTER_S = 30
"""A pod whose node cannot fit it after all gives its job back to the queue."""
MAX_OUTBID = 20
UPGRADED = "Deque was upgraded while its pod started."


class PodTask:
    def __init__(self, cluster: Cluster, assignment: Assignment, on_report: Callable[[PodTask], None]) -> None:
        assert assignment.staging
        assert assignment.pod
        self._cluster, self._on_report = cluster, on_report
        self.assignment = assignment
        self._staging = assignment.staging
        self._request = assignment.pod
        self.name = cluster.context.pod_name(order := assignment.order)
        self.report = self._heard = Report(place=order.place)
        self._begun_marker = self._staging.log.with_name(f"begun-{order.attempt}-{order.rank}")
        self._back_marker = self._begun_marker.with_name(f"back-{order.attempt}-{order.rank}")
        self._has_begun = order.launch is None or self._begun_marker.exists()
        linger_s = cluster.context.settings.linger
        self._stager = Stager(
            order, self._staging, LOG, self.open_file_server, self._stager_changed, node_waits_s=linger_s
        )
        self._pod: Pod | None = None
        self._watched: Pod | None = None  # newer than that when it was deleted before `_run` woke
        self._rescue: Rescue | None = None
        self._since = time.time()
        self._line: MessageStream | None = None
        self._attended_at, self._is_delivering = 0.0, False
        self._changed = asyncio.Event()
        self._running = spawn(self._run())
        self._attending: asyncio.Task[None] | None = None

    @property
    def booking(self) -> tuple[str, list[str]]:
        report = self.report
        return (report.node, report.gpu_ids) if report.node else (self.assignment.order.node, self._request.gpu_ids)

    @property
    def pod_names(self) -> tuple[str, str]:
        return self.name, f"{self.name}-files"

    def is_on(self, node: str) -> bool:
        return (pod := self._cluster.pods.known.get(self.name)) is not None and pod.node == node

    def pod_changed(self, latest: Pod | None = None) -> None:
        """A deleted pod comes as it was last."""
        if latest and latest.name == self.name:
            self._watched = latest
        self._changed.set()

    def reassign(self, assignment: Assignment) -> None:
        if assignment.order.stop and self._heard.result:
            self._stager.node_waits_s = 0  # its owner would rather have the GPUs free than wait for space
        self.assignment = assignment
        self._tell()
        self.check(time.time())

    def close(self, *, for_good: bool) -> None:
        self._running.cancel()
        if self._attending:
            self._attending.cancel()
        if for_good:
            self._stager.forget()
        else:
            self._stager.close()

    async def open_file_server(self) -> socket.socket:
        if self._rescue:
            return await self._rescue.open_file_server()
        return await forward(self._cluster.api, self.name, manifests.FILE_SERVER_PORT)

    def _publish(self, **changes: object) -> None:
        if not self.report.result and (report := self.report.but(**changes)) != self.report:
            self.report = report
            self._on_report(self)

    def _say(self, note: str) -> None:
        self._publish(note=note)

    def _finish(self, result: Result) -> None:
        self.close(for_good=False)
        self._publish(result=result, note="")

    def check(self, now: float) -> None:
        """Ends what has waited too long."""
        if not self.report.result and (result := self._overdue(now) if self._has_begun else self._called_off(now)):
            self._finish(result)

    def _overdue(self, now: float) -> Result | None:
        ends_by = self.assignment.ends_by
        if self._rescue or not self._cluster.nodes.is_answering:
            self._since = now  # its pod waits meanwhile, with its result and its files
        elif not self._line and now > max(ends_by, self._since) + self._cluster.lost_after_s:
            result = self._heard.result if self.report.output_is_back else None
            return result or ended("lost", "its pod stayed out of reach past its time limit")
        if self._line and not self._heard.result and now > max(ends_by, self._attended_at) + manifests.COLLECTION_S:
            return ended("timed_out")  # the job has disabled its keeper
        return None

    def _called_off(self, now: float) -> Result | None:
        order = self.assignment.order
        nodes = self._cluster.nodes
        pod = self._pod
        waited_s = now - self._since
        if order.stop:
            return ended("stopped")
        may_requeue = order.attempt < MAX_OUTBID
        if pod and pod.node and nodes.is_misplaced(order.node, self._request, pod):
            why = f"The cluster put its pod on {pod.node}, which has other GPUs than it asks for."
            return ended("gpu_taken" if may_requeue else "not_started", why)
        if self._is_delivering:
            return None
        patience_s = self._cluster.context.start_deadline_s
        if pod and not pod.node:
            outbid_after_s = min(OUTBID_AFTER_S, patience_s)
            if nodes.pinned(order.node) is None:
                patience_s = outbid_after_s = nodes.pool.join_timeout
            if may_requeue and waited_s > outbid_after_s and verdicts.is_outbid(pod) and nodes.is_real(order.node):
                return ended("gpu_taken", "Other pods took its place on the node first.")
        if waited_s > patience_s or (pod and pod.waiting[0] in verdicts.HOPELESS):
            in_time = f" within {format_duration(patience_s)}" if waited_s > patience_s else ""
            cause = self.report.note.removeprefix("Waits for a node. ")
            return ended("not_started", f"Its pod did not start{in_time}. {cause}".strip())
        return None

    # The pod's life, as the API server tells it

    async def _run(self) -> None:
        pods = self._cluster.pods
        await self._cluster.is_listed.wait()
        self._changed.clear()
        try:
            pod = await (pods.fetch(self.name, self._say) if self._has_begun else self._create())
        except Refused as error:
            mend = " Give the job --memory." if re.search("must specify .*memory", str(error)) else ""
            self._finish(ended("not_started", f"The cluster refused its pod: {str(error).rstrip('.')}.{mend}"))
            return
        except NoSelection as error:
            self._finish(ended("gpu_taken" if error.may_pass else "not_started", str(error)))
            return
        if pod and pod.is_outdated and not self._has_begun:
            self._finish(ended("gpu_taken", UPGRADED))
            return
        while pod and not pod.is_done:
            self._see(pod)
            await self._changed.wait()
            self._changed.clear()
            pod = await pods.fetch(self.name, self._say)
        self._pod = pod or self._watched or self._pod
        await self._conclude()

    async def _create(self) -> Pod | None:
        context = self._cluster.context
        pods = self._cluster.pods
        order = self.assignment.order
        if not (pod := pods.known.get(self.name)):
            if self._request.data and not context.settings.claim:
                raise NoSelection("Its pool gave up the claim with its data before its pod was made.", may_pass=True)
            nodes = self._cluster.nodes.selection(order.node, self._request)
            manifest = manifests.pod_of(context, order, self._request, nodes=nodes, name=self.name)
            made = await pods.create("pods", manifest, self._say)
            pod = read_pod(made) if made else await pods.fetch(self.name, self._say)
        if pod and not (pod.running or pod.is_done or pod.is_outdated):
            await self._close_to_others(pod)  # first, since the pod can't start without its Secret
            await pods.create("secrets", manifests.secret_of(context, order, pod.uid), self._say)
        return pod

    async def _close_to_others(self, pod: Pod) -> None:
        if not self._request.gang:
            return
        policy = manifests.policy_of(self._cluster.context, self.assignment.order, self._request.gang, pod.uid)
        try:
            await self._cluster.pods.create("networkpolicies", policy, self._say)
        except Refused as error:
            if error.status != 403:  # a pool may lack the right, which its health check names
                raise

    def _see(self, pod: Pod) -> None:
        before = self._pod
        self._pod = pod
        settings = self._cluster.context.settings
        if pod.node and not (before and before.node):
            self._since = time.time()
        self._publish(**self._cluster.nodes.whereabouts(self, pod), image_digest=pod.image_digest)
        if pod.running and not self._attending:
            self._say("")
            self._attending = spawn(self._keep_attending())
        elif not pod.running and not self._has_begun:
            waits_for_node = is_planned(self.assignment.order.node)
            self._say(verdicts.why_not_running(pod, self._request.image, settings, waits_for_node=waits_for_node))
        self.check(time.time())

    async def _conclude(self) -> None:
        if self._attending:
            self._attending.cancel()
        self._stager.close()
        news = verdicts.last_words(self._pod)
        result = self._heard.result or news.result
        self._publish(started_at=self.report.started_at or news.started_at)
        if self._back_marker.exists():
            self._publish(files_trouble=self._back_marker.read_text())
        if self._has_begun and not (news.collected or self.report.output_is_back):
            left_behind = await self._salvage()
            result = result or left_behind.result
            self._publish(started_at=self.report.started_at or left_behind.started_at)
        was_stopped = self.assignment.order.stop
        self._finish(verdicts.verdict(self._pod, result, was_stopped=was_stopped, has_begun=self._has_begun))

    async def _salvage(self) -> News:
        if self._cluster.context.settings.claim:
            self._say("Its output is on its way back from the pool's volume.")
            self._rescue = Rescue(self._cluster, self.pod_names[1], self._back_marker, self._changed)
            if await self._rescue.run(self.assignment, self._stager, self._say):
                return self._rescue.left_behind
        await recover_log(self._cluster.api, self.name, self._staging.log, self._stager)
        if not self._back_marker.exists():
            self._publish(files_trouble=self._trouble("its pod ended before they were taken"))
        return News()

    def _trouble(self, cause: str) -> str:
        if not (claim := self._cluster.context.settings.claim):
            return cause
        output, kept = manifests.paths_on_volume(self._cluster.context, self.assignment.order)
        return f"{cause}. They are on the volume {claim}, in {output} and {kept}/source"

    # The task's life, as its pod tells it

    async def _keep_attending(self) -> None:
        pause_s = 0.05
        while True:
            began_at = time.monotonic()
            try:
                await self._attend()
            except ConnectionError:
                pause_s = 0.1 if time.monotonic() > began_at + 10 else min(pause_s * 1.5, 5)
                await asyncio.sleep(pause_s)
            except (OSError, DequeError) as error:
                if not self._has_begun:
                    return self._finish(ended("not_started", f"Could not bring its files to its pod: {why(error)}."))
                await asyncio.sleep(5)

    async def _attend(self) -> None:
        program, launch = await self._cluster.program(), self.assignment.order.launch
        is_outdated = self._pod and self._pod.is_outdated
        line, is_started = await attend(program, self.open_file_server)
        try:
            if is_outdated and not is_started:
                return self._finish(ended("gpu_taken", UPGRADED))
            self._stager.stand_in = partial(copy_here, self._staging) if is_outdated else None
            if not is_started and launch:
                self._is_delivering = True
                if any(PIP_ARCHIVE in step for step in launch.steps):
                    await self._stager.put(program.pip, PIP_ARCHIVE)
                await self._stager.deliver()
                append_to(self._begun_marker, b"")
                self._has_begun = True
                order = self.assignment.order  # a secret may have changed meanwhile
                secrets = (order.launch or launch).secrets or launch.secrets
                line.send(PodOrder(inputs=launch.inputs, secrets=secrets, time_limit_s=order.time_limit_s))
            self._line, self._attended_at = line, time.time()
            self._tell()
            while True:
                self._hear(await line.receive(News))
        finally:
            self._is_delivering = False
            if self._line:
                self._line, self._since = None, time.time()
            line.close()

    def _tell(self) -> None:
        order, leave = self.assignment.order, self.report.output_is_back
        if self._line:
            told = PodOrder(time_limit_s=order.time_limit_s, stop=order.stop, peers=order.peers, leave=leave)
            self._line.send(told.but(keep_files=bool(self.report.files_trouble)))

    def _hear(self, news: News) -> None:
        heard = with_lines(self._heard, news.reports.encode(errors="replace"))
        self._heard = heard.but(started_at=news.started_at, result=news.result, log_bytes=news.log_bytes, use=news.use)
        if news.result and self._back_marker.exists():  # by the controller before us, and the pod's copy may be gone
            self._publish(output_is_back=True, started_at=news.started_at, files_trouble=self._back_marker.read_text())
            self._tell()
        else:
            self._stager.hear(self._heard)

    def _stager_changed(self) -> None:
        """The result waits for the pod's end, since the cluster frees its GPUs only then."""
        report, own = self._stager.report, self.report
        is_back = report.result is not None and not report.collecting
        note = report.note or ("Its output is on its way back." if report.collecting else "")
        mine = {"node": own.node, "gpu_ids": own.gpu_ids, "result": None, "collecting": False}
        mine["image_digest"] = own.image_digest
        mine["files_trouble"] = report.files_trouble and self._trouble(report.files_trouble)
        self._publish(**dict(report) | mine | {"note": note, "output_is_back": is_back})
        if is_back and not self._back_marker.exists():
            append_to(self._back_marker, self.report.files_trouble.encode())
            self._tell()
