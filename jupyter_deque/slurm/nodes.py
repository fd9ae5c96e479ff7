"""The nodes, in Slurm's terms."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Any

from jupyter_deque.client.connection import Connection
from jupyter_deque.slurm import finding, notation
from jupyter_deque.slurm.jobs import SlurmJob


class SlurmNode:
    def __init__(self, facts: dict[str, Any], jobs: list[SlurmJob]) -> None:
        self.name: str = facts["name"]
        self.pool: str = facts["pool"]
        self.cpus, self.mebibytes = int(facts["cpus"]), facts["memory_bytes"] // 2**20
        self.used_cpus = min(math.ceil(sum(job.spec["resources"]["cpus"] for job in jobs)), self.cpus)
        self.used_mebibytes = sum(job.mebibytes for job in jobs)
        self.gpus, self.used_gpus = len(facts["gpus"]), sum(job.gpus_per_node for job in jobs)
        models = Counter(re.sub(r"[^a-z0-9-]+", "_", (gpu["model"] or "").lower()) for gpu in facts["gpus"])
        self.gres = (
            ",".join(f"gpu:{f'{model}:' if model else ''}{count}" for model, count in models.items()) or "(null)"
        )
        self.features = ",".join(facts["labels"]) or "(null)"
        self.is_up: bool = facts["state"] == "online"
        self.reason = {"online": "none", "offline": "Not responding", "drained": "Drained"}[facts["state"]]
        if self.is_up:
            self.state = "idle" if not jobs else "allocated" if self.used_cpus == self.cpus else "mixed"
        else:
            self.state = "down" if facts["state"] == "offline" else "draining" if jobs else "drained"


def all_nodes(connection: Connection) -> list[SlurmNode]:
    on_node: dict[str, list[SlurmJob]] = {}
    for job in finding.newest(connection, "starting,running,stopping"):
        for name in job.nodes:
            on_node.setdefault(name, []).append(job)
    nodes = {facts["name"]: facts for facts in connection.request("GET", "nodes")}
    return [SlurmNode(nodes[name], on_node.get(name, [])) for name in notation.in_order(nodes)]
