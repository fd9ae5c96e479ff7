"""%deque and %%deque, in an ordinary kernel."""

import pytest

from tests.support.kernels import kernel

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("magics")]


@pytest.fixture(scope="module")
def run(common):
    with kernel(common, "python3") as instance:
        instance("%load_ext jupyter_deque")
        yield instance


def last_job(common):
    return next(iter(common.api("GET", "jobs?all=1&limit=1")), {"id": None})


def test_what_a_cell_needs_goes_in_and_what_it_changes_comes_back(run, common):
    common.write("helper.py", "WORD = 'near'")
    run("""
import os, helper
class Model:
    def loss(self): return self.weight * rate
rate, model, untouched, total, old = 2, Model(), [1], 1, 0
model.weight, kept, unrelated = 1, untouched, (n for n in "")
trainer = {"model": model}
""")
    cell = """%%deque --gpus 1
model.weight = 10 * len(untouched)
total += trainer["model"].loss()
unrelated = [unrelated for unrelated in "a"]
def twice(): return 2 * rate
del old
print(os.environ["CUDA_VISIBLE_DEVICES"], helper.WORD)
total"""
    ran = run.run(cell)
    assert (ran.stream("stdout"), ran.shown[-1], ran.error) == ("0 near\n", "21", "")
    assert last_job(common)["state"] == "suspended"
    checks = "total, trainer['model'] is model, isinstance(model, Model), kept is untouched, twice(), 'old' in dir()"
    assert run(f"rate = 5; print({checks}, model.loss())") == "21 True True True 10 False 50\n"


def test_what_shares_an_object_travels_along_or_is_named(run):
    run("import numpy\nweights, apart = numpy.zeros(1), numpy.zeros(1); kept = apart\noptimizer = {'of': weights}")
    run("stuck = [weights, (n for n in '')]")
    assert "stuck cannot go along (it holds a generator)" in run.run("%%deque\nweights += 1").stream("stderr")
    assert run("print(optimizer['of'] is weights, weights, id(apart) == id(kept)); del stuck") == "True [1.] True\n"


def test_a_cell_that_times_out_keeps_what_it_had_assigned(run):
    assert "timed out" in run.run("%%deque --time 6s\npart = 1\nimport time; time.sleep(999)").error
    assert run("print(part)") == "1\n"


def test_output_and_plots_come_as_they_happen_and_interrupt_cancels(run, common):
    cell = "import matplotlib.pyplot as plt, time\nplt.plot([1]); plt.show()\nprint('50%', end='\\r')\ntime.sleep(999)"
    request = run.send(f"%%deque --name plots\n{cell}")
    ran = run.read(request, until=lambda ran: ran.stream("stdout").endswith("50%\r"))
    assert ran.of("display_data")[-1]["data"]["image/png"].startswith("iVBOR")
    run.manager.interrupt_kernel()
    assert "is cancelled" in run.read(request, ran).error
    common.until(last_job(common)["id"], "cancelled")


def test_an_error_shows_its_traceback_and_keeps_what_was_assigned(run):
    ran = run.run("%%deque\nbefore, lazy = 1, (n for n in '')\n1 / 0")
    assert "ZeroDivisionError" in ran.stream("stdout")
    assert ran.error.endswith("failed. ZeroDivisionError: division by zero")
    assert ran.stream("stderr") == "Not brought back: lazy (it holds a generator).\n"
    assert run("print(before)") == "1\n"


@pytest.mark.parametrize(
    ("cell", "says"),
    [
        ("%%deque\nlog.write('a')", "Not sent: log (it holds an open file)"),
        ("%%deque\nsize()", "Not sent: log (it holds an open file)"),
        ("%deque collect", "Say which job"),
        ("%%deque\nfor", "Line 1 of the cell is not Python"),
        ("%%deque --gpus 9\n1", "Use --gpus 2"),
        ("%%deque --gpu 1\n1", "not understood"),
        ("%deque show 999", "There is no job 999"),
        ("%deque park", "not a Deque job"),
    ],
)
def test_what_cannot_be_sent_is_named_before_queueing(run, common, cell, says):
    run("log = open('log', 'w')\ndef size(): return log.tell()")
    before = last_job(common)["id"]
    assert says in run.run(cell).error
    assert last_job(common)["id"] == before


def test_a_background_cell_is_collected_by_id_in_another_kernel(run, common):
    ran = run.run(f"%%deque --background --name <b>\n!{common.gate('cell')}\nanswer = 42; print('done')")
    job_id = last_job(common)["id"]
    assert ran.shown[0].startswith(f"Job {job_id} is ")
    html = run.run("%deque list").of("display_data")[0]["data"]["text/html"]
    assert ("&lt;b&gt;" in html, "<b>" in html, "deque:open-job" in html) == (True, False, True)
    common.open("cell")
    with kernel(common, "python3") as other:
        assert other(f"%load_ext jupyter_deque\njob = {job_id}\n%deque collect {{job}}\nprint(answer)") == "done\n42\n"
        assert other(f"%deque logs {job_id}") == "done\n"
