"""Why a job could never run, in a sentence."""

from collections import Counter
from collections.abc import Sequence

from jupyter_deque.model.node import Gpu, Node
from jupyter_deque.model.text import count, listing, suggest
from jupyter_deque.model.units import rough_size
from jupyter_deque.scheduler.capacity import Capacity, gangs_in, mismatch
from jupyter_deque.scheduler.snapshot import Need


def gpus_in_words(need: Need) -> str:
    model = f"{need.gpu_model} " if need.gpu_model else ""
    memory = f" with {rough_size(need.gpu_memory_bytes)}" if need.gpu_memory_bytes else ""
    return count(need.gpus, f"{model}GPU") + memory


def _card(gpu: Gpu) -> str:
    memory = rough_size(gpu.memory_bytes) if gpu.memory_bytes else "memory unknown"
    return f"{gpu.model or ('a pretend GPU' if gpu.pretend else 'an unknown model')} ({memory})"


def why_never(need: Need, nodes: Sequence[Node]) -> str | None:
    """Why no node could run this even if it were empty, and what would fit. None if one could."""
    capacities = [Capacity(node, ideal=True) for node in nodes]
    if gangs_in(capacities, need):
        return None
    for pool in dict.fromkeys(node.pool for node in nodes if node.rented and not need.where.pool):
        if gangs_in(capacities, need._replace(where=need.where._replace(pool=pool))):
            return f"Only the cloud pool {pool} could run this job, and that costs money. To use it, add --pool {pool}."
    if need.nodes > 1 and any(capacity.fits(need.of_rank(0)) for capacity in capacities):
        most = max(Counter(capacity.node.pool for capacity in capacities if capacity.fits(need)).values())
        return (
            f"This job asks for {need.nodes} such nodes, but the most that one pool has is {most}. Use --nodes {most}."
        )
    if need.lead and any(capacity.fits(need) for capacity in capacities):
        spare = max(capacity.millicpus for capacity in capacities if capacity.fits(need)) - need.millicpus
        left = count(spare / 1000, "CPU")
        return f"No node can fit the job's master beside a worker, which leaves {left}. Make one smaller."
    if not capacities:
        return "There is no node to run this job on. Add one with: deque node add USER@HOST"
    if not (capacities := [capacity for capacity in capacities if not mismatch(capacity.node, need)]):
        reasons = "; ".join(f"{node.name}: {mismatch(node, need)}" for node in nodes[:5])
        return f"No node matches this job's placement ({reasons}). Change it, or see the nodes with: deque node list"
    cards = sorted({_card(gpu) for capacity in capacities for gpu in capacity.node.gpus})
    most = max(len(capacity.suitable_gpus(need)) for capacity in capacities)
    if most < need.gpus:
        asked = f"This job asks for {gpus_in_words(need)}, but"
        if not cards and (rented := next((node for node in nodes if node.rented and node.gpus), None)):
            return f"{asked} only the cloud pool {rented.pool} has GPUs. See its types: deque pool show {rented.pool}"
        if not cards:
            return f"{asked} no node has a GPU. Use --gpus 0, or see why with: deque doctor"
        if not most:
            return f"{asked} there are only: {listing(cards)}. Change --gpu-model or --gpu-memory."
        return f"{asked} the most that one node has is {most}. Use --gpus {most}."
    capacities = [capacity for capacity in capacities if len(capacity.suitable_gpus(need)) >= need.gpus]
    for name, number in need.units:
        if (most := max(len(capacity.free_units(name)) for capacity in capacities)) < number:
            known = {known for capacity in capacities for known in capacity.node.units} - {name}
            mend = "Ask for fewer." if most else "An admin declares it with: deque serve --resource NAME=N"
            asked = f"This job asks for {number} of {name}, but"
            return f"{asked} the most that one node has is {most}.{suggest(name, known)} {mend}"
        capacities = [capacity for capacity in capacities if len(capacity.free_units(name)) >= number]
    node = f"one node with {gpus_in_words(need)}" if need.gpus else "one node"
    if (cpus := max(capacity.millicpus for capacity in capacities) / 1000) < need.millicpus / 1000:
        asked = count(need.millicpus / 1000, "CPU")
        return f"This job asks for {asked}, but the most that {node} has is {cpus:g}. Use --cpus {cpus:g}."
    memory = max(capacity.memory_bytes for capacity in capacities if capacity.millicpus >= need.millicpus)
    return (
        f"This job asks for {rough_size(need.memory_bytes)} of memory, but the most that {node} has is "
        f"{rough_size(memory)}. Use --memory {memory // 2**20}MiB or less."
    )
