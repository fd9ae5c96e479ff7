"""Parking is true, or says what isn't."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.journeys.kinds_of_state import KINDS, LIBRARIES
from tests.journeys.test_frameworks import need_package
from tests.journeys.test_released import install_release
from tests.support import wait_for
from tests.support.kernels import kernel

pytestmark = pytest.mark.slow

USE_ALL = """
def use_all(uses):
    results = {}
    for name, use in uses.items():
        try:
            results[name] = repr(eval(use))
        except Exception as error:
            results[name] = f"failed: {error!r}"
    return results
"""


def template(deque, **spec):
    deque.api("PUT", "templates/own", {"spec": spec})
    deque("kernels")
    return "deque-own"


def first_cell(run, code):
    """What the next job's first cell works out, and its notice."""
    ran = run.run(f"print({code})")
    assert ran.reply["status"] == "ok", ran.error
    return ran.stream("stdout").strip(), ran.said


def saved(deque, job_id):
    path = Path(deque.job(job_id)["output"], "variables.parked")
    return (
        {name for group in json.loads(path.read_text())["groups"] for name in group["names"]} if path.exists() else None
    )


def cancel(deque, job_id):
    deque("cancel", job_id)
    deque.until(job_id, "cancelled")


def test_each_kind_of_state_gives_the_results_of_an_unparked_kernel_or_is_named(deque):
    for name in ("torch", "polars", "lightning", "transformers"):
        need_package(name)
    variables = {"UNWANTED": "1", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(deque.work)}
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # so that only the first kernel compiles these libraries
    uses = {name: kind.use for name, kind in KINDS.items()}
    with kernel(deque, template(deque, environment={"variables": variables})) as run:
        for cell in (USE_ALL, *(kind.cell for kind in KINDS.values() if kind.cell)):
            run(cell)
        # The kernel goes on from its save, and dies before it can make another.
        run("import json")
        record = f"json.dump(use_all({uses!r}), open('{deque.work}/%s.json', 'w'))"
        run.run(f"get_ipython().deque_save(); {record % 'unparked'}; os._exit(1)")
        files = Path(deque.until(1, "failed")["output"]).rglob("*")
        assert not any(b"hf_hiddenhidden" in path.read_bytes() for path in files if path.is_file())
        _, notice = first_cell(run, record % "parked")
    unparked, parked = (json.loads((deque.work / f"{name}.json").read_text()) for name in ("unparked", "parked"))
    assert {name: result for name, result in unparked.items() if result.startswith("failed")} == {}
    different = {name: (unparked[name], parked[name]) for name in KINDS if unparked[name] != parked[name]}
    assert not (wrong := [f"{name}: {both}" for name, both in different.items() if not KINDS[name].named]), "\n".join(
        [*wrong, notice]
    )
    named = re.findall(r"Not restored: (?:the autograd graph of )?(.+?) \(", notice)
    assert sorted(named) == sorted(KINDS[name].named for name in different), notice
    assert len(different) == sum(bool(kind.named) for kind in KINDS.values())


def test_the_manual_has_the_tables_counts():
    page = (Path(__file__).parents[2] / "docs/parking.md").read_text()
    for library, kinds in (LIBRARIES | {"All": KINDS}).items():
        named = sum(bool(kind.named) for kind in kinds.values())
        assert f"| {library} | {len(kinds)} | {len(kinds) - named} | {named} |" in page


def test_a_kernel_in_a_native_call_or_a_crash_keeps_what_it_can_and_says_from_when(deque):
    with kernel(deque, template(deque, grace_period="3s")) as run:

        def stop_in(job_id, call):
            request = run.send(f"count += 1; print('in', flush=True); time.sleep(0.05); open('{job_id}', 'w'); {call}")
            wait_for((deque.work / str(job_id)).exists, "the call")
            cancel(deque, job_id)
            run.read(request)

        run("import hashlib, multiprocessing, os, time; count = 1")
        run("with multiprocessing.get_context('fork').Pool(2) as pool: pass\ndel pool")  # its workers get SIGTERM
        stop_in(1, "hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)")
        count, notice = first_cell(run, "count")
        assert (count, "Not finished: cell 3 was cut off" in notice) == ("2", True), notice

        run("%%capture\nidle = True")
        wait_for(lambda: "idle" in saved(deque, 2), "a save between cells")
        stop_in(2, "sum(range(10**15))")  # this one keeps the GIL
        count, notice = first_cell(run, "count, idle")
        assert (count, "This save is from after cell 5, and cells have run since." in notice) == ("2 True", True), (
            notice
        )

        assert "died" in run.run("count = 9; os._exit(1)").error
        count, notice = first_cell(run, "count")
        assert (count, "cells have run since" in notice) == ("2", True), notice

        deque("stop")  # its chores are done as it starts
        deque.serve("--gpu-ids", "0,1")
        wait_for(lambda: [saved(deque, job_id) for job_id in (1, 2, 3)] == [None] * 3, "the old copies to go")
        assert "count" in saved(deque, 4)


