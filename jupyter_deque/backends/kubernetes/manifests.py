"""A task's pod, Secret and NetworkPolicy. Pure functions."""

import base64
import json
import math
import re
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from jupyter_deque.backends.kubernetes.objects import (
    GANG_LABEL,
    HPU_RESOURCE,
    INIT_CONTAINER,
    OWNER_LABEL,
    PROTOCOL_LABEL,
)
from jupyter_deque.backends.kubernetes.selection import Selection
from jupyter_deque.launch.container import DEFAULT_SHM_BYTES
from jupyter_deque.launch.pod import POD_PATHS
from jupyter_deque.model.base import Json
from jupyter_deque.model.dataset_names import PODS, gate_of, stamp_of
from jupyter_deque.model.environment import SecurityContext
from jupyter_deque.model.pool import Kubernetes
from jupyter_deque.model.resources import HPU, Placement, Resources, Toleration
from jupyter_deque.model.units import parse_size
from jupyter_deque.node.pod.host import KEPT, LOG
from jupyter_deque.protocol.agents import PROTOCOL
from jupyter_deque.protocol.task_file import PodTaskFile, task_file_of
from jupyter_deque.protocol.tasks import PROGRAM_IN_CONTAINER, Order, Place, PodMount, PodRequest

FILE_SERVER_PORT = 47474
COLLECTION_S = 60
"""After an eviction, how long beyond the job's grace its pod may stay for its output to be taken."""
_NEEDED = (KEPT, POD_PATHS.programs["output"], POD_PATHS.programs["home"], POD_PATHS.datasets)
_NO_GPUS = {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}  # CUDA images ask for all GPUs through this


@dataclass(frozen=True, kw_only=True)
class ClusterContext:
    """What all of a pool's pods share."""

    settings: Kubernetes
    store_id: str
    owner: str
    node_prefix: str
    start_deadline_s: float
    build_time_limit_s: float
    log_cap_bytes: int

    @property
    def data_cache(self) -> str:
        """On the claim. Pools that share one have a cache each, since each knows only what its own jobs use."""
        return f"deque/{self.store_id}/datasets/{self.owner}"

    def pod_name(self, order: Order) -> str:
        return f"deque-{self.store_id}-{order.place.name}-{order.attempt}-{order.rank}"


@cache
def _script(name: str) -> str:
    return files("jupyter_deque.node.pod").joinpath(name).read_text()


def _command(script: str, *arguments: str) -> list[str]:
    """The kubelet would expand $(NAME)."""
    return ["python3", "-I", "-c", *(word.replace("$", "$$") for word in (_script(script), *arguments))]


def _bytes(number: int | None) -> str | None:
    for power, unit in ((30, "Gi"), (20, "Mi"), (10, "Ki"), (0, "")):
        if number and number % 2**power == 0:
            return f"{number >> power}{unit}"
    return None


def _limits(wanted: Resources, gpu_resource: str) -> dict[str, str]:
    amounts: Json = {"cpu": f"{round(wanted.cpus * 1000)}m", "memory": _bytes(wanted.memory), gpu_resource: wanted.gpus}
    amounts |= {HPU_RESOURCE if name == HPU else name: number for name, number in wanted.units().items()}
    amounts |= {f"hugepages-{_bytes(parse_size(page))}": _bytes(amount) for page, amount in wanted.hugepages.items()}
    return {name: str(amount) for name, amount in amounts.items() if amount}


def paths_on_volume(context: ClusterContext, order: Order) -> tuple[str, str]:
    """Those of a task's output, and of its log and its copy of the code."""
    ours = f"deque/{context.store_id}"
    return f"{ours}/jobs/{order.place.name}-{order.rank}", f"{ours}/attempts/{context.pod_name(order)}"


def _data_in(cache: str, folder: str) -> str:
    return f"{gate_of(cache, folder, PODS)}/data"


