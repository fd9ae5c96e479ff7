"""Which nodes a pod may go to when the cluster picks one. Pure functions.

The cluster's scheduler and autoscalers see only the pod, so what made its booking a fit is said in labels.
Node names are avoided, since Karpenter ignores a pod that has them.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

from jupyter_deque.backends.kubernetes.objects import MODEL_LABELS
from jupyter_deque.model.base import Json
from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.model.pool import NodeShape
from jupyter_deque.model.resources import Resources
from jupyter_deque.protocol.tasks import PodRequest
from jupyter_deque.scheduler.capacity import suits
from jupyter_deque.scheduler.snapshot import Need

_MEMORY_LABEL = "nvidia.com/gpu.memory"  # in MiB
_REGION_LABEL = "topology.kubernetes.io/region"


class Selection(NamedTuple):
    labels: dict[str, str]
    """A node must have them all."""
    terms: list[Json]
    """Of a node affinity: it must meet one, if there are any."""


class NoSelection(Exception):
    """With `may_pass`, another booking may do better."""

    def __init__(self, message: str, *, may_pass: bool) -> None:
        super().__init__(message)
        self.may_pass = may_pass


def only(node: str) -> Selection:
    return Selection({}, [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}])


def like_node(booked: Node, request: PodRequest, nodes: Collection[Node]) -> Selection:
    """For a booking on a node that exists. Another must show by its labels that it will do."""
    wanted = request.resources
    if wanted.gpus and not any(_suits(gpu, wanted) for gpu in booked.gpus):
        return only(booked.name)  # an admin has said what its GPUs are, and no label does
    labels = {_REGION_LABEL: booked.region} if request.placement.region and booked.region else {}
    models = [[rule] for rule in _model_rules("In", wanted, nodes)] or [[]]
    return Selection(labels, _terms([model + _enough_memory(wanted) for model in models]))


def like_shape(
    booked: NodeShape, request: PodRequest, shapes: Collection[NodeShape], nodes: Collection[Node]
) -> Selection:
    """For a booking on a shape. An autoscaler may not know a new node's GPU labels, so a node without them passes."""
    wanted, labels = request.resources, booked.labels | request.placement.all_labels()
    for other in shapes:
        card = Gpu(id="", index="", model=other.gpu_model, memory_bytes=other.gpu_memory)
        could_get_it = other != booked and 0 < wanted.gpus <= other.gpus and labels.items() <= other.labels.items()
        if could_get_it and not _suits(card, wanted):
            raise NoSelection(
                "The cluster could give it other GPUs than it asks for, since no label tells its pool's shapes apart. "
                "Have an admin add label.KEY=VALUE to each --shape or --capacity, as its nodes have it.",
                may_pass=False,
            )
    models = _model_rules("NotIn", wanted, nodes)
    if not (memory := _enough_memory(wanted)):
        return Selection(booked.labels, _terms([models]))
    unlabelled = {"key": _MEMORY_LABEL, "operator": "DoesNotExist"}
    return Selection(booked.labels, _terms([models + memory, [*models, unlabelled]]))


def has_wrong_gpus(node: Node, wanted: Resources) -> bool:
    """As far as its labels tell."""
    if not (wanted.gpus and node.gpus):
        return False
    card = node.gpus[0]
    presumed = card.but(model=card.model or wanted.gpu_model, memory_bytes=card.memory_bytes or wanted.gpu_memory)
    return not _suits(presumed, wanted)


def _suits(gpu: Gpu, wanted: Resources) -> bool:
    return suits(gpu, Need(gpu_model=wanted.gpu_model, gpu_memory_bytes=wanted.gpu_memory))


def _model_rules(operator: str, wanted: Resources, nodes: Collection[Node]) -> list[Json]:
    """One for each label that names models: `In` those of these nodes that suit, or `NotIn` those that don't."""
    if not (wanted.gpus and wanted.gpu_model):
        return []
    rules: list[Json] = []
    for key in MODEL_LABELS:
        models = {node.labels[key] for node in nodes if key in node.labels}
        suitable = {model for model in models if Gpu(id="", index="", model=model).is_model(wanted.gpu_model)}
        values = suitable if operator == "In" else models - suitable
        if values:
            rules.append({"key": key, "operator": operator, "values": sorted(values)})
    return rules


def _enough_memory(wanted: Resources) -> list[Json]:
    if not (wanted.gpus and wanted.gpu_memory):
        return []
    return [{"key": _MEMORY_LABEL, "operator": "Gt", "values": [str(math.ceil(wanted.gpu_memory / 2**20) - 1)]}]


def _terms(alternatives: list[list[Json]]) -> list[Json]:
    """An empty term would match no node."""
    return [{"matchExpressions": rules} for rules in alternatives if rules]
