"""Kernels that are suspended, lend their GPUs and come back, with real processes."""

import os
import signal
import socket
import subprocess
import threading

import pytest

from tests.rig.disks import Disk, entering, own_mounts
from tests.support import wait_for
from tests.support.kernels import kernel, template
from tests.support.team import team

pytestmark = pytest.mark.slow

UNPICKLABLE = """
import os, socket, threading, queue, ipywidgets
numbers, file, (near, far) = (n for n in range(9)), open("notes", "w"), socket.socketpair()
asked, answers, slider, seen = queue.Queue(), queue.Queue(), ipywidgets.IntSlider(), []
threading.Thread(target=lambda: answers.put(2 * asked.get()), daemon=True).start()
slider.observe(lambda change: open("moved", "w").close(), "value")
next(numbers), file.write("a"), near.send(b"x")
print(os.getpid(), slider.model_id)
"""
STILL_THERE = """
asked.put(21), file.write("b"), file.flush()
print(os.getpid(), next(numbers), open("notes").read(), far.recv(1), answers.get())
"""
SEEN_GPUS = """
import ctypes, os, subprocess
(getenv := ctypes.CDLL(None).getenv).restype = ctypes.c_char_p
child = subprocess.getoutput("echo $CUDA_VISIBLE_DEVICES")
print(os.environ["CUDA_VISIBLE_DEVICES"], getenv(b"CUDA_VISIBLE_DEVICES").decode(), child)
"""


def until_file(name):
    """Python that waits for it, with no other process."""
    return f"import os, time\nwhile not os.path.exists({name!r}): time.sleep(0.02)"


def begin(run, code):
    request = run.send(f"print('begun', flush=True)\n{code}")
    return request, run.read(request, until=lambda ran: ran.stream("stdout"))


def test_the_owner_lends_its_gpus_and_takes_them_back_from_a_running_cell(deque):
    name = template(deque, "quick", "share_after: 1s")
    with kernel(deque, name) as owner, kernel(deque, name) as borrower:
        assert deque.api("GET", "jobs?all=1") == []
        pid, slider = owner(UNPICKLABLE).split()
        request, ran = begin(borrower, f"open('runs', 'a').write('1')\n{until_file('done')}\nprint('ended')")
        lent = deque.job(1)
        assert (lent["state"], lent["suspended"]["borrowers"], deque.job(2)["borrows_from"]) == ("suspended", [2], [1])
        assert "lent its GPUs to job 2" in lent["reason"]

        # All that a page asks as it loads, or as its user types.
        client = owner.client
        for asked in (
            client.kernel_info,
            lambda: client.complete("nu"),
            lambda: client.inspect("file"),
            client.history,
        ):
            assert owner.reply_to(asked())["status"] == "ok"
        assert slider in owner.reply_to(client.comm_info("jupyter.widget"))["comms"]
        client.shell_channel.send(
            client.session.msg("comm_msg", {"comm_id": slider, "data": {"method": "request_state"}})
        )
        assert owner.run("1", silent=True).reply["status"] == "ok"
        assert not deque.job(1)["suspended"]["is_waiting"]

        deque.kill_controller()
        deque("list")
        assert owner(STILL_THERE) == f"{pid} 1 ab b'x' 42\n"
        deque.write("done", "")
        borrower.read(request, ran)
        assert (ran.stream("stdout"), (deque.work / "runs").read_text()) == ("begun\nended\n", "1")

        assert deque.job(1)["state"] == "suspended"
        moved = {"comm_id": slider, "data": {"method": "update", "state": {"value": 7}}}
        client.shell_channel.send(client.session.msg("comm_msg", moved))
        wait_for((deque.work / "moved").exists, "the widget to wake its kernel")
        assert [len(job["attempts"]) for job in deque.api("GET", "jobs?all=1")] == [1, 1]


