"""Short jobs and a kernel through a pilot, beside plain `sbatch` on the same Slurm. Needs root.

Both have one node with four GPUs, and each job takes one. Deque's time includes its pilot's start.
"""

import argparse
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from jupyter_client.blocking.client import BlockingKernelClient

from tests.rig.slurm import PROMPT
from tests.support import Deque, wait_for
from tests.support.kernels import kernel
from tests.support.pilots import HOST, University, university

GPUS, KERNELS, TARGET = 4, 5, 10
SBATCH = ("sbatch", "--output=/dev/null", "--chdir=/", "--gpus=1", "--time=5")
PATIENCE_S = 3600


def timed(work: Callable[[], object]) -> float:
    began_at = time.perf_counter()
    work()
    return time.perf_counter() - began_at


def until_stamped(stamps: Path, jobs: int) -> None:
    """Jobs stamp their own end, so that no queue is trusted about itself."""
    wait_for(lambda: stamps.exists() and stamps.stat().st_size == jobs, "the jobs", PATIENCE_S)


def plain_jobs(uni: University, jobs: int, *, as_array: bool) -> None:
    stamps = uni.home / f"plain-{as_array}"
    line = shlex.join([*SBATCH, f"--wrap=echo >>{stamps}"])
    loop = f"{line} --array=1-{jobs}" if as_array else f"for _ in $(seq {jobs}); do {line}; done"
    uni.slurm("sh", "-c", loop, user=uni.user, cwd="/")
    until_stamped(stamps, jobs)
    wait_for(lambda: not uni.slurm("squeue", "--noheader"), "Slurm to be empty")


def plain_kernel_s(uni: University, number: int) -> float:
    """The same ipykernel, reached through sockets on the shared disk, which spares it any tunnel."""
    python, file = next(uni.home.glob(".deque-pilots/software/*/jobs/bin/python")), uni.home / f"kernel{number}.json"
    line = f"exec {python} -m ipykernel_launcher -f {file} --transport=ipc --ip={file.with_suffix('')}"
    began_at = time.perf_counter()
    job = uni.slurm(*SBATCH, "--parsable", f"--wrap={line}", user=uni.user, cwd="/", env={"HOME": str(uni.home)})
    wait_for(lambda: file.exists() and file.read_text().endswith("}"), "the kernel", PATIENCE_S)
    client = BlockingKernelClient(connection_file=str(file))
    client.load_connection_file()
    client.start_channels()
    client.execute("pass", reply=True, timeout=PATIENCE_S)
    took_s = time.perf_counter() - began_at
    client.stop_channels()
    uni.slurm("scancel", job.strip())
    wait_for(lambda: not uni.slurm("squeue", "--noheader"), "Slurm to be empty")
    return took_s


def pilot_jobs(uni: University, deque: Deque, jobs: int) -> None:
    """Until their results are on the controller."""
    stamps = uni.home / "pilot"
    deque("submit", "--gpus", 1, "--sweep", f"n=1..{jobs}", "--", f"echo >>{stamps} # {{n}}")
    until_stamped(stamps, jobs)
    wait_for(lambda: len(deque.api("GET", f"jobs?all=1&state=succeeded&limit={jobs}")) == jobs, "their results")


def pilot_kernel_s(deque: Deque) -> float:
    began_at = time.perf_counter()
    with kernel(deque, "deque-gpu-1") as remote:
        remote("pass")
        return time.perf_counter() - began_at


def measure(folder: Path, settings: str, jobs: int) -> dict[str, float]:
    figures = {}
    with university(folder, nodes=1, gpus=GPUS, settings=settings) as uni:
        uni.admit(deque := Deque(folder))
        try:
            deque.serve("--no-local")
            pool = ("--slurm", "--ssh", HOST, "--shape", f"gpus={GPUS},cpus=8,memory=4GiB", "--max-nodes", 1)
            figures["`pool add`, with the installation"] = timed(
                lambda: deque("pool", "add", "uni", *pool, "--pilot-time", "4h")
            )
            figures[f"{jobs} jobs, through a pilot"] = timed(lambda: pilot_jobs(uni, deque, jobs))
            pilot_kernel_s(deque)
            figures["a second kernel, through a pilot"] = median(pilot_kernel_s(deque) for _ in range(KERNELS))
            wait_for(lambda: not any(deque.api("GET", "status")["jobs"].values()), "the last kernel to end")
            deque("pool", "delete", "uni")
        finally:
            deque.close()
        figures["a kernel, by `sbatch`"] = median(plain_kernel_s(uni, number) for number in range(KERNELS))
        figures[f"{jobs} jobs, by `sbatch`"] = timed(lambda: plain_jobs(uni, jobs, as_array=False))
        figures[f"{jobs} jobs, by `sbatch --array`"] = timed(lambda: plain_jobs(uni, jobs, as_array=True))
    return figures


def main() -> int:
    kinds = {"default": "", "tuned": PROMPT}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--slurm", choices=kinds, help="only with these settings")
    args = parser.parse_args()
    is_met = True
    for name in [args.slurm] if args.slurm else kinds:
        with tempfile.TemporaryDirectory(prefix="deque-pilots-") as folder:
            figures = measure(Path(folder), kinds[name], args.jobs)
        for figure, seconds in figures.items():
            print(f"| {name} Slurm | {figure} | {seconds:.1f} s |", flush=True)
        if name == "default":
            times = figures[f"{args.jobs} jobs, by `sbatch`"] / figures[f"{args.jobs} jobs, through a pilot"]
            is_met = times >= TARGET
            print(f"{times:.1f} times sbatch's throughput, for a target of {TARGET}: {'met' if is_met else 'missed'}")
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
