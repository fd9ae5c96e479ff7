"""The little that Deque keeps of a cluster's pods and nodes."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from jupyter_deque.model.base import Json
from jupyter_deque.model.node import Enforcement, Gpu, Node
from jupyter_deque.model.quantity import parse_quantity
from jupyter_deque.model.resources import HPU
from jupyter_deque.protocol.agents import PROTOCOL

INIT_CONTAINER = "folders"
OWNER_LABEL = "deque.jupyter.org/owner"
PROTOCOL_LABEL = "deque.jupyter.org/protocol"
GANG_LABEL = "deque.jupyter.org/gang"
HPU_RESOURCE = "habana.ai/gaudi"
MAX_UNITS = 256  # some plug-ins offer thousands, and no node runs that many pods
MODEL_LABELS = ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator", "amd.com/gpu.product-name")
_ENFORCEMENT = Enforcement(cgroups=True, summary="Each job is a pod, which Kubernetes holds to what it asks for.")
_STATE_TAINTS = ("node.kubernetes.io/unschedulable", "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_LEAVING_TAINTS = {"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"}


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    owner: str | None
    node: str | None
    requests: dict[str, int]
    """CPUs in thousandths."""
    ended: bool
    deleting: bool = False
    running: bool = False
    waiting: tuple[str, str] = ("", "")
    """A reason and a message, from the scheduler or for the container."""
    terminated: Json | None = None
    is_initializing: bool = False
    """`waiting` and `terminated` are of its init container, which has the pool's image."""
    disruption: str = ""
    """Why the cluster ended it."""
    has_sidecar: bool = False
    """A container that the cluster added beside the task's, as a service mesh does."""
    image_digest: str = ""
    is_outdated: bool = False
    """It was made before an upgrade, and its command cannot run the program that pods are sent now."""

    @property
    def is_done(self) -> bool:
        """A sidecar keeps the pod running for ever, so there the task's own container decides."""
        return self.ended or (self.has_sidecar and self.terminated is not None)


@lru_cache(4096)
def _amount(name: str, text: str) -> int:
    return int(parse_quantity(text) * (1000 if name == "cpu" else 1))


def _amounts(resources: Json | None) -> Counter[str]:
    return Counter({name: _amount(name, str(text)) for name, text in (resources or {}).items()})


def _requests(spec: Json) -> dict[str, int]:
    """As the scheduler counts: sidecars add up, and other init containers run one at a time."""
    sidecars, peak = Counter[str](), Counter[str]()
    for container in spec.get("initContainers") or ():
        own = _amounts(container.get("resources", {}).get("requests"))
        peak |= sidecars + own
        sidecars += own if container.get("restartPolicy") == "Always" else Counter()
    total = sum((_amounts(c.get("resources", {}).get("requests")) for c in spec["containers"]), sidecars)
    return dict((total | peak | _amounts(spec.get("resources", {}).get("requests"))) + _amounts(spec.get("overhead")))


def read_pod(item: Json) -> Pod:
    about = item["metadata"]
    spec = item["spec"]
    status = item.get("status", {})
    owner, ended = about.get("labels", {}).get(OWNER_LABEL), status.get("phase") in ("Succeeded", "Failed")
    pod = Pod(about["namespace"], about["name"], about["uid"], owner, spec.get("nodeName"), _requests(spec), ended)
    if not owner:
        return pod
    conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}
    containers = [*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ())]
    states = {container["name"]: container.get("state", {}) for container in containers}
    init = states.get(INIT_CONTAINER, {}) if conditions.get("Initialized", {}).get("status") != "True" else {}
    is_initializing = bool(init) and init.get("terminated", {}).get("exitCode") != 0
    state = init if is_initializing else states.get("task", {})
    unscheduled = conditions.get("PodScheduled", {}) if not pod.node else {}
    waiting = state.get("waiting") or unscheduled
    target = conditions.get("DisruptionTarget", {})
    cause = target if target.get("status") == "True" else status if ended and status.get("reason") else {}
    return pod._replace(
        is_outdated=about["labels"].get(PROTOCOL_LABEL) != str(PROTOCOL),
        image_digest=next((one.get("imageID", "") for one in containers if one["name"] == "task"), "").rpartition("//")[
            2
        ],
        has_sidecar=len(spec["containers"]) > 1,
        deleting="deletionTimestamp" in about,
        running="running" in state and not (ended or is_initializing),
        waiting=(waiting.get("reason", ""), waiting.get("message", "")[:600]),
        terminated=state.get("terminated"),
        is_initializing=is_initializing,
        disruption=f"{cause.get('reason', '')}: {cause.get('message', '')}".strip(": .")[:400],
    )


def unit_name(resource: str) -> str:
    return HPU if resource == HPU_RESOURCE else resource


def read_node(gpu_resource: str, item: Json) -> Node:
    labels = item["metadata"].get("labels", {})
    spec = item.get("spec", {})
    status = item.get("status", {})
    has = _amounts(status.get("allocatable"))
    taints = {t["key"]: t.get("value", "") for t in spec.get("taints") or () if t["effect"] != "PreferNoSchedule"}
    is_ready = any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions") or ())
    is_closed = spec.get("unschedulable") or _LEAVING_TAINTS & taints.keys()
    model = next((labels[key].replace("-", " ") for key in MODEL_LABELS if key in labels), None)
    mebibytes = labels.get("nvidia.com/gpu.memory", "")
    card = Gpu(
        id="",
        index="",
        model=model,
        memory_bytes=int(mebibytes) * 2**20 if mebibytes.isdecimal() else None,
        metered=False,
    )
    return Node(
        name=item["metadata"]["name"],
        state="offline" if not is_ready else "drained" if is_closed else "online",
        cpus=has["cpu"] / 1000,
        memory_bytes=has["memory"],
        gpus=[card.but(id=str(number), index=str(number)) for number in range(min(has[gpu_resource], MAX_UNITS))],
        units={
            unit_name(name): [str(unit) for unit in range(min(number, MAX_UNITS))]
            for name, number in has.items()
            if "/" in name and name != gpu_resource and number
        },
        driver=labels.get("nvidia.com/cuda.driver-version.full"),
        region=labels.get("topology.kubernetes.io/region"),
        enforcement=_ENFORCEMENT,
        labels=labels,
        taints={key: value for key, value in taints.items() if key not in (*_STATE_TAINTS, *_LEAVING_TAINTS)},
    )
