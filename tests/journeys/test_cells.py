"""%%deque keeps its worker, gives what a new job would, and never undoes its user's work."""

import importlib.util
import re

import pytest

from tests.support.kernels import kernel, template

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cells")]
WHERE = "import os; job = int(os.environ['DEQUE_JOB_ID'])"


@pytest.fixture(scope="module")
def notebook(common):
    with kernel(common, "python3") as instance:
        instance("%load_ext jupyter_deque")
        yield instance


@pytest.fixture
def run(notebook):
    notebook("%reset -f")
    return notebook


def job_of(run, cell="", options=""):
    run(f"%%deque {options}\n{WHERE}\n{cell}")
    return int(run("print(job)"))


def in_background(run, cell):
    return int(re.match(r"Job (\d+)", run.run(f"%%deque --background\n{cell}").shown[0])[1])


def stored_bytes(deque):
    return sum(file.stat().st_size for file in (deque.home / "content").rglob("*") if file.is_file())


def test_a_worker_is_kept_without_its_gpu_and_no_cell_sees_what_another_left(run, common):
    run("import json; items, gone = [1], 1")
    litter = (
        "vars(json)['litter'] = 'x'; os.putenv('LITTER', 'x'); os.chdir('/'); own = (n for n in ''); items.append(gone)"
    )
    first = job_of(run, litter, "--gpus 2")
    common.succeed("--gpus", "2", "--", "true")
    run("del gone; items[0] = 5")
    look = "seen = hasattr(json, 'litter'), bool(os.popen('printenv LITTER').read()), "
    look += "os.getcwd(), {'own', 'gone'} & {*dir()}, items"
    assert job_of(run, look, "--gpus 2") == first
    assert run("print(seen)") == f"(False, False, '{common.work}', set(), [5, 1])\n"
    assert run("%%deque --gpus 2\nprint('third', end='')\nlast = 3") == "third"
    assert run(f"del last\n%deque collect {first}\nprint(last)") == "third3\n"
    common.succeed("--after", first, "--", "true")
    assert job_of(run, "", "--gpus 2") != first


def test_what_a_new_job_would_see_is_seen(run, common):
    common.write("lib/words.py", "WORD = 'one'\nimport os\nTEXT = os.getpid() and open('text').read()")
    common.write("text", "a")
    template(common, "mine", "environment: {variables: {OWN: old}}", gpus=0)
    run("import os, sys; sys.path.append('lib'); import words")
    cell = "%%deque -t mine\nprint(words.WORD, words.TEXT, os.environ['OWN'], os.environ.get('MORE'))"
    assert run(cell) == "one a old None\n"
    common.write("lib/words.py", "WORD = 'other'\nimport os\nTEXT = os.getpid() and open('text').read()")
    assert run(cell) == "other a old None\n"
    common.write("text", "b")
    assert run(cell).endswith("(text has changed, so words was imported anew).\nother b old None\n")
    template(common, "mine", "environment: {variables: {OWN: new}}", gpus=0)
    assert run(cell).endswith("other b new None\n")
    run("os.environ['MORE'] = 'set'")
    assert run(cell).endswith("other b new set\n")


@pytest.mark.parametrize(
    "cell", ["open(os.environ['DEQUE_OUTPUT'] + '/model', 'w').close()", "os.system('setsid sleep 999 &')"]
)
def test_a_cell_that_leaves_a_file_or_a_process_ends_its_job(run, common, cell):
    assert common.job(job_of(run, cell))["state"] == "succeeded"


def test_variables_whose_loading_starts_threads_are_not_forked(run, common):
    common.write("busy.py", "import concurrent.futures as c\npool = c.ThreadPoolExecutor(1)\npool.submit(int).result()")
    run("import busy")
    cell = "assert busy.pool.submit(int, 4).result(timeout=30) == 4"
    assert job_of(run, cell) == job_of(run, cell)


def test_each_cell_has_its_own_time_limit(run):
    job_id = job_of(run, "", "--time 4s")
    assert f"Job {job_id} timed out" in run.run("%%deque --time 4s\npart = 1\nimport time; time.sleep(999)").error
    assert run("print(part)") == "1\n"


