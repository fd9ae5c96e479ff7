"""What a job's container is given."""

import os
import posixpath
from collections.abc import Iterator

from jupyter_deque.formats.paths import is_beneath
from jupyter_deque.launch.command import Tools
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.launch.recording import data_folders, input_copies, step_inputs
from jupyter_deque.launch.slurm_commands import command_binds
from jupyter_deque.model.environment import USER, Mount
from jupyter_deque.model.job import JobRecord, MountRule, Task
from jupyter_deque.model.pool import Pool
from jupyter_deque.model.provenance import paths_among
from jupyter_deque.protocol.tasks import PAYLOAD_IN_CONTAINER, Bind, Container, Layout

DEFAULT_SHM_BYTES = 8 * 2**30
_CLOUDPICKLE = "/deque/cloudpickle"
SHELL = ["/bin/sh", f"{PAYLOAD_IN_CONTAINER}/shell.sh"]


def tools_in_container(context: LaunchContext) -> Tools:
    python = context.environment_python or "python3"
    # A script outside the job's folder is not mounted, so its copy runs.
    visible = context.file and is_beneath(context.file, context.work_dir)
    return Tools(
        shell=SHELL,
        python=python,
        runner=[python],
        own_kernels=False,
        payload=PAYLOAD_IN_CONTAINER,
        input=context.layout.input,
        file=context.file if visible and (context.origin.packed or context.job.choice.mounts_work_dir) else None,
        attachment=context.attachment,
    )


def same_path(path: str, *, read_only: bool = False) -> Bind:
    return Bind(source=path, target=path, read_only=read_only)


def built(prefix: str, *, read_only: bool) -> Bind:
    """The folder around a built environment. Its owner could swap the environment's own for a link."""
    return same_path(os.path.dirname(prefix), read_only=read_only)


def own_binds(layout: Layout) -> list[Bind]:
    payload = Bind(source=layout.payload, target=PAYLOAD_IN_CONTAINER, read_only=True)
    return [payload, same_path(layout.input, read_only=True), *map(same_path, (layout.home, layout.reports))]


def implied(context: LaunchContext, path: str) -> Bind:
    """A folder of the user's that the job needs, at the path that it has on the host."""
    return same_path(path).but(rule=MountRule(roots=context.job.mount_roots), implied=True)


def project_binds(context: LaunchContext) -> list[Bind]:
    """The folders that a project's editable installs lead to."""
    if not (project := context.project):
        return []
    folders = {project.folder, *project.editable_folders}
    return [implied(context, folder).but(optional=True) for folder in sorted(folders)]


def asked_mounts(job: JobRecord, pool: Pool) -> list[tuple[Mount, MountRule]]:
    """The pool's, then the job's."""
    pools = [(mount, admins_rule(mount.host_path or "")) for mount in pool.bind_mounts]
    return pools + [(mount, job.choice.mount_rules[mount.container_path]) for mount in job.spec.bind_mounts]


def asked_binds(context: LaunchContext) -> Iterator[Bind]:
    job = context.job
    for mount, rule in (pair for pair in asked_mounts(job, context.pool) if not pair[0].claim):
        source, target = (str(path).replace(USER, job.user) for path in (mount.host_path, mount.container_path))
        yield Bind(source=source, target=posixpath.join(context.work_dir, target), read_only=mount.read_only, rule=rule)


def admins_rule(host_path: str) -> MountRule:
    """A user may own the `{user}` part of an admin's path, so it must not lead out of what comes before."""
    fixed, per_user, _ = host_path.partition(USER)
    return MountRule(roots=[os.path.dirname(fixed)] if per_user else None, vouched=True, per_user=bool(per_user))


def _lasting_home(context: LaunchContext) -> str | None:
    return f"{context.layout.homes}/{context.job.user}" if context.job.spec.is_interactive else None


def _binds(context: LaunchContext) -> Iterator[Bind]:
    job = context.job
    layout = context.layout
    packed = context.origin.packed
    yield from own_binds(layout) + command_binds(context)
    if copies := input_copies(context):
        yield same_path(copies, read_only=True)
    else:  # early, so that one which is also the job's folder stays writable
        yield from (implied(context, path).but(read_only=True) for path in paths_among(job.spec.inputs))
    yield from (implied(context, path).but(read_only=True) for path in job.choice.data_in_place)
    yield from (same_path(folder, read_only=True) for folder in data_folders(context).values())
    if steps := step_inputs(context):
        yield same_path(steps, read_only=True)
    yield same_path(layout.sockets)
    yield Bind(source=layout.cloudpickle, target=_CLOUDPICKLE, read_only=True)
    if context.attachment:  # its folder, since its owner could swap the file itself for a link
        yield same_path(context.store, read_only=True)
    yield from [same_path(home)] if (home := _lasting_home(context)) else []
    yield implied(context, context.output) if context.output != layout.output else same_path(layout.output)
    if packed:
        yield same_path(layout.source)
        yield from (
            [implied(context, packed.root).but(optional=True, read_only=True)]
            if packed.has_links and context.binding.sees
            else []
        )
    elif not context.binding.sees:
        yield same_path(layout.source)
    elif job.choice.mounts_work_dir:
        yield implied(context, context.work_dir)
    if context.project and context.project.kind == "project" and context.binding.sees and not packed:
        yield from project_binds(context)
    if context.tool_prefix:
        yield built(context.tool_prefix, read_only=True)
    for index, (_, prefix) in enumerate(reversed(context.prefixes)):
        if prefix == job.choice.conda_prefix:
            yield implied(context, prefix).but(read_only=True)
        else:  # only a set-up script, which has a build of its own, may add to one
            yield built(prefix, read_only=index > 0 or not job.spec.environment.setup)
    yield from asked_binds(context)


def container_of(context: LaunchContext, task: Task, allocation: dict[str, str]) -> Container:
    spec = context.job.spec
    # A container numbers its own GPUs from 0.
    visible = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(task.gpus)))), "PYTHONUNBUFFERED": "1"}
    visible |= {"DEQUE_PASSES_STOP_ON": "1"} if context.passes_stop_on else {}  # for init.sh
    return Container(
        image=context.job.given_at_submission.image_digest or str(spec.environment.image),
        binds=list(_binds(context)),
        variables=allocation | visible | {"DEQUE_CLOUDPICKLE": _CLOUDPICKLE},
        home=_lasting_home(context),
        gpu_ids=task.gpu_ids,
        cpus=spec.resources_of(task.rank).cpus,
        memory_bytes=spec.resources_of(task.rank).memory,
        shm_bytes=spec.resources.shm or DEFAULT_SHM_BYTES,
        devices=[f"{d.host_path}:{d.container_path or d.host_path}:{d.mode}" for d in spec.resources.devices],
        capabilities=spec.security_context.capabilities,
        has_private_ports=bool(spec.service) or spec.distributed.is_on,
    )