def _volumes(
    context: ClusterContext, order: Order, request: PodRequest, secret: str | None
) -> tuple[list[Json], list[Json]]:
    claim, folders = context.settings.claim, POD_PATHS.programs
    output, kept = paths_on_volume(context, order)
    mounts = [
        PodMount(target=str(folders["output"]), claim=claim, sub_path=output),
        PodMount(
            target=str(folders["home"]),
            claim=claim if request.is_interactive else None,
            sub_path=f"deque/homes/{request.user}",
        ),
        PodMount(target=KEPT, claim=claim, sub_path=kept),
        *(
            PodMount(
                target=_data_in(POD_PATHS.datasets, folder),
                claim=claim,
                sub_path=_data_in(context.data_cache, folder),
                read_only=True,
            )
            for folder in request.data
        ),
        *request.mounts,
    ]
    shm = {"emptyDir": {"medium": "Memory", "sizeLimit": _bytes(request.resources.shm or DEFAULT_SHM_BYTES)}}
    placed: list[tuple[Json, Json]] = [({"emptyDir": {}}, {"mountPath": "/deque"}), (shm, {"mountPath": "/dev/shm"})]
    if secret:
        placed.append(({"secret": {"secretName": secret}}, {"mountPath": "/deque/secret", "readOnly": True}))
    for mount in mounts:
        source: Json = {"emptyDir": {}}
        if mount.claim:
            source = {"persistentVolumeClaim": {"claimName": mount.claim}}
        elif mount.host_path:
            source = {"hostPath": {"path": mount.host_path}}
        within = {"subPath": mount.sub_path} if mount.sub_path and "emptyDir" not in source else {}
        placed.append((source, {"mountPath": mount.target, "readOnly": mount.read_only} | within))
    for name in _limits(request.resources, ""):
        if name.startswith("hugepages-"):
            placed.append(
                ({"emptyDir": {"medium": name.replace("hugepages", "HugePages")}}, {"mountPath": f"/dev/{name}"})
            )
    volumes: list[Json] = []
    for index, (source, place) in enumerate(placed):
        # The kubelet hangs on a pod that names one claim as two volumes.
        same = next((v for v in volumes if "persistentVolumeClaim" in source and source.items() <= v.items()), None)
        if not same:
            volumes.append({"name": f"v{index}"} | source)
        place["name"] = same["name"] if same else f"v{index}"
    return volumes, [mount for _, mount in placed]


