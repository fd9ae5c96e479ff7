"""Hugging Face's Trainer, Lightning and a plain SummaryWriter, as they are."""

import importlib.util
import json

import pytest

from tests.journeys.test_tracking import get
from tests.support import wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(importlib.util.find_spec, ("torch", "transformers", "lightning"))), reason="make frameworks"
    ),
]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OMP_NUM_THREADS": "1"}
TRAINER = """
import json, torch
from transformers import Trainer, TrainingArguments
from jupyter_deque.integrations.transformers import DequeCallback

class Line(torch.nn.Linear):
    def forward(self, x, labels):
        return {"loss": (super().forward(x) - labels).square().mean()}

data = [{"x": torch.tensor([n / 8]), "labels": torch.tensor([n / 4])} for n in range(8)]
settings = TrainingArguments(
    "out", max_steps=4, logging_steps=2, eval_strategy="steps", save_strategy="no", use_cpu=True, report_to="none"
)
trainer = Trainer(Line(1, 1), settings, train_dataset=data, eval_dataset=data, callbacks=[DequeCallback()])
trainer.train()
json.dump(trainer.state.log_history, open("logged.json", "w"))
"""
LIGHTNING = """
import importlib, sys, torch
from jupyter_deque.integrations.lightning import DequeCallback

pl = importlib.import_module(sys.argv[1])

class Line(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.line = torch.nn.Linear(1, 1)

    def training_step(self, x):
        self.log("loss", 10.0 - self.global_step)
        self.log("rank", float(self.global_rank), on_step=False, on_epoch=True, sync_dist=True)
        return self.line(x).sum()

    def validation_step(self, x):
        self.log("val/loss", 5.0 - self.current_epoch, sync_dist=True)

    def on_train_epoch_end(self):
        self.log("late", float(self.current_epoch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)

ranks = int(sys.argv[2])
data = torch.utils.data.DataLoader(torch.ones(4 * ranks, 1))
settings = dict(max_epochs=2, log_every_n_steps=2, accelerator="cpu", devices=ranks, enable_checkpointing=False)
pl.Trainer(callbacks=[DequeCallback()], **settings).fit(Line(), data, data)
"""
WRITER = """
import os, sys, time
from torch.utils.tensorboard import SummaryWriter

writer = SummaryWriter()
writer.add_scalar("loss", float(sys.argv[1]), 0)
writer.flush()
while not os.path.exists(sys.argv[2]):
    time.sleep(0.05)
writer.close()
"""


def curves(url):
    runs = json.loads(get(f"{url}data/plugin/scalars/tags"))
    points = {run: json.loads(get(f"{url}data/plugin/scalars/scalars?tag=loss&run={run}")) for run in runs}
    return sorted((int(run.partition("-")[0]), [point[2] for point in points[run]]) for run in runs)


def test_trainer_reports_all_that_it_logs_and_lightning_is_silent_outside_a_job(common):
    """In one process, since the imports are most of the time. It also tries Lightning's other package."""
    script = common.write("hf/train.py", f"{TRAINER}\nimport os; del os.environ['DEQUE_REPORTS']\n{LIGHTNING}")
    common.until(job := common.submit(script, "pytorch_lightning", 1, env=OFFLINE), "succeeded", timeout=200)
    [logged] = common.work.rglob("logged.json")
    history = common.api("GET", f"jobs/{job}/history")
    assert history == json.loads(logged.read_text())
    assert [row["step"] for row in history if "eval_loss" in row] == [2, 4]


def test_lightning_reports_each_value_once_from_rank_0_and_its_events_are_found(common):
    script = common.write("pl/train.py", LIGHTNING)
    job = common.submit("--tracking", "tensorboard", script, "lightning", 2, env=OFFLINE | {"GLOO_SOCKET_IFNAME": "lo"})
    common.until(job, "succeeded", timeout=200)
    assert common.api("GET", f"jobs/{job}/history") == [
        {"step": 2, "epoch": 0, "loss": 9},
        {"step": 4, "epoch": 0, "loss": 7},
        {"step": 4, "epoch": 0, "val/loss": 5},
        {"step": 4, "epoch": 0, "rank": 0.5, "late": 0},
        {"step": 6, "epoch": 1, "loss": 5},
        {"step": 8, "epoch": 1, "loss": 3},
        {"step": 8, "epoch": 1, "val/loss": 4},
        {"step": 8, "epoch": 1, "rank": 0.5, "late": 1},
    ]
    url = common("tensorboard", job).strip()
    wait_for(lambda: curves(url) == [(job, [9, 7, 5, 3])], lambda: curves(url))


def test_each_job_has_its_own_events_though_they_share_a_folder(common):
    folder, gate = common.write("board/train.py", WRITER).parent, common.work / "go"
    jobs = [
        common.submit("--tracking", "tensorboard", *how, "train.py", loss, gate, cwd=folder)
        for loss, how in enumerate([[], ["--live"], ["--snapshot"]])
    ]
    wanted = [(job, [loss]) for loss, job in enumerate(jobs)]
    url = common("tensorboard", *jobs).strip()
    wait_for(lambda: curves(url) == wanted, lambda: curves(url), 200)
    gate.touch()
    common("wait", *jobs)
    assert len(list(folder.rglob("*tfevents*"))) == 2
    url = common("tensorboard", *jobs).strip()
    wait_for(lambda: curves(url) == wanted, lambda: curves(url))
