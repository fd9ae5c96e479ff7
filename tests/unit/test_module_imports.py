"""What a second process's import of a module leaves, given what the first one's did."""

import json
import os
import re
import subprocess
import sys

import pytest

from jupyter_deque.payload import calls

BASE = "import random\nLR = 1\nSEED = random.getrandbits(60)\ndef pick(): return __import__('os').getpid()\n"
HEAD = """
import base, dataclasses, os, random, sqlite3, time, uuid
from pathlib import Path
from base import SEED, pick
RUN = Path("runs") / uuid.uuid4().hex
"""
CASES = {
    "a time": ("X = time.time_ns()", "kept"),
    "a shuffle in place": ("X = list(range(99))\nrandom.shuffle(X)", "kept"),
    "what a file held": ("X = open('steady').read(), time.time_ns()", "kept"),
    "a changed file": ("X = open('changing').read()", "named"),
    "a changed file, by another module": ("from reader import TEXT\nX = str(TEXT)", "anew"),
    "a large one, from another module's seed": ("X = random.Random(SEED).randbytes(2**24)", "kept"),
    "a file opened in a run's folder": ("RUN.mkdir(parents=True, exist_ok=True)\nX = open(RUN / 'log', 'a')", "kept"),
    "beside the module": ("X = Path(__file__).parent / str(time.time_ns())", "kept"),
    "a variable's default": ("X = os.environ.get('UNSET', random.random())", "kept"),
    "an argument's default": ("def f(x=random.random()): return x\nshow = f", "kept"),
    "a field beside one of the process": (
        "@dataclasses.dataclass\nclass C:\n run: int = time.time_ns()\n p: int = pick()\nshow = lambda: C().run",
        "kept",
    ),
    "beside an edit": ("X = random.random()\nY = EDITED", "kept"),
    "an edit": ("X = random.random() + EDITED", "anew"),
    "an edit of another module": ("X = abs(base.LR)", "anew"),
    "of the process, by a function": ("X = pick()", "anew"),
    "of the process, by a branch": ("if pick(): X = pick()", "anew"),
    "the job's variable": ("X = Path(os.environ['DEQUE_OUTPUT'])", "anew"),
    "a secret": ("X = os.environ['A_TOKEN']", "anew"),
    "a credential": ("X = {'Authorization': os.readlink('/proc/self')}", "anew"),
    "of the process and by chance": ("X = pick(), random.random()", "named"),
    "large, and changed": ("X = [os.readlink('/proc/self')] + list(range(10**5))", "named"),
    "by chance, and can't be saved": ("X = open(uuid.uuid4().hex, 'w')", "named"),
}
PROCESS = """
import importlib, json, os, sys
from jupyter_deque.payload.module_changes import modules
with open("changing", "w") as file: file.write(str(os.getpid()))
modules.start()
modules.repeat(json.load(sys.stdin))
with modules.noting_differences() as named:
    loaded = [importlib.import_module(f"case{number}") for number in range(int(sys.argv[1]))]
shown = [repr(one.show() if hasattr(one, "show") else one.X[:9] if type(one.X) is bytes else one.X) for one in loaded]
print(json.dumps([shown, list(named), modules.of_imports([])]))
"""


def run(folder, number, record):
    (folder / "base.py").write_text(BASE.replace("LR = 1", f"LR = {number}"))
    (folder / "steady").write_text("same")
    (folder / "reader.py").write_text("TEXT = open('changing').read()")
    for case, (text, _) in enumerate(CASES.values()):
        (folder / f"case{case}.py").write_text(HEAD + text.replace("EDITED", str(number)))
    env = os.environ | {"DEQUE_OUTPUT": f"/{number}", "A_TOKEN": f"s{number}"}
    command = [sys.executable, "-Bc", PROCESS, str(len(CASES))]
    return json.loads(subprocess.check_output(command, input=json.dumps(record), cwd=folder, env=env, text=True))


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    first = run(folder := tmp_path_factory.mktemp("project"), 1, {})
    return first, run(folder, 2, first[2])


@pytest.mark.parametrize("case", CASES)
def test_the_first_value_wins_unless_it_is_the_process_own_or_edited(both, case):
    (before, _, _), (after, named, _) = both
    number = list(CASES).index(case)
    is_named = any(re.search(rf"\bcase{number}(:X|,)", name) for name in named)
    outcome = "named" if is_named else "kept" if before[number] == after[number] else "anew"
    assert outcome == CASES[case][1]


def test_literals_and_large_objects_are_not_sent(both):
    record = both[0][2]
    assert list(record["left"]["base"]) == ["base:SEED"]
    assert len(json.dumps(record)) < 2**15


@pytest.mark.parametrize("base", ["object", "type(sys)"])
def test_what_stands_in_for_a_module_travels_by_name(tmp_path, monkeypatch, base):
    text = f"import sys\nclass Stand({base}):\n def __init__(self): pass\nsys.modules[__name__] = Stand()"
    (tmp_path / "stand_in.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        module = __import__("stand_in")
        assert calls.unpack(calls.pack(module))[0] is module
    finally:
        del sys.modules["stand_in"]
