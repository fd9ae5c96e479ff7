"""Templates as kernels: queueing, culling and parking."""

import json
import os
import signal
import subprocess
import sys

import pytest

from jupyter_deque.payload import start
from tests.support import wait_for
from tests.support.kernels import kernel, template
from tests.support.notebooks import notebook
from tests.support.nvml import Hardware, card

pytestmark = pytest.mark.slow

WORKSPACE = """
import os, xml.dom.minidom
from dataclasses import dataclass
@dataclass
class Point:
    x: int
scale = 2
def scaled(point): return point.x * scale
data = [Point(3)]
both = {"data": data}
file, numbers = open(os.devnull), (n for n in range(3))
class Brittle:
    def __reduce__(self): return int, ("no number",)
brittle = Brittle()
"""


def jobs(deque):
    return deque.api("GET", "jobs?all=1")[::-1]


def test_an_idle_kernel_gives_up_its_gpu_and_comes_back_with_its_variables(deque):
    with kernel(deque, template(deque, "lunch", "idle_timeout: 2s\ncull_after: 1s")) as run:
        assert run(f"{WORKSPACE}\nprint(os.environ['CUDA_VISIBLE_DEVICES'])") == "0,1\n"
        colleague = deque.submit("--gpus", 2, "--", deque.gate("colleague"))
        # An open tab keeps asking about the kernel, which is no activity.
        wait_for(lambda: run.reply_to(run.client.kernel_info()) and deque.job(1)["ended_at"], "the kernel to be culled")
        assert (deque.job(1)["state"], deque.job(1)["reason"]) == ("culled", "It was suspended for 1s.")
        deque.until(colleague, "running")
        assert run.run("1", silent=True).reply["status"] == "ok"
        assert len(jobs(deque)) == 2

        request = run.send(
            "scale = 5; print(scaled(data[0]), both['data'] is data, isinstance(data[0], Point), bool(xml.dom.minidom))"
        )
        ran = run.read(request, until=lambda ran: ran.shown)
        assert ran.shown[0].startswith("Waiting, as job 3. Needs 2 GPUs on one node;")
        assert "It should start within" in ran.shown[0]
        deque.open("colleague")
        run.read(request, ran)
        assert ran.stream("stdout") == "15 True True True\n"
        assert ran.shown[-1].splitlines() == [
            "Job 1 has ended. It was suspended for 1s.",
            "Restored: Brittle, Point, both, data, dataclass, scale, scaled, os, xml.",
        ]
        assert ran.stream("stderr").splitlines() == [
            "Not restored: brittle (invalid literal for int() with base 10: 'no number').",
            "Not restored: file (it holds an open file).",
            "Not restored: numbers (it holds a generator).",
        ]


@pytest.fixture(scope="module")
def run(common):
    """One kernel, for the tests of what a client can do with it."""
    with kernel(common, "deque-gpu-1", transport_encryption="required") as instance:
        yield instance


shares_a_kernel = pytest.mark.xdist_group("kernel")


@shares_a_kernel
def test_an_interrupted_cell_keeps_what_it_had_assigned(run):
    request = run.send("apple = 1; print('on', flush=True); import time; time.sleep(999)")
    ran = run.read(request, until=lambda ran: ran.stream("stdout"))
    run.manager.interrupt_kernel()
    assert run.read(request, ran).reply["ename"] == "KeyboardInterrupt"
    assert "apple" in run.reply_to(run.client.complete("app"))["matches"]


@shares_a_kernel
def test_a_cell_can_ask_for_input(run):
    request = run.send("print(input('who? '))", allow_stdin=True)
    assert run.client.get_stdin_msg(timeout=60)["content"]["prompt"] == "who? "
    run.client.input("me")
    assert run.read(request).stream("stdout") == "me\n"


@shares_a_kernel
def test_widgets_work_without_subshells(run):
    slider = run.run("import ipywidgets; slider = ipywidgets.IntSlider()").of("comm_open")[-1]["comm_id"]
    moved = {"comm_id": slider, "data": {"method": "update", "state": {"value": 7}}}
    run.client.shell_channel.send(run.client.session.msg("comm_msg", moved))
    assert run("print(slider.value)") == "7\n"
    # A subshell would not outlive the job, and JupyterLab would go on using it for widgets.
    info = run.reply_to(run.client.kernel_info())
    assert (info["implementation"], "kernel subshells" in info["supported_features"]) == ("ipython", False)


