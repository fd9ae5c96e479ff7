"""The controller's state as the API shows it. Reasons are worked out here, for the jobs asked about."""

from __future__ import annotations

import os
import socket
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from jupyter_deque import __version__
from jupyter_deque.controller.identity import Caller
from jupyter_deque.controller.ledger import shape_of, turn_of
from jupyter_deque.machine.inventory import network_file_system
from jupyter_deque.model.environment import MASK
from jupyter_deque.model.git_url import without_login
from jupyter_deque.model.job import ACTIVE_STATES, Job, JobFacts, JobRecord
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.recipe import NamedEnvironment
from jupyter_deque.model.spec import Spec, masked
from jupyter_deque.model.template import Template, TemplateFacts
from jupyter_deque.scheduler.explain import Explainer
from jupyter_deque.scheduler.snapshot import Need
from jupyter_deque.wire.messages import EnvironmentUse, GpuUse, PoolUse, QueueUse, Status, TemplateUse

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


def _without_secrets(spec: Spec) -> Spec:
    return spec.but(environment=spec.environment.but(variables=dict.fromkeys(spec.environment.variables, MASK)))


def _for_others(job: Job) -> Job:
    """Everyone sees who holds what. What a job runs, and what it said, are its owner's."""
    spec = Spec().but(
        **{name: getattr(job.spec, name) for name in ("name", "queue", "resources", "placement", "time_limit")}
    )
    reason = "" if job.state == "failed" else job.reason
    attempts = [attempt.but(reason="") for attempt in job.attempts]
    return job.but(spec=spec, reason=reason, attempts=attempts, output=None, commit=None, progress=None, warnings=[])


class View:
    """One caller's view at one moment."""

    def __init__(self, core: Core, caller: Caller) -> None:
        self._core, self._caller = core, caller

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._core.loop.snapshot())

    def job(self, record: JobRecord) -> Job:
        loop = self._core.loop
        job = Job(
            **{name: getattr(record, name) for name in JobFacts.model_fields},
            spec=_without_secrets(record.spec),
            deadline=record.deadline,
            output=str(self._core.output_folder(record)),
        )
        mine = self._caller.may_manage(record.user)
        if record.state == "pending":
            building = loop.builds.why_waiting(record, in_full=mine)
            job = job.but(reason=building or self._explainer.why_waiting(turn_of(record), shape_of(record)))
        elif record.attempt:
            job = job.but(progress=loop.progress.get(record.id))
        return job if mine else _for_others(job)

    def template(self, template: Template, warnings: Sequence[str] = ()) -> TemplateUse:
        return TemplateUse(
            **{name: getattr(template, name) for name in TemplateFacts.model_fields} | {"spec": masked(template.spec)},
            free=self._explainer.free(Need.of(Spec.parse(template.spec))),
            has_notebook=template.notebook is not None,
            editable=self._caller.may_manage(template.owner),
            warnings=list(warnings),
        )

    def environment(self, environment: NamedEnvironment, warnings: Sequence[str] = ()) -> EnvironmentUse:
        text = environment.text if self._caller.may_manage(environment.owner) else without_login(environment.text)
        return EnvironmentUse(**dict(environment) | {"text": text}, warnings=list(warnings))

    def pool(self, pool: Pool) -> PoolUse:
        nodes = [node.name for node in self._core.loop.nodes if node.pool == pool.name]
        return PoolUse.parse(pool.given() | {"variables": dict.fromkeys(pool.variables, MASK), "nodes": nodes})

    def queues(self) -> list[QueueUse]:
        counts = Counter((job.queue, job.attempt is not None) for job in self._core.ledger.active.values())
        return [
            QueueUse(**dict(queue), waiting=counts[queue.name, False], running=counts[queue.name, True])
            for queue in self._core.queues
        ]

    def gpus(self) -> list[GpuUse]:
        ledger = self._core.ledger
        holders = {
            (running.booking.node, gpu_id): ledger.active[running.job]
            for running in ledger.running.values()
            for gpu_id in running.booking.gpu_ids
        }
        gpus = []
        for node in self._core.loop.nodes:
            for gpu in node.gpus:
                job = holders.get((node.name, gpu.id))
                use = GpuUse(**dict(gpu), node=node.name, state=gpu.trouble or ("busy" if job else "free"))
                users = sorted({process.user for process in gpu.outside_processes if process.user})
                held = {"job": job.id, "user": job.user, "until": job.deadline} if job else {}
                gpus.append(use.but(**({"user": ", ".join(users) or None} | held)))
        return gpus

    def status(self) -> Status:
        core = self._core
        states = Counter(job.state for job in core.ledger.active.values())
        warnings = core.loop.backend.warnings() + core.templates.problems
        if kind := network_file_system(core.home.path):
            warnings.append(
                f"Deque's home, {core.home.path}, is on a network file system ({kind}), where writes are slow "
                "and locks may fail. Set DEQUE_HOME to a folder on a local disk."
            )
        if core.settings.shared and (closed := [p for p in core.home.path.parents if not p.stat().st_mode & 0o001]):
            warnings.append(f"Other accounts cannot pass {closed[0]}, so their jobs fail. Set DEQUE_HOME elsewhere.")
        return Status(
            pid=os.getpid(),
            version=__version__,
            host=socket.gethostname(),
            home=str(core.home.path),
            url=f"unix://{core.home.socket_path}",
            user=self._caller.name,
            admin=self._caller.admin,
            shared=core.settings.shared,
            started_at=core.started_at,
            jobs=dict.fromkeys(ACTIVE_STATES, 0) | dict(states.items()),
            last_event=core.store.last_event(),
            warnings=warnings,
        )
