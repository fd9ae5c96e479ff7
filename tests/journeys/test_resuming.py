"""Notebook jobs that go on from where they stopped."""

import json
import re
from pathlib import Path

import pytest

from tests.journeys.test_frameworks import need_package
from tests.support import wait_for
from tests.support.notebooks import EARNS_A_SAVE, executed, notebook
from tests.support.team import team

pytestmark = pytest.mark.slow
MANUAL = Path(__file__).parents[2] / "docs/resuming.md"
CUT_OFF = """
import os, time
if os.environ["DEQUE_ATTEMPT"] == "1":
    print("cut here", flush=True)
    time.sleep(999)
"""


def submit(deque, name, *cells, options=()):
    return deque.submit("--resume-cells", *options, deque.write(f"{name}.ipynb", notebook(*cells)))


def preempt(deque, *job_ids):
    """They each hold one of the two GPUs, or both."""
    for job_id in job_ids:
        deque.until_logged(job_id, "cut here", timeout=240)
    deque.succeed("--gpus", 2, "--", "true")
    jobs = [deque.until(job_id, timeout=240) for job_id in job_ids]
    for job in jobs:
        assert [attempt["outcome"] for attempt in job["attempts"]] == ["preempted", "succeeded"], deque.log(job["id"])
    return jobs


def texts(job, name):
    """Of each cell's outputs."""
    cells = executed(job, f"{name}.ipynb").cells
    return ["".join(out.get("text") or out["data"]["text/plain"] for out in cell.outputs) for cell in cells]


SPARE = ("--gpus", 1, "--queue", "spare")


def test_a_preempted_notebook_goes_on_after_its_last_whole_save_or_says_why_not(deque):
    first = (
        "import random; random.seed(1); random.random(); seen = [1]; print('once'); bar = display(0, display_id=True)"
    )
    catching = "import signal; signal.signal(signal.SIGTERM, signal.default_int_handler)\ntry:\n"
    catching += CUT_OFF.replace("\n", "\n    ") + "\n    seen.append(3)\nexcept KeyboardInterrupt: pass"
    goes_on = submit(
        deque,
        "a",
        f"{first}\n{EARNS_A_SAVE}",
        f"seen.append(2); numbers = (n for n in seen)\n{EARNS_A_SAVE}",
        f"del numbers\n{catching}",
        "bar.update(9); print(seen, random.random())",
        options=SPARE,
    )
    from_the_top = submit(
        deque,
        "b",
        f"numbers = (n for n in 'ab'); print('top')\n{EARNS_A_SAVE}",
        CUT_OFF,
        "next(numbers)",
        options=SPARE,
    )
    a, b = preempt(deque, goes_on, from_the_top)

    assert texts(a, "a") == ["once\n9", "", "", "[1, 2, 3] 0.8474337369372327\n"]
    assert [cell.execution_count for cell in executed(a, "a.ipynb").cells] == [1, 2, 3, 4]
    log = deque.log(goes_on)
    assert log.count("once") == 1
    assert "It goes on after cell 1 of 4. The state after cell 2 of 4 was not saved: numbers (it holds a gen" in log
    assert [file["path"] for file in deque.api("GET", f"jobs/{goes_on}/outputs")] == ["a.ipynb"]

    assert texts(b, "b") == ["top\n", "", "'a'"]
    assert "It starts from the top. The state after cell 1 of 3 was not saved: numbers" in deque.log(from_the_top)


def test_a_cell_that_slurm_cuts_short_before_it_signals_the_runner_is_not_saved(idle):
    idle.configure(retry_backoff="0.1s")
    cut_short = f"""
import os, signal, threading
if os.environ["DEQUE_ATTEMPT"] == "1":
    {EARNS_A_SAVE}
    os.kill(os.getppid(), signal.SIGCONT)
    threading.Timer(1, os.kill, (os.getppid(), signal.SIGTERM)).start()
    threading.Timer(2, os._exit, (1,)).start()
print("attempt", os.environ["DEQUE_ATTEMPT"])
"""
    job = idle.until(submit(idle, "a", cut_short, CUT_OFF, options=["--retries", 1]), "succeeded")
    assert texts(job, "a") == ["attempt 2\n", ""]


def test_a_resumed_job_writes_in_its_own_folders_and_trusts_no_save_that_does_not_fit(deque):
    first = f"""
import os, pathlib
out = pathlib.Path(os.environ["DEQUE_OUTPUT"])
(out / "made").write_text("1"), open("beside", "w").write("2")
class Fragile:
    def __reduce__(self): return eval, ("__import__('os').environ.get('CRASH') and __import__('os')._exit(1)",)
fragile = Fragile()
print("top")
if os.environ["DEQUE_JOB_ID"] == "1": {EARNS_A_SAVE}
"""
    second = "(out / 'last').write_text(open('beside').read()); assert os.environ['DEQUE_JOB_ID'] != '1'"
    old = deque.until(submit(deque, "a", first, second, options=["--snapshot"]), "failed")
    Path(old["output"], "last").unlink()

    def rerun(*words):
        job = deque.until(int(deque("rerun", old["id"], "--resume", *words)), "succeeded")
        assert Path(job["output"], "last").read_text() == "2"
        return deque.log(job["id"])

    assert rerun() == "[deque] It goes on after cell 1 of 2.\n"
    assert not Path(old["output"], "last").exists()
    assert "top. The kernel died while it restored the state after cell 1 of 2.\ntop" in rerun("--env", "CRASH=1")
    Path(old["output"], "made").unlink()
    assert re.search(r"top\. .*missing or older here: .*/made\.\ntop", rerun())
    deque.write("a.ipynb", notebook(f"{first}\nchanged = 1", second))
    assert "top. The code or the parameters have changed, up to cell 1 of 2.\ntop" in rerun("--snapshot")


