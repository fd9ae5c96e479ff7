"""From counts of tasks and what each takes, to a number of nodes and what the job takes on each."""

import math
from dataclasses import dataclass

from jupyter_deque.model.base import Json
from jupyter_deque.model.distributed import MAX_NODES
from jupyter_deque.model.slurm import MAX_TASKS_PER_NODE
from jupyter_deque.model.units import format_size

_OF_CPUS = ("ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu", "mincpus")
_OF_GPUS = ("gpus", "gpus-per-node", "gpus-per-task", "ntasks-per-gpu")


@dataclass(frozen=True)
class Allocation:
    amounts: dict[str, int]
    """By option, with memory in MiB. `nodes` is the least, and `max-nodes` the most."""

    def node_counts(self) -> range:
        """Those that would do. Empty if the options contradict each other."""
        get = self.amounts.get
        least, most = get("nodes", 1), get("max-nodes", MAX_NODES)
        tasks, per_node = self._total_tasks(), get("ntasks-per-node")
        if tasks:  # no node is without a task
            least, most = min(least, tasks), min(most, tasks)
            least = max(least, math.ceil(tasks / min(per_node or tasks, MAX_TASKS_PER_NODE)))
        if gpus := get("gpus"):
            most = min(most, gpus)
            if each := get("gpus-per-node"):
                least, most = max(least, math.ceil(gpus / each)), min(most, gpus // each)
        is_divisible = (tasks or gpus) and not per_node
        return range(least, min(most if is_divisible else min(least, most), MAX_NODES) + 1)

    def _total_tasks(self) -> int:
        get = self.amounts.get
        by_gpus = (
            get("gpus", 0) // each if (each := get("gpus-per-task")) else get("gpus", 0) * get("ntasks-per-gpu", 0)
        )
        return get("ntasks") or by_gpus

    def memory_bytes(self, cpus: int, gpus: int) -> int:
        """On a node where the job has so many. 0 is no limit."""
        get = self.amounts.get
        return (get("mem") or get("mem-per-cpu", 0) * cpus or get("mem-per-gpu", 0) * gpus) * 2**20

    def on(self, nodes: int) -> Json:
        """As part of a spec. Each node books what the fullest needs."""
        get = self.amounts.get
        gpus = get("gpus-per-node") or math.ceil(get("gpus", 0) / nodes)
        total = self._total_tasks() or gpus * nodes * get("ntasks-per-gpu", 0)
        tasks = math.ceil(total / nodes) or get("ntasks-per-node", 1)
        gpus = max(gpus, tasks * get("gpus-per-task", 0)) or math.ceil(tasks / get("ntasks-per-gpu", math.inf))
        cpus = get("cpus-per-task", 1) * (1 if get("overcommit") else tasks)
        cpus = max(cpus, get("cpus-per-gpu", 0) * gpus, get("mincpus", 0))
        resources: Json = {"memory": format_size(memory)} if (memory := self.memory_bytes(cpus, gpus)) else {}
        if self.amounts.keys() & _OF_GPUS:
            resources["gpus"] = gpus
        if self.amounts.keys() & _OF_CPUS:
            resources["cpus"] = cpus
        slurm = {
            "tasks": total,
            "tasks_per_node": get("ntasks-per-node"),
            "cpus_per_task": get("cpus-per-task"),
            "gpus": get("gpus") or total * get("gpus-per-task", 0) * (not get("gpus-per-node")),
        }
        parts = {
            "resources": resources,
            "distributed": {"nodes": nodes} if nodes > 1 else {},
            "slurm": {name: value for name, value in slurm.items() if value},
        }
        return {name: part for name, part in parts.items() if part}