@shares_a_kernel
def test_a_large_output_comes_whole(run):
    assert len(run("print('x' * 20_000_000)")) == 20_000_001


def test_a_restart_keeps_the_job_and_a_shutdown_ends_it(deque):
    with kernel(deque, "deque-gpu-1", transport_encryption="required") as run:
        run("apple = 1")
        run.manager.restart_kernel()
        run.client.wait_for_ready(60)
        assert run("import os; print('apple' in dir(), os.environ['DEQUE_JOB_ID'])") == "False 1\n"
        spec = deque.job(1)["spec"]
        assert (spec["time_limit"], spec["idle_timeout"]) == ("2h", "30m")
    deque.until(1, "succeeded")


def test_a_queued_kernel_answers_can_be_interrupted_and_shut_down_never_takes_a_gpu(deque):
    deque.submit("--gpus", 2, "--", deque.gate("gpus"))
    with kernel(deque, "deque-gpu-1") as run:
        request = run.send("1")
        ran = run.read(request, until=lambda ran: ran.shown)
        run.manager.interrupt_kernel()
        assert run.read(request, ran).reply["ename"] == "KeyboardInterrupt"
    assert deque.until(2, "cancelled")["attempts"] == []


def test_a_silent_cell_outlives_the_idle_timeout_and_the_controller(deque):
    with kernel(deque, template(deque, "quick", "idle_timeout: 2s")) as run:
        request = run.send(f"print('before', flush=True); import os; os.system({deque.gate('cell')!r}); print('after')")
        ran = run.read(request, until=lambda ran: ran.stream("stdout"))
        deque.until(deque.submit("--time", "3s", "--", "sleep 999"), "timed_out")  # so the timeout has passed
        assert (deque.job(1)["state"], deque.job(1)["idle_deadline"]) == ("running", None)
        deque.kill_controller()
        deque.open("cell")
        deque("list")
        assert run.read(request, ran).stream("stdout") == "before\nafter\n"
        deque.until(1, "suspended")


def test_a_kernel_whose_gpu_is_in_use_is_not_idle_and_never_preempted(idle, tmp_path):
    (hardware := Hardware(tmp_path)).set(card("GPU-a", use=40), card("GPU-b"))
    hardware.attach(idle)
    with kernel(idle, template(idle, "thread", "idle_timeout: 1s\nqueue: spare")) as run:
        run("1")
        waits = idle.submit("--gpus", 1, "--", "true")
        idle.until(idle.submit("--time", "3s", "--cpus", 0.1, "--", "sleep 999"), "timed_out")
        assert idle.job(1)["state"] == "running"
        hardware.set(card("GPU-a"), card("GPU-b"))
        idle.until(1, "suspended")
        idle.until(waits, "succeeded")


def test_parking_by_hand_and_a_cell_that_a_cancel_cuts_off_never_runs_again(deque):
    with kernel(deque, "deque-gpu-1") as run:
        park, after = run.send("%deque park\ncount = 1"), run.send("count += 1; print(count)")
        assert "Saved: count." in run.read(park).stream("stdout")
        assert run.read(after).stream("stdout") == "2\n"
        request = run.send("import time; count += 1; print('on', flush=True); time.sleep(999)")
        ran = run.read(request, until=lambda ran: ran.stream("stdout"))
        deque("cancel", 2)
        assert "Job 2 has ended. Cancelled by" in run.read(request, ran).error
        assert run("print(count)") == "3\n"
    assert [job["state"] for job in jobs(deque)[:2]] == ["succeeded", "cancelled"]


def test_a_restart_drops_the_parked_variables_that_a_waiting_job_would_restore(deque):
    with kernel(deque, "deque-gpu-2") as run:
        run("apple = 1\n%deque park")
        deque.until(deque.submit("--gpus", 2, "--", deque.gate("gpus")), "running")
        run.read(run.send("1"), until=lambda ran: ran.shown)
        run.manager.restart_kernel()
        run.client.wait_for_ready(60)
        deque.open("gpus")
        assert run("print('apple' in dir())") == "False\n"


