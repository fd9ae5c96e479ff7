"""Calls of functions in jobs, from real scripts. `test_conformance.py` runs one on an agent and in a pod."""

import signal
import subprocess
import sys
import textwrap

import pytest

from tests.support import wait_for
from tests.support.kernels import kernel
from tests.support.team import team

pytestmark = pytest.mark.slow
HEAD = """
import concurrent.futures, os, pathlib, signal, sys, threading, time, traceback
from jupyter_deque import Client, DequeError, Executor

def until(name):
    while not os.path.exists(name):
        time.sleep(0.02)

def hold(name):
    with open(f"{name}.began", "a") as file:
        print(os.environ["DEQUE_JOB_ID"], file=file)
    until(f"{name}.open")
    return int(os.environ["DEQUE_JOB_ID"]), int(os.environ["DEQUE_ATTEMPT"])
"""


def start(deque, code):
    script = deque.write("caller.py", HEAD + textwrap.dedent(code))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, script], env=deque.env, cwd=deque.work, **pipes)


def finish(caller):
    stdout, stderr = caller.communicate(timeout=200)
    assert caller.returncode == 0, stdout + stderr
    return stdout, stderr


def began(deque, caller, name, times=1):
    """The job that has begun that call last."""

    def jobs():
        assert caller.poll() is None, caller.communicate()
        file = deque.work / f"{name}.began"
        return file.exists() and file.read_text().count("\n") >= times and file.read_text().split()

    return int(wait_for(jobs, f"the call {name} to begin")[-1])


def active(deque):
    return deque.api("GET", "jobs?state=pending,starting,running,stopping")


def test_calls_share_what_the_initializer_made_and_each_failure_is_one_calls_own(common):
    common.api("PUT", "secrets/KEY", {"value": "open sesame"})
    stdout, stderr = finish(
        start(
            common,
            """
            import dataclasses, numpy
            model, loads, scale = None, [], 2

            def load(size):
                global model
                model = size
                loads.append(size)

            def score(x):
                return model * scale * x, len(loads)

            @dataclasses.dataclass
            class Tally:
                seen: list
                def add(self, x):
                    self.seen.append(x)
                    return self

            class Picky(Exception):
                def __init__(self, name, size):
                    super().__init__(f"{name} is {size}")
                    self.size, self.lock = size, None

            def complain(name):
                print("about to", os.environ["KEY"]); print("fail", end="", file=sys.stderr)
                raise Picky(name, 3)

            def unsendable():
                raise ValueError("holds", (x for x in ""))

            def crash(x):
                return os._exit(7) if x == 30 else os.kill(os.getpid(), signal.SIGKILL) if x == 60 else x

            with Executor(gpus=1, initializer=load, initargs=[10], secret="KEY") as pool:
                assert isinstance(pool, concurrent.futures.Executor)
                assert list(pool.map(score, range(500))) == [(20 * x, 1) for x in range(500)]
                scale = 3
                assert pool.submit(score, x=1).result() == (30, 1)
                assert list(pool.map(Tally([]).add, "ab")) == [Tally(["a"]), Tally(["b"])]
                assert list(pool.map(numpy.sum, numpy.eye(2))) == [1, 1]

                error = pool.submit(complain, "it").exception()
                assert (type(error), str(error), error.size) == (Picky, "it is 3", 3)
                assert "in complain\\n    raise Picky(name, 3)" in "".join(traceback.format_exception(error))
                error = pool.submit(lambda: complain(os.environ["KEY"])).exception()
                assert (type(error), str(error), error.size) == (Picky, "*** is 3", 3)
                error = pool.submit(lambda: open(os.environ["KEY"])).exception()
                assert type(error) is FileNotFoundError and "sesame" not in "".join(traceback.format_exception(error))
                assert "ValueError: ('holds'" in str(pool.submit(unsendable).exception())
                assert "result cannot come back" in str(pool.submit(lambda: (x for x in "")).exception())
                assert "An argument cannot go" in str(pool.submit(len, (x for x in "")).exception())
                assert type(pool.submit(sys.exit, 4).exception()) is SystemExit

                futures = [pool.submit(crash, x) for x in range(100)]
                failed = {x: str(future.exception()) for x, future in enumerate(futures) if future.exception()}
                assert list(failed) == [30, 60] and "code 7" in failed[30] and "SIGKILL" in failed[60], failed
                assert pool.submit(score, 1).result() == (30, 1)
            """,
        )
    )
    assert (stdout, stderr) == ("about to ***\n" * 2, "fail" * 2)
    job = common.api("GET", "jobs")[0]
    assert (job["state"], len(job["attempts"]), job["name"]) == ("succeeded", 1, "score")
    assert "about to" in common.log(job["id"])
    assert common("list").splitlines()[-1].endswith("612 of 612 calls done")