def _init_containers(context: ClusterContext, task: Json, volumes: list[Json], data: list[str]) -> list[Json]:
    """One that makes the task's folders on claims. It sees all of those, so it never runs a user's own image."""
    claims = {v["name"]: v["persistentVolumeClaim"]["claimName"] for v in volumes if "persistentVolumeClaim" in v}
    folders, roots = [], {}
    for mount in task["volumeMounts"]:
        if (name := mount["name"]) in claims and "subPath" in mount and not mount["readOnly"]:
            roots[name] = f"/deque/claims/{name}"
            folders.append((claims[name], roots[name], mount["subPath"], mount["mountPath"] in _NEEDED))
    if not folders:
        return []
    caches = [f"{root}/{context.data_cache}" for name, root in roots.items() if claims[name] == context.settings.claim]
    fetched = [
        path for cache in caches for folder in data for path in (stamp_of(cache, folder, PODS), _data_in(cache, folder))
    ]
    # A quota may want them stated. They add nothing to the pod's, since it ends before the task begins.
    resources = {
        kind: {name: amount for name, amount in amounts.items() if name in ("cpu", "memory")}
        for kind, amounts in task["resources"].items()
    }
    container = {
        "name": INIT_CONTAINER,
        "image": context.settings.image,
        "command": _command("folders.py", *fetched, json.dumps(folders)),
        "env": [_NO_GPUS],
        "resources": resources,
        "volumeMounts": [{"name": name, "mountPath": root} for name, root in roots.items()],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    return [container]


def pod_of(
    context: ClusterContext, order: Order, request: PodRequest, *, nodes: Selection, name: str, has_task: bool = True
) -> Json:
    """Even with only one node to choose, the cluster's scheduler checks that it fits, and binds its volumes."""
    settings, security = context.settings, request.security
    volumes, mounts = _volumes(context, order, request, name if has_task else None)
    variables: list[Json] = [
        {"name": "DEQUE_HOST", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        {"name": "DEQUE_NODE", "value": f"{context.node_prefix}$(DEQUE_HOST)"},
        {"name": "DEQUE_ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]
    if not request.resources.gpus:
        variables.append(_NO_GPUS)
    limits = _limits(request.resources, settings.gpu_resource)
    patience = str(math.ceil(context.start_deadline_s))
    container = {
        "name": "task",
        "image": request.image or settings.image,
        "command": _command("boot.py", str(FILE_SERVER_PORT), patience, f"{PROGRAM_IN_CONTAINER}.zip"),
        "env": variables,
        "resources": {"limits": limits, "requests": limits | {"cpu": f"{request.requested_millicpus}m"}},
        "volumeMounts": mounts,
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"], "add": security.capabilities},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    tolerations = [{k: v for k, v in dict(toleration).items() if v} for toleration in request.placement.tolerations]
    if request.resources.gpus:
        tolerations.append({"key": settings.gpu_resource, "operator": "Exists"})
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": nodes.terms}}}
    spec = {
        "initContainers": _init_containers(context, container, volumes, request.data)
        if has_task or request.mounts
        else [],
        "containers": [container],
        "volumes": volumes,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": math.ceil(request.grace_s) + COLLECTION_S,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": security.run_as_user or settings.run_as_user,
            "runAsGroup": security.run_as_group or settings.run_as_group,
            "fsGroup": security.fs_group or security.run_as_group or settings.run_as_group,
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "imagePullSecrets": [
            {"name": secret} for secret in dict.fromkeys([*settings.pull_secrets, *request.pull_secrets])
        ],
        "nodeSelector": nodes.labels | request.placement.all_labels(),
        "tolerations": tolerations,
        "affinity": affinity if nodes.terms else None,
        "schedulerName": settings.scheduler_name,
        "runtimeClassName": settings.runtime_class,
    }
    labels = {
        OWNER_LABEL: context.owner,
        PROTOCOL_LABEL: str(PROTOCOL),
        "app.kubernetes.io/managed-by": "deque",
        "deque.jupyter.org/job": order.place.name,
        "deque.jupyter.org/user": re.sub(r"[^A-Za-z0-9.-]", "-", request.user)[:63].strip("-."),
    }
    if request.gang:
        labels[GANG_LABEL] = str(request.gang)
    # These protect the job while it runs, and go with its pod.
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
    about = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec}


def data_pod_of(context: ClusterContext, name: str, placement: Placement) -> Json:
    """One that runs nothing, and has the cache of data sets. It may go wherever a job with that placement may."""
    settings = context.settings
    on_gpu_nodes = Toleration(key=settings.gpu_resource, operator="Exists")
    request = PodRequest(
        user="",
        image=None,
        resources=Resources().but(cpus=1, memory=2**30),
        requested_millicpus=100,
        placement=Placement().but(tolerations=[*placement.tolerations, on_gpu_nodes]),
        security=SecurityContext(),
        pull_secrets=[],
        mounts=[PodMount(target=POD_PATHS.datasets, claim=settings.claim, sub_path=context.data_cache)],
        gpu_ids=[],
        grace_s=0,
        is_interactive=False,
    )
    no_outputs = replace(context, settings=settings.but(claim=None))
    order = Order(place=Place("jobs", "data"), node="", time_limit_s=0)
    return pod_of(no_outputs, order, request, nodes=Selection({}, []), name=name, has_task=False)


def _owned_by_pod(context: ClusterContext, order: Order, uid: str) -> Json:
    """The metadata of what the cluster removes with the pod."""
    name = context.pod_name(order)
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid}]
    return {"name": name, "labels": {OWNER_LABEL: context.owner}, "ownerReferences": owners}


def policy_of(context: ClusterContext, order: Order, gang: int, uid: str) -> Json:
    """Each pod has its own, so the gang's lasts as long as its last pod. Port-forwarding passes any policy."""
    pods = {"matchLabels": {OWNER_LABEL: context.owner, GANG_LABEL: str(gang)}}
    spec = {"podSelector": pods, "policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": pods}]}]}
    about = _owned_by_pod(context, order, uid)
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": about, "spec": spec}


def secret_of(context: ClusterContext, order: Order, uid: str) -> Json:
    """The task with its variables."""
    assert order.launch
    layout = {name: path for name, path in POD_PATHS.programs.items() if path}
    has_long_steps = order.launch.builds or order.launch.meets
    for_keeper = task_file_of(
        order,
        sockets=layout["sockets"],
        log=LOG,
        reports=layout["reports"],
        log_cap_bytes=context.log_cap_bytes,
        start_deadline_s=context.build_time_limit_s if has_long_steps else context.start_deadline_s,
    )
    task: PodTaskFile = {**for_keeper, "attempt": order.attempt, "layout": layout, "linger_s": context.settings.linger}
    about = _owned_by_pod(context, order, uid)
    data = {"task.json": base64.b64encode(json.dumps(task).encode()).decode()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": about, "immutable": True, "data": data}