def test_a_worker_that_was_cancelled_is_replaced(run, common):
    run("import numpy; big = numpy.ones(2**18)")
    common("cancel", first := job_of(run, "total = big.sum()"))
    assert job_of(run, "total += big.sum()") != first
    assert run("print(total)") == f"{2.0**19}\n"


def test_a_file_that_a_cell_leaves_open_is_written(run, common):
    run("%%deque\nlog = open('left-open', 'w'); log.write('all')")
    assert (common.work / "left-open").read_text() == "all"


def test_only_what_has_changed_is_sent_and_the_upload_goes(run, common):
    run("""
import numpy
from jupyter_deque.payload.piece_file import PieceFile
class Costly:
    def __reduce__(self): print("pickled"); return int, ()
parts, unused, sent = [numpy.full(2**18, n) for n in range(4)], Costly(), []
alias, fetch = [parts], PieceFile.fetch
PieceFile.fetch = lambda self, digest: sent.append(digest) or fetch(self, digest)
""")
    cell = "%%deque --name parts\nprint(sum(part[0] for part in parts)); parts[3] += 1"
    assert (run(cell), run("print(len(sent))")) == ("6\n", "4\n")
    assert stored_bytes(common) < 2**20
    run("parts[0] += 10")
    assert (run(cell), run("print(len(sent), alias[0] is parts); PieceFile.fetch = fetch")) == ("17\n", "5 True\n")


def test_an_interrupted_later_cell_is_collected(run, common):
    run("steps = [0]")
    job_id = job_of(run)
    request = run.send("%%deque\nimport time\nsteps.append(1); print('going'); time.sleep(999)")
    ran = run.read(request, until=lambda ran: ran.stream("stdout"))
    run.manager.interrupt_kernel()
    assert re.search(f"job {job_id} is cancelled.*%deque collect {job_id}", run.read(request, ran).error)
    ran = run.run(f"%deque collect {job_id}")
    assert (ran.error, f"You interrupted job {job_id}. The cell did not finish" in ran.said) == ("", True)
    assert run("print(steps)") == "[0, 1]\n"


def test_collecting_takes_only_what_the_cell_changed_and_keeps_the_users_changes(run):
    run("""
import pandas
frame = pandas.DataFrame({"a": range(9), "b": 1.0})
train, test, read = frame[:6].copy(), frame[6:].copy(), frame.copy()
train["c"], limit, best, old, weights = 2.0, 3, 0, [], [0]
optimizer, same = {"of": weights}, id(train)
""")
    cell = "summary = train.describe(); rows = len(test.query('a > @limit')); read['a'] = 7; best = 1; del old"
    job_id = in_background(run, f"{cell}\nweights[0] = optimizer['steps'] = 1")
    run("test.loc[6, 'a'] = -1; view = read[:2]; read.values; best = 2; old.append(1); optimizer['rate'] = 2")
    said = run.run(f"%deque collect {job_id}").stream("stderr")
    assert "Brought back: read, rows, summary.\n" in said
    assert "submitted: best, old, optimizer. Kept with that, since they share objects: weights." in said
    assert f"%deque collect {job_id} --overwrite" in said
    checks = "rows, test.a[6], read.a[0], id(train) == same, best, old, weights, optimizer['of'] is weights"
    assert run(f"print({checks})") == "3 -1 7 True 2 [1] [0] True\n"
    assert run(f"%deque collect {job_id} --into theirs\nprint(theirs['best'], best)") == "1 2\n"
    assert run(f"%deque collect {job_id} --overwrite\nprint(best, weights, test.a[6])") == "1 [1] -1\n"
    assert "Kept" not in run.run(f"%deque collect {job_id}").stream("stderr")


def test_random_state_goes_in_and_comes_back(run):
    seed, draw = "random.seed(1); numpy.random.seed(2)", "print(random.random(), numpy.random.rand())"
    unbroken = run(f"import random, numpy\n{seed}\n{draw}\n{draw}\n{draw}")
    run(seed)
    assert run(f"%%deque\nimport numpy\n{draw}") + run(f"%%deque\n{draw}") + run(draw) == unbroken
    run(seed)
    job_id = in_background(run, f"{draw}\n{draw}")
    assert run(f"%deque collect {job_id}") + run(draw) == unbroken

    def two_cells_and_the_notebook():
        run(seed)
        first, second = in_background(run, draw), in_background(run, draw)
        said = run(draw) + run(f"%deque collect {first}") + run(f"%deque collect {second}") + run(draw)
        return said.split()

    numbers = two_cells_and_the_notebook()
    assert (len(set(numbers)), numbers[2:4]) == (8, unbroken.split()[:2])
    assert two_cells_and_the_notebook() == numbers


