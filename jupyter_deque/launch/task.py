"""A job and its placement, as a task that a backend can start."""

from __future__ import annotations

from jupyter_deque.launch.command import command_of
from jupyter_deque.model.job import Attempt, JobRecord, Task
from jupyter_deque.model.origin import Origin
from jupyter_deque.wire.shell import without_credentials
from jupyter_deque.wire.tasks import Launch, Layout


def launch_of(job: JobRecord, attempt: Attempt, task: Task, origin: Origin, layout: Layout) -> Launch:
    spec = job.spec
    assert spec.work_dir, "admission settles where a job runs"
    command = command_of(spec, origin, layout)
    output = spec.output or layout.output
    # Last, so that neither the submitter's shell nor the spec can widen what the job sees.
    allocation = {
        "DEQUE_JOB_ID": str(job.id),
        "DEQUE_ATTEMPT": str(attempt.number),
        "DEQUE_OUTPUT": output,
        "DEQUE_REPORTS": layout.reports,
        "DEQUE_NODE": task.node,
        "DEQUE_RANK": str(task.rank),
        "DEQUE_NODES": str(len(attempt.tasks)),
        "CUDA_VISIBLE_DEVICES": ",".join(task.gpus),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }
    inherited = without_credentials(origin.variables) | {"PWD": spec.work_dir, "PYTHONUNBUFFERED": "1"}
    steps = []
    if job.resumes and not job.has_run:  # later attempts have newer checkpoints
        steps.append([layout.python, "-I", f"{layout.payload}/copy_output.py", job.resumes.output, output])
    return Launch(
        user=job.user,
        steps=steps,
        argv=command.argv,
        inputs=command.inputs,
        work_dir=spec.work_dir,
        variables=inherited | spec.environment.variables | allocation,
        umask=origin.umask,
        output=output,
        fingerprints=origin.fingerprints,
        gpu_ids=task.gpu_ids,
        memory_bytes=spec.resources.memory,
        grace_s=spec.grace_period,
    )
