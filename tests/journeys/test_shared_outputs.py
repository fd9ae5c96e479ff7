"""Kernels and cells whose template names one output folder for all of them."""

import json
import os
import pickle
import sqlite3
import struct
import sys
from contextlib import closing

import pytest

from tests.support.kernels import kernel

pytestmark = pytest.mark.slow
FLAGS = ("--gpu-ids", "0,1", "--cpus", "8")


@pytest.fixture
def deque(idle):
    idle.serve(*FLAGS)("template", "set", "team", idle.write("t.yaml", f"output: {idle.work}/results"))
    return idle


def test_parked_variables_come_back_to_their_own_kernel_alone(deque):
    with kernel(deque, "deque-team") as first:
        first("word = 'first'\n%deque park")
        deque.until(1, "succeeded")
        with kernel(deque, "deque-team") as second:
            assert second("print('word' in dir())") == "False\n"
            second("word = 'second'\n%deque park")
            deque.until(2, "succeeded")
            assert [run("print(word)") for run in (first, second)] == ["first\n", "second\n"]
            second("%deque park")
            deque.until(4, "succeeded")
            assert first("%deque collect 4\nprint(word)") == "second\n"
    deque.until(3, "succeeded")
    assert os.listdir(deque.work / "results") == [deque.job(4)["variables_folder"]]


def test_each_cell_gets_its_own_variables_and_plots_back(deque):
    with kernel(deque, "python3") as run:
        run("%load_ext jupyter_deque")
        for job_id in (1, 2):
            run(f"%%deque -t team --background\nnumber = {job_id}\ndisplay(number * 111)")
            deque.until(job_id, "succeeded")
        ran = run.run("%deque collect 1\nprint(number)")
        assert ("111" in ran.shown, "222" in ran.shown, ran.stream("stdout")) == (True, False, "1\n")


@pytest.mark.parametrize("is_own", [True, False], ids=["its own", "another user's"])
def test_variables_parked_in_format_3_are_at_the_top_of_the_folder(deque, is_own):
    if not is_own and os.geteuid():
        pytest.skip("needs root")
    with kernel(deque, "deque-team") as run:
        run("%deque park")
        deque.until(1, "succeeded")
        deque("stop")
        with closing(sqlite3.connect(deque.home / "deque.sqlite")) as database, database:
            database.execute("UPDATE jobs SET body = json_remove(body, '$.variables_folder')")
        head = {"python": sys.version_info[:2], "groups": [["word"]], "skipped": {}, "submodules": []}
        head |= {"path": sys.path, "folder": "/", "count": 2}
        data = pickle.dumps({"word": "old"})
        content = json.dumps(head).encode() + b"\n" + struct.pack("!Q", len(data)) + data
        os.chown(deque.write("results/variables.parked", content), -1 if is_own else 65534, -1)
        deque.serve(*FLAGS)

        with kernel(deque, "deque-team") as new:
            assert new("print(globals().get('word'))") == "None\n"
        assert run("print(globals().get('word'))") == ("old\n" if is_own else "None\n")
