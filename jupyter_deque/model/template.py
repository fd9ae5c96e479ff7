"""A template is a named part of a spec."""

from __future__ import annotations

from collections.abc import Iterable

from jupyter_deque.model.base import Json, Model, Name
from jupyter_deque.model.node import Node
from jupyter_deque.model.text import count


class Template(Model):
    name: Name
    spec: Json
    """Only the fields that the template sets."""
    generated: bool = False
    """Made from the hardware, which it follows."""


def generate_templates(nodes: Iterable[Node]) -> list[Template]:
    """Sizes that the largest node can run. GPU templates take few CPUs, so that no GPU waits for one."""
    nodes = list(nodes)
    if not nodes:
        return []
    most_cpus = max(node.cpus for node in nodes)
    sizes: dict[str, Json] = {"cpu-small": {"gpus": 0, "cpus": min(1, most_cpus)}}
    for name, cpus in (("cpu-medium", 4), ("cpu-large", 16)):
        if cpus <= most_cpus:
            sizes[name] = {"gpus": 0, "cpus": cpus}
    if gpu_nodes := [node for node in nodes if node.gpus]:
        most_gpus = max(len(node.gpus) for node in gpu_nodes)
        share = min(node.cpus / len(node.gpus) for node in gpu_nodes)
        cpus_per_gpu = max(1, int(share / 2)) if share >= 1 else max(int(share * 1000), 1) / 1000
        for gpus in sorted({most_gpus, *(2**power for power in range(most_gpus.bit_length()))}):
            sizes[f"gpu-{gpus}"] = {"gpus": gpus, "cpus": round(gpus * cpus_per_gpu, 3)}
    pretend = all(gpu.pretend for node in nodes for gpu in node.gpus)
    return [
        Template(name=name, spec={"description": _describe(size, pretend), "resources": size}, generated=True)
        for name, size in sizes.items()
    ]


def _describe(size: Json, pretend: bool) -> str:
    gpus = f"{count(size['gpus'], 'pretend GPU' if pretend else 'GPU')}, " if size["gpus"] else ""
    return gpus + count(size["cpus"], "CPU")
