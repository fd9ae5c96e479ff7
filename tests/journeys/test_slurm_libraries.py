"""Libraries that drive Slurm, as they are."""

import importlib.util

import pytest

from tests.rig.hosts import network
from tests.support.slurm_shell import SlurmShell

LIBRARIES = ("submitit", "hydra", "dask_jobqueue", "torch", "lightning")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(map(importlib.util.find_spec, LIBRARIES)), reason="make frameworks"),
]

SUBMITIT = """
import os, pathlib, time
import submitit

def where(number):
    job = submitit.JobEnvironment()
    return number * 2, job.job_id, job.global_rank

class Count(submitit.helpers.Checkpointable):
    starts = 0

    def __call__(self):
        self.starts += 1
        pathlib.Path("counting").touch()
        time.sleep(600 if self.starts == 1 else 0)
        return self.starts, os.environ["SLURM_RESTART_COUNT"], submitit.JobEnvironment().job_id

executor = submitit.AutoExecutor("logs")
assert executor.cluster == "slurm"
executor.update_parameters(timeout_min=30, mem_gb=1, slurm_array_parallelism=1)
counting, array = executor.submit(Count()), executor.map_array(where, [1, 2])
executor.update_parameters(tasks_per_node=2, gpus_per_node=1)
pair = executor.submit(where, 5)
executor.update_parameters(slurm_additional_parameters={"hold": True})
held = executor.submit(where, 0)
assert held.get_info()["State"] == "PENDING"
held.cancel()
while not os.path.exists("counting") or counting.get_info()["State"] != "RUNNING":
    assert not counting.done(), counting.stderr()
    time.sleep(0.1)
counting._interrupt(timeout=True)  # its own way to send what comes before the time limit
print(counting.result(), [job.result() for job in array], pair.results(), held.get_info()["State"])
"""


def test_submitit_runs_jobs_and_arrays_and_requeues_from_a_checkpoint(deque):
    deque.write("run.py", SUBMITIT)
    said = SlurmShell(deque)("python run.py")
    assert said == "(2, '1', '1') [(2, '2_0', 0), (4, '2_1', 0)] [(10, '4', 0), (10, '4', 1)] CANCELLED\n"


HYDRA = """
import os, pathlib, hydra

@hydra.main(version_base=None)
def main(config):
    pathlib.Path(f"{config.rate}.txt").write_text(os.environ["DEQUE_JOB_ID"])

if __name__ == "__main__":
    main()
"""


def test_hydras_submitit_launcher_runs_a_multirun(deque):
    deque.write("train.py", HYDRA)
    SlurmShell(deque)("python train.py --multirun hydra/launcher=submitit_slurm +rate=3,4")
    assert [(deque.work / f"{rate}.txt").read_text() for rate in (3, 4)] == ["1", "2"]


LIGHTNING = """
import os, time, lightning, torch

class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def on_train_start(self):
        print(f"from step {min(self.global_step, 3)}", flush=True)

    def training_step(self, batch):
        if self.global_step == 3 and "SLURM_RESTART_COUNT" not in os.environ:
            print("in step 3", flush=True)
            while not self.trainer.received_sigterm:
                time.sleep(0.1)
        return self.layer(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

trainer = lightning.Trainer(max_steps=6, accelerator="cpu", logger=False, enable_progress_bar=False)
trainer.fit(Line(), torch.utils.data.DataLoader(torch.ones(1, 1)))
print("ended at", trainer.global_step)
"""


def test_lightning_saves_requeues_and_goes_on(deque):
    deque.write("train.py", LIGHTNING)
    deque.write("train.sh", "#!/bin/bash\n#SBATCH --signal=SIGUSR1@90\nOMP_NUM_THREADS=1 srun python train.py")
    job_id = int((sh := SlurmShell(deque))("sbatch --parsable train.sh"))
    deque.until_logged(job_id, "in step 3", timeout=200)
    sh(f"scancel --signal=USR1 {job_id}")
    job = deque.until(job_id, "succeeded", timeout=200)
    assert [attempt["outcome"] for attempt in job["attempts"]] == ["requeued", "succeeded"]
    said = [line for line in deque.log(job_id).splitlines() if line.startswith(("from step", "ended at"))]
    assert said == ["from step 0", "from step 3", "ended at 6"]


DASK = """
import os
from dask.distributed import Client
from dask_jobqueue import SLURMCluster

settings = {"interface": "lo", "log_directory": "logs", "scheduler_options": {"dashboard": False}}
with SLURMCluster(cores=1, memory="2GB", nanny=False, **settings) as cluster, Client(cluster) as client:
    cluster.scale(jobs=1)
    print(client.submit(os.getenv, "DEQUE_JOB_ID").result())
"""


def test_dask_jobqueue_starts_a_worker_and_ends_it(idle):
    with network() as net:  # Dask looks for its own address by a route to the internet, and there it finds none
        host = [*net.host("desk").command[:-1], "--wd=.", "--"]
        idle.command = [*host, *idle.command]
        try:
            idle.serve("--cpus", "8", "--memory", "8GiB").write("run.py", DASK)
            assert SlurmShell(idle, host)("python run.py") == "1\n"
            assert idle.until(1)["state"] in ("cancelled", "succeeded")
        finally:
            idle.close()