def test_a_script_keeps_its_code_and_each_submit_brings_its_globals_anew(common):
    common.write("helper.py", "def version(): return 1")
    finish(
        start(
            common,
            """
            import helper
            settings = {"lr": 1}

            def change(**more):
                settings.update(more)
                return settings

            with Executor(idle_timeout="1s") as pool:
                futures = [pool.submit(change, lr=99), pool.submit(change)]
                assert [future.result() for future in futures] == [{"lr": 99}, {"lr": 1}]
                first = Client().job(int(pool.submit(os.getenv, "DEQUE_JOB_ID").result()))
                pathlib.Path("helper.py").write_text("def version(): return 22")
                first.wait()
                assert pool.submit(helper.version).result() == 1
            """,
        )
    )


def test_a_notebook_gets_its_edits_and_goes_on_after_an_interrupted_map(common):
    common.write("edited.py", "def version(): return 1")
    with kernel(common, "python3") as run:
        run("import edited, os, signal\nfrom jupyter_deque import Executor\npool = Executor(gpus=2)")
        assert run(call := "print(pool.submit(edited.version).result())").endswith("1\n")
        common.write("saved.ipynb", "{}")
        assert run(call) == "1\n"
        common.write("edited.py", "def version(): return 22")
        assert run(call).endswith("22\n")
        run("def interrupt(pid): os.kill(pid, signal.SIGINT), signal.pause()")
        caught = "try: list(pool.map(interrupt, [os.getpid()]))\nexcept KeyboardInterrupt: print('interrupted')"
        assert run(caught).endswith("interrupted\n")
        assert run(f"{call}\npool.shutdown()").endswith("22\n")
    wait_for(lambda: not active(common), "the workers to end")


def test_what_can_never_work_is_said_and_nothing_hangs(common):
    finish(
        start(
            common,
            """
            try:
                Executor(gpus=9)
            except DequeError as error:
                assert "9 GPUs" in str(error), error
            else:
                assert False
            for options, said in [
                ({"initializer": lambda: 1 / 0}, "ZeroDivisionError"),
                ({"initializer": os.abort}, "initializer failed"),
                ({"setup": "exit 3"}, "ended with code 3"),
            ]:
                with Executor(**options) as pool:
                    error = pool.submit(abs, 1).exception()
                    assert isinstance(error, concurrent.futures.BrokenExecutor) and said in str(error), error
            """,
        )
    )
    assert not active(common)


def test_workers_grow_and_their_calls_outlast_the_controller_a_preemption_and_a_cancelled_worker(deque):
    deque.api("PUT", "queues/spare", {"preemptible": True, "priority": -1})
    caller = start(
        deque,
        """
        with Executor(gpus=1, max_workers=3, queue="spare") as pool:
            list(pool.map(abs, range(50)))
            print(*[future.result() for future in [pool.submit(hold, name) for name in "abc"]], sep="\\n")
        """,
    )
    jobs = {name: began(deque, caller, name) for name in "ab"}
    wait_for(lambda: "50 of 53 calls done; workers: 1 pending, 2 running" in deque("list"), lambda: deque("list"))
    assert len(deque("list").splitlines()) == 2

    deque.kill_controller()
    deque.open("a")
    deque.serve(*deque.flags)
    assert began(deque, caller, "c") == jobs["a"]

    deque.succeed("--gpus", "2", "--", "true")
    began(deque, caller, "c", times=2)
    deque("cancel", cancelled := began(deque, caller, "b", times=2))
    assert began(deque, caller, "b", times=3) != cancelled
    deque.open("b"), deque.open("c")
    assert finish(caller)[0].splitlines()[0] == str((jobs["a"], 1))
    assert (deque.work / "a.began").read_text() == f"{jobs['a']}\n"
    wait_for(lambda: not active(deque), "the workers to end")


def test_workers_leave_when_idle_interrupted_or_cancelled(common):
    caller = start(
        common,
        """
        pool = Executor(gpus=1, idle_timeout="2s")
        first = pool.submit(hold, "first").result()
        sys.stdin.readline()
        assert "Cancelled by" in str(pool.submit(hold, "second").exception())
        with Executor(gpus=1) as pool:
            pool.submit(hold, "third").result()
        """,
    )
    common.open("first")
    assert common.until(began(common, caller, "first"))["state"] == "succeeded"
    print(file=caller.stdin, flush=True)
    common("cancel", f"s{began(common, caller, 'second')}")
    began(common, caller, "third")
    caller.send_signal(signal.SIGINT)
    assert caller.communicate(timeout=100)[1].endswith("KeyboardInterrupt\n")
    wait_for(lambda: not active(common), "the workers to end")


def test_a_call_on_a_node_that_has_gone_silent_runs_elsewhere(idle):
    idle.configure(lost_after="1s")
    with team(idle, apart=False) as lab:
        one = lab.agent("one", "--gpu-ids", "0")
        lab.agent("two", "--gpu-ids", "0")
        idle("node", "drain", "two")
        caller = start(idle, 'print(Executor(gpus=1).submit(hold, "a").result())')
        first = began(idle, caller, "a")
        idle("node", "resume", "two")
        one.kill()
        second = began(idle, caller, "a", times=2)
        idle.open("a")
        assert finish(caller)[0] == f"{second, 1}\n"
        assert idle.job(first)["reason"].startswith("Its node did not answer")