def test_a_kernel_that_dies_says_so_and_takes_no_gpu_until_asked(deque):
    with kernel(deque, "deque-gpu-1") as run:
        assert "The kernel died" in run.run("import os; os._exit(3)").error
        assert [job["state"] for job in jobs(deque)] == ["failed"]
        assert run("print(1)") == "1\n"


@pytest.mark.parametrize("with_gateway", [False, True])
def test_a_kernel_whose_server_is_gone_is_cleaned_up(idle, with_gateway):
    idle.configure(gpu_ids=["0"], client_timeout="3s")
    idle("list")
    code = """
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="deque-gpu-1")
client.execute("1")
print(manager.provisioner.pid, flush=True)
input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], env=idle.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as server:
        gateway = int(server.stdout.readline())
        wait_for(lambda: jobs(idle) and idle.job(1)["state"] == "running", "the kernel's job")
        if with_gateway:
            os.kill(gateway, signal.SIGKILL)
        server.kill()
    idle.until(1, "cancelled")


def test_kernels_follow_the_templates_and_their_notebooks_run_as_jobs(deque):
    folder = f"{deque.env['JUPYTER_DATA_DIR']}/kernels"
    name = template(deque, "Big", "")
    assert name.lower() in os.listdir(folder)
    deque.write(
        "a.ipynb", notebook("import os; print(os.environ['CUDA_VISIBLE_DEVICES'])\n%deque park", kernel="deque-gpu-2")
    )
    assert deque.succeed("a.ipynb") == "0,1\n"
    deque("template", "delete", "Big")
    assert sorted(os.listdir(folder)) == sorted(deque.json("kernels"))
    assert name.lower() not in os.listdir(folder)


def test_an_images_own_kernel_finds_the_files_beside_its_spec(tmp_path):
    (folder := tmp_path / "kernels/boxed").mkdir(parents=True)
    (folder / "go.sh").write_text(f'exec {sys.executable} -m ipykernel_launcher -f "$1"')
    spec = {"argv": ["sh", "{resource_dir}/go.sh", "{connection_file}"], "language": "python", "display_name": "a"}
    (folder / "kernel.json").write_text(json.dumps(spec))
    work = {"name": "a.ipynb", "notebook": json.loads(notebook("print(6 * 7)")), "kernel": {"name": "boxed"}}
    work["notebook"]["cells"][0]["source"] = "print(6 * 7)"  # as one string, which is how a job has it
    (tmp_path / "work.json").write_text(json.dumps(work))
    variables = dict.fromkeys(["JUPYTER_PATH", "DEQUE_OUTPUT", "HOME"], str(tmp_path)) | {"PATH": os.defpath}
    command = [sys.executable, start.__file__, "run_notebook", tmp_path / "work.json"]
    assert subprocess.run(command, env=variables, capture_output=True, text=True).stdout == "42\n"


def test_a_kernel_that_was_shut_down_while_the_controller_was_away_takes_no_gpu(deque):
    deque.submit("--gpus", 2, "--", deque.gate("gpus"))
    with kernel(deque, "deque-gpu-1") as run:
        run.read(run.send("1"), until=lambda ran: ran.shown)
        deque.kill_controller()
    deque.open("gpus")
    deque.succeed("--gpus", 2, "--", "true")
    assert deque.job(2)["attempts"] == []


def test_loggers_caches_and_memory_maps_come_back_working_and_a_restart_takes_no_gpu(deque):
    with kernel(deque, "deque-gpu-1") as run:
        run("""
import functools, logging, sys, numpy
log = logging.getLogger("mine"); log.setLevel("INFO"); log.addHandler(logging.StreamHandler(sys.stdout))
@functools.lru_cache(3)
def double(n): return 2 * n
mapped = numpy.memmap("mapped", mode="w+", shape=1)
with open("closed", "w") as closed: pass
%deque park""")
        ran = run.run(
            "log.info(double(2)); print(double.cache_info().maxsize); mapped[0] = 7; mapped.flush()\n%deque park"
        )
        assert (ran.stream("stdout").split()[:2], "Not" in ran.stream("stderr")) == (["4", "3"], False)
        assert (deque.work / "mapped").read_bytes() == b"\7"
        deque.until(2)
        run.reply_to(run.client.kernel_info())
        run.manager.restart_kernel()
        run.client.wait_for_ready(60)
        assert len(jobs(deque)) == 2