def test_exit_and_restart_start_clean(deque):
    with kernel(deque, "deque-gpu-1") as run:
        run("apple = 1\n%deque park")
        assert first_cell(run, "apple")[0] == "1"
        run.manager.restart_kernel()
        run.client.wait_for_ready(60)
        assert (first_cell(run, "'apple' in dir()"), saved(deque, 2) or set()) == (("False", ""), set())
        run("pear = 1; get_ipython().deque_save()")
        run.run("exit()")
        deque.until(2, "succeeded")
        found, notice = first_cell(run, "'pear' in dir()")
        assert (found, "this kernel starts empty" in notice, saved(deque, 2)) == ("False", True, None)


BLOCKING = """
import os, time
class Blocks:
    def __reduce__(self):
        open("tried", "a").write("x")
        time.sleep(999)
class Slow:
    def __reduce__(self): return os.system, (gate,)
small, large = 1, bytes(2**21)
"""


def test_a_variable_that_blocks_or_is_over_the_limit_costs_only_itself_and_a_stop_loses_nothing(deque):
    with kernel(deque, template(deque, grace_period="3s", park_limit="1MiB")) as run:
        run(f"{BLOCKING}\ngate = {'touch restoring; ' + deque.gate('restore')!r}; slow, blocks = Slow(), Blocks()")
        assert run.run("get_ipython().deque_save()", silent=True).reply["status"] == "ok"
        tries = (deque.work / "tried").read_text()
        cancel(deque, 1)
        assert (deque.work / "tried").read_text() == tries, "no cell ran, so there was nothing to save again"

        request = run.send("print(small)")
        wait_for((deque.work / "restoring").exists, "the restore")
        cancel(deque, 2)
        deque.open("restore")
        run.read(request)
        small, notice = first_cell(run, "small")
        assert small == "1"
        assert re.findall(r"Not .*", notice) == [
            "Not restored: blocks (saving it made no progress for 1 s).",
            "Not restored: large (it is larger than 1 MiB).",
        ]

        run("small = 2; a, b, c, d, e = (Blocks() for _ in range(5))")  # together they outlast the grace
        cancel(deque, 3)
        assert first_cell(run, "small")[0] == "2"


RELEASE_PARKS = """
import sys
from IPython.core.interactiveshell import InteractiveShell
from jupyter_deque.payload import kernel_main
assert kernel_main.__file__.startswith(sys.argv[1])
shell = InteractiveShell.instance()
shell.run_cell("import numpy\\nscale = 2\\ndef scaled(): return data * scale\\ndata = numpy.arange(3); both = [data]")
kernel_main.Parking(shell).save(30)
"""


def test_variables_that_the_release_parked_are_restored(deque, tmp_path):
    install_release(released := tmp_path / "released")
    with kernel(deque, "deque-gpu-1") as run:
        run("%deque park")
        output = deque.until(1, "succeeded")["output"]
        subprocess.run(["sh", "-c", "rm -r variables.*"], cwd=output, check=True)
        variables = deque.env | {"DEQUE_OUTPUT": output, "DEQUE_SOCKETS": "", "IPYTHONDIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", RELEASE_PARKS, released], cwd=released, env=variables, check=True)
        result, notice = first_cell(run, "scaled(), both[0] is data")
        assert (result, "Restored: both, data, scale, scaled, numpy." in notice) == ("[0 2 4] True", True)
        assert "Not " not in notice


def test_a_figure_draws_in_and_after_a_cell_job(deque):
    with kernel(deque, "python3") as run:
        run("%load_ext jupyter_deque")
        run("%%deque\nimport matplotlib.pyplot as plt\nfig = plt.figure(figsize=(1, 1)); plt.plot([1]); del plt")
        for cell in ("fig", "%%deque\nfig"):
            assert any("image/png" in shown["data"] for shown in run.run(cell).of("display_data", "execute_result")), (
                cell
            )
