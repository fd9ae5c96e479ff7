"""Services as the API shows them."""

from dataclasses import dataclass

from jupyter_deque.controller.api.views.jobs import JobViews
from jupyter_deque.controller.auth.identity import Caller
from jupyter_deque.controller.services import history
from jupyter_deque.controller.services.replicas import Live, Replicas
from jupyter_deque.controller.services.services import record_of
from jupyter_deque.controller.store.job_folders import JobFolders
from jupyter_deque.controller.telemetry.log_links import LogLinks
from jupyter_deque.model.job import JobRecord, set_ref
from jupyter_deque.model.job_set import JobSet
from jupyter_deque.model.service import Replica, ReplicaState, Service, ServiceRecord, ServiceState, ServiceToken
from jupyter_deque.model.spec import masked
from jupyter_deque.model.text import count
from jupyter_deque.model.units import format_duration, rough_duration
from jupyter_deque.node.job_folder import read_part, size_of
from jupyter_deque.protocol.apps import Open, Traffic

TAIL_BYTES, TAIL_LINES = 2**13, 20
STOPS_FIRST = "There is no room for both versions, so the old one must stop first. Requests wait meanwhile."


@dataclass
class ServiceViews:
    replicas: Replicas
    jobs: JobViews
    folders: JobFolders
    log_links: LogLinks

    def of(self, caller: Caller, job_set: JobSet, url: str, now: float, *, in_full: bool) -> Service:
        service, live = record_of(job_set), self.replicas.live[job_set.id]
        traffic, serving = self.replicas.routes.traffic.get(job_set.id, Traffic()), service.current.serving
        replicas = [self._replica(caller, service, live, traffic, job, now) for job in self.replicas.of(job_set.id)]
        state, reason = self._state(job_set, replicas, now)
        shown = Service(
            id=set_ref(job_set.id),
            name=job_set.name,
            user=job_set.user,
            url=url,
            state=state,
            reason="",
            app=serving.app or "command",
            version=service.current.number,
            min_replicas=serving.least,
            max_replicas=serving.most,
            ready=len(live.targets),
            requests=traffic.requests,
            errors=traffic.errors,
            requests_per_minute=traffic.per_minute if now < traffic.active_at + 60 else 0,
            latency_p50_s=traffic.p50_s,
            latency_p95_s=traffic.p95_s,
            set_at=service.newest.set_at,
        )
        if not caller.may_manage(job_set.user):
            route = self.replicas.routes.by_id.get(job_set.id)
            return shown.but(reason=route.wait.reason if route and route.wait and state != "asleep" else "")
        failure = service.failure
        return shown.but(
            reason=reason,
            what=service.newest.what,
            folder=service.newest.folder,
            allow=service.allow,
            replicas=replicas,
            tokens=[ServiceToken(id=token.id, created_at=token.created_at) for token in service.tokens],
            failure=failure,
            log_job=self._log_job(job_set, state),
            log_tail=self._tail(failure.job) if failure and in_full else "",
            spec=masked(service.newest.options) if in_full else None,
            logs_url=self.log_links.of_service(job_set.user, job_set.name, job_set.id),
        )

    def _replica(
        self, caller: Caller, service: ServiceRecord, live: Live, traffic: Traffic, job: JobRecord, now: float
    ) -> Replica:
        phase = self.replicas.phase_of(job, now)
        state: ReplicaState = "waking" if phase == "stuck" else phase
        if job.stop:
            state = "stopping"
        elif phase == "ready" and job.id in live.left:
            state = "draining"
        return Replica(
            job=job.id,
            version=service.replicas[job.id].version,
            state=state,
            node=job.attempt.tasks[0].node if job.attempt else None,
            requests=sum(traffic.open.get(job.id, Open())),
            reason=self.jobs.for_caller(caller).job(job, max_place=0).reason,
        )

    def _state(self, job_set: JobSet, replicas: list[Replica], now: float) -> tuple[ServiceState, str]:
        service, live = record_of(job_set), self.replicas.live[job_set.id]
        failure, number = service.failure, service.current.number
        coming = [one for one in replicas if one.state in ("starting", "waking", "waiting")]
        news = next((f"Job {one.job}: {one.reason}" for one in coming if one.reason), "")
        if service.next:
            told = f"Version {service.next.number} takes over once it is ready."
            return "updating", f"{told} {STOPS_FIRST if live.in_the_way else news}".strip()
        if service.refusal:
            return "failing", f"It can start no replica. {service.refusal} Then run `deque service up` again."
        if failure and history.is_failing(service):
            times = f"{service.failures} times in a row" if service.failures > 1 else "as it started"
            left_s = service.retry_at - now
            again = f" It is not tried again for {rough_duration(left_s)}." if left_s >= 1 else ""
            return "failing", f"It has failed {times}. Job {failure.job}: {failure.reason}{again}"
        told = ""
        if failure and failure.version > number:
            told = f"Version {failure.version} did not get ready, so version {number} goes on. "
        told += f"Job {failure.job}: {failure.reason}" if failure else ""
        if any(one.version < number and one.job in live.targets for one in replicas):
            return "updating", f"Version {number} takes over, one replica after another. {news}".strip()
        if live.targets:
            waiting = f"{count(len(coming), 'more replica')} to come. {news}" if coming else ""
            return "ready", told if failure and failure.version > number else f"{told} {waiting}".strip()
        if not coming and not live.wanted:
            idle = f"It had no request for {format_duration(service.current.idle_timeout_s)}. The next one wakes it."
            return "asleep", f"{told} {idle}".strip()
        return "waking" if service.current.ready_at else "starting", f"{told} {news}".strip()

    def _log_job(self, job_set: JobSet, state: ServiceState) -> int | None:
        service, jobs = record_of(job_set), self.replicas.jobs
        if service.failure and state == "failing" and jobs.find(service.failure.job):
            return service.failure.job
        started = [job.id for job in self.replicas.of(job_set.id) if job.attempts]
        return max(started, default=None) or jobs.table.last_run_in_set(job_set.id)

    def _tail(self, job_id: int) -> str:
        log = self.folders.of(job_id).log
        data = read_part(log, max(size_of(log) - TAIL_BYTES, 0), TAIL_BYTES)
        return "\n".join(data.decode(errors="replace").splitlines()[-TAIL_LINES:])