def test_a_notebook_goes_on_elsewhere_when_its_node_is_lost(idle):
    idle.configure(lost_after="1s", retry_backoff="0.1s")
    first = f"""
import os, pathlib
out, data = pathlib.Path(os.environ["DEQUE_OUTPUT"]), os.urandom(2**21)
(out / "kept").write_bytes(data), (out / "gone").write_text(""), open("beside", "w").write("b")
print("once")
{EARNS_A_SAVE}
"""
    # What the second attempt changes has been copied to the controller too, before it does.
    third = f"(out / 'changed').write_text('1'); open('beside', 'a').write('c')\n{EARNS_A_SAVE}"
    last = "print((out / 'kept').read_bytes() == data, open('beside').read(), os.environ['DEQUE_NODE'])\n"
    last += "(out / 'gone').unlink(); (out / 'changed').write_text('2');"
    with team(idle) as lab:
        one = lab.agent("one")
        job_id = submit(idle, "a", first, CUT_OFF, third, last, options=["--time", "40s", "--grace", "1s"])
        idle.until_logged(job_id, "cut here")
        wait_for(lambda: list(idle.home.glob("jobs/*/1/output/.deque-cells-1/variables.parked")), "the save to come")
        one.kill()
        lab.restart_controller()
        lab.agent("two")
        job = idle.until(job_id, timeout=150)
        assert [attempt["outcome"] for attempt in job["attempts"]] == ["lost", "succeeded"], idle.log(job_id)
        assert texts(job, "a") == ["once\n", "", "", "True bc two\n"]
        assert idle.log(job_id).count("once") == 1
        files = sorted(file["path"] for file in idle.api("GET", f"jobs/{job_id}/outputs"))
        assert files == ["a.ipynb", "changed", "kept", "work/beside"]
        assert Path(job["output"], "changed").read_text() == "2"


def test_only_a_python_notebook_on_one_node_resumes_cells(common):
    assert "--resume-cells is not used" in common.call("submit", "--resume-cells", "--", "true").stderr
    file = common.write("a.ipynb", notebook("1"))
    assert "Drop --resume-cells" in common.refused("submit", "--resume-cells", "--framework", "pytorch", file)
    common.write("r/kernels/r/kernel.json", json.dumps({"argv": ["true"], "display_name": "R", "language": "R"}))
    said = common.refused("submit", "--resume-cells", "--kernel", "r", file, env={"JUPYTER_PATH": f"{common.work}/r"})
    assert "Only a Python kernel can be saved" in said


STEP = """
import os, time, torch
steps_run = []
def note(step):
    if step == 5 and os.environ["DEQUE_ATTEMPT"] == "1":
        print("cut here", flush=True)
        time.sleep(999)
    steps_run.append(step)
"""
TRAINER = """
import transformers
class Noting(transformers.TrainerCallback):
    def on_step_begin(self, args, state, control, **_): note(state.global_step)
def make():
    torch.manual_seed(0)
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1))
data = [{"input_ids": [1, n % 8, n % 3], "labels": [1, n % 8, n % 3]} for n in range(24)]
model, steps, every, callbacks = make(), 8, 2, [Noting()]
"""
LIGHTNING = """
import lightning
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch):
        note(self.global_step)
        return (self.layer(batch) - 1).square().mean()
    def configure_optimizers(self): return torch.optim.Adam(self.parameters(), 0.1)
def make():
    torch.manual_seed(0)
    return Model()
model, data, epochs, callbacks = make(), torch.utils.data.DataLoader(torch.tensor([[1.0], [2.0]])), 4, []
"""
UNBROKEN = """
resumed, steps_resumed, model = model, steps_run.copy(), make()
os.mkdir(again := os.environ["DEQUE_OUTPUT"] + "/again")
os.environ["DEQUE_OUTPUT"] = again
"""
COMPARE = "print(steps_resumed, all(map(torch.equal, resumed.parameters(), model.parameters())), len(steps_run))"


@pytest.mark.timeout(600)
def test_the_manuals_recipes_resume_within_a_cell(deque):
    for name in ("torch", "lightning", "transformers"):
        need_package(name)
    recipes = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    options = [*SPARE, "--grace", "1s", "--env", "HF_HUB_OFFLINE=1", "--env", "PYTHONDONTWRITEBYTECODE="]
    job_ids = [
        submit(deque, "a", STEP + set_up, recipe, UNBROKEN, recipe, COMPARE, options=options)
        for set_up, recipe in zip((TRAINER, LIGHTNING), recipes, strict=True)
    ]
    for job in preempt(deque, *job_ids):
        assert texts(job, "a")[-1] == "[4, 5, 6, 7] True 12\n", deque.log(job["id"])
