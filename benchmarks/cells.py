"""`%%deque` on a model that does not change, in turns with one hash of that model in the same kernel."""

from jupyter_client.manager import KernelManager

from benchmarks.deque import Deque
from benchmarks.figures import Figures, median_of
from benchmarks.jobs import fresh
from benchmarks.kernels import time_cell

MODEL = """
%load_ext jupyter_deque
import hashlib, torch
model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(79)))  # 332 MB
batch = torch.ones(1, 1024)
"""
HASH = """
digest = hashlib.sha256()
for _parameter in model.parameters():
    digest.update(_parameter.detach().numpy())
del digest, _parameter
"""
CELL = "%%deque --gpus 1\nanswer = model(batch).sum().item()"


def cells(queue: Deque, samples: int) -> Figures:
    hashes, repeats = [], []
    with fresh(queue):
        manager = KernelManager(kernel_name="python3")
        manager.start_kernel(env=queue.env, cwd=str(queue.folder))
        client = manager.client()
        try:
            client.start_channels()
            client.wait_for_ready(60)
            time_cell(client, MODEL)
            first = time_cell(client, CELL)
            for _ in range(samples):
                hashes.append(time_cell(client, HASH))
                repeats.append(time_cell(client, CELL))
        finally:
            client.stop_channels()
            manager.shutdown_kernel()
    return {"model_hash": median_of(hashes), "model_first_cell": median_of([first]), "model_cell": median_of(repeats)}
