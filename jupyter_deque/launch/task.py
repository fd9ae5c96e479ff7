"""A job and its placement, as a task that a backend can start."""

from __future__ import annotations

import os
import re

from jupyter_deque.launch.command import Tools, command_of
from jupyter_deque.launch.container import container_of, tools_in_container
from jupyter_deque.launch.pod import in_pod, tools_in_pod
from jupyter_deque.launch.setting import Setting, runs_in_copy
from jupyter_deque.launch.start_script import start_script
from jupyter_deque.launch.wrappers import meeting_step, tracking_variables, wrapped
from jupyter_deque.model.job import Attempt, Task
from jupyter_deque.model.resources import HPU
from jupyter_deque.model.sbatch import Directives, has_directives
from jupyter_deque.model.sweep import ARRAY_INDEX
from jupyter_deque.wire.shell import without_credentials
from jupyter_deque.wire.tasks import Launch


def launch_of(setting: Setting, attempt: Attempt, task: Task) -> Launch:
    job, spec, origin, layout = setting.job, setting.job.spec, setting.origin, setting.layout
    is_pod = setting.stay.is_pod
    tools = _tools(setting)
    command = wrapped(command_of(spec, origin, tools, task.rank), setting, tools, task)
    own = _slurm_variables(setting) | tracking_variables(setting) | setting.pool.variables | spec.environment.variables
    allocation = _allocation(setting, attempt, task)
    own = {name: value for name, value in own.items() if name not in allocation}  # nothing widens what it sees
    inherited = without_credentials(origin.variables) | {"PWD": setting.work_dir, "PYTHONUNBUFFERED": "1"}
    container = container_of(setting, task, allocation) if spec.environment.image and not is_pod else None
    script = start_script(setting, own if container else {})
    terminal = tools.start(tools.runner, "terminal_host")
    enter = start_script(setting, own if container else {}, with_setup=False)
    scripts = {name: text for name, text in (("start.sh", script), ("enter.sh", enter)) if text}
    in_place = not runs_in_copy(origin, setting.stay)
    launch = Launch(
        user=setting.stay.account,
        steps=([] if in_place else [setting.lay_out_step()]) + meeting_step(setting),
        meets=spec.distributed.is_on,
        argv=[*tools.shell, f"{layout.input}/start.sh", *command.argv] if script else command.argv,
        inputs=command.inputs | scripts,
        terminal=[*tools.shell, f"{layout.input}/enter.sh", *terminal] if enter else terminal,
        work_dir=setting.work_dir,
        variables={} if container else inherited | own | allocation,
        umask=origin.umask,
        output=setting.output,
        fingerprints=origin.fingerprints if in_place else {},
        copied=origin.file.path if origin.file and not origin.file.runs_in_place else None,
        gpu_ids=task.gpu_ids,
        memory_bytes=spec.resources_of(task.rank).memory,
        grace_s=spec.grace_period,
        warning=(spec.warning.signal, spec.warning.before) if spec.warning else None,
        container=container,
        builds=job.builds,
        own_log=not setting.is_local or len(attempt.tasks) > 1,
    )
    return in_pod(launch, setting, task, own | allocation) if is_pod else launch


def _tools(setting: Setting) -> Tools:
    if setting.stay.is_pod:
        return tools_in_pod(setting)
    if setting.job.spec.environment.image:
        return tools_in_container(setting)
    layout = setting.layout
    return Tools(
        shell=[layout.shell],
        python=setting.environment_python or setting.origin.python,
        runner=[layout.python, "-E"],  # the job's PYTHONPATH is for its kernel, and could break the runner
        own_kernels=not setting.prefixes,
        payload=layout.payload,
        input=layout.input,
        file=setting.file,
        attachment=setting.attachment,
    )


def _allocation(setting: Setting, attempt: Attempt, task: Task) -> dict[str, str]:
    units = {
        f"DEQUE_RESOURCE_{re.sub('[^A-Z0-9]', '_', name.upper())}": ",".join(ids) for name, ids in task.units.items()
    }
    hpus = {"HABANA_VISIBLE_MODULES": ",".join(task.units[HPU])} if HPU in task.units else {}
    return (units | hpus) | {
        "DEQUE_JOB_ID": str(setting.job.id),
        "DEQUE_ATTEMPT": str(attempt.number),
        "DEQUE_OUTPUT": setting.output,
        "DEQUE_REPORTS": setting.layout.reports,
        "DEQUE_SOCKETS": setting.layout.sockets,
        "DEQUE_GRACE_SECONDS": f"{setting.job.spec.grace_period:g}",
        "DEQUE_CLOUDPICKLE": setting.layout.cloudpickle,
        "DEQUE_NODE": task.node,
        "DEQUE_RANK": str(task.rank),
        "DEQUE_NODES": str(len(attempt.tasks)),
        "CUDA_VISIBLE_DEVICES": ",".join(task.gpus),
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }


def _slurm_variables(setting: Setting) -> dict[str, str]:
    """Those that scripts written for Slurm use most. SLURM_NTASKS is left out: it makes frameworks expect srun."""
    job, file = setting.job, setting.origin.file
    if not job.spec.file or not file or job.spec.is_notebook or not has_directives(file.text):
        return {}
    index = job.spec.parameters.get(ARRAY_INDEX)
    array = {} if index is None else {ARRAY_INDEX: str(index), "SLURM_ARRAY_JOB_ID": str(job.sweep or job.id)}
    return array | {
        "SLURM_JOB_ID": str(job.id),
        "SLURM_JOB_NAME": job.name,
        "SLURM_SUBMIT_DIR": setting.path(setting.origin.folder) or os.path.normpath(setting.work_dir),
        "SLURM_CPUS_PER_TASK": str(max(int(job.spec.resources.cpus), 1)),
        **Directives(file.text, file.path, queues=(), pools=()).variables,
    }
