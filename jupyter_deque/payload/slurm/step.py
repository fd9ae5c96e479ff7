"""What each node is told of a step: its tasks, and their variables."""

from __future__ import annotations

import os
import resource

from . import values
from .layout import Request, Share, bound_gpus
from .streams import is_file, patterns_of
from .wire import Json

_ALWAYS_EXPORTED = ("SLURM", "DEQUE_", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "PATH", "PYTHONUNBUFFERED")
_LIMITS = (resource.RLIMIT_NOFILE, resource.RLIMIT_STACK, resource.RLIMIT_CORE, resource.RLIMIT_MEMLOCK)
_ECHOES = ("cpus-per-task", "ntasks-per-node", "gpus-per-task", "gpus-per-node", "gpus", "job-name")


def changes(first: dict[str, str], export: str) -> dict[str, list[str] | None]:
    """Since the job's start here. None: removed. Otherwise its parts, between which a node's own value goes."""
    names, given = values.exported(export)
    now = {n: v for n, v in os.environ.items() if names is None or n in names or n.startswith(_ALWAYS_EXPORTED)} | given
    return dict.fromkeys(first.keys() - now.keys()) | {
        name: value.split(first[name]) if name.endswith("PATH") and first.get(name) else [value]
        for name, value in now.items()
        if value != first.get(name)
    }


def binding_of(options: dict[str, str]) -> tuple[str, list[int]]:
    if "gpu-bind" in options:
        return values.gpu_binding(options["gpu-bind"])
    if "gpus-per-task" in options and (each := values.counted(options["gpus-per-task"])[1]):
        return "per_task", [each]
    return ("single", [values.number(options["ntasks-per-gpu"], 1)]) if "ntasks-per-gpu" in options else ("none", [])


def _variables(job: Json, given: dict[str, str], request: Request, step: int, shares: list[Share]) -> dict[str, str]:
    per_node = values.repeats([len(share.tasks) for share in shares])
    facts = {
        **dict.fromkeys(("STEP_ID", "STEPID"), step),
        "STEP_NODELIST": ",".join(job["names"][share.node] for share in shares),
        "STEP_NUM_NODES": request.nodes,
        "STEP_NUM_TASKS": request.tasks,
        "STEP_TASKS_PER_NODE": per_node,
        "LAUNCH_NODE_IPADDR": job["peers"][job["rank"]][0].replace("localhost", "127.0.0.1"),
        **{name.upper().replace("-", "_"): given[name] for name in _ECHOES if name in given},
    }
    if "preserve-env" not in given:
        facts |= {"NTASKS": request.tasks, "NPROCS": request.tasks, "NNODES": request.nodes, "TASKS_PER_NODE": per_node}
    return {f"SLURM_{name}": str(value) for name, value in facts.items()}


def orders(
    job: Json, given: dict[str, str], options: dict[str, str], request: Request, step: int, shares: list[Share]
) -> list[Json]:
    """One for each share, still without the command."""
    os.umask(umask := os.umask(0))
    reader = options.get("input", "all").lower()
    shared = {
        "do": "launch",
        "step": step,
        "places": job["places"],
        "umask": umask,
        "limits": [(kind, resource.getrlimit(kind)[0]) for kind in _LIMITS],
        "logged": [kind for kind, pattern in patterns_of(options).items() if is_file(pattern)],
    }
    of_step, binding = _variables(job, given, request, step, shares), binding_of(options)
    found = []
    for position, share in enumerate(shares):
        of_node = {"NODEID": position, "GTIDS": ",".join(map(str, share.tasks)), "CPUS_ON_NODE": share.cpus}
        of_node |= {"GPUS_ON_NODE": len(share.gpus)} if job["gpus"] else {}
        variables = of_step | {f"SLURM_{name}": str(value) for name, value in of_node.items()}
        tasks = [
            {
                "id": task,
                "variables": {"SLURM_PROCID": str(task), "SLURM_LOCALID": str(local_id)},
                "gpus": bound_gpus(share.gpus, binding, local_id),
                "reads": not reader.isdecimal() or int(reader) == task,
            }
            for local_id, task in enumerate(share.tasks)
        ]
        variables["SLURMD_NODENAME"] = job["names"][share.node]
        found.append(shared | {"node": share.node, "variables": variables, "gpus": share.gpus, "tasks": tasks})
    return found
