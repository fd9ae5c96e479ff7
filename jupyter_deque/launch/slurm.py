"""What a job that was written for Slurm finds: its variables, and the wrapper that serves `srun`."""

import os

from jupyter_deque.formats.slurm.directives import has_directives
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.model.job import Attempt, Task
from jupyter_deque.model.slurm import Slurm
from jupyter_deque.model.sweep import ARRAY_INDEX
from jupyter_deque.payload.slurm.values import repeats, spread

_OF_A_LOGIN = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "PATH")


def _slurm_of(context: LaunchContext) -> Slurm | None:
    """A job that database 3 stored has only its script to say so."""
    spec, file = context.job.spec, context.origin.file
    if not spec.slurm and spec.file and file and not spec.is_notebook and has_directives(file.text):
        return Slurm(cpus_per_task=max(int(spec.resources.cpus), 1))
    return spec.slurm


def _tasks_of(context: LaunchContext, attempt: Attempt, task: Task) -> list[Task]:
    """Under a framework the script runs on every node, and each is a job of one node to it."""
    return [task] if context.job.spec.distributed.framework else attempt.tasks


def inherited_by(context: LaunchContext, variables: dict[str, str]) -> dict[str, str]:
    """Less what `--export` leaves out, and what describes the job from which this one was submitted."""
    if not (slurm := context.job.spec.slurm):
        return variables
    kept = variables.keys() if slurm.inherits is None else {*slurm.inherits, *_OF_A_LOGIN}
    return {name: text for name, text in variables.items() if name in kept and not _describes_a_job(name)}


def _describes_a_job(name: str) -> bool:
    return name.startswith(("SLURM_", "SLURMD_")) and name not in ("SLURM_CONF", "SLURM_TIME_FORMAT")


def slurm_variables(context: LaunchContext, attempt: Attempt, task: Task) -> dict[str, str]:
    if not (slurm := _slurm_of(context)):
        return {}
    job, resources = context.job, context.job.spec.resources
    names = [each.node for each in _tasks_of(context, attempt, task)]
    nodes, cpus = len(names), max(int(resources.cpus), 1)
    tasks = slurm.tasks or (slurm.tasks_per_node or 0) * nodes
    cpus_per_task = slurm.cpus_per_task and min(slurm.cpus_per_task, cpus)
    could_start = [cpus // (cpus_per_task or 1)] * nodes
    index = job.spec.parameters.get(ARRAY_INDEX)
    has_own_memory = not slurm.variables.keys() & {"SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU"}
    facts = {
        **dict.fromkeys(("JOB_ID", "JOBID"), job.id),
        **dict.fromkeys(("JOB_NODELIST", "NODELIST"), ",".join(names)),
        **dict.fromkeys(("JOB_NUM_NODES", "NNODES"), nodes),
        **dict.fromkeys(("NTASKS", "NPROCS"), tasks or None),
        **dict.fromkeys(("PROCID", "LOCALID", "NODEID", "GTIDS", "PRIO_PROCESS"), 0),
        "JOB_NAME": job.name,
        "JOB_USER": job.user,
        "JOB_PARTITION": job.queue,
        "CLUSTER_NAME": "deque",
        "SUBMIT_DIR": context.path(context.origin.folder) or os.path.normpath(context.work_dir),
        "TASKS_PER_NODE": repeats(spread(tasks, nodes) if tasks else could_start),
        "NTASKS_PER_NODE": slurm.tasks_per_node,
        "CPUS_PER_TASK": cpus_per_task,
        "CPUS_ON_NODE": cpus,
        "JOB_CPUS_PER_NODE": repeats([cpus] * nodes),
        "GPUS_ON_NODE": len(task.gpus) or None,
        "JOB_GPUS": ",".join(task.gpus) or None,
        "MEM_PER_NODE": resources.memory // 2**20 if resources.memory and has_own_memory else None,
        "RESTART_COUNT": attempt.number - 1 or None,
        "ARRAY_TASK_ID": index,
        "ARRAY_JOB_ID": None if index is None else job.sweep or job.id,
    }
    own = {f"SLURM_{name}": str(value) for name, value in facts.items() if value is not None}
    return own | {"SLURMD_NODENAME": task.node, "ENVIRONMENT": "BATCH"} | slurm.variables