def test_the_random_state_of_cuda_waits_in_the_notebook_until_it_is_seeded(run):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")
    run("""
import torch
from jupyter_deque.jupyter.magics.sending import random_states
cuda = "the random state of CUDA"
torch.manual_seed(0)
random_states.write({cuda: "as a cell left it"})
torch.rand(1)
""")
    assert run("print(random_states.read()[cuda])") == "as a cell left it\n"
    assert run("torch.manual_seed(0); print(cuda in random_states.read())") == "False\n"


def test_settings_go_in_and_come_back_and_no_library_is_imported_for_them(common):
    look = "print(torch.ones(1).dtype, torch.is_grad_enabled(), torch.are_deterministic_algorithms_enabled(), "
    look += "np.geterr()['over'], np.array([1 / 3]), pd.options.display.max_rows, "
    look += "os.getenv('MODE'), torch.ones(1).device)"
    imports = "import os, numpy as np, pandas as pd, torch"
    with kernel(common, "python3") as run:

        def quietly(cell):
            ran = run.run(cell)
            assert (ran.error, ran.stream("stderr"), "warning" in ran.stream("stdout")) == ("", "", False), ran
            return ran.stream("stdout")

        run("%load_ext jupyter_deque\nimport sys")
        quietly(f"""%%deque
{imports}
torch.set_default_dtype(torch.float64); torch.set_grad_enabled(False)
np.seterr(all="raise"); pd.options.display.max_rows = 4; os.environ["MODE"] = "fast"
del os, np, pd, torch""")
        assert run("print('torch' in sys.modules)") == "False\n"
        quietly(f"{imports}\ntorch.use_deterministic_algorithms(True)")
        run("np.set_printoptions(formatter={'float': lambda x: f'{x:.1f}'})")
        assert quietly(look) == quietly(f"%%deque\n{look}") == "torch.float64 False True raise [0.3] 4 fast cpu\n"
        quietly("%%deque\ntorch.use_deterministic_algorithms(False); pd.reset_option('display.max_rows')")
        quietly("%%deque\ndel os.environ['MODE']")
        assert quietly(look) == "torch.float64 False False raise [0.3] 60 None cpu\n"
        assert quietly("%%deque\nimport sys; print('torch' in sys.modules)") == "False\n"


def test_settings_that_the_user_has_changed_meanwhile_stay(common):
    with kernel(common, "python3") as run:
        run("%load_ext jupyter_deque\nimport os, numpy as np, warnings, logging; logging.basicConfig(level='INFO')")
        run("import pandas; warnings.simplefilter('error', pandas.errors.DtypeWarning)")
        job_id = in_background(
            run,
            "np.set_printoptions(precision=2, linewidth=50); os.environ.update(A='job', B='job', MY_TOKEN='hidden')\n"
            "logging.info('heard'); import pandas\n"
            "try: warnings.warn('', pandas.errors.DtypeWarning)\nexcept Warning: print('raised')",
        )
        run("np.set_printoptions(precision=5); os.environ['A'] = 'mine'")
        ran = run.run(f"%deque collect {job_id}")
        assert ran.stream("stdout") == "INFO:root:heard\nraised\n"
        assert "submitted: $A, the settings of NumPy." in ran.said
        assert "Not brought back: $MY_TOKEN (secrets are not saved)." in ran.said
        look = "print(*map(np.get_printoptions().get, ['precision', 'linewidth']), *map(os.getenv, 'AB'))"
        assert run(look) == "5 50 mine job\n"
        assert run(f"%deque collect {job_id} --overwrite\n{look}").endswith("2 50 job job\n")


