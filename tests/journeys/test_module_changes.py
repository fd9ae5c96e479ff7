"""A change to an imported module goes wherever variables go, or is named."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.journeys.test_resuming import CUT_OFF, SPARE, preempt, submit, texts
from tests.support.kernels import kernel
from tests.support.notebooks import EARNS_A_SAVE

pytestmark = pytest.mark.slow

CONFIG = """
import calendar, dataclasses, functools, os, random, sqlite3
SEED = random.random()
@functools.cache
def model(): return []
JOB = os.environ.get("DEQUE_JOB_ID")
LIMIT, OLD, _database = 1, 1, None
PARAMS = {"lr": 1}
NAME = "a"
@dataclasses.dataclass
class Options:
    depth: int = 1
    width = 1
OPTIONS = Options()
def load(name):
    global NAME
    NAME, OPTIONS.depth = name, 2
    calendar.origin = name
def rate(params=PARAMS): return params["lr"]
def limit(): return LIMIT
def connect():
    global _database
    _database = sqlite3.connect(":memory:")
"""
CHANGES = """
import config, csv, json.decoder, math, mimetypes, textwrap as wrap
from config import PARAMS
config.LIMIT = 3
seed = config.SEED
PARAMS["lr"] = 0.1
config.Options.width = 4
config.load("b")
del config.OLD
plain_limit, plain_erf = config.limit, math.erf
config.limit = lambda: plain_limit() * 2
math.erf = lambda x: plain_erf(x) + 7
csv.excel.delimiter = ";"
mimetypes.suffix_map[".mine"] = ".txt"
mimetypes.knownfiles.append("mine")
wrap.TextWrapper.fill = staticmethod(lambda text: "filled")
for key in ["api_base"]: setattr(json.decoder, key, "here")
"""
LOOK = """
def look():
    import config, csv, json, math, mimetypes, textwrap
    return [
        config.limit(), config.rate(), config.PARAMS is PARAMS, config.Options.width, config.NAME, config.OPTIONS.depth,
        hasattr(config, "OLD"), math.erf(0), csv.excel.delimiter, mimetypes.suffix_map[".mine"],
        mimetypes.knownfiles[-1], textwrap.fill("a"), json.decoder.api_base, config.calendar.origin,
        config.SEED == seed,
    ]
"""
SEEN = "[6, 0.1, True, 4, 'b', 2, False, 7.0, ';', '.txt', 'mine', 'filled', 'here', 'b', True]\n"


def test_parking_keeps_them_and_names_the_rest(deque):
    deque.write("config.py", CONFIG)
    with kernel(deque, "deque-gpu-1") as run:
        run(CHANGES + LOOK)
        run("import socket; config.connect(); csv.api_key = 'sk-' + 'hidden' * 2; socket.setdefaulttimeout(99); 5")
        run("config.model();")
        run("%deque park")
        files = Path(deque.until(1, "succeeded")["output"]).rglob("*")
        assert not any(b"hiddenhidden" in path.read_bytes() for path in files if path.is_file())
        deque.write("config.py", CONFIG + "# edited")
        ran = run.run("print(look()); print(config.JOB, _)")
        assert ran.stream("stdout") == SEEN + "2 \n", ran.error
        assert re.findall(r"(?:Not restored|edits since): ([^(\n]*)", ran.said) == [
            "config.",
            "config._database ",
            "csv.api_key ",
            "the cache of config.model ",
            "what socket.setdefaulttimeout",
            "_, for the cells before cell 5.",
        ]
        run("%load_ext jupyter_deque")
        assert run("%%deque\nprint(look())") == SEEN
        run("%deque park")
        assert run("print(look())") == SEEN
        run("import importlib; importlib.reload(config)\n%deque park")
        assert run("print(config.limit(), config.JOB)") == "1 5\n"


def test_a_cell_gets_them_and_gives_its_own_back(deque):
    deque.write("config.py", CONFIG)
    with kernel(deque, "python3") as run:
        run("import config; config.load('early')")
        run("%load_ext jupyter_deque")
        assert run("%%deque\nprint(config.NAME, config.JOB)") == "early 1\n"
        run(CHANGES + LOOK)
        ran = run.run("%%deque\nprint(look())")
        assert (ran.stream("stdout"), ran.stream("stderr")) == (SEEN, ""), ran.error
        run("%%deque\nimport config, wave; config.load('c'); config.PARAMS['lr'] = 9; wave.MINE = config.LIMIT = 1")
        assert run("import wave; print(config.NAME, config.JOB, PARAMS, config.limit(), wave.MINE)") == (
            "c None {'lr': 9} 2 1\n"
        )
        run("%%deque --background\nconfig.LIMIT = 8; config.load('d')")
        ran = run.run("handle = _; config.LIMIT = 5; handle.collect(); print(config.LIMIT, config.NAME)")
        assert (ran.stream("stdout"), "submitted: config.LIMIT." in ran.said) == ("5 d\n", True), ran.said
        ran = run.run("%%deque\nimport os, socket; os.chdir('/'); socket.setdefaulttimeout(9)")
        assert re.findall(r"Not brought back: (.*?) \(", ran.said) == [
            "the working folder",
            "what socket.setdefaulttimeout() set",
        ]
        run("config.connect()")
        assert "Not sent: config._database" in run.run("%%deque\nconfig.NAME").said
        run("config.rows = (n for n in 'ab')")
        assert "Not sent: config.rows (it holds a generator)" in run.run("%%deque\nconfig.NAME").error


def test_a_resumed_notebook_has_them(deque):
    deque.write("config.py", CONFIG)
    first = f"{CHANGES}{LOOK}print('once')\n{EARNS_A_SAVE}"
    job_id = submit(deque, "a", first, CUT_OFF, "print(look())", options=SPARE)
    assert texts(preempt(deque, job_id)[0], "a")[-1] == SEEN
    assert "goes on after cell 1" in deque.log(job_id)


def test_an_executors_calls_have_them(deque):
    deque.write("config.py", CONFIG)
    calls = """
