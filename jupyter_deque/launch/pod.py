"""A task as a pod. The pod is the container, so within it the task is a plain process."""

import json
import os
import posixpath
from collections.abc import Iterator

from jupyter_deque.launch.build import work_of
from jupyter_deque.launch.command import Tools
from jupyter_deque.launch.container import asked_mounts
from jupyter_deque.launch.context import LaunchContext
from jupyter_deque.model.environment import USER, Mount
from jupyter_deque.model.job import JobRecord, MountRule, Task
from jupyter_deque.model.node import Paths
from jupyter_deque.model.pool import Pool
from jupyter_deque.protocol.tasks import PROGRAM_IN_CONTAINER, Launch, PodMount, PodRequest

PIP_ARCHIVE = "/deque/pip.tar"
POD_PATHS = Paths(
    home="/deque",
    runtime="",
    programs={"python": "python3", "shell": "/bin/sh", "certificates": None}
    | {"payload": f"{PROGRAM_IN_CONTAINER}/jupyter_deque/payload", "cloudpickle": f"{PROGRAM_IN_CONTAINER}/cloudpickle"}
    | {name: f"/deque/{name}" for name in ("pip", "sockets", "input", "home", "output", "reports")}
    | {name: f"/deque/kept/{name}" for name in ("source", "scratch")},
)
_LINK = 'mkdir -p "$(dirname "$2")" && { rmdir "$2" 2>/dev/null || true; } && ln -sfnT "$1" "$2"'


def tools_in_pod(context: LaunchContext) -> Tools:
    python, layout = context.environment_python or "python3", context.layout
    return Tools(
        shell=["/bin/sh", f"{layout.payload}/shell.sh"],
        python=python,
        runner=[python],
        own_kernels=False,
        payload=layout.payload,
        input=layout.input,
        file=context.file,
        attachment=context.attachment,
    )


def in_pod(launch: Launch, context: LaunchContext, task: Task, variables: dict[str, str]) -> Launch:
    """A pod inherits nothing, and builds its environment for itself."""
    job, layout = context.job, context.layout
    inputs = dict(launch.inputs)
    python = "python3"
    last = len(launch.steps) - launch.meets
    steps = launch.steps[:last]
    for index, (mount, _) in enumerate(_mounts(job, context.pool)):
        if not mount.container_path.startswith("/"):
            link = posixpath.join(context.work_dir, mount.container_path.replace(USER, job.user))
            steps.append(["/bin/sh", "-c", _LINK, "link", f"/deque/mounts/{index}", link])
    recipes = [(r, key) for r, key in zip(job.choice.recipes, context.binding.builds, strict=True) if r.kind != "image"]
    if recipes:
        steps.append(["python3", "-I", f"{layout.payload}/unpack.py", PIP_ARCHIVE, layout.pip])
    for recipe, key in recipes:
        work = work_of(context, recipe) | {"prefix": layout.prefix(key)}
        inputs[f"{key}.json"] = json.dumps(work | {"adds": True, "pip": layout.pip})
        steps.append([python, "-u", f"{layout.payload}/start.py", "build", f"{layout.input}/{key}.json"])
        python = f"{layout.prefix(key)}/bin/python"
    person = {"HOME": layout.home, "USER": job.user, "LOGNAME": job.user, "PYTHONUNBUFFERED": "1"}
    visible = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(len(task.gpus))))}  # a pod numbers its own from 0
    # Which units it has is the device plug-in's to say.
    variables = {
        name: text for name, text in variables.items() if not name.startswith(("HABANA_VISIBLE", "DEQUE_RESOURCE_"))
    }
    return launch.but(
        steps=steps + launch.steps[last:],
        inputs=inputs,
        variables=person | variables | visible,
        fingerprints={},
        memory_bytes=None,
    )


def _mounts(job: JobRecord, pool: Pool) -> list[tuple[Mount, MountRule]]:
    return list({mount.container_path: (mount, rule) for mount, rule in asked_mounts(job, pool)}.values())


def _pod_mounts(job: JobRecord, pool: Pool) -> Iterator[PodMount]:
    def own(text: str | None) -> str:
        return (text or "").replace(USER, job.user)

    for index, (mount, rule) in enumerate(_mounts(job, pool)):
        # Unpacking empties the job's folder first, so what belongs in there is mounted aside, and linked.
        target = own(mount.container_path) if mount.container_path.startswith("/") else f"/deque/mounts/{index}"
        made = PodMount(target=target, read_only=mount.read_only)
        if mount.claim:
            yield made.but(claim=own(mount.claim), sub_path=own(mount.sub_path) or None)
            continue
        # The kubelet lets no link in a sub-path lead out of its volume, so the volume is the allowed root.
        path = os.path.normpath(os.path.join(own(mount.host_path), own(mount.sub_path)))
        roots = [
            os.path.dirname(root.partition(USER)[0]) if USER in root else root.rstrip("/") for root in rule.roots or ()
        ]
        root = max((root for root in roots if path.startswith(f"{root}/")), key=len, default=path)
        yield made.but(host_path=root or "/", sub_path=path[len(root) + 1 :] or None)


def pod_request_of(job: JobRecord, pool: Pool, task: Task) -> PodRequest:
    spec = job.spec
    # The workers of an outside Spark cluster have to reach their driver.
    is_closed = spec.kind == "service" or (spec.distributed.is_on and not spec.distributed.is_only_driver)
    return PodRequest(
        user=job.user,
        image=job.given_at_submission.image_digest or spec.environment.image,
        resources=spec.resources_of(task.rank),
        requested_millicpus=spec.requested_millicpus(task.rank),
        placement=spec.placement,
        security=spec.security_context,
        pull_secrets=spec.environment.pull_secrets,
        mounts=list(_pod_mounts(job, pool)),
        data=sorted({pin.cached_as for pin in job.choice.copied_data if job.bindings[task.node].can.mounts_data}),
        gpu_ids=task.gpu_ids,
        grace_s=spec.grace_period,
        is_interactive=spec.is_interactive,
        gang=(job.driver or job.id) if is_closed else None,
    )
