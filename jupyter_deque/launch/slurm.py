"""What a job that was written for Slurm finds: its variables, and the wrapper that serves `srun`."""

import json
import os

from jupyter_deque.formats.slurm.directives import has_command, has_directives
from jupyter_deque.launch.command import Command, Tools
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.model.job import Attempt, Task
from jupyter_deque.model.slurm import Slurm
from jupyter_deque.model.spec import Spec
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


def _gpu_counts(slurm: Slurm, tasks: list[Task]) -> list[int]:
    """Every node books as many as the fullest, and the others leave the last unused."""
    booked = [len(task.gpus) for task in tasks]
    shares = spread(slurm.gpus or 0, len(tasks))
    return shares if shares[0] == max(booked) and not slurm.exclusive else booked


def _tmp(context: LaunchContext) -> str:
    return f"{context.layout.sockets}/tmp"


def inherited_by(context: LaunchContext, variables: dict[str, str]) -> dict[str, str]:
    """Less what `--export` leaves out, and what describes the job from which this one was submitted."""
    if "SLURM_JOB_ID" in variables:
        variables = {name: text for name, text in variables.items() if not _describes_a_job(name)}
    if not (slurm := context.job.spec.slurm) or slurm.inherits is None:
        return variables
    return {name: variables[name] for name in (*slurm.inherits, *_OF_A_LOGIN) if name in variables}


def _describes_a_job(name: str) -> bool:
    return name.startswith(("SLURM_", "SLURMD_")) and name not in ("SLURM_CONF", "SLURM_TIME_FORMAT")


def slurm_variables(context: LaunchContext, attempt: Attempt, task: Task) -> dict[str, str]:
    if not (slurm := _slurm_of(context)):
        return {}
    job, resources = context.job, context.job.spec.resources
    own_tasks = _tasks_of(context, attempt, task)
    names = [each.node for each in own_tasks]
    gpus = task.gpus[: _gpu_counts(slurm, own_tasks)[own_tasks.index(task)]]
    nodes, cpus = len(names), max(int(resources.cpus), 1)
    tasks = slurm.tasks or (slurm.tasks_per_node or 0) * nodes
    if job.spec.distributed.framework == "pytorch":  # as under `srun torchrun`. Ignite fails without SLURM_NTASKS
        tasks = tasks or 1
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
        "GPUS_ON_NODE": len(gpus) or None,
        "JOB_GPUS": ",".join(gpus) or None,
        "MEM_PER_NODE": resources.memory // 2**20 if resources.memory and has_own_memory else None,
        "TMPDIR": _tmp(context) if job.spec.slurm else None,
        "RESTART_COUNT": attempt.number - 1 or None,
        "ARRAY_TASK_ID": index,
        "ARRAY_JOB_ID": None if index is None else job.sweep or job.id,
    }
    own = {f"SLURM_{name}": str(value) for name, value in facts.items() if value is not None}
    return own | {"SLURMD_NODENAME": task.node, "ENVIRONMENT": "BATCH"} | slurm.variables


def warning_of(spec: Spec) -> tuple[str, float] | None:
    if not spec.warning:
        return None
    return "URG" if _passes_warning_on(spec) else spec.warning.signal, spec.warning.before


def _passes_warning_on(spec: Spec) -> bool:
    """The wrapper is then warned with a signal of its own, since the keeper would tell every process."""
    return bool(spec.slurm and spec.slurm.warns and spec.has_steps)


def _output_patterns(context: LaunchContext, slurm: Slurm) -> list[str]:
    """A path in a folder of which the job has a copy leads into that copy, from which files come back."""
    is_array = ARRAY_INDEX in context.job.spec.parameters
    output = slurm.output or ("slurm-%A_%a.out" if is_array else "slurm-%j.out")
    return [_moved(context, pattern) for pattern in (output, slurm.error or output)]


def _moved(context: LaunchContext, path: str) -> str:
    return (context.path(path) if os.path.isabs(path) else None) or path


def as_batch_script(command: Command, context: LaunchContext, tools: Tools, task: Task, peers_file: str) -> Command:
    job, spec = context.job, context.job.spec
    if not (slurm := spec.slurm):
        return command
    tasks = _tasks_of(context, job.attempts[-1], task)
    name = spec.warning and f"SIG{spec.warning.signal}"
    told = {
        "rank": tasks.index(task),
        "nodes": [each.node for each in tasks],
        "rooms": [(max(int(spec.resources.cpus), 1), list(range(gpus))) for gpus in _gpu_counts(slurm, tasks)],
        "secret": job.secret,
        "peers_file": peers_file,
        "folder": context.work_dir,
        "output": context.output,
        "tmp": _tmp(context),
        "shares_files": context.binding.shares_files and not context.is_contained,
        "is_pod": context.binding.can.task_is_container,
        "outputs": [] if task.rank else _output_patterns(context, slurm),
        "input": slurm.input and _moved(context, slurm.input),
        "append": slurm.append,
        "warning": (name, slurm.warns) if name and _passes_warning_on(spec) and not task.rank else None,
        "own_warning": None if _passes_warning_on(spec) else name,
    }
    if context.is_contained:
        wrapper = ["/bin/sh", f"{tools.payload}/slurm/start.sh", _need_of_python(context, slurm)]
    else:
        wrapper = tools.start([context.layout.python, "-E", "-S"], "slurm.batch")
    argv = [*wrapper, f"{tools.input}/slurm.json", *command.argv]
    return Command(argv, command.inputs | {"slurm.json": json.dumps(told)})


def _need_of_python(context: LaunchContext, slurm: Slurm) -> str:
    spec, file = context.job.spec, context.origin.file
    script = file.text if file else str(spec.command)
    needs = {
        **{name: has_command(script, name) for name in ("srun", "sbatch", "scontrol")},
        "several nodes": spec.has_steps and spec.distributed.nodes > 1,
        "--signal": _passes_warning_on(spec),
        "--output, --error and --input": slurm.output or slurm.error or slurm.input,
    }
    return next((need for need, has_it in needs.items() if has_it), "")
