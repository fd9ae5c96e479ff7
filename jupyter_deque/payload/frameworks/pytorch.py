"""PyTorch. torchrun reads each of its flags from a PET_ variable too, so a job's own torchrun needs no editing."""

from __future__ import annotations

import os
import shlex
import shutil
import sys

from . import NESTED, Gang, noting_failure


def prepare(gang: Gang) -> list[str]:
    each = max(gang.gpus, 1)
    address = gang.addresses[0]
    port = gang.port(0, 0)
    gang.suggest(PET_NNODES=gang.nodes, PET_NODE_RANK=gang.rank, PET_NPROC_PER_NODE=each, PET_LOCAL_ADDR=gang.address)
    gang.suggest(PET_MASTER_ADDR=address, PET_MASTER_PORT=port, OMP_NUM_THREADS=max(gang.cores // each, 1))
    gang.suggest(GLOO_SOCKET_IFNAME=gang.interface(), NCCL_SOCKET_IFNAME=gang.interface())
    if not gang.told["launches_itself"]:
        gang.require("torch", "torch")
        worker = gang.add_program("deque-worker", noting_failure("$LOCAL_RANK"))
        gang.add_program("torchrun", NESTED)
        return [sys.executable, "-m", "torch.distributed.run", "--no-python", worker, *gang.argv]
    # For one process on each node. A launcher replaces these for its own workers.
    os.environ.update(RANK=str(gang.rank), WORLD_SIZE=str(gang.nodes), LOCAL_RANK="0", NODE_RANK=str(gang.rank))
    if accelerate := shutil.which("accelerate"):  # its flags have no variables, and later ones win
        flags = f"--num_machines {gang.nodes} --machine_rank {gang.rank} --num_processes {gang.nodes * each} "
        flags += f"--main_process_ip {address} --main_process_port {port} --same_network"
        flags += " --multi_gpu" if gang.gpus * gang.nodes > 1 and _has_cuda() else ""
        real = shlex.quote(accelerate)
        gang.add_program("accelerate", f'[ "$1" = launch ] || exec {real} "$@"\nshift\nexec {real} launch {flags} "$@"')
    return gang.argv


def _has_cuda() -> bool:
    return os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/kfd")