def test_a_kernel_goes_on_with_another_gpu_unless_a_child_of_it_knows_the_old_one(deque):
    with kernel(deque, template(deque, "one", gpus=1)) as run:
        assert run(SEEN_GPUS) == "0 0 0\n"
        deque("suspend", 1)
        deque.until(1, "suspended")
        deque.until(deque.submit("--gpus", 1, "--", deque.gate("first")), "running")
        assert run(f"{SEEN_GPUS}\nsleeper = subprocess.Popen(['sleep', '999'])") == "1 1 1\n"
        deque("suspend", 1)
        assert deque.until(1, "suspended")["suspended"]["is_bound"]
        deque.until(deque.submit("--gpus", 1, "--", deque.gate("second")), "running")
        deque.open("first")
        deque.until(2)

        request = run.send("open('ran', 'w')")
        ran = run.read(request, until=lambda ran: ran.shown)
        assert "Needs its own GPU" in ran.said
        assert "%deque park" in ran.said
        run.manager.interrupt_kernel()
        assert run.read(request, ran).reply["ename"] == "KeyboardInterrupt"
        wait_for(lambda: not deque.job(1)["suspended"]["is_waiting"], "the kernel to leave the line")
        run("%deque park")
        assert run("print(child, os.environ['CUDA_VISIBLE_DEVICES'], os.environ['DEQUE_JOB_ID'])") == "1 0 4\n"
        assert not (deque.work / "ran").exists()


@pytest.mark.parametrize("work", ["sum(range(10**5))", "source.recv(500); time.sleep(0.1)"], ids=["cpu", "download"])
def test_a_kernel_whose_thread_is_at_work_does_not_lend(deque, work):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        kernel(deque, template(deque, "a", "share_after: 2s")) as run,
    ):
        run(f"""
import os, socket, threading, time
source = socket.create_connection({server.getsockname()})
def work():
    while not os.path.exists("done"): {work}
threading.Thread(target=work).start()""")
        with server.accept()[0] as sender:
            stop = threading.Event()

            def trickle():
                while "recv" in work and not stop.wait(0.1):
                    sender.send(bytes(500))

            (sending := threading.Thread(target=trickle)).start()
            spare = deque.submit("--gpus", 1, "--queue", "spare", "--", "true")
            deque.until(deque.submit("--time", "4s", "--", "sleep 999"), "timed_out")
            state = deque.job(1)["state"]
            deque.write("done", "")
            stop.set()
            sending.join()
            assert (state, deque.until(spare)["state"], deque.job(1)["state"]) == ("running", "succeeded", "suspended")


def test_cells_that_are_sent_as_the_kernel_is_suspended_run_once_each(deque):
    with kernel(deque, "deque-gpu-1") as run:
        run("count = []")
        for number in range(25):
            suspending = threading.Timer(0.001 * number, deque.api, ["POST", "jobs/1/suspend"])
            suspending.start()
            requests = [run.send(f"count.append({number}.{part})") for part in range(3)]
            assert [run.read(request).reply["status"] for request in requests] == ["ok"] * 3
            suspending.join()
        assert run("print(count == sorted(set(count)), len(count))") == "True 75\n"


LATE_IDLE = """
import os, time
def late(*words, **settings):
    while not os.path.exists("go"):
        time.sleep(0.01)
    del get_ipython().kernel._publish_status
    get_ipython().kernel._publish_status(*words, **settings)
get_ipython().kernel._publish_status = late
"""


@pytest.mark.parametrize("action", ["suspend", "cancel"])
def test_a_cell_ends_though_its_kernel_is_stopped_between_its_reply_and_its_idle(deque, action):
    with kernel(deque, "deque-gpu-1") as run:
        request = run.send(LATE_IDLE)
        assert run.reply_to(request)["status"] == "ok"
        other = deque.submit("--gpus", 2, "--", "touch go")
        deque(action, 1)
        deque.until(other, "succeeded")
        run.read(request, until=lambda ran: {"execution_state": "idle"} in ran.of("status"))
        assert run("print(6 * 7)") == "42\n"


