"""Keeps a job's record as its tasks report, and puts it together for a reader."""

from collections.abc import Mapping
from contextlib import suppress

from jupyter_deque.controller.store.records import Records
from jupyter_deque.model.datasets import Pin
from jupyter_deque.model.errors import DiskFull
from jupyter_deque.model.job import JobRecord
from jupyter_deque.model.node import Node
from jupyter_deque.model.provenance import Input, Provenance, Seen, UsedGpu, input_name
from jupyter_deque.protocol.tasks import Report


def _recorded(report: Report) -> tuple[object, ...]:
    return report.software, report.image_digest, report.inputs, report.changed_while_running, report.new_source


def keep_record(
    records: Records, job: JobRecord, nodes: Mapping[str, Node], before: Report | None, report: Report
) -> None:
    """It waits for no disk: the record gets there with the job's end at the latest."""
    attempt = job.attempts[-1]
    if not report.started_at or (before and before.started_at and _recorded(before) == _recorded(report)):
        return
    if attempt.number == 1 and not any(_recorded(report)) and not job.spec.total_gpus:
        return
    seen, software = records.get(job.id)  # a report that is read anew after a restart may lack some
    if seen.attempt != attempt.number:
        gpus = [_gpu(task.node, gpu_id, nodes.get(task.node)) for task in attempt.tasks for gpu_id in task.gpu_ids]
        seen, software = Seen(attempt=attempt.number, gpus=gpus), None
    found = {name: getattr(report, name) for name in ("image_digest", "inputs", "changed_while_running", "new_source")}
    seen = seen.but(**{name: value for name, value in found.items() if value})
    with suppress(DiskFull):
        records.database.jot(lambda: records.put(job.id, seen, report.software or software))


def _gpu(name: str, gpu_id: str, node: Node | None) -> UsedGpu:
    gpu = next((gpu for gpu in node.gpus if gpu.id == gpu_id and not gpu.pretend), None) if node else None
    return UsedGpu(node=name, id=gpu_id, model=gpu.model if gpu else None, driver=node.driver if node and gpu else None)


def why_no_code(job: JobRecord) -> str:
    return f"Job {job.id} {'is from before jobs had a record' if job.spec.source.is_packed else 'ran its code live'}"


def _as_found(pin: Pin, found: Input | None) -> Input:
    if not found or not pin.in_place:
        return pin.as_input()
    changed = found.fingerprint not in (None, pin.fingerprint)
    return found.but(dataset=pin.dataset, version=pin.number, changed=changed)


def provenance_of(records: Records, job: JobRecord) -> Provenance:
    (seen, software), given = records.get(job.id), job.given_at_submission
    later = {one.path: one for one in seen.inputs}
    return Provenance(
        commit=job.commit,
        dirty=given.dirty,
        code=given.code,
        changed_while_running=seen.changed_while_running,
        new_source=seen.new_source,
        parameters=job.spec.parameters,
        python=software.python if software else None,
        executable=software.executable if software else None,
        host=software.host if software else None,
        package_folders=software.folders if software else [],
        packages=software.packages if software else {},
        image=job.spec.environment.image,
        image_digest=seen.image_digest,
        inputs={input_name(one.path): later.get(one.path, one) for one in given.inputs}
        | {pin.name: _as_found(pin, later.get(pin.source)) for pin in job.choice.datasets},
        gpus=seen.gpus,
        repeats=given.repeats,
    )