with Executor() as pool:
    print(pool.submit(look).result())
    config.LIMIT = 1
    config.connect()
    print(pool.submit(look).result()[0], pool.submit(lambda: config.JOB).result())
"""
    script = deque.write("caller.py", f"from jupyter_deque import Executor\n{CHANGES}{LOOK}{calls}")
    ran = subprocess.run([sys.executable, script], env=deque.env, cwd=deque.work, capture_output=True, text=True)
    assert re.fullmatch(re.escape(SEEN) + r"2 \d+\n", ran.stdout), ran.stdout + ran.stderr
    assert ran.stderr == "warning: Not sent to the workers: config._database (it holds a sqlite3.Connection).\n"


def write_project(deque):
    deque.write("rate.yaml", "1")
    deque.write("config.py", "LR = int(open('rate.yaml').read())")
    deque.write("model.py", "import functools\nfrom config import LR\n@functools.cache\ndef f(): return LR")


CHANGED = "rate.yaml has changed, so config was imported anew"


def test_cells_and_calls_name_a_changed_file_and_follow_a_reload(deque):
    write_project(deque)
    with kernel(deque, "python3") as run:
        run("import config, model, importlib\n%load_ext jupyter_deque")
        run("from jupyter_deque import Executor\npool = Executor()")
        looks = ["%%deque\nprint(model.LR)", "print(pool.submit(lambda: model.LR).result())"]
        deque.write("rate.yaml", "2")
        for ran in map(run.run, looks):
            assert ran.stream("stdout").endswith("2\n")
            assert CHANGED in ran.stream("stdout") + ran.said
        for reloaded, seen in [("config", "1\n"), ("model", "2\n")]:
            run(f"importlib.reload({reloaded});")
            for ran in map(run.run, looks):
                assert (ran.stream("stdout"), ran.stream("stderr")) == (seen, ""), ran.error
        run("pool.shutdown(); model.f();")
        deque.write("config.py", "LR = 2")
        said = run.run("%%deque\nmodel.f()").said + run.run("%%deque\nmodel.f()").said
        assert (said.count("edits since: config."), said.count("the cache of")) == (1, 1), said


def test_a_notebook_starts_from_the_top_if_its_module_reads_a_changed_file(deque):
    write_project(deque)
    job_id = submit(deque, "a", f"from config import LR\n{EARNS_A_SAVE}", "assert LR == 2")
    deque.until(job_id, "failed")
    deque.write("rate.yaml", "2")
    deque("rerun", job_id, "--resume")
    deque.until(job_id + 1, "succeeded")
    assert CHANGED in deque.log(job_id + 1)


LIBRARIES = """
import os, pandas, torch
from sklearn.experimental import enable_iterative_imputer
from tqdm.auto import tqdm
tqdm.pandas(disable=True)
torch.set_num_threads(1)
torch.set_default_dtype(torch.float64)
os.environ["MODE"] = "a"
def look():
    from sklearn.impute import IterativeImputer
    doubled = pandas.Series([1]).progress_apply(lambda x: 2 * x).tolist()
    return f"{doubled} {torch.get_num_threads()} {torch.get_default_dtype()} {os.environ.get('MODE')}"
"""


def test_what_was_set_up_in_libraries_goes_everywhere(deque):
    seen = "[2] 1 torch.float64 a\n"
    with kernel(deque, "deque-gpu-1") as run:
        run(LIBRARIES + "%deque park")
        assert run("print(look())") == seen
        run("%load_ext jupyter_deque")
        assert run("%%deque\nprint(look())") == seen
        run("from jupyter_deque import Executor\npool = Executor()")
        assert run("print(pool.submit(look).result())") == seen
        run("torch.set_default_dtype(torch.float32); del os.environ['MODE']")
        assert run("print(pool.submit(look).result()); pool.shutdown()") == "[2] 1 torch.float32 None\n"


def test_a_library_that_the_caller_loads_later_leaves_the_initializers_settings(deque):
    code = """
from jupyter_deque import Executor
def load(): __import__("numpy").seterr(over="raise")
def look(): return __import__("numpy").geterr()
with Executor(initializer=load) as pool:
    pool.submit(look).result()
    import numpy
    numpy.seterr(under="raise")
    print(*map(pool.submit(look).result().get, ["over", "under"]))
"""
    command = [sys.executable, deque.write("caller.py", code)]
    assert subprocess.check_output(command, env=deque.env, cwd=deque.work, text=True) == "raise raise\n"