def test_a_suspended_kernel_whose_gateway_is_killed_ends(idle):
    idle.configure(gpu_ids=["0"], client_timeout="2s")
    with kernel(idle.serve(), "deque-gpu-1") as run:
        run("%deque suspend")
        idle.until(1, "suspended")
        os.kill(run.manager.provisioner.pid, signal.SIGKILL)
        idle.until(1, "cancelled")


def test_on_a_full_disk_a_kernel_is_suspended_and_keeps_its_variables(idle):
    with own_mounts() as pid:
        disk = Disk(pid, idle.home, "1g")
        idle.connection.url = idle.env["DEQUE_URL"] = f"unix://{idle.home}.sock"
        serve = [*entering(pid), "deque", "serve", "--gpu-ids", "0,1", "--socket", f"{idle.home}.sock"]
        with subprocess.Popen(serve, env=idle.env) as controller:
            try:
                wait_for(idle.pid, "the controller")
                name = template(idle, "brief", "idle_timeout: 3s\ncull_after: 1s")
                with kernel(idle, name) as run:
                    request, _ = begin(run, f"apple = bytes(range(256)) * 2**14\n{until_file('full')}")
                    disk.fill()
                    (idle.work / "full").touch()
                    run.read(request)
                    assert "no room for its variables" in idle.until(1, "suspended")["reason"]
                    disk.free()
                    idle.until(1, "culled")
                    assert run("print(len(apple))").endswith(f"{2**22}\n")
            finally:
                controller.terminate()


def test_a_loan_on_an_agent_outlives_the_agent_and_the_controller(idle):
    with team(idle, apart=False) as lab:
        agent = lab.agent("one")
        with kernel(idle, template(idle, "quick", "share_after: 1s")) as run:
            pid = run(UNPICKLABLE).split()[0]
            idle.until(spare := idle.submit("--gpus", 2, "--queue", "spare", "--", "sleep 999"), "running")
            agent.kill()
            lab.restart_controller()
            agent.start()
            assert [gpu["lenders"][0]["job"] for gpu in idle.api("GET", "gpus")] == [1, 1]
            assert run(STILL_THERE) == f"{pid} 1 ab b'x' 42\n"
            assert idle.until(spare, "pending")["attempts"][0]["outcome"] == "preempted"


def test_at_its_limit_a_kernel_is_interrupted_and_later_gets_a_new_one(deque):
    with kernel(deque, template(deque, "short", "time_limit: 8s")) as run:
        run("numbers = (n for n in range(3))")
        command, after = run.send("!sleep 999"), run.send("next(numbers)")
        ran = run.read(command)
        assert (ran.reply["ename"], "reached its time limit" in ran.said) == ("KeyboardInterrupt", True)
        assert run.read(after).reply["status"] == "aborted"
        assert deque.until(1, "suspended")["deadline"] is None
        deque.succeed("--gpus", 2, "--", "true")
        assert run("print(next(numbers))\n%deque suspend") == "0\n"
        job = deque.until(1, "suspended")
        assert (job["suspended"]["cause"], job["suspended_s"] > 0) == ("asked", True)
        assert "is succeeded, not suspended" in deque.refused("resume", 2)


@pytest.mark.parametrize("is_culled", [False, True])
def test_a_restart_of_a_kernel_that_has_lent_keeps_its_gpus_and_no_variable(deque, is_culled):
    with kernel(deque, template(deque, "quick", "share_after: 1s")) as run:
        run("apple = 1")
        deque.until(deque.submit("--gpus", 2, "--queue", "spare", "--", "sleep 999"), "running")
        run.manager.restart_kernel()
        run.client.wait_for_ready(60)
        assert deque.job(1)["state"] == "suspended"
        if is_culled:
            deque("cancel", 1)
            deque.until(1)
        job_id = 3 if is_culled else 1
        assert run("import os; print('apple' in dir(), os.environ['DEQUE_JOB_ID'])") == f"False {job_id}\n"