def test_each_librarys_settings_come_back_and_go_in_again(common):
    imports = "import decimal, logging, warnings, matplotlib.pyplot as plt, polars, sklearn"
    change = """
decimal.getcontext().prec = 3; plt.rcParams["font.size"] = 7; polars.Config.set_tbl_rows(3)
sklearn.set_config(assume_finite=True); warnings.simplefilter("ignore", BytesWarning); logging.warning("kept")
%alias greet echo hello
%precision 2
"""
    look = """
print(decimal.Decimal(1) / 3, plt.rcParams["font.size"], polars.Config.state()["POLARS_FMT_MAX_ROWS"], end=" ")
print(sklearn.get_config()["assume_finite"], next(f[0] for f in warnings.filters if f[2] is BytesWarning), end=" ")
print(get_ipython().alias_manager.retrieve_alias("greet"), get_ipython().display_formatter.format(0.5)[0]["text/plain"])
"""
    with kernel(common, "python3") as run:
        run("%load_ext jupyter_deque\nimport logging, warnings")
        run("logging.basicConfig(filename='own.log', filemode='w', format='%(message)s'); logging.warning('first')")
        run("for action in ('ignore', 'error'): warnings.simplefilter(action, BytesWarning)")
        assert run.run(f"%%deque\n{imports}{change}").stream("stderr") == ""
        assert run(look) == run(f"%%deque{look}") == "0.333 7.0 3 True ignore echo hello 0.50\n"
        assert (common.work / "own.log").read_text() == "first\nkept\n"


def test_a_cells_result_is_the_last_result(run):
    run("items = [[1]]; same = id(items)")
    assert run.run("%%deque\nitems[0] + [2]").shown.count("[1, 2]") == 1
    assert run("print(_, Out[max(Out)])") == "[1, 2] [1, 2]\n"
    run("%%deque\nitems[0]")
    run("%%deque\nitems")
    assert run("print(_ is items, __, id(items) == same)") == "True [1] True\n"
    assert run.run("%%deque\n(n for n in '')").stream("stderr") == ""
    assert "not brought back: it holds a generator" in run("print(_)")


FORKS = """
import multiprocessing, time
forks = multiprocessing.get_context("fork")
def stubborn(started):
    while True:
        try:
            started.set(); time.sleep(999)
        except: pass
def try_forks():
    child = forks.Process(target=stubborn, args=[started := forks.Event()])
    child.start(); started.wait(); child.terminate(); child.join(20)
    print(code := child.exitcode); child.kill(); assert code
    with forks.Pool(2, stubborn, [started := forks.Event()]):
        started.wait()
try_forks()
"""


def test_forks_end_on_sigterm_as_in_a_plain_kernel(run, common):
    assert run(f"%%deque{FORKS}") == "-15\n"
    with kernel(common, template(common, "forks", gpus=0)) as own:
        assert own(FORKS) == "-15\n"


def test_a_figure_draws_in_and_after_a_cell(common):
    def draws(ran):
        return "image/png" in ran.of("display_data", "execute_result")[-1]["data"]

    with kernel(common, "python3") as run:
        run("%load_ext jupyter_deque\n%deque list")
        run("%%deque\nimport matplotlib.pyplot as plt\nfig, axes = plt.subplots()")
        assert draws(run.run("fig"))
        assert draws(run.run("%%deque\naxes.plot([1, 2])\nfig"))
        assert draws(run.run("fig"))
        job_id = job_of(run)
    common.until(job_id, "succeeded", timeout=20)


def test_a_waiting_cell_outlives_a_restart_of_the_controller(deque):
    with kernel(deque, "python3") as run:
        run("%load_ext jupyter_deque\nruns = 0")
        for name in ("new", "kept"):
            deque.until(deque.submit("--gpus", "2", "--", deque.gate(name)), "running")
            request = run.send(f"%%deque --gpus 1\n{WHERE}; runs += 1")
            ran = run.read(request, until=lambda ran: ran.shown)
            deque.kill_controller()
            deque.serve("--gpu-ids", "0,1", "--cpus", "8", "--memory", "8GiB")
            deque.open(name)
            assert run.read(request, ran).error == ""
        assert run("print(runs, job)") == "2 2\n"


