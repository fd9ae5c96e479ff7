"""What an admin has said about this host as a node."""

from __future__ import annotations

from dataclasses import dataclass

from jupyter_deque.model.node import Node


@dataclass(frozen=True, kw_only=True)
class MachineSettings:
    node: Node
    """Without its GPUs."""
    gpu_ids: list[str] | None
    pretend_gpus: int
    gpu_lock_folder: str
    log_cap_bytes: int
    start_deadline_s: float
    container_engine: str
    container_network: str
