"""A template's kernel and `%%deque`, in turns with a plain local kernel."""

import time
from collections import defaultdict

from jupyter_client.blocking.client import BlockingKernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from benchmarks.deque import Deque
from benchmarks.figures import Figures, median_of
from benchmarks.jobs import fresh

CELLS = 50


def time_cell(client: BlockingKernelClient, code: str) -> float:
    began_at = time.perf_counter()
    reply = client.execute_interactive(code, output_hook=lambda _: None, timeout=60)
    if reply["content"]["status"] != "ok":
        raise RuntimeError(f"{code!r} failed: {reply['content']}")
    return time.perf_counter() - began_at


def kernels(queue: Deque, samples: int) -> Figures:
    """A kernel is ready when its first cell has run. Answering a ping would flatter Deque, which does that at once."""
    times = defaultdict(list)
    with fresh(queue):
        queue.client.templates()  # once it answers, it has written the kernels
        specs = KernelSpecManager()
        specs.kernel_dirs = [f"{queue.env['JUPYTER_DATA_DIR']}/kernels", *specs.kernel_dirs]
        for _ in range(samples):
            for label, name in (("plain", "python3"), ("kernel", "deque-gpu-1")):
                manager, began_at = KernelManager(kernel_name=name, kernel_spec_manager=specs), time.perf_counter()
                manager.start_kernel(env=queue.env, cwd=str(queue.folder))
                client = manager.client()
                try:
                    client.start_channels()
                    client.execute("pass", reply=True, timeout=60)
                    times[f"{label}_start"].append(time.perf_counter() - began_at)
                    client.wait_for_ready(60)
                    times[f"{label}_cell"] += [time_cell(client, "pass") for _ in range(CELLS)]
                    if label == "plain":
                        time_cell(client, "%load_ext jupyter_deque")
                        times["magic_cell"].append(time_cell(client, "%%deque --gpus 1\nx = 1"))
                finally:
                    client.stop_channels()
                    manager.shutdown_kernel()
                queue.wait_until_empty(timeout_s=60)
    return {figure: median_of(values) for figure, values in times.items()}