def test_a_later_cell_that_is_preempted_runs_again_and_the_first_does_not(deque):
    deque("queue", "set", "low", "--priority", 1, "--preemptible")
    deque("queue", "set", "high", "--priority", 9)
    with kernel(deque, "python3") as run:
        run("%load_ext jupyter_deque\nsteps = []")
        run("%%deque --queue low --gpus 2\n!echo first >>starts")
        cell = (
            "import os, time\nsteps.append(1); print('going')\nwhile not os.path.exists('cell.open'): time.sleep(0.1)"
        )
        request = run.send(f"%%deque --queue low --gpus 2\n{cell}")
        ran = run.read(request, until=lambda ran: ran.stream("stdout"))
        deque.succeed("--queue", "high", "--gpus", "1", "--", "true")
        deque.open("cell")
        assert run.read(request, ran).error == ""
        assert (run("print(steps)"), (deque.work / "starts").read_text()) == ("[1]\n", "first\n")


def test_a_cell_on_a_lent_gpu_is_paused_for_the_owner(deque):
    with kernel(deque, template(deque, "owner", "share_after: 1s")) as owner, kernel(deque, "python3") as run:
        owner("pass")
        run("%load_ext jupyter_deque")
        job_id = job_of(run, "", "--gpus 1")
        request = run.send(f"%%deque --gpus 1\nprint('going')\n!{deque.gate('cell')}\nanswer = 42")
        ran = run.read(request, until=lambda ran: ran.stream("stdout"))
        assert owner(f"!deque show {job_id} --json").count('"state": "suspended"') == 1
        deque.open("cell")
        assert (run.read(request, ran).stream("stdout"), run("print(answer)")) == ("going\n", "42\n")


@pytest.mark.timeout(300)
def test_training_goes_on_over_cells_on_the_jobs_device(run):
    run("""
import torch
torch.manual_seed(0)
model = torch.nn.Linear(1024, 1024)
adam = torch.optim.Adam(model.parameters())
def step(device):
    model(torch.randn(64, 1024, device=device)).sum().backward()
    adam.step()
""")
    run("view = model.bias.detach()[:2]")
    first = job_of(run, "step('cpu')")
    assert run("print(view.data_ptr() == model.bias.data_ptr()); del view") == "True\n"
    assert job_of(run, "step('cpu')") == first
    on_another_device = """
for parameter in model.parameters():  # as `cuda()` does, this keeps the objects
    torch.utils.swap_tensors(parameter, torch.nn.Parameter(parameter.to("meta")))
step("meta")
print({key: part.device.type for key, part in adam.state[model.bias].items()}, adam.state[model.bias]["step"].item())
del model, adam
"""
    assert run(f"%%deque{on_another_device}") == "{'step': 'cpu', 'exp_avg': 'meta', 'exp_avg_sq': 'meta'} 3.0\n"


@pytest.mark.timeout(300)
def test_a_trainer_trains_as_it_would_have_here(run):
    make = """
import transformers
transformers.set_seed(0)
config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=9, bos_token_id=0, eos_token_id=0)
model = transformers.GPT2LMHeadModel(config)
args = transformers.TrainingArguments("out", max_steps=2, report_to=[], save_strategy="no")
trainer = transformers.Trainer(model, args, train_dataset=[{"input_ids": [1, 2], "labels": [1, 2]}] * 4)
"""
    check = "print(trainer.state.global_step, trainer.model is model, model.lm_head.weight.sum().item())"
    run(f"{make}\ntrainer.train()")
    unbroken = run(check)
    run(make)
    assert "Not brought back" not in run.run("%%deque\ntrainer.train()").said
    assert run(check) == unbroken
    devices = "print(args.device, trainer.accelerator.device, model.device)"
    assert run(f"%%deque -e ACCELERATE_TORCH_DEVICE=meta\n{devices}; del model, trainer") == "meta meta meta\n"
    assert run("print(args.device)") == "cpu\n"


def test_a_default_device_stays_in_its_cell_and_is_named(run):
    ran = run.run("%%deque\nimport torch; torch.set_default_device('meta')")
    assert "Not brought back: device, of the settings of torch" in ran.said
    assert run("print(torch.ones(1).device)") == "cpu\n"
