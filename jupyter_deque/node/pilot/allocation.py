"""What Slurm has given a pilot, as an agent's settings."""

from collections.abc import Mapping, Sequence

from jupyter_deque.model.base import Json
from jupyter_deque.model.errors import Conflict
from jupyter_deque.model.pool import NodeShape
from jupyter_deque.model.text import count
from jupyter_deque.model.units import rough_size
from jupyter_deque.node.driver import Device


def allocation(variables: Mapping[str, str], devices: Sequence[Device], shape: NodeShape) -> Json:
    """Raises if it is less than the shape, since jobs that wait for that would get pilot after pilot in vain."""
    cpus = int(variables["SLURM_CPUS_ON_NODE"])
    memory_mib = int(variables.get("SLURM_MEM_PER_NODE") or int(variables.get("SLURM_MEM_PER_CPU") or 0) * cpus)
    memory = memory_mib * 2**20 or shape.memory  # Slurm says 0 for a whole node's
    gpu_ids = _gpu_ids(variables.get("CUDA_VISIBLE_DEVICES", ""), devices)
    if len(gpu_ids) < shape.gpus or cpus < shape.cpus or memory < shape.memory:
        given = f"{count(len(gpu_ids), 'GPU')}, {count(cpus, 'CPU')} and {rough_size(memory)}"
        raise Conflict(f"Slurm gave it {given}, less than its shape. Make --shape agree with sbatch's options.")
    return {"gpu_ids": gpu_ids, "cpus": cpus, "memory": f"{memory}B"}


def _gpu_ids(visible: str, devices: Sequence[Device]) -> list[str]:
    """Where Slurm hides the others' GPUs, it numbers ours from 0, whatever NVML calls them."""
    given = [word for word in visible.split(",") if word not in ("", "NoDevFiles")]
    if len(given) == len(devices):
        return [device.gpu.id for device in devices]
    by_number = {str(device.card): device.gpu.id for device in devices}
    return [by_number.get(word, word) for word in given]
