"""The controller's state as the API shows it. Reasons are worked out here, for the jobs asked about."""

from __future__ import annotations

import os
import socket
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

from jupyter_deque import __version__
from jupyter_deque.controller.identity import Caller
from jupyter_deque.controller.ledger import shape_of, turn_of
from jupyter_deque.machine.inventory import network_file_system
from jupyter_deque.model.job import ACTIVE_STATES, Job, JobFacts, JobRecord
from jupyter_deque.model.spec import MASK, Spec
from jupyter_deque.model.template import Template
from jupyter_deque.scheduler.explain import Explainer
from jupyter_deque.scheduler.snapshot import Need
from jupyter_deque.wire.messages import GpuUse, QueueUse, Status, TemplateUse

if TYPE_CHECKING:
    from jupyter_deque.controller.core import Core


class View:
    """One caller's view at one moment."""

    def __init__(self, core: Core, caller: Caller) -> None:
        self._core, self._caller = core, caller

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._core.loop.snapshot())

    def job(self, record: JobRecord) -> Job:
        spec = record.spec
        environment = spec.environment.but(variables=dict.fromkeys(spec.environment.variables, MASK))
        job = Job(
            **{name: getattr(record, name) for name in JobFacts.model_fields},
            spec=spec.but(environment=environment),
            deadline=record.deadline,
            output=str(self._core.output_folder(record)),
        )
        if record.state == "pending":
            return job.but(reason=self._explainer.why_waiting(turn_of(record), shape_of(record)))
        return job.but(progress=self._core.loop.progress.get(record.id)) if record.attempt else job

    def template(self, template: Template) -> TemplateUse:
        return TemplateUse(**dict(template), free=self._explainer.free(Need.of(Spec.parse(template.spec))))

    def queues(self) -> list[QueueUse]:
        counts = Counter((job.queue, job.attempt is not None) for job in self._core.ledger.active.values())
        return [
            QueueUse(**dict(queue), waiting=counts[queue.name, False], running=counts[queue.name, True])
            for queue in self._core.queues
        ]

    def gpus(self) -> list[GpuUse]:
        ledger = self._core.ledger
        holders = {(run.node, gpu): ledger.active[run.job] for run in ledger.running.values() for gpu in run.gpu_ids}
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
        warnings = core.loop.backend.warnings()
        if kind := network_file_system(core.home.path):
            warnings.append(
                f"Deque's home, {core.home.path}, is on a network file system ({kind}), where writes are slow "
                "and locks may fail. Set DEQUE_HOME to a folder on a local disk."
            )
        return Status(
            pid=os.getpid(),
            version=__version__,
            host=socket.gethostname(),
            home=str(core.home.path),
            url=f"unix://{core.home.socket_path}",
            user=self._caller.name,
            started_at=core.started_at,
            jobs=dict.fromkeys(ACTIVE_STATES, 0) | dict(states.items()),
            last_event=core.store.last_event(),
            warnings=warnings,
        )
