"""A template is a named part of a spec."""

import re
from collections.abc import Iterable
from typing import Literal

from jupyter_deque.model.access import Owned, People
from jupyter_deque.model.base import Json
from jupyter_deque.model.cloud import INSTANCE_TYPE_LABEL
from jupyter_deque.model.node import Node
from jupyter_deque.model.resources import HPU
from jupyter_deque.model.spec import Spec
from jupyter_deque.model.text import count

_SIZE = re.compile(r"((?P<gpus>\d{1,9}) (pretend )?GPUs?, )?(1 HPU, )?(?P<cpus>\d+(\.\d+)?) CPUs?(, on .*)?")


class TemplateFacts(Owned):
    spec: Json
    """Only the fields that the template sets."""
    made_by: Literal["hardware", "folder", "user"] = "user"
    """One made from the hardware follows it until someone edits or deletes it."""


class Template(TemplateFacts):
    notebook: str | None = None
    """The text of its starter notebook."""
    vouched: bool = True
    """It is an admin's own, so its mounts need not lie beneath the roots that users are held to."""
    hidden_variables: list[str] = []
    """Those that it was cloned with from someone else's, and whose values stay masked for its owner too."""
    deleted: bool = False
    """Stands in for a generated template that should not come back."""


class TemplateFile(Spec):
    """A template's YAML: a spec, and three more keys."""

    users: People | None = None
    """Who may use the template. With an empty list and no groups, everyone."""
    groups: People | None = None
    """Groups whose members may use it."""
    notebook: str | None = None
    """A starter notebook: its path from the YAML's folder, or its JSON."""


def generate_templates(nodes: Iterable[Node]) -> list[Template]:
    """Sizes that the nodes can run. All pools share their names, but for those that cost money."""
    nodes = list(nodes)
    templates = _sized([node for node in nodes if not node.rented])
    for pool in dict.fromkeys(node.pool for node in nodes if node.rented and node.planned):
        templates += _of_cloud(pool, [node for node in nodes if node.pool == pool and node.planned])
    return templates


def _of_cloud(pool: str, shapes: list[Node]) -> list[Template]:
    """The same sizes, and a whole machine of each type."""
    where = f"{shapes[0].provider} {shapes[0].region}"
    specs = {
        template.name: template.spec
        | {"description": f"{template.spec['description']}, on {where}", "placement": {"pool": pool}}
        for template in _sized(shapes)
    }
    for node in shapes:
        kind, size = node.labels[INSTANCE_TYPE_LABEL], {"gpus": len(node.gpus), "cpus": node.cpus}
        specs[kind.replace("+", "-")] = {
            "description": f"A whole {kind}, on {where}",
            "resources": size,
            "placement": {"pool": pool, "instance_type": kind},
        }
    return [Template(name=f"{pool}-{name}"[:63], spec=spec, made_by="hardware") for name, spec in specs.items()]


def _sized(nodes: list[Node]) -> list[Template]:
    """GPU templates take few CPUs, so that no GPU waits for one."""
    if not nodes:
        return []
    most_cpus = max(node.cpus for node in nodes)
    sizes: dict[str, Json] = {"cpu-small": {"gpus": 0, "cpus": min(1, most_cpus)}}
    for name, cpus in (("cpu-medium", 4), ("cpu-large", 16)):
        if cpus <= most_cpus:
            sizes[name] = {"gpus": 0, "cpus": cpus}
    if gpu_nodes := [node for node in nodes if node.gpus]:
        whole_nodes = {len(node.gpus) for node in gpu_nodes}
        share = min(node.cpus / len(node.gpus) for node in gpu_nodes)
        cpus_per_gpu = max(1, int(share / 2)) if share >= 1 else max(int(share * 1000), 1) / 1000
        for gpus in sorted(whole_nodes | {2**power for power in range(max(whole_nodes).bit_length())}):
            sizes[f"gpu-{gpus}"] = {"gpus": gpus, "cpus": round(gpus * cpus_per_gpu, 3)}
    if any(HPU in node.units for node in nodes):
        sizes["hpu-1"] = {"gpus": 0, "hpus": 1, "cpus": min(1, most_cpus)}
    pretend = all(gpu.pretend for node in nodes for gpu in node.gpus)
    return [
        Template(name=name, spec={"description": _describe(size, pretend), "resources": size}, made_by="hardware")
        for name, size in sizes.items()
    ]


def without_outdated_size(spec: Json) -> Json:
    """A built-in template is described by its size, which an edit of it or of a clone may change."""
    said, size = _SIZE.fullmatch(spec.get("description") or ""), Spec.parse(spec).resources
    is_outdated = said and (int(said["gpus"] or 0), float(said["cpus"])) != (size.gpus, size.cpus)
    return {name: value for name, value in spec.items() if name != "description"} if is_outdated else spec


def _describe(size: Json, pretend: bool) -> str:
    gpus = f"{count(size['gpus'], 'pretend GPU' if pretend else 'GPU')}, " if size["gpus"] else ""
    return gpus + ("1 HPU, " if "hpus" in size else "") + count(size["cpus"], "CPU")
