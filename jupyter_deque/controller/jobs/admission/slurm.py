"""A batch script's layer of its job's spec: its directives, with what only the nodes can settle."""

import math
import os
import re
from collections import Counter

from jupyter_deque.controller.jobs.admission.draft import Draft
from jupyter_deque.formats.slurm.directives import Directive, Directives, has_directives
from jupyter_deque.model.base import Json
from jupyter_deque.model.node import Node
from jupyter_deque.model.spec import Spec, merge
from jupyter_deque.model.sweep import ARRAY_INDEX
from jupyter_deque.model.text import listing
from jupyter_deque.scheduler.snapshot import Need

MAX_FEATURES = 32
_WAITS = {"after", "after_any"}
_OF_A_NEED = ("resources", "placement", "slurm")


def slurm_layer(draft: Draft, template: Json, request: Json) -> Json:
    """What lies between the two. Empty for a job that is not written for Slurm."""
    spec, file, known = merge(template, request), draft.origin.file, draft.known
    script = file.text if file and spec.get("file") and not file.path.lower().endswith(".ipynb") else ""
    if spec.get("kind", "batch") != "batch" or (spec.get("slurm") is None and not has_directives(script)):
        return {}
    name = os.path.basename(spec.get("file") or "wrap")
    options = (spec.get("slurm") or {}).get("options", {})
    directives = Directives(script, name, options, queues=known.queues.all(), pools=known.nodes.pools())
    draft.warn(*directives.warnings)
    layer = directives.spec
    if constraint := directives.given.get("constraint"):
        layer = merge(layer, _features(constraint, known.nodes.possible, merge(layer, request)))
    _check_named_nodes(draft, directives)

    def able(part: Json) -> list[Node]:
        whole = merge(template, part, request)
        need = Need.of(Spec.parse({key: whole[key] for key in _OF_A_NEED if key in whole}))
        return known.nodes.able(need._replace(where=need.where._replace(exclusive=False)))

    counts = directives.allocation.node_counts()
    most = len(known.nodes.at_most(Need(nodes=counts[-1])))
    parts = (merge(layer, directives.allocation.on(count)) for count in counts if count <= most)
    layer = next(filter(able, parts), merge(layer, directives.allocation.on(counts[0])))
    nodes = merge(template, layer, request).get("distributed", {}).get("nodes", 1)
    if layer["slurm"].get("exclusive") and (candidates := able(layer)):
        layer = merge(layer, _whole_node(candidates, nodes))
    if "warning" in request:
        layer = merge(layer, {"slurm": {"warns": None}})
    if cpus := Spec.parse(request).resources.given().get("cpus"):
        tasks = math.ceil(layer["slurm"].get("tasks", 0) / nodes) or layer["slurm"].get("tasks_per_node", 1)
        layer = merge(layer, {"slurm": {"cpus_per_task": max(int(cpus // tasks), 1), "exclusive": False}})
    if not merge(template, layer, request).get("name"):
        layer = merge(layer, {"slurm": {"variables": {"SLURM_JOB_NAME": name[:200]}}})
    waits = {field: [_array_or_job(draft, ref) for ref in layer[field]] for field in layer.keys() & _WAITS}
    return layer | waits


def _array_or_job(draft: Draft, job_id: int) -> int | str:
    """An array's id, which is its first job's too, stands for all its jobs."""
    jobs = draft.known.jobs
    is_array = jobs.find_set(job_id) and (first := jobs.find(job_id)) and ARRAY_INDEX in first.spec.parameters
    return f"s{job_id}" if is_array else job_id


def _check_named_nodes(draft: Draft, directives: Directives) -> None:
    nodes = draft.known.nodes.by_name
    for option, field in (("nodelist", "only_nodes"), ("exclude", "excluded_nodes")):
        for name in directives.spec["slurm"].get(field, ()):
            if name in nodes and nodes[name].takes_pods:
                raise directives.given[option].refusal("Kubernetes chooses a pod's node. Use --label.")
            if name not in nodes and option == "nodelist":
                raise directives.given[option].refusal(f'There is no node "{name}". The nodes are: {listing(nodes)}.')


def _whole_node(candidates: list[Node], nodes: int) -> Json:
    """The smallest kind of which there are enough. Other people's pods keep what they have."""
    kinds = Counter[tuple[int, float]]()
    for node in candidates:
        cpus = max(math.floor(node.cpus - node.outside_cpus), 1) if node.takes_pods else node.cpus
        kinds[len(node.gpus), cpus] += nodes if node.planned else 1
    gpus, cpus = min(kinds, key=lambda kind: (kinds[kind] < nodes, kind))
    return {"resources": {"gpus": gpus, "cpus": cpus}}


def _features(constraint: Directive, nodes: list[Node], spec: Json) -> Json:
    """Features are joined by &. Of those with | between them, the first that a node has is taken."""
    if re.search(r"[][()*!]", constraint.value) or len(re.findall("[&,|]", constraint.value)) >= MAX_FEATURES:
        raise constraint.refusal(f"Deque reads up to {MAX_FEATURES} features, joined by & or by |.")
    if {"&", "|"} <= set(text := constraint.value.replace(",", "&")):
        raise constraint.refusal("Join its features by & or by |, and not by both.")
    layer: Json = {}
    for choices in filter(None, text.split("&")):
        model = merge(spec, layer).get("resources", {}).get("gpu_model") or ""
        found = (_feature(feature, nodes, model) for feature in choices.split("|") if feature)
        if (part := next((part for part in found if part is not None), None)) is None:
            raise constraint.refusal(
                f'No node has "{choices[:80]}" as a label or in the model of its GPUs. '
                "Remove it, or have an admin run: deque node set NODE --label FEATURE=yes"
            )
        layer = merge(layer, part)
    return layer


def _feature(feature: str, nodes: list[Node], model: str) -> Json | None:
    labels = sorted({label for node in nodes for label in node.labels.items() if feature in label})
    if labels:
        return {"placement": {"labels": dict(labels[:1])}}
    cards = {gpu.model: gpu for node in nodes for gpu in node.gpus}.values()
    if feature.lower() == "gpu" and cards:
        return {}  # what the job asks for says that already
    words = f"{model} {feature}".strip()
    return {"resources": {"gpu_model": words}} if any(gpu.is_model(words) for gpu in cards) else None
