"""A cluster's nodes as Deque's: what they have, less what other people's pods have asked for."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from jupyter_deque.backends.kubernetes.objects import unit_name
from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.model.pool import NodeShape, Pool


def with_use(node: Node, outside: Mapping[str, int], gpu_resource: str, ours: Mapping[str, int | None]) -> Node:
    """`ours` has the GPUs of our tasks, each with its use. Which card a pod has is unknown, so others get the last."""
    taken = [gpu.id for gpu in reversed(node.gpus) if gpu.id not in ours][: outside.get(gpu_resource, 0)]

    def shown(gpu: Gpu) -> Gpu:
        if gpu.id in taken:
            return gpu.but(trouble="outside")
        return gpu if ours.get(gpu.id) is None else gpu.but(utilization_percent=ours[gpu.id], metered=True)

    gpus = list(map(shown, node.gpus))
    units = {unit_name(name): number for name, number in outside.items() if number and unit_name(name) in node.units}
    cpus, memory = outside.get("cpu", 0) / 1000, outside.get("memory", 0)
    return node.but(gpus=gpus, outside_cpus=cpus, outside_memory_bytes=memory, outside_units=units)


def _stated_shapes(pool: Pool) -> list[NodeShape]:
    """One for each node."""
    assert pool.kubernetes
    return [shape for shape in pool.kubernetes.capacity for _ in range(shape.nodes)]


def stated_nodes(pool: Pool, outside: Counter[str]) -> Iterator[tuple[Node, Counter[str]]]:
    """Each with its part of what the namespace's other pods take, which fills the last nodes first."""
    assert pool.kubernetes
    for number, shape in reversed(list(enumerate(_stated_shapes(pool), 1))):
        has = {"cpu": round(shape.cpus * 1000), "memory": shape.memory, pool.kubernetes.gpu_resource: shape.gpus}
        part = outside & Counter(has | shape.custom)
        outside = outside - part
        yield shape.node(f"{pool.name}#{number}", pool).but(planned=False), part


def is_planned(name: str) -> bool:
    """No name of a cluster's own has this sign."""
    return "+" in name


def shape_of(pool: Pool, name: str) -> NodeShape | None:
    """That of a stated or planned node, unless the pool has lost it since the node was named."""
    assert pool.kubernetes
    if is_planned(name):
        shapes, index = pool.shapes, int(name.rpartition("+")[2].partition("-")[0])
    elif "#" in name:
        shapes, index = _stated_shapes(pool), int(name.rpartition("#")[2]) - 1
    else:
        return None
    return shapes[index] if index < len(shapes) else None


def _is_of(node: Node, shape: NodeShape) -> bool:
    return len(node.gpus) == shape.gpus and shape.labels.items() <= node.labels.items()


def planned_nodes(pool: Pool, real: Collection[Node], in_use: Collection[str]) -> Iterator[Node]:
    """Those that the autoscaler may still add. Nodes of a stated shape count towards the maximum."""
    allowed = pool.max_nodes - sum(any(_is_of(node, shape) for shape in pool.shapes) for node in real)
    for index, shape in enumerate(pool.shapes):
        prefix = f"{pool.name}+{index}-"
        own = sorted(name for name in in_use if name.startswith(prefix))
        spare = (name for number in range(pool.max_nodes) if (name := f"{prefix}{number}") not in own)
        for name in own + list(spare)[: max(allowed - len(in_use), 0)]:
            yield shape.node(name, pool)
